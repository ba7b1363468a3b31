#include "samebits/serve/state_dict.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "samebits/kernels/float_mode.h"
#include "samebits/numerics/elements.h"
#include "samebits/ops/memory.h"
#include "samebits/serve/safetensors.h"

namespace samebits {
namespace {

using safetensors::kLengthBytes;
using safetensors::quote;

// The share of two keys that their common start and end make up. It finds a typo, and a prefix too
// many or too few, in linear time.
double likeness(std::string_view a, std::string_view b) {
  const auto start = std::ranges::mismatch(a, b).in1 - a.begin();
  const auto end =
      std::mismatch(a.rbegin(), a.rend() - start, b.rbegin(), b.rend() - start).first - a.rbegin();
  return static_cast<double>(start + end) / static_cast<double>(a.size() + b.size() + 1);
}

Tensor widen(Context& context, const Tensor& half) {
  const FloatMode mode;  // The caller's could flush subnormals.
  Tensor wide = empty(context, half.shape);
  const std::span values(static_cast<const uint16_t*>(half.data), half.numel());
  std::ranges::transform(values, static_cast<float*>(wide.data), [&](uint16_t bits) {
    return half.dtype == DType::kBFloat16 ? static_cast<float>(numerics::BFloat16{bits})
                                          : static_cast<float>(numerics::Float16{bits});
  });
  return wide;
}

}  // namespace

// Reads rather than maps, as a mapped file that is cut short kills the process.
class StateDict::File {
 public:
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  explicit File(const std::string& path)
      : path_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    check(descriptor_ >= 0);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int64_t size() const {
    struct stat status = {};
    check(fstat(descriptor_, &status) == 0);
    SAMEBITS_CHECK_AS(kRuntime, S_ISREG(status.st_mode), path_, ": not a regular file");
    return status.st_size;
  }

  void read(int64_t offset, int64_t bytes, void* to) const {
    for (int64_t done = 0; done < bytes;) {
      const int64_t count =
          pread(descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done);
      check(count >= 0 || errno == EINTR);
      SAMEBITS_CHECK_AS(kRuntime, count != 0, path_, ": the file was truncated while it was open");
      done += std::max<int64_t>(count, 0);
    }
  }

  std::string read(int64_t offset, int64_t bytes) const {
    std::string text(bytes, '\0');
    read(offset, bytes, text.data());
    return text;
  }

 private:
  void check(bool succeeded) const {
    const int error = errno;
    SAMEBITS_CHECK_AS(kRuntime, succeeded, path_, ": ", std::generic_category().message(error));
  }

  std::string path_;
  int descriptor_;
};

StateDict StateDict::open(const std::string& path) {
  StateDict dict;
  dict.name_ = path;
  dict.file_ = std::make_shared<File>(path);
  const File& file = *dict.file_;
  const int64_t size = file.size();
  const int64_t length =
      safetensors::header_length(path, file.read(0, std::min(size, kLengthBytes)), size);
  dict.index(file.read(kLengthBytes, length), size - kLengthBytes - length, nullptr);
  return dict;
}

StateDict StateDict::parse(std::string_view bytes) {
  StateDict dict;
  dict.name_ = "safetensors";
  const int64_t length = safetensors::header_length(dict.name_, bytes, std::ssize(bytes));
  const std::string_view data = bytes.substr(kLengthBytes + length);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size comes along.
  dict.index(bytes.substr(kLengthBytes, length), std::ssize(data), data.data());
  return dict;
}

// `data` is null if it is in the file.
void StateDict::index(std::string_view header, int64_t data_bytes, const char* data) {
  auto [entries, metadata] = safetensors::parse_header(name_, header, data_bytes);
  metadata_ = std::move(metadata);
  for (const safetensors::Entry& found : entries) {
    Entry entry = {{data != nullptr ? data + found.begin : nullptr,
                    found.dtype.value_or(DType::kUInt8), found.shape}};
    if (data == nullptr) entry.file_offset = kLengthBytes + std::ssize(header) + found.begin;
    if (!found.dtype) entry.foreign_dtype = quote(found.dtype_name);
    SAMEBITS_CHECK(entries_.emplace(found.key, std::move(entry)).second, name_,
                   ": the header has the key ", quote(found.key), " twice");
  }
}

void StateDict::insert(std::string key, const TensorView& tensor) {
  SAMEBITS_CHECK(!contains(key), name_, ": the key ", quote(key), " is taken");
  entries_.emplace(std::move(key), Entry{tensor});
}

std::vector<std::string> StateDict::keys() const {
  std::vector<std::string> keys;
  keys.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) keys.push_back(key);
  return keys;
}

const std::string& StateDict::first_of(std::span<const std::string> candidates) const {
  std::string wanted;
  for (const std::string& candidate : candidates) {
    if (const auto found = entries_.find(candidate); found != entries_.end()) return found->first;
    wanted += (wanted.empty() ? "" : " or ") + quote(candidate);
  }
  std::vector<std::pair<double, std::string_view>> ranked;
  for (const auto& [key, entry] : entries_) {
    double best = 0;
    for (const std::string& candidate : candidates) best = std::max(best, likeness(key, candidate));
    ranked.emplace_back(-best, key);
  }
  const auto last = ranked.begin() + std::min<int64_t>(std::ssize(ranked), 4);
  std::partial_sort(ranked.begin(), last, ranked.end());
  std::string near;
  for (const auto& [score, key] : std::span(ranked.begin(), last)) {
    near += (near.empty() ? "the nearest are " : ", ") + quote(key);
  }
  internal::fail(ErrorKind::kValue, name_, ": there is no key ", wanted, "; ",
                 near.empty() ? "it has none at all" : near);
}

const StateDict::Entry& StateDict::entry(const std::string& key) const {
  return entries_.find(first_of({&key, 1}))->second;
}

Tensor StateDict::read_as_stored(Context& context, const std::string& key, Device device) const {
  const auto& [view, file_offset, foreign_dtype] = entry(key);
  SAMEBITS_CHECK_AS(kType, foreign_dtype.empty(), name_, ": ", quote(key), " has the dtype ",
                    foreign_dtype, ", which samebits lacks; save it as float32");
  Tensor tensor;
  if (file_offset >= 0) {
    tensor = empty(context, view.shape, view.dtype);
    file_->read(file_offset, view.numel() * size_of(view.dtype), tensor.data);
  } else {
    tensor = copy_to(context, view, view.device != device ? Device::cpu() : device);
  }
  return tensor.device == device ? tensor : copy_to(context, tensor, device);
}

Tensor StateDict::read(Context& context, const std::string& key, Device device) const {
  const DType dtype = entry(key).view.dtype;
  const bool half = dtype == DType::kFloat16 || dtype == DType::kBFloat16;
  Tensor tensor = read_as_stored(context, key, half ? Device::cpu() : device);
  if (half) tensor = widen(context, tensor);
  if (tensor.device != device) tensor = copy_to(context, tensor, device);
  // Reading an element back waits for the stream, so that any other stream may use the result.
  if (device.is_cuda() && tensor.numel() > 0) {
    copy_to(context, {tensor.data, tensor.dtype, {}, device}, Device::cpu());
  }
  return tensor;
}

}  // namespace samebits
