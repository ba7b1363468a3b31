#include "samebits/program/append.h"

#include <map>
#include <memory>
#include <mutex>

#include "samebits/ops/internal/call.h"
#include "samebits/program/moves.h"

namespace samebits::program {
namespace {

struct Room {
  Tensor bytes;
  int64_t filled = 0;  // Guarded by the registry's mutex.
};

// Rooms are found by address, since a tensor may have been through C or Python since it was made.
class Registry {
 public:
  // Never destroyed, as a result may outlive everything else.
  static Registry& get() {
    static Registry& registry = *new Registry();
    return registry;
  }

  std::shared_ptr<Room> add(Tensor bytes, int64_t filled) {
    std::shared_ptr<Room> room(new Room{std::move(bytes), filled}, [this](Room* gone) {
      const std::unique_ptr<Room> owned(gone);
      const std::lock_guard lock(mutex_);
      rooms_.erase(gone->bytes.data);
    });
    const std::lock_guard lock(mutex_);
    rooms_[room->bytes.data] = room;
    return room;
  }

  // The room that `input` fills, if that has been able to take `wanted` bytes in all.
  std::shared_ptr<Room> extend(View input, int64_t wanted) {
    std::shared_ptr<Room> room;  // Which must not be the last to let go while the lock is held.
    const std::lock_guard lock(mutex_);
    if (const auto found = rooms_.find(input.data); found != rooms_.end()) {
      room = found->second.lock();
    }
    if (room == nullptr || room->bytes.device != input.device || room->bytes.size(0) < wanted ||
        room->filled != input.numel() * size_of(input.dtype)) {
      return nullptr;
    }
    room->filled = wanted;
    return room;
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::weak_ptr<Room>> rooms_;
};

}  // namespace

Tensor append(Context& context, View input, View more, int64_t dim) {
  Call call(context, "append");
  const TensorView old = call.operand("input", input);
  const TensorView added = call.operand("more", more);
  const int along = wrap_dim("append", dim, old.rank());
  SAMEBITS_CHECK(added.dtype == old.dtype && added.rank() == old.rank() &&
                     added.shape.without(along) == old.shape.without(along),
                 "append: ", added.dtype, " of shape ", added.shape, " does not continue ",
                 old.dtype, " of shape ", old.shape, " in dim ", dim);
  Dims shape = old.shape;
  shape[along] += added.size(along);
  Dims order = {along};
  for (int each = 0; each < old.rank(); ++each) {
    if (each != along) order.push_back(each);
  }
  const Dims strides = strides_in_order(shape, order);
  // Twice that must fit too.
  const auto bytes = static_cast<int64_t>(byte_count(numel(shape), 2 * size_of(old.dtype)) / 2);

  std::shared_ptr<Room> room =
      has_strides(old, strides) ? Registry::get().extend(old, bytes) : nullptr;
  const bool moves = room == nullptr;
  if (moves) room = Registry::get().add(call.empty({2 * bytes + 1}, DType::kUInt8), bytes);
  const TensorView result(room->bytes.data, old.dtype, shape, strides, old.device);
  if (moves) call.copy(old, result.narrow(along, 0, old.size(along)));
  call.copy(added, result.narrow(along, old.size(along), added.size(along)));
  // With an owner of its own, by which the runner knows that it need not be copied.
  return {result, std::make_shared<std::shared_ptr<Room>>(std::move(room))};
}

}  // namespace samebits::program
