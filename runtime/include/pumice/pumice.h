/* The Pumice runtime: loads a compiled program and runs it.
 *
 * A function that can fail returns a status, and `pumice_last_error` then gives the message.
 * Nothing here aborts, prints or throws. A program may be used from many threads at once, an
 * instance from one at a time. Text and paths are UTF-8.
 *
 * Later releases add functions and enumerators, and append fields to the structures that have a
 * `struct_size` or that the library returns singly by pointer. Nothing else changes. */
#ifndef PUMICE_PUMICE_H
#define PUMICE_PUMICE_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(PUMICE_BUILDING_SHARED)
#define PUMICE_API __declspec(dllexport)
#elif defined(_WIN32)
#define PUMICE_API
#else
#define PUMICE_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef enum pumice_status {
  PUMICE_OK = 0,
  PUMICE_ERROR_USAGE = 1,         /* A null pointer, a bad index or a call out of order. */
  PUMICE_ERROR_FILE = 2,          /* A program or saved state is missing, damaged or too new. */
  PUMICE_ERROR_INPUT = 3,         /* The inputs are not ones that the program accepts. */
  PUMICE_ERROR_EXECUTION = 4,     /* An operator failed, as on an index out of range. */
  PUMICE_ERROR_INVALID_STATE = 5, /* An earlier call failed halfway: reset or restore the state. */
  PUMICE_ERROR_DEVICE = 6,        /* There is no driver or device, or it lacks something. */
  PUMICE_ERROR_DEVICE_LOST = 7,   /* Load the program again. */
  PUMICE_ERROR_OUT_OF_MEMORY = 8,
  PUMICE_ERROR_INTERNAL = 9,
  PUMICE_ERROR_CANCELLED = 10, /* The application stopped the call. */
  PUMICE_ERROR_FORKED = 11     /* A GPU cannot be used in the child of a process that used one. */
} pumice_status;

/* The message of this thread's latest failure. Valid until its next one. */
PUMICE_API const char *pumice_last_error(void);
/* The release, such as "0.1.0". */
PUMICE_API const char *pumice_version(void);

typedef enum pumice_log_level {
  PUMICE_LOG_DEBUG = 0,   /* Such as memory that grows. */
  PUMICE_LOG_INFO = 1,    /* Such as the device and the plan that were chosen. */
  PUMICE_LOG_WARNING = 2, /* Something went wrong, and the runtime carried on. */
  PUMICE_LOG_ERROR = 3    /* The message of a failure. */
} pumice_log_level;

typedef void (*pumice_log_callback)(void *user_data, pumice_log_level level, const char *message);

/* For the whole process; NULL ends it. The callback gets one message at a time, on any thread that
 * is in the runtime, and must not throw. Once this returns, the one before is not called again. */
PUMICE_API void pumice_set_log_callback(pumice_log_callback callback, void *user_data);

/* Values */

typedef enum pumice_dtype {
  PUMICE_BOOL = 0, /* One byte, 0 or 1. */
  PUMICE_UINT8 = 1,
  PUMICE_INT8 = 2,
  PUMICE_INT16 = 3,
  PUMICE_INT32 = 4,
  PUMICE_INT64 = 5,
  PUMICE_FLOAT16 = 6,
  PUMICE_BFLOAT16 = 7,
  PUMICE_FLOAT32 = 8,
  PUMICE_FLOAT64 = 9,
  PUMICE_COMPLEX64 = 10, /* A real part, then an imaginary one. */
  PUMICE_COMPLEX128 = 11,
  PUMICE_UINT16 = 12,
  PUMICE_UINT32 = 13,
  PUMICE_FLOAT8_E4M3FN = 14,
  PUMICE_FLOAT8_E5M2 = 15,
  PUMICE_FLOAT8_E4M3FNUZ = 16,
  PUMICE_FLOAT8_E5M2FNUZ = 17
} pumice_dtype;

/* PyTorch's name, such as "float32", or NULL for no such dtype. */
PUMICE_API const char *pumice_dtype_name(pumice_dtype dtype);
/* Bytes in an element, or 0 for no such dtype. */
PUMICE_API size_t pumice_dtype_size(pumice_dtype dtype);

typedef enum pumice_kind {
  PUMICE_TENSOR = 0,
  PUMICE_INTEGER = 1,
  PUMICE_REAL = 2,
  PUMICE_BOOLEAN = 3,
  PUMICE_TEXT = 4,
  PUMICE_NONE = 5
} pumice_kind;

/* An input or an output. Only the fields of its kind count. */
typedef struct pumice_value {
  pumice_kind kind;
  pumice_dtype dtype;
  size_t rank;
  const int64_t *shape;
  const void *data; /* Dense, row-major and aligned to an element. */
  size_t size;      /* Bytes at `data`. */
  int64_t integer;  /* For a boolean too, as 0 or 1. */
  double real;
  const char *text;
} pumice_value;

/* Devices */

typedef enum pumice_device_type {
  PUMICE_DEVICE_OTHER = 0,
  PUMICE_DEVICE_INTEGRATED = 1,
  PUMICE_DEVICE_DISCRETE = 2,
  PUMICE_DEVICE_VIRTUAL = 3,
  PUMICE_DEVICE_SOFTWARE = 4
} pumice_device_type;

typedef struct pumice_limit {
  const char *name; /* Vulkan's. An array's element has its index: "maxComputeWorkGroupSize[0]". */
  uint64_t value;
} pumice_limit;

/* A subgroup-scope cooperative matrix product of halves that accumulates in float. */
typedef struct pumice_matrix_shape {
  uint32_t m, n, k;
} pumice_matrix_shape;

typedef struct pumice_device_info {
  const char *name;
  const char *driver;
  pumice_device_type type;
  uint32_t vendor_id; /* PCI's, as in VkPhysicalDeviceProperties. */
  uint32_t api_version;
  uint32_t subgroup_size; /* A size at which it runs full subgroups, or 0 if none is certain. */
  uint32_t compute_units; /* Multiprocessors or shader cores, or 0 if the driver does not say. */
  uint64_t memory_size;   /* Bytes in the largest device-local heap. */
  size_t limit_count;
  const pumice_limit *limits;
  size_t feature_count;
  const char *const *features; /* Those that a program may require, such as "shaderFloat16". */
  size_t matrix_shape_count;
  const pumice_matrix_shape *matrix_shapes;
} pumice_device_info;

typedef struct pumice_devices pumice_devices;

/* Lists this machine's devices that have Vulkan 1.1 and a compute queue. Fails if there is none. */
PUMICE_API pumice_status pumice_devices_create(pumice_devices **devices);
PUMICE_API void pumice_devices_destroy(pumice_devices *devices);
PUMICE_API size_t pumice_devices_count(const pumice_devices *devices);
/* NULL past the end. Valid as long as the list. */
PUMICE_API const pumice_device_info *pumice_devices_get(const pumice_devices *devices,
                                                        size_t index);
/* `selector` is an index in decimal, or part of a name in any case. NULL or "" is the default
 * device: the first discrete one, else integrated, else virtual, else software. */
PUMICE_API pumice_status pumice_devices_select(const pumice_devices *devices, const char *selector,
                                               size_t *index);

/* Programs: the weights and pipelines on a device. A program holds GPU code, so load only those
 * that you trust. */

typedef struct pumice_program pumice_program;
struct pumice_vulkan_context; /* In pumice_vulkan.h. */

/* Zero is the default of each field but the first. */
typedef struct pumice_load_options {
  size_t struct_size;         /* sizeof(pumice_load_options) */
  const char *device;         /* A selector, as for pumice_devices_select. */
  const char *pipeline_cache; /* A file that keeps compiled pipelines from one load to the next. */
  const struct pumice_vulkan_context *vulkan; /* The application's own loader or device. */
  /* The plan to run, or "baseline" for the one that needs least. By default, the first that the
   * device can run. */
  const char *plan;
  /* Calls are cut into submissions of about this long, so that a display stays alive. By default,
   * what the program's target says. */
  uint64_t max_submission_microseconds;
} pumice_load_options;

/* `options` may be NULL. Once this returns, the file is not needed. */
PUMICE_API pumice_status pumice_program_load_file(const char *path,
                                                  const pumice_load_options *options,
                                                  pumice_program **program);
/* Loads the `size` bytes at `offset` of an open file, as an Android asset comes. The descriptor
 * stays open, and is not needed once this returns. */
PUMICE_API pumice_status pumice_program_load_descriptor(int descriptor, uint64_t offset,
                                                        uint64_t size,
                                                        const pumice_load_options *options,
                                                        pumice_program **program);
/* The bytes must stay unchanged until the program and all its instances are destroyed. */
PUMICE_API pumice_status pumice_program_load_memory(const void *data, size_t size,
                                                    const pumice_load_options *options,
                                                    pumice_program **program);
/* Its instances stay usable. */
PUMICE_API void pumice_program_destroy(pumice_program *program);

/* Entry points are the functions of a program, which share its weights and state. A handle stands
 * for one of them: after loading, the first. Its inputs, outputs and plans are that one's. */
PUMICE_API size_t pumice_program_entry_point_count(const pumice_program *program);
/* NULL past the end. Valid as long as the program. */
PUMICE_API const char *pumice_program_entry_point_name(const pumice_program *program, size_t index);
/* Gives another handle to the same program, which stands for this entry point. Destroy each. */
PUMICE_API pumice_status pumice_program_entry_point(const pumice_program *program, const char *name,
                                                    pumice_program **entry_point);

/* One way to compute an entry point, for the devices that meet its requirements. */
typedef struct pumice_plan {
  const char *name;
  /* Why it was passed over. NULL for the plan that runs. */
  const char *reason;
} pumice_plan;

PUMICE_API size_t pumice_program_plan_count(const pumice_program *program);
/* In order of preference. NULL past the end. Valid as long as the program, like the next. */
PUMICE_API const pumice_plan *pumice_program_plan(const pumice_program *program, size_t index);
PUMICE_API const pumice_plan *pumice_program_chosen_plan(const pumice_program *program);

#define PUMICE_UNBOUNDED INT64_MAX

/* What a program takes or gives at one position. */
typedef struct pumice_port {
  const char *name;
  pumice_kind kind;
  pumice_dtype dtype;
  size_t rank;
  /* The range of each axis. A dynamic integer input has rank 1 and the range of its value.
   * For an output the range holds every size, but need not be tight. */
  const int64_t *min_shape;
  const int64_t *max_shape;
  /* For an input that export baked into the graph, the only value accepted. It need not be set. */
  const pumice_value *baked;
  /* For an output that is the new value of an input, the index of that input; otherwise -1. */
  int64_t mutated_input;
  /* For an output that the model returns under a key, that key; otherwise NULL. */
  const char *key;
  /* Data is always passed row-major. But PyTorch's answer can depend on how an input lies in
   * memory, as with as_strided; the program then answers for the layout of the export's example.
   * These are its axes from the slowest to the fastest, or NULL, and its offset in elements, or -1.
   */
  const int64_t *memory_order;
  int64_t storage_offset;
} pumice_port;

PUMICE_API size_t pumice_program_input_count(const pumice_program *program);
PUMICE_API size_t pumice_program_output_count(const pumice_program *program);
/* NULL past the end. These and the following are valid as long as the program. */
PUMICE_API const pumice_port *pumice_program_input(const pumice_program *program, size_t index);
PUMICE_API const pumice_port *pumice_program_output(const pumice_program *program, size_t index);
/* How the model nests its arguments and results, as PyTorch's JSON tree specifications. */
PUMICE_API const char *pumice_program_input_structure(const pumice_program *program);
PUMICE_API const char *pumice_program_output_structure(const pumice_program *program);
/* NULL for a program that runs wholly on the CPU, and so needs no driver. */
PUMICE_API const pumice_device_info *pumice_program_device(const pumice_program *program);
/* Finds an output by its key, or else by its name. */
PUMICE_API pumice_status pumice_program_find_output(const pumice_program *program, const char *key,
                                                    size_t *index);

/* The release that lowered it, or "" if the file does not say. */
PUMICE_API const char *pumice_program_compiler_version(const pumice_program *program);
/* Its lowering flags, such as "--precision=fp16". NULL past the end, as for the next. */
PUMICE_API const char *pumice_program_option(const pumice_program *program, size_t index);
PUMICE_API const char *pumice_program_metadata_key(const pumice_program *program, size_t index);
/* The user's own text under this key, or NULL if there is none. */
PUMICE_API const char *pumice_program_metadata(const pumice_program *program, const char *key);

typedef struct pumice_named_value {
  const char *name;
  pumice_value value;
} pumice_named_value;

/* The weights that can be set, by their names in the model. NULL past the end. */
PUMICE_API const pumice_port *pumice_program_replaceable(const pumice_program *program,
                                                         size_t index);
/* Copies in new values, for every instance; other weights keep theirs. It waits for the calls in
 * progress, so each call sees all of them or none. A wrong name, dtype or shape, or a value that
 * the program's precision cannot hold, gives PUMICE_ERROR_INPUT and changes nothing. */
PUMICE_API pumice_status pumice_program_set_weights(pumice_program *program,
                                                    const pumice_named_value *weights,
                                                    size_t count);

/* The tensors and tables that the runtime holds, without what the driver keeps for itself. */
typedef struct pumice_memory {
  uint64_t device_bytes;
  uint64_t host_bytes;
} pumice_memory;

/* What all instances share: mostly weights. */
PUMICE_API pumice_status pumice_program_memory(const pumice_program *program,
                                               pumice_memory *memory);

/* Instances: scratch memory and state for calling a program. */

typedef struct pumice_instance pumice_instance;

/* Zero is the default of each field but the first. */
typedef struct pumice_instance_options {
  size_t struct_size; /* sizeof(pumice_instance_options) */
  uint64_t seed;      /* For random operators. 0 takes a fresh one. */
  /* Submits at most this many dispatches at a time, so that other work can use the GPU between. */
  uint32_t max_dispatches_per_submission;
  uint32_t poison;  /* If not 0, fills scratch and output memory with NaNs before each call. */
  uint32_t profile; /* If not 0, runs dispatches one at a time and times each. */
  uint32_t reserved;
  /* Asked about every 20 ms, on the calling thread, while pumice_instance_run or
   * pumice_instance_wait works. Anything but 0 cancels the call. */
  int (*should_cancel)(void *user_data);
  void *user_data;
} pumice_instance_options;

/* `options` may be NULL. The instance starts with the handle's entry point selected. */
PUMICE_API pumice_status pumice_instance_create(const pumice_program *program,
                                                const pumice_instance_options *options,
                                                pumice_instance **instance);
/* Cancels a call that was started and has not finished. */
PUMICE_API void pumice_instance_destroy(pumice_instance *instance);

/* Chooses the entry point that inputs, calls and outputs are for. Each keeps its own inputs. */
PUMICE_API pumice_status pumice_instance_select(pumice_instance *instance, const char *entry_point);

/* Holds for later calls too, until it is set again or setting it fails. A tensor's data is not
 * copied: each call reads it, and never writes it. It may be an output of the last call. */
PUMICE_API pumice_status pumice_instance_set_input(pumice_instance *instance, size_t index,
                                                   const pumice_value *value);
/* Makes one call and waits for it. */
PUMICE_API pumice_status pumice_instance_run(pumice_instance *instance);
/* Copies the inputs that are in host memory, begins a call on another thread, and returns. Until
 * pumice_instance_wait, the instance can only be asked whether it is done, cancelled or destroyed.
 * On the application's own device, the context must have lock_queue. */
PUMICE_API pumice_status pumice_instance_start(pumice_instance *instance);
/* 0 while pumice_instance_wait would have to wait. */
PUMICE_API int pumice_instance_is_done(const pumice_instance *instance);
/* Ends the call that was started, with the status that pumice_instance_run would give. */
PUMICE_API pumice_status pumice_instance_wait(pumice_instance *instance);
/* Stops the call in progress, if there is one, with PUMICE_ERROR_CANCELLED. Any thread may call
 * it, and so may a signal handler. Work that the device already has runs to its end, and the next
 * call waits for that. If the call had begun to write state, reset or restore the state. */
PUMICE_API void pumice_instance_cancel(pumice_instance *instance);
/* Valid until the next call or change of state. An output that is an input unchanged may point
 * to that input's data. */
PUMICE_API pumice_status pumice_instance_get_output(const pumice_instance *instance, size_t index,
                                                    pumice_value *value);

/* Pictures. One stands for a tensor of uint8, float16 or float32 whose last three axes are its
 * height, width and channels, and whose other axes are 1. The channels are red, green, blue and
 * alpha, or the first of those that the model has room for. Between bytes and floats, 255 is 1. */

typedef enum pumice_channel_order {
  PUMICE_CHANNELS_LAST = 0, /* NHWC */
  PUMICE_CHANNELS_FIRST = 1 /* NCHW */
} pumice_channel_order;

struct AHardwareBuffer;

/* On Android, takes an input from a buffer with GPU_SAMPLED_IMAGE usage, without a copy on the
 * host. A camera's YCbCr becomes RGB. Whatever writes the buffer must have finished before a call.
 * The instance keeps a reference to the last 16 buffers. */
PUMICE_API pumice_status pumice_instance_set_input_hardware_buffer(pumice_instance *instance,
                                                                   size_t index,
                                                                   struct AHardwareBuffer *buffer,
                                                                   pumice_channel_order order);
/* Makes calls write an output to an RGBA buffer with GPU_COLOR_OUTPUT usage. Without a fourth
 * channel it is opaque. NULL returns the output to host memory. */
PUMICE_API pumice_status pumice_instance_set_output_hardware_buffer(pumice_instance *instance,
                                                                    size_t index,
                                                                    struct AHardwareBuffer *buffer,
                                                                    pumice_channel_order order);

/* Device tensors: results that stay on the device, as inputs for any program on it. One never
 * changes, and stays valid until it is destroyed, whatever becomes of its program. Any number of
 * threads may use it. */

typedef struct pumice_tensor pumice_tensor;

/* If `keep` is not 0, later calls leave this output on the device. pumice_instance_get_output then
 * gives its shape and no data. */
PUMICE_API pumice_status pumice_instance_keep_output(pumice_instance *instance, size_t index,
                                                     int keep);
/* Gives an output that the last call kept. Destroy it when you are done with it. */
PUMICE_API pumice_status pumice_instance_get_output_tensor(const pumice_instance *instance,
                                                           size_t index, pumice_tensor **tensor);
/* As pumice_instance_set_input. The instance holds on to the tensor while it is set. */
PUMICE_API pumice_status pumice_instance_set_input_tensor(pumice_instance *instance, size_t index,
                                                          const pumice_tensor *tensor);
/* Its dtype, shape and size, with no data. Valid as long as the tensor. */
PUMICE_API const pumice_value *pumice_tensor_value(const pumice_tensor *tensor);
/* Copies it to the host, dense and row-major. `size` must be its size. */
PUMICE_API pumice_status pumice_tensor_read(const pumice_tensor *tensor, void *data, size_t size);
PUMICE_API void pumice_tensor_destroy(pumice_tensor *tensor);

/* The tensors that a call moved between the host and the device. */
typedef struct pumice_traffic {
  uint64_t uploaded_bytes;
  uint64_t downloaded_bytes;
} pumice_traffic;

/* That of the last call. Valid until the next. */
PUMICE_API const pumice_traffic *pumice_instance_traffic(const pumice_instance *instance);

/* Starts the sequence of random numbers again from `seed`, which may be 0. */
PUMICE_API pumice_status pumice_instance_set_seed(pumice_instance *instance, uint64_t seed);

/* State is what the model keeps in its buffers between calls, and the place in the random
 * sequence. A saved state can be restored into any instance of the same program file. */
PUMICE_API pumice_status pumice_instance_reset_state(pumice_instance *instance);
PUMICE_API size_t pumice_instance_state_size(const pumice_instance *instance);
PUMICE_API pumice_status pumice_instance_save_state(pumice_instance *instance, void *data,
                                                    size_t size);
PUMICE_API pumice_status pumice_instance_restore_state(pumice_instance *instance, const void *data,
                                                       size_t size);
/* Restores the state of any program whose state has the same names, shapes and dtypes. If they
 * differ, it changes nothing. */
PUMICE_API pumice_status pumice_instance_adopt_state(pumice_instance *instance, const void *data,
                                                     size_t size);

/* The tensors of state, by their names in the model. NULL past the end. */
PUMICE_API const pumice_port *pumice_program_state(const pumice_program *program, size_t index);
/* Each is dense and row-major, in the model's dtype. `size` must be its size. */
PUMICE_API pumice_status pumice_instance_read_state_tensor(pumice_instance *instance,
                                                           const char *name, void *data,
                                                           size_t size);
PUMICE_API pumice_status pumice_instance_write_state_tensor(pumice_instance *instance,
                                                            const char *name,
                                                            const pumice_value *value);
PUMICE_API pumice_status pumice_instance_reset_state_tensor(pumice_instance *instance,
                                                            const char *name);

/* Its state and its scratch memory. */
PUMICE_API pumice_status pumice_instance_memory(const pumice_instance *instance,
                                                pumice_memory *memory);
/* Frees scratch memory, which the next call allocates again. State and inputs stay, and the last
 * call's outputs end. */
PUMICE_API pumice_status pumice_instance_trim(pumice_instance *instance);

/* The part of the last call that was spent submitting work to the device and waiting for it. */
PUMICE_API double pumice_instance_device_seconds(const pumice_instance *instance);

/* The longest submission of the last call's dispatches: by the device's timestamps where a budget
 * cut the call, and otherwise by the host's clock. */
PUMICE_API double pumice_instance_longest_submission_seconds(const pumice_instance *instance);

/* One dispatch that the last call ran, in an instance created with `profile`. */
typedef struct pumice_dispatch_timing {
  const char *kernel;
  size_t node_count;
  const char *const *nodes; /* The model's nodes that it computes. */
  double seconds;
  uint64_t flops;
  uint64_t bytes;
  /* Those of the node that does the bulk of its work, or "". */
  const char *op;
  const char *module_path;
} pumice_dispatch_timing;

PUMICE_API size_t pumice_instance_timing_count(const pumice_instance *instance);
/* NULL past the end. Valid until the next call. */
PUMICE_API const pumice_dispatch_timing *pumice_instance_timing(const pumice_instance *instance,
                                                                size_t index);

#ifdef __cplusplus
}
#endif

#endif
