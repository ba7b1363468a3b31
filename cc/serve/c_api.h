// samebits for C, and for any language that can call it. Each function stands for one in the C++
// headers, which give the details.
//
// A function that can fail returns a status, and then has set none of its results. No exception
// leaves one. A pointer may be null only where a comment says so, and in the `destroy` functions.
// Handles may be destroyed in any order. Threads may share weights, models and layers; a context or
// a state serves one call at a time.
//
// Tensors are DLPack's. A DLTensor is only borrowed for the call. A DLManagedTensorVersioned is the
// caller's, to free by calling its `deleter`.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "dlpack/dlpack.h"
#include "samebits/core/export.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Versions and errors ----

// Grows when something is added here. Nothing is ever changed or taken away.
#define SAMEBITS_C_API_VERSION 2

SAMEBITS_API int samebits_c_api_version(void);     // That of the library, which may be newer.
SAMEBITS_API const char* samebits_version(void);   // As "0.1.0".
SAMEBITS_API int samebits_numerics_version(void);  // Results keep their bits while this stays.

typedef enum {
  SAMEBITS_OK = 0,
  SAMEBITS_BAD_VALUE = 1,      // A shape, a device, a number, a null pointer or a malformed file.
  SAMEBITS_BAD_TYPE = 2,       // A dtype, or an argument of the wrong kind.
  SAMEBITS_BAD_INDEX = 3,      // A dim or an index out of range.
  SAMEBITS_RUNTIME_ERROR = 4,  // No driver, a refused launch, an unreadable file.
  SAMEBITS_OUT_OF_MEMORY = 5,
} samebits_status;

// The message of the calling thread's last failure, which stays until its next one.
SAMEBITS_API const char* samebits_last_error(void);

// ---- Contexts ----

typedef struct samebits_context samebits_context;

// Works on the calling thread, and starts `threads - 1` more.
SAMEBITS_API samebits_status samebits_context_create(int threads, samebits_context** result);
SAMEBITS_API void samebits_context_destroy(samebits_context* context);

// A cudaStream_t, or null for the default stream.
SAMEBITS_API samebits_status samebits_context_set_stream(samebits_context* context, void* stream);

typedef struct {
  void* user;
  int threads;  // How many tasks can usefully run at once.
  // Calls task(work, 0) to task(work, count - 1), on any threads, and returns when all have ended.
  void (*run)(void* user, int count, void (*task)(void* work, int index), void* work);
} samebits_executor;

typedef struct {
  void* user;  // Must outlive the context, and all that was made with it.
  // Memory aligned to 64 bytes, or null. CUDA memory must be reused in the stream's order.
  void* (*allocate)(void* user, size_t bytes, DLDevice device, void* stream);
  void (*release)(void* user, void* memory, size_t bytes, DLDevice device, void* stream);
} samebits_allocator;

// Each copies the struct. Null brings back the default.
SAMEBITS_API samebits_status samebits_context_set_executor(samebits_context* context,
                                                           const samebits_executor* executor);
SAMEBITS_API samebits_status samebits_context_set_allocator(samebits_context* context,
                                                            const samebits_allocator* allocator);

// ---- Operators ----

typedef enum {
  SAMEBITS_NONE = 0,
  SAMEBITS_TENSOR = 1,
  SAMEBITS_BOOL = 2,  // In `integer`.
  SAMEBITS_INTEGER = 3,
  SAMEBITS_REAL = 4,
  SAMEBITS_DIMS = 5,
  SAMEBITS_STRING = 6,  // Such as a dtype's name: "float32".
} samebits_kind;

typedef struct {
  const int64_t* values;
  size_t count;
} samebits_dims;

typedef struct {
  int32_t kind;  // A samebits_kind.
  union {
    const DLTensor* tensor;
    int64_t integer;
    double real;
    samebits_dims dims;
    const char* string;
  } as;
} samebits_value;

// The names of the operators, and of one's parameters. Null past the last. Operators whose names
// start with an underscore are private, and may change from release to release.
SAMEBITS_API const char* samebits_operator_name(size_t index);
SAMEBITS_API const char* samebits_operator_parameter(const char* name, size_t index);

// Runs an operator. Arguments that are left off the end are none. `results` receives the first
// `capacity` results: null for an absent one, and a CPU tensor for a number. Either array may be
// null if it is empty.
SAMEBITS_API samebits_status samebits_call(samebits_context* context, const char* name,
                                           const samebits_value* arguments, size_t count,
                                           DLManagedTensorVersioned** results, size_t capacity);

// ---- Weights ----

typedef struct samebits_weights samebits_weights;

// A safetensors file, or its contents, which must outlive the handle.
SAMEBITS_API samebits_status samebits_weights_open(const char* path, samebits_weights** result);
SAMEBITS_API samebits_status samebits_weights_parse(const void* bytes, size_t size,
                                                    samebits_weights** result);
SAMEBITS_API void samebits_weights_destroy(samebits_weights* weights);

// A copy of one tensor, with half precision widened to float32.
SAMEBITS_API samebits_status samebits_weights_read(samebits_context* context,
                                                   const samebits_weights* weights, const char* key,
                                                   DLDevice device,
                                                   DLManagedTensorVersioned** result);

// ---- Models ----

typedef struct samebits_model samebits_model;

// An input or an output, which lasts as long as its model. A size that varies is -1.
typedef struct {
  const char* name;
  DLDataType dtype;
  samebits_dims shape;
} samebits_port;

// From the file that samebits.export wrote. A `memory_limit` of 0 is the default one.
SAMEBITS_API samebits_status samebits_model_create(samebits_context* context,
                                                   const samebits_weights* file, DLDevice device,
                                                   int64_t memory_limit, samebits_model** result);
SAMEBITS_API void samebits_model_destroy(samebits_model* model);

// Null past the last.
SAMEBITS_API const samebits_port* samebits_model_input(const samebits_model* model, size_t index);
SAMEBITS_API const samebits_port* samebits_model_output(const samebits_model* model, size_t index);

// `results` receives the first `capacity` outputs, and null past the last. A cache is not
// row-major. Either array may be null if it is empty.
SAMEBITS_API samebits_status samebits_model_run(samebits_context* context,
                                                const samebits_model* model, const DLTensor* inputs,
                                                size_t count, DLManagedTensorVersioned** results,
                                                size_t capacity);

// ---- Layers ----

typedef struct samebits_layer samebits_layer;

// `prefix` is the module's name within the model, or "". A recurrent layer is an LLTM, an LSTM or a
// GRU, as its keys say.
SAMEBITS_API samebits_status samebits_recurrent_create(samebits_context* context,
                                                       const samebits_weights* weights,
                                                       const char* prefix, DLDevice device,
                                                       samebits_layer** result);
SAMEBITS_API samebits_status samebits_linear_create(samebits_context* context,
                                                    const samebits_weights* weights,
                                                    const char* prefix, DLDevice device,
                                                    samebits_layer** result);
SAMEBITS_API samebits_status samebits_embedding_create(samebits_context* context,
                                                       const samebits_weights* weights,
                                                       const char* prefix, DLDevice device,
                                                       samebits_layer** result);
SAMEBITS_API samebits_status samebits_layer_norm_create(samebits_context* context,
                                                        const samebits_weights* weights,
                                                        const char* prefix, DLDevice device,
                                                        double eps, samebits_layer** result);
SAMEBITS_API void samebits_layer_destroy(samebits_layer* layer);

// The features of the layer's input (for an embedding, the number of rows) and of its output.
SAMEBITS_API samebits_status samebits_layer_sizes(const samebits_layer* layer, int64_t* input_size,
                                                  int64_t* output_size);

// Runs a layer that is not recurrent. Once warm, it allocates nothing on the CPU.
SAMEBITS_API samebits_status samebits_layer_apply(samebits_context* context,
                                                  const samebits_layer* layer,
                                                  const DLTensor* input, const DLTensor* out);

// Runs a recurrent layer over whole sequences, as samebits_call runs an operator. It takes (input,
// h, c, lengths, batch_sizes, unsorted_indices, batch_first) to (output, h, c).
SAMEBITS_API samebits_status samebits_recurrent_call(samebits_context* context,
                                                     const samebits_layer* layer,
                                                     const samebits_value* arguments, size_t count,
                                                     DLManagedTensorVersioned** results,
                                                     size_t capacity);

// ---- Streams ----

typedef struct samebits_state samebits_state;

// A stream's state: zeros, or what samebits_state_save wrote.
SAMEBITS_API samebits_status samebits_state_create(samebits_context* context,
                                                   const samebits_layer* layer,
                                                   samebits_state** result);
SAMEBITS_API samebits_status samebits_state_restore(samebits_context* context,
                                                    const samebits_layer* layer, const void* bytes,
                                                    size_t size, samebits_state** result);
SAMEBITS_API void samebits_state_destroy(samebits_state* state);

// Sets `size`, which is the same for all states of a layer, and writes that many bytes unless
// `buffer` is null.
SAMEBITS_API samebits_status samebits_state_save(samebits_context* context,
                                                 const samebits_state* state, void* buffer,
                                                 size_t capacity, size_t* size);

// Feeds `count` different streams an input of (count, features) or (steps, count, features).
// `lengths` is null, or gives each stream's number of steps. On failure the states are as they
// were. Once warm, a CPU step allocates nothing and takes no lock.
SAMEBITS_API samebits_status samebits_recurrent_step(samebits_context* context,
                                                     const samebits_layer* layer,
                                                     const DLTensor* input,
                                                     samebits_state* const* states, size_t count,
                                                     const DLTensor* out, const DLTensor* lengths);

#ifdef __cplusplus
}
#endif
