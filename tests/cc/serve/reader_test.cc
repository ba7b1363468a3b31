// Files that are wrong. tests/bridge/serve_test.py has those that the safetensors package writes.
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/cc/serve/support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace samebits::test {
namespace {

std::string entry(const char* key, const char* shape, const char* offsets) {
  return std::string("\"") + key + R"(":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

std::string one(const char* shape, const char* offsets) {
  return std::string("{").append(entry("a", shape, offsets)).append("}");
}

std::string two(const char* first, const char* key, const char* second) {
  return std::string("{").append(entry("a", "[2]", first)) + "," + entry(key, "[2]", second) + "}";
}

std::string write_file(const char* name, const std::string& bytes) {
  const std::string path = testing::TempDir() + name;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

TEST(Reader, NamesWhatIsWrongWithAHeader) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "not valid JSON"},
      {"{} x", "not valid JSON"},
      {"{\"\xff\":{}}", "not valid JSON"},
      {"[]", "must be a JSON object"},
      {R"({"a":1})", "entry 'a' must be an object"},
      {R"({"a":{"dtype":"U8","shape":[4]}})", "gives no data_offsets for 'a'"},
      {R"({"a":{"dtype":8}})", "dtype of 'a' must be a string"},
      {R"({"a":{"shape":[],"shape":[]}})", "shape of 'a' twice"},
      {R"({"__metadata__":{"step":1}})", "must map strings to strings"},
      {R"({"a":{"x":)" + std::string(1 << 20, '['), "nests more than 8 levels"},
      {one("4", "[0,4]"), "shape of 'a' must be a list"},
      {one("[[4]]", "[0,4]"), "shape of 'a' must be a list"},
      {one("[-4]", "[0,4]"), "shape of 'a' must be a list"},
      {one("[4.0]", "[0,4]"), "shape of 'a' must be a list"},
      {one("[9223372036854775808]", "[0,4]"), "shape of 'a' must be a list"},
      {one("[4,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,4]"), "at most 16"},
      {one("[4611686018427387905,4]", "[0,4]"), "overflows"},
      {one("[0,4294967296,4294967296]", "[4,4]"), "overflows"},
      {one("[4]", "[0]"), "list of 2 integers"},
      {one("[4]", "[0,4,4]"), "list of 2 integers"},
      {one("[4]", "[4,0]"), "run backwards"},
      {one("[3]", "[0,4]"), "takes 3 bytes, but its data_offsets span 4"},
      {one("[4]", "[1,5]"), "offsets are out of range"},
      {one("[3]", "[1,4]"), "1 bytes before 'a' belong to no tensor"},
      {one("[3]", "[0,3]"), "last 1 bytes belong to no tensor"},
      {two("[0,2]", "b", "[1,3]"), "'a' and 'b' overlap"},
      {two("[0,2]", "a", "[2,4]"), "key 'a' twice"},
  };
  for (const auto& wrong : cases) {
    EXPECT_ERROR(StateDict::parse(file_of(wrong.first, "1234")), wrong.second);
  }
  EXPECT_EQ(StateDict::parse(file_of(two("[2,4]", "b", "[0,2]"), "1234")).keys().size(), 2);
}

TEST(Reader, TakesAHeaderUpToTheLimit) {
  const std::string note(size_t{1} << 24, 'x');
  std::string header = R"({"__metadata__":{"note":")" + note + "\"}}";
  header.resize(100'000'000, ' ');
  const std::string path = write_file("large", file_of(header));
  EXPECT_TRUE(StateDict::open(path).metadata().at("note") == note);
  std::filesystem::remove(path);
  EXPECT_ERROR(StateDict::parse(file_of(header + " ")), "past the limit of 100000000");
}

TEST(Reader, RefusesEveryTruncation) {
  const std::string file = Model::recurrent(Cell::kGru, 2, 2, 1).file();
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_ERROR(StateDict::open(write_file("cut", file.substr(0, size))), "file is truncated");
  }
  const std::string path = write_file("later", file);
  const StateDict dict = StateDict::open(path);
  std::filesystem::resize_file(path, file.size() - 1);
  Context context;
  EXPECT_ERROR(Recurrent(context, dict, "rnn"), "truncated while it was open");
}

TEST(Reader, SaysWhatAPathIs) {
  EXPECT_ERROR(StateDict::open(testing::TempDir() + "absent"), "absent: No such file");
  EXPECT_ERROR(StateDict::open(testing::TempDir()), "not a regular file");
  const std::string pipe = testing::TempDir() + "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_ERROR(StateDict::open(pipe), "not a regular file");
  EXPECT_ERROR(StateDict::parse("version https://git-lfs"), "Git LFS pointer");
}

TEST(Keys, AMissingOneListsNearMatches) {
  Model model = Model::recurrent(Cell::kLstm, 2, 3, 2);
  model.set("module.head.weight", {2, 2});
  model.set("norm.weight", {2});
  Context context;
  EXPECT_ERROR(Linear(context, model.dict(), "head"),
               "no key 'head.weight'; the nearest are 'module.head.weight', 'norm.weight'");
  EXPECT_ERROR(Recurrent(context, model.dict(), "lstm"), "nearest are 'rnn.weight_ih_l0'");
  EXPECT_ERROR(Recurrent(context, {}), "it has none at all");
}

TEST(Keys, NoneOfALayersCanBeLostOrResizedUnnoticed) {
  Context context;
  for (const Model& whole :
       {Model::recurrent(Cell::kLstm, 2, 4, 3, 3, 2), Model::recurrent(Cell::kGru, 2, 4, 2),
        Model::recurrent(Cell::kLltm, 2, 4, 3)}) {
    EXPECT_NO_THROW(Recurrent(context, whole.dict(), "rnn."));
    for (const auto& [key, tensor] : whole.tensors) {
      Model model = whole;
      model.tensors.erase(key);
      EXPECT_THROW(Recurrent(context, model.dict(), "rnn"), Error) << key;
      Dims shape = tensor.shape;
      ++shape[0];
      model.set(key, shape);
      EXPECT_THROW(Recurrent(context, model.dict(), "rnn"), Error) << key;
    }
  }
}

TEST(Keys, ALayerOfAnotherKindIsRefused) {
  Context context;
  const Model model({{"bn.weight", {2}},
                     {"bn.running_var", {2}},
                     {"fc.weight", {2, 2}},
                     {"fc.bias", {2}},
                     {"elman.weight_ih_l0", {5, 2}},
                     {"elman.weight_hh_l0", {5, 5}}});
  EXPECT_ERROR(LayerNorm(context, model.dict(), "bn"), "'bn.running_var' has no place");
  EXPECT_ERROR(Embedding(context, model.dict(), "fc"), "'fc.bias' has no place");
  EXPECT_ERROR(Recurrent(context, model.dict(), "elman"), "(4 * hidden_size, hidden_size)");
}

// The quick, seeded form of //tests/cc/serve:fuzz.
TEST(Fuzz, MutatedFilesGiveAResultOrAnError) {
  const std::vector<std::string> seeds = seed_files();
  const std::vector<std::string> words = {
      "0",  "1",  "2",    "3",   "4",   "-1",  "1e9",      "4294967296", "9223372036854775807",
      "[",  "]",  "{",    "}",   ",",   ":",   "\"",       "[]",         "{}",
      "0,", ",1", "null", "F16", "F64", "I32", "_reverse", " ",          ""};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    const std::string& seed = seeds[random() % seeds.size()];
    const size_t length = static_cast<uint8_t>(seed[0]) + 256 * static_cast<uint8_t>(seed[1]);
    std::string header = seed.substr(8, length);
    for (unsigned edits = 1 + random() % 2; edits > 0; --edits) {
      const size_t at = random() % header.size();
      const size_t count = random() % 3;
      header.replace(at, count, words[random() % words.size()]);
    }
    std::string file = file_of(header, seed.substr(8 + length));
    if (random() % 8 == 0) {
      char& byte = file[random() % file.size()];
      byte = static_cast<char>(random());
    }
    const std::vector<uint8_t> exact(file.begin(), file.end());  // For ASan to see its very end.
    LLVMFuzzerTestOneInput(exact.data(), exact.size());
    accepted += error_of([&] { StateDict::parse(file); }) == "no error" ? 1 : 0;
  }
  EXPECT_GT(accepted, 1000) << "too few files get as far as the layers";
}

}  // namespace
}  // namespace samebits::test
