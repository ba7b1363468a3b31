// Decodes what image_codec.py has encoded, on the networks that its `export` has written.
//
//   image_decode FOLDER < ARCHIVE > IMAGE.ppm
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

#include "samebits/samebits.h"

namespace {

constexpr int64_t kCell = 16;
constexpr int64_t kLimit = 31;

struct Header {
  char tag[4];
  char model[8];
  uint32_t height;
  uint32_t width;
  uint32_t checksum;
};

// That of arithmetic_coder.py.
class RangeDecoder {
 public:
  explicit RangeDecoder(std::string_view code) : code_(code) {
    for (int i = 0; i < 8; ++i) fetch();
  }

  // The next symbol, where symbol s owns [edges[s], edges[s + 1]).
  int64_t get(std::span<const int64_t> edges) {
    const auto unit = static_cast<uint64_t>(range_ / edges.back());
    const auto place = static_cast<int64_t>(std::min<uint64_t>(offset_ / unit, edges.back() - 1));
    const int64_t symbol = std::ranges::upper_bound(edges, place) - edges.begin() - 1;
    offset_ -= unit * edges[symbol];
    range_ = samebits::Int128{unit} * (edges[symbol + 1] - edges[symbol]);
    for (; range_ < samebits::Int128{1} << 56; range_ <<= 8) fetch();
    return symbol;
  }

 private:
  void fetch() {
    offset_ = offset_ << 8 | (code_.empty() ? 0 : static_cast<uint8_t>(code_[0]));
    code_.remove_prefix(code_.empty() ? 0 : 1);
  }

  std::string_view code_;
  uint64_t offset_ = 0;
  samebits::Int128 range_ = samebits::Int128{1} << 64;
};

// Fills a code, given a row of edges for each of its numbers.
void read(RangeDecoder& decoder, const samebits::Tensor& edges, const samebits::Tensor& code) {
  const int64_t width = edges.size(1);
  const std::span all(edges.data_as<int64_t>(), edges.numel());
  for (int64_t i = 0; i < code.numel(); ++i) {
    const int64_t symbol = decoder.get(all.subspan(i * width, width));
    code.data_as<float>()[i] = static_cast<float>(symbol - kLimit);
  }
}

uint32_t crc32(const samebits::Tensor& bytes) {
  uint32_t crc = ~0U;
  for (const uint8_t byte : std::span(bytes.data_as<uint8_t>(), bytes.numel())) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
  }
  return ~crc;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: image_decode FOLDER < ARCHIVE > IMAGE.ppm");
  const std::string archive(std::istreambuf_iterator<char>(std::cin), {});
  Header header = {};
  std::memcpy(&header, archive.data(), std::min(sizeof(header), archive.size()));
  const int64_t height = header.height;
  const int64_t width = header.width;
  if (!archive.starts_with("SBI1") || archive.size() < sizeof(header) ||
      std::min(height, width) < 1 || std::max(height, width) > 2048) {
    throw std::runtime_error("That is not an archive of image_codec.");
  }

  samebits::Context context;
  const auto load = [&](const char* name) {
    return samebits::Model(context, argv[1] + std::string(name));
  };
  const samebits::Model of_side = load("/side.safetensors");
  const samebits::Model of_main = load("/main.safetensors");
  const samebits::Model to_pixels = load("/pixels.safetensors");

  const int64_t channels = of_side.inputs()[0].shape[1];
  const int64_t rows = (height + kCell - 1) / kCell;
  const int64_t columns = (width + kCell - 1) / kCell;
  const samebits::Tensor side = samebits::empty(context, {1, channels, rows, columns});
  const samebits::Tensor code = samebits::empty(context, {1, channels, 2 * rows, 2 * columns});
  RangeDecoder decoder(std::string_view(archive).substr(sizeof(header)));
  read(decoder, of_side(context, {side})[0], side);
  read(decoder, of_main(context, {side})[0], code);

  const samebits::Tensor padded = to_pixels(context, {code})[0];
  const samebits::Tensor image = copy(context, padded.narrow(1, 0, height).narrow(2, 0, width));
  const samebits::Tensor by_pixels = copy(context, image.transpose(0, 1).transpose(1, 2));
  std::cout << "P6 " << width << ' ' << height << " 255\n";
  std::cout.write(static_cast<const char*>(by_pixels.data), by_pixels.numel());
  if (crc32(image) != header.checksum) {
    throw std::runtime_error("The image does not have the pixels that the encoder promised.");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
