#include "samebits/serve/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "samebits/serve/state_dict.h"

namespace samebits::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little);

// In the order of DType. The format has no complex128.
constexpr std::array<std::string_view, 14> kDTypeNames = {"BOOL", "I8",  "I16", "I32", "I64",
                                                          "U8",   "U16", "U32", "U64", "F16",
                                                          "BF16", "F32", "F64", "C64"};

// Takes the parser's events, so that no tree is built and the first fault ends the parse.
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view name) : name_(name) {}

  Header take() { return std::move(header_); }

  bool start_object(size_t /*size*/) {
    return enter(Place::kRoot, Place::kTensor, Place::kMetadata);
  }
  bool start_array(size_t /*size*/) { return enter(Place::kShape, Place::kOffsets); }

  bool end_array() {
    if (--depth_ == 2 && place() == Place::kOffsets && offsets_ != 2) refuse();
    return true;
  }

  bool end_object() {
    if (--depth_ != 1 || in_metadata_) return true;
    for (size_t i = 0; i < kFields.size(); ++i) {
      SAMEBITS_CHECK(seen_[i], name_, ": the header gives no ", kFields[i], " for ", tensor());
    }
    return true;
  }

  bool key(std::string& text) {
    if (depth_ == 1) {
      in_metadata_ = text == "__metadata__";
      if (!in_metadata_) header_.entries.emplace_back().key = std::move(text);
      seen_ = {};
      offsets_ = 0;
    } else if (depth_ == 2) {
      field_ = std::ranges::find(kFields, text) - kFields.begin();
      SAMEBITS_CHECK(
          in_metadata_ || field_ == kFields.size() || !std::exchange(seen_[field_], true), name_,
          ": the header gives the ", text, " of ", tensor(), " twice");
      note_ = std::move(text);
    }
    return true;
  }

  bool string(std::string& text) {
    if (place() == Place::kDType) {
      entry().dtype_name = std::move(text);
    } else if (place() == Place::kNote) {
      header_.metadata[note_] = std::move(text);
    } else {
      other();
    }
    return true;
  }

  bool number_unsigned(uint64_t value) {
    if (depth_ != 3 || place() == Place::kUnknown) return other();
    if (!std::in_range<int64_t>(value)) refuse();
    if (place() == Place::kShape) {
      if (entry().shape.size() == kMaxRank) refuse();
      entry().shape.push_back(static_cast<int64_t>(value));
    } else {
      (offsets_++ == 0 ? entry().begin : entry().end) = static_cast<int64_t>(value);
    }
    return true;
  }

  bool null() { return place() == Place::kMetadata || other(); }
  bool boolean(bool /*value*/) { return other(); }
  bool number_integer(int64_t /*value*/) { return other(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return other(); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return other(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const std::exception& /*error*/) const {
    internal::fail(ErrorKind::kValue, name_, ": the header is not valid JSON at its byte ",
                   position);
  }

 private:
  // What the next value belongs to. The first four follow kFields.
  enum class Place { kDType, kShape, kOffsets, kUnknown, kRoot, kTensor, kMetadata, kNote };
  static constexpr std::array<std::string_view, 3> kFields = {"dtype", "shape", "data_offsets"};

  Place place() const {
    if (depth_ == 0) return Place::kRoot;
    if (depth_ == 1) return in_metadata_ ? Place::kMetadata : Place::kTensor;
    return in_metadata_ ? Place::kNote : static_cast<Place>(field_);
  }

  Entry& entry() { return header_.entries.back(); }
  std::string tensor() { return quote(entry().key); }

  template <class... Places>
  bool enter(Places... allowed) {
    if (depth_ > 2 || ((place() != allowed) && ...)) other();
    SAMEBITS_CHECK(++depth_ <= kMaxHeaderNesting, name_, ": the header nests more than ",
                   kMaxHeaderNesting, " levels deep");
    return true;
  }

  // Fields that a later version of the format may add are skipped.
  bool other() {
    if (place() != Place::kUnknown) refuse();
    return true;
  }

  [[noreturn]] void refuse() {
    const auto fail = [&](const auto&... parts) {
      internal::fail(ErrorKind::kValue, name_, ": ", parts...);
    };
    if (place() == Place::kRoot) fail("the header must be a JSON object");
    if (in_metadata_) fail("__metadata__ must map strings to strings");
    if (place() == Place::kTensor) fail("the header's entry ", tensor(), " must be an object");
    if (place() == Place::kDType) fail("the dtype of ", tensor(), " must be a string");
    const bool shape = place() == Place::kShape;
    internal::fail(ErrorKind::kValue, name_, ": the ", kFields[field_], " of ", tensor(),
                   " must be a list of ", shape ? "at most " : "", shape ? kMaxRank : 2,
                   " integers from 0 to 2^63 - 1");
  }

  std::string_view name_;
  Header header_;
  int depth_ = 0;
  bool in_metadata_ = false;
  std::string note_;
  size_t field_ = 0;
  std::array<bool, 3> seen_ = {};
  int offsets_ = 0;
};

void check_entry(std::string_view name, Entry& entry, int64_t data_bytes) {
  const auto* const known = std::ranges::find(kDTypeNames, entry.dtype_name);
  if (known != kDTypeNames.end()) entry.dtype = static_cast<DType>(known - kDTypeNames.begin());
  SAMEBITS_CHECK(entry.begin <= entry.end, name, ": the data_offsets of ", quote(entry.key),
                 " run backwards, from ", entry.begin, " to ", entry.end);

  // Zeros are left out, as an empty tensor's strides must fit too, even when it is widened.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : entry.shape) {
    empty = empty || size == 0;
    SAMEBITS_CHECK(!__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) &&
                       count <= std::numeric_limits<int64_t>::max() / 8,
                   name, ": the shape ", entry.shape, " of ", quote(entry.key), " overflows");
  }
  if (entry.dtype) {
    const int64_t bytes = empty ? 0 : count * size_of(*entry.dtype);
    SAMEBITS_CHECK(bytes == entry.end - entry.begin, name, ": ", quote(entry.key), " is ",
                   *entry.dtype, " of shape ", entry.shape, ", which takes ", bytes,
                   " bytes, but its data_offsets span ", entry.end - entry.begin);
  }
  SAMEBITS_CHECK(entry.end <= data_bytes, name, ": ", quote(entry.key), " ends at byte ", entry.end,
                 " of the data, which has only ", data_bytes,
                 "; the file is truncated, or its offsets are out of range");
}

void check_coverage(std::string_view name, std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t end = 0;
  for (size_t i = 0; i < entries.size(); end = entries[i++].end) {
    SAMEBITS_CHECK(entries[i].begin >= end, name, ": ", quote(entries[i - 1].key), " and ",
                   quote(entries[i].key), " overlap");
    SAMEBITS_CHECK(entries[i].begin == end, name, ": the ", entries[i].begin - end,
                   " bytes before ", quote(entries[i].key), " belong to no tensor");
  }
  SAMEBITS_CHECK(end == data_bytes, name, ": the last ", data_bytes - end,
                 " bytes belong to no tensor");
}

}  // namespace

int64_t header_length(std::string_view name, std::string_view start, int64_t size) {
  SAMEBITS_CHECK(size >= kLengthBytes, name, ": the file is truncated: it has only ", size,
                 " bytes");
  SAMEBITS_CHECK(!start.starts_with("PK\3\4"), name,
                 ": this is a zip archive, as torch.save and numpy.savez write; save a model with "
                 "samebits.export, or weights with safetensors.torch.save_file");
  SAMEBITS_CHECK(!start.starts_with("version "), name,
                 ": this looks like a Git LFS pointer; fetch the file that it stands for");
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof(length));
  SAMEBITS_CHECK(length <= kMaxHeaderBytes, name, ": the header's length of ", length,
                 " bytes is past the limit of ", kMaxHeaderBytes,
                 "; this may not be a safetensors file");
  SAMEBITS_CHECK(std::cmp_less_equal(length, size - kLengthBytes), name,
                 ": the file is truncated: its header takes ", length, " bytes, but only ",
                 size - kLengthBytes, " follow");
  return static_cast<int64_t>(length);
}

Header parse_header(std::string_view name, std::string_view json, int64_t data_bytes) {
  HeaderReader reader(name);
  nlohmann::json::sax_parse(json, &reader);
  Header header = reader.take();
  for (Entry& entry : header.entries) check_entry(name, entry, data_bytes);
  check_coverage(name, header.entries, data_bytes);
  return header;
}

std::string write(std::span<const std::pair<const char*, Tensor>> tensors) {
  std::string header;
  std::string data;
  for (const auto& [key, tensor] : tensors) {
    header += std::string(header.empty() ? "{\"" : ",\"") + key + R"(":{"dtype":")";
    header += kDTypeNames.at(static_cast<size_t>(tensor.dtype));
    header += R"(","shape":[)";
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      header.append(dim == 0 ? "" : ",").append(std::to_string(tensor.size(dim)));
    }
    header += R"(],"data_offsets":[)" + std::to_string(data.size()) + ",";
    data.append(static_cast<const char*>(tensor.data), tensor.numel() * size_of(tensor.dtype));
    header += std::to_string(data.size()) + "]}";
  }
  header += '}';
  header.append(-header.size() % kLengthBytes, ' ');  // Aligns the data, as other writers do.
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{header.size()});
  return std::string(length.data(), length.size()) + header + data;
}

std::string quote(std::string_view text) {
  size_t length = std::min<size_t>(text.size(), 200);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;  // UTF-8.
  std::string quoted = "'";
  for (const char c : text.substr(0, length)) {
    quoted += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  }
  return quoted + (length < text.size() ? "...'" : "'");
}

}  // namespace samebits::safetensors
