// The C API, from C. It is also built against the SDK, as a program outside the repository.
#define _POSIX_C_SOURCE 200112L

#include <samebits/serve/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                  \
  if (!(condition)) {                                                                     \
    printf("line %d: %s\nlast error: %s\n", __LINE__, #condition, samebits_last_error()); \
    exit(1);                                                                              \
  }
#define OK(call) CHECK((call) == SAMEBITS_OK)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(samebits_last_error(), text))

static const DLDevice kCpu = {kDLCPU, 0};

static DLTensor floats(float* data, int rank, int64_t* shape) {
  const DLTensor tensor = {data, kCpu, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
  return tensor;
}

static samebits_value value_of(const DLTensor* tensor) {
  const samebits_value value = {SAMEBITS_TENSOR, {.tensor = tensor}};
  return value;
}

typedef struct {
  int live;
  int allowed;
} Heap;

static void* allocate(void* user, size_t bytes, DLDevice device, void* stream) {
  Heap* const heap = user;
  void* memory = NULL;
  CHECK(device.device_type == kDLCPU && stream == NULL);
  if (heap->allowed == 0 || posix_memalign(&memory, 64, bytes) != 0) return NULL;
  --heap->allowed;
  ++heap->live;
  return memory;
}

static void release(void* user, void* memory, size_t bytes, DLDevice device, void* stream) {
  CHECK(bytes > 0 && device.device_type == kDLCPU && stream == NULL);
  --((Heap*)user)->live;
  free(memory);
}

static void run_backwards(void* user, int count, void (*task)(void*, int), void* work) {
  *(int*)user += count;
  while (count-- > 0) task(work, count);
}

static void test_operators(samebits_context* context) {
  float a[] = {1, 2, 3, 4, 5, 6};
  DLTensor matrix = floats(a, 2, (int64_t[]){2, 3});
  const DLTensor vector = floats(a, 1, (int64_t[]){3});
  samebits_value arguments[4] = {value_of(&matrix), value_of(&vector)};
  DLManagedTensorVersioned* results[2];
  OK(samebits_call(context, "matmul", arguments, 2, results, 2));
  const float* const product = results[0]->dl_tensor.data;
  CHECK(results[0]->dl_tensor.ndim == 1 && product[0] == 14 && product[1] == 32 && !results[1]);
  results[0]->deleter(results[0]);
  CHECK(strcmp(samebits_operator_parameter("matmul", 1), "other") == 0);
  CHECK(samebits_operator_name(0) && !samebits_operator_name(100000));

  FAILS(samebits_call(context, "matmull", NULL, 0, NULL, 0), SAMEBITS_BAD_VALUE, "no operator");
  FAILS(samebits_call(context, "matmul", arguments, 1, NULL, 0), SAMEBITS_BAD_TYPE, "other must");
  FAILS(samebits_call(context, "matmul", arguments, 4, NULL, 0), SAMEBITS_BAD_TYPE, "at most 3");
  FAILS(samebits_call(NULL, "exp", arguments, 1, NULL, 0), SAMEBITS_BAD_VALUE, "context must not");
  FAILS(samebits_call(context, "exp", NULL, 1, NULL, 0), SAMEBITS_BAD_VALUE, "arguments must not");
  matrix.shape = NULL;
  FAILS(samebits_call(context, "exp", arguments, 1, NULL, 0), SAMEBITS_BAD_VALUE, "shape of input");
  arguments[0].kind = 77;
  FAILS(samebits_call(context, "exp", arguments, 1, NULL, 0), SAMEBITS_BAD_TYPE, "unknown kind 77");
}

static void test_executor(samebits_context* context) {
  enum { kCount = 1 << 18 };
  static float x[kCount], y[2][kCount];
  int tasks = 0;
  const samebits_executor executor = {&tasks, 3, run_backwards};
  for (int i = 0; i < kCount; ++i) x[i] = (float)i / kCount;
  for (int i = 0; i < 2; ++i) {
    int64_t shape[] = {kCount};
    const DLTensor input = floats(x, 1, shape), out = floats(y[i], 1, shape);
    const samebits_value arguments[] = {value_of(&input), value_of(&out)};
    OK(samebits_context_set_executor(context, i == 0 ? &executor : NULL));
    OK(samebits_call(context, "exp", arguments, 2, NULL, 0));
  }
  CHECK(tasks == 3 && y[0][0] == 1 && memcmp(y[0], y[1], sizeof(x)) == 0);
}

// A GRU cell with two inputs and two units, and a linear layer.
static samebits_weights* make_weights(void) {
  static const char kHeader[] =
      "{\"gru.weight_ih\":{\"dtype\":\"F32\",\"shape\":[6,2],\"data_offsets\":[0,48]},"
      "\"gru.weight_hh\":{\"dtype\":\"F32\",\"shape\":[6,2],\"data_offsets\":[48,96]},"
      "\"head.weight\":{\"dtype\":\"F32\",\"shape\":[1,2],\"data_offsets\":[96,104]}}";
  const uint64_t length = sizeof(kHeader) - 1;
  static char file[8 + sizeof(kHeader) - 1 + 104];
  float values[26];
  for (int i = 0; i < 26; ++i) values[i] = (float)(i - 13) / 16;
  memcpy(file, &length, 8);
  memcpy(file + 8, kHeader, length);
  memcpy(file + 8 + length, values, sizeof(values));
  samebits_weights* weights = NULL;
  FAILS(samebits_weights_parse(file, sizeof(file) - 1, &weights), SAMEBITS_BAD_VALUE, "truncated");
  FAILS(samebits_weights_open("/absent", &weights), SAMEBITS_RUNTIME_ERROR, "No such file");
  CHECK(weights == NULL);
  OK(samebits_weights_parse(file, sizeof(file), &weights));
  return weights;
}

static void test_layers(samebits_context* context, Heap* heap) {
  samebits_weights* const weights = make_weights();
  samebits_layer *gru, *head;
  FAILS(samebits_linear_create(context, weights, "haed", kCpu, &head), SAMEBITS_BAD_VALUE,
        "nearest are 'head.weight'");
  OK(samebits_recurrent_create(context, weights, "gru", kCpu, &gru));
  OK(samebits_linear_create(context, weights, "head", kCpu, &head));
  samebits_weights_destroy(weights);
  int64_t inputs, outputs;
  OK(samebits_layer_sizes(head, &inputs, &outputs));
  CHECK(inputs == 2 && outputs == 1);

  float x[] = {4, 8, -1, 2}, y[4];
  int64_t row[] = {1, 2};
  const DLTensor first = floats(x, 2, row), second = floats(x + 2, 2, row);
  const DLTensor out = floats(y, 2, row), number = floats(y, 2, (int64_t[]){1, 1});
  OK(samebits_layer_apply(context, head, &first, &number));
  CHECK(y[0] == 8.75F);
  FAILS(samebits_layer_apply(context, gru, &first, &out), SAMEBITS_BAD_TYPE, "recurrent");

  samebits_state* states[2];
  char saved[256];
  size_t size;
  FAILS(samebits_state_create(context, head, states), SAMEBITS_BAD_TYPE, "must be recurrent");
  OK(samebits_state_create(context, gru, &states[0]));
  OK(samebits_recurrent_step(context, gru, &first, states, 1, &out, NULL));
  OK(samebits_state_save(context, states[0], NULL, 0, &size));
  FAILS(samebits_state_save(context, states[0], saved, size - 1, &size), SAMEBITS_BAD_VALUE, "has");
  OK(samebits_state_save(context, states[0], saved, sizeof(saved), &size));
  OK(samebits_state_restore(context, gru, saved, size, &states[1]));

  const DLTensor both = floats(x, 3, (int64_t[]){2, 1, 2});
  const samebits_value argument = value_of(&both);
  DLManagedTensorVersioned* whole[3];
  OK(samebits_recurrent_call(context, gru, &argument, 1, whole, 3));
  CHECK(whole[2] == NULL);

  // A new context has no scratch memory yet. Each of its allocations fails in turn.
  samebits_context* cold;
  const samebits_allocator allocator = {heap, allocate, release};
  OK(samebits_context_create(1, &cold));
  OK(samebits_context_set_allocator(cold, &allocator));
  heap->allowed = 0;
  FAILS(samebits_recurrent_step(cold, gru, &second, states, 1, &out, NULL), SAMEBITS_OUT_OF_MEMORY,
        "cannot allocate");
  for (int i = 0; i < 2; ++i) {
    samebits_status status;
    do {
      heap->allowed = 1;
      status = samebits_recurrent_step(cold, gru, &second, states + i, 1, &out, NULL);
    } while (status == SAMEBITS_OUT_OF_MEMORY);
    CHECK(status == SAMEBITS_OK && memcmp(y, whole[1]->dl_tensor.data, 2 * sizeof(float)) == 0);
  }
  samebits_context_destroy(cold);
  for (int i = 0; i < 2; ++i) {
    whole[i]->deleter(whole[i]);
    samebits_state_destroy(states[i]);
  }
  samebits_layer_destroy(gru);
  samebits_layer_destroy(head);
}

static void test_model(samebits_context* context) {
  static const char kHeader[] =
      "{\"__metadata__\":{\"samebits.format\":\"1\",\"samebits.numerics\":\"1\","
      "\"samebits.program\":\"%0 = input \\\"x\\\" \\\"float32\\\" [-1 2]\\n%1 = sum %0 [1] "
      "false\\n"
      "output \\\"y\\\" \\\"float32\\\" [-1] [0] %1\"}}";
  char bytes[8 + sizeof(kHeader) - 1] = {(char)(sizeof(kHeader) - 1)};
  memcpy(bytes + 8, kHeader, sizeof(kHeader) - 1);
  samebits_weights* file;
  samebits_model* model;
  OK(samebits_weights_parse(bytes, sizeof(bytes), &file));
  FAILS(samebits_model_create(context, file, kCpu, -1, &model), SAMEBITS_BAD_VALUE, "memory_limit");
  OK(samebits_model_create(context, file, kCpu, 0, &model));
  samebits_weights_destroy(file);

  const samebits_port* const port = samebits_model_input(model, 0);
  CHECK(strcmp(port->name, "x") == 0 && port->dtype.code == kDLFloat && port->dtype.bits == 32);
  CHECK(port->shape.count == 2 && port->shape.values[0] == -1 && port->shape.values[1] == 2);
  CHECK(strcmp(samebits_model_output(model, 0)->name, "y") == 0 && !samebits_model_input(model, 1));

  float x[] = {1, 2, 3, 4};
  const DLTensor input = floats(x, 2, (int64_t[]){2, 2});
  DLManagedTensorVersioned* results[2];
  FAILS(samebits_model_run(context, model, NULL, 0, results, 2), SAMEBITS_BAD_VALUE, "1 inputs");
  OK(samebits_model_run(context, model, &input, 1, results, 2));
  samebits_model_destroy(model);
  CHECK(memcmp(results[0]->dl_tensor.data, (float[]){3, 7}, 2 * sizeof(float)) == 0 && !results[1]);
  results[0]->deleter(results[0]);
}

int main(void) {
  CHECK(samebits_c_api_version() == SAMEBITS_C_API_VERSION && samebits_numerics_version() >= 1);
  Heap heap = {0, 1 << 30};
  const samebits_allocator allocator = {&heap, allocate, release};
  samebits_context* context;
  FAILS(samebits_context_create(0, &context), SAMEBITS_BAD_VALUE, "thread count");
  OK(samebits_context_create(1, &context));
  OK(samebits_context_set_allocator(context, &allocator));
  test_operators(context);
  test_executor(context);
  test_model(context);
  test_layers(context, &heap);
  CHECK(heap.live > 0);
  samebits_context_destroy(context);
  CHECK(heap.live == 0);
  printf("samebits %s\n", samebits_version());
  return 0;
}
