#include "samebits/core/context.h"

namespace samebits {

Context::Context(int threads)
    : pool_(threads == 1 ? nullptr : make_thread_pool(threads)), isa_(default_isa()) {}

void Context::set_isa(Isa isa) {
  if (isa != isa_) isa_ = parse_isa(isa_name(isa));
}

}  // namespace samebits
