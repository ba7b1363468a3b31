// The threads that calls from Python run on. Both functions need the GIL.
#pragma once

#include <memory>

#include "samebits/core/executor.h"

namespace samebits::python {

// Zero means as many as torch uses or, without torch, one for each core that the process may use.
void set_threads(int threads);

// It may be used without the GIL, for as long as it is held.
std::shared_ptr<Executor> current_executor();

}  // namespace samebits::python
