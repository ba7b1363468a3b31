// The C++ half of g2p.py: reads letters' numbers, and writes each decoder step's logits as float32.
//
//   g2p_decode MODEL.safetensors < NUMBERS
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <iterator>
#include <vector>

#include "samebits/samebits.h"

int main(int argc, char** argv) try {
  constexpr int64_t kStart = 2;
  constexpr int64_t kEnd = 3;
  constexpr int kMostPhonemes = 20;
  if (argc != 2) throw std::runtime_error("usage: g2p_decode MODEL.safetensors < NUMBERS");

  samebits::Context context;
  const auto weights = samebits::StateDict::open(argv[1]);
  const samebits::Embedding letters(context, weights, "letters");
  const samebits::Recurrent encoder(context, weights, "encoder");
  const samebits::Embedding phonemes(context, weights, "phonemes");
  const samebits::Recurrent decoder(context, weights, "decoder");
  const samebits::Linear head(context, weights, "head");

  const std::vector<int64_t> word(std::istream_iterator<int64_t>(std::cin), {});
  samebits::StreamState encoded = encoder.new_state(context);
  encoder.step(context, letters(context, {word.data(), {std::ssize(word)}}), encoded);

  samebits::StreamState state = decoder.new_state(context, encoded.view());
  int64_t phoneme = kStart;
  for (int step = 0; step < kMostPhonemes && phoneme != kEnd; ++step) {
    const samebits::Tensor logits =
        head(context, decoder.step(context, phonemes(context, {&phoneme, {}}), state));
    const float* const values = logits.data_as<float>();
    phoneme = std::max_element(values, values + logits.numel()) - values;
    std::cout.write(static_cast<const char*>(logits.data), 4 * logits.numel());
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
