// Runs an exported model on the tensors of a file, and writes the bytes of its first output.
//
//   run_model MODEL INPUTS THREADS STEPS
//
// In each step after the first, the outputs but the first are the inputs.
#include <samebits/samebits.h>

#include <cstdio>
#include <string>
#include <vector>

int main(int /*argc*/, char** argv) {
  samebits::Context context(std::stoi(argv[3]));
  const samebits::Model model(context, argv[1]);
  const auto file = samebits::StateDict::open(argv[2]);
  std::vector<samebits::Tensor> state;
  for (const auto& port : model.inputs()) state.push_back(file.read_as_stored(context, port.name));
  for (int step = 0; step < std::stoi(argv[4]); ++step) {
    state = model(context, std::vector<samebits::TensorView>(state.begin(), state.end()));
    std::fwrite(state[0].data, size_of(state[0].dtype), state[0].numel(), stdout);
    state.erase(state.begin());
  }
}
