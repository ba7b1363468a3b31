// Named tensors, as in PyTorch's state_dict: those of a safetensors file, or the caller's own.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// A safetensors header past one of these is refused, as is a tensor of more than kMaxRank dims.
inline constexpr int64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
inline constexpr int kMaxHeaderNesting = 8;

// Layers copy what they need, so it can be dropped once they are built. Threads may share a const
// one.
class SAMEBITS_API StateDict {
 public:
  StateDict() = default;

  // Reads and checks the header of a safetensors file, which stays open for read(). Throws unless
  // the tensors fill the rest of the file exactly, with no gap and no overlap.
  static StateDict open(const std::string& path);

  // The same for a file's contents, which must outlive the result.
  static StateDict parse(std::string_view bytes);

  // Adds memory of the caller's, which must outlive this object. Throws if `key` is taken.
  void insert(std::string key, const TensorView& tensor);

  std::vector<std::string> keys() const;  // Sorted.
  bool contains(std::string_view key) const { return entries_.contains(key); }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  // The first of `candidates` that is a key. If none is, throws an error that lists near matches,
  // as do the functions below.
  const std::string& first_of(std::span<const std::string> candidates) const;

  const Dims& shape(const std::string& key) const { return entry(key).view.shape; }

  // A row-major copy, complete on return. float16 and bfloat16 are widened to float32, exactly.
  Tensor read(Context& context, const std::string& key, Device device = {}) const;

  // The same in the tensor's own dtype. A copy to a GPU is queued on the context's stream.
  Tensor read_as_stored(Context& context, const std::string& key, Device device = {}) const;

 private:
  class File;

  struct Entry {
    TensorView view;
    int64_t file_offset = -1;        // Negative if the view has the data.
    std::string foreign_dtype = {};  // The file's name for a dtype that samebits lacks.
  };

  void index(std::string_view header, int64_t data_bytes, const char* data);
  const Entry& entry(const std::string& key) const;

  std::string name_ = "the state dict";
  std::shared_ptr<const File> file_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace samebits
