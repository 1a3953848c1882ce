// The native methods of pumice.Native.
#include "pumice/pumice.hpp"

#include <jni.h>

#include <bit>
#include <cstring>

#ifdef __ANDROID__
#include <android/hardware_buffer_jni.h>
#endif

#define PUMICE_NATIVE(Result, name, ...)                                                           \
  extern "C" JNIEXPORT Result JNICALL Java_pumice_Native_##name([[maybe_unused]] JNIEnv *env,      \
                                                                jclass, __VA_ARGS__)

namespace {

using pumice::runtime::check;
using pumice::runtime::Error;

pumice_program *programAt(jlong handle) {
  return std::bit_cast<pumice_program *>(static_cast<intptr_t>(handle));
}
pumice_instance *instanceAt(jlong handle) {
  return std::bit_cast<pumice_instance *>(static_cast<intptr_t>(handle));
}
jlong handleOf(void *object) { return std::bit_cast<intptr_t>(object); }

jbyteArray toJava(JNIEnv *env, std::string_view bytes) {
  if (bytes.size() > INT32_MAX)
    throw Error(PUMICE_ERROR_OUT_OF_MEMORY, "a Java array holds less than 2 GiB");
  auto size = static_cast<jsize>(bytes.size());
  jbyteArray array = env->NewByteArray(size);
  if (array)
    env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte *>(bytes.data()));
  return array;
}

jlongArray toJava(JNIEnv *env, const std::vector<jlong> &numbers) {
  auto size = static_cast<jsize>(numbers.size());
  jlongArray array = env->NewLongArray(size);
  if (array)
    env->SetLongArrayRegion(array, 0, size, numbers.data());
  return array;
}

jbyteArray textOrNull(JNIEnv *env, const char *text) { return text ? toJava(env, text) : nullptr; }

std::string fromJava(JNIEnv *env, jbyteArray array) {
  if (!array)
    throw Error(PUMICE_ERROR_USAGE, "an array is null");
  jsize size = env->GetArrayLength(array);
  std::string bytes(size, '\0');
  env->GetByteArrayRegion(array, 0, size, reinterpret_cast<jbyte *>(bytes.data()));
  return bytes;
}

void throwInJava(JNIEnv *env, pumice_status status, const char *text) {
  jbyteArray message = toJava(env, text);
  jclass type = message ? env->FindClass("pumice/PumiceException") : nullptr;
  jmethodID constructor = type ? env->GetMethodID(type, "<init>", "(I[B)V") : nullptr;
  // Where any of these fails, Java's own exception is pending.
  if (jobject error =
          constructor ? env->NewObject(type, constructor, jint{status}, message) : nullptr)
    env->Throw(static_cast<jthrowable>(error));
}

/// No C++ exception may reach the virtual machine.
template <class Action> auto guarded(JNIEnv *env, const Action &action) -> decltype(action()) {
  try {
    return action();
  } catch (const Error &error) {
    throwInJava(env, error.status(), error.what());
  } catch (const std::bad_alloc &) {
    throwInJava(env, PUMICE_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  }
  return decltype(action())();
}

const pumice_port *portOf(jlong program, jboolean output, jint index) {
  return (output != JNI_FALSE ? pumice_program_output : pumice_program_input)(programAt(program),
                                                                              index);
}

pumice_value outputOf(jlong instance, jint index) {
  pumice_value value{};
  check(pumice_instance_get_output(instanceAt(instance), index, &value));
  return value;
}

AHardwareBuffer *hardwareBufferOf([[maybe_unused]] JNIEnv *env, jobject buffer) {
  if (!buffer)
    return nullptr;
#ifdef __ANDROID__
  if (env->IsInstanceOf(buffer, env->FindClass("android/hardware/HardwareBuffer")) != JNI_FALSE)
    if (AHardwareBuffer *open = AHardwareBuffer_fromHardwareBuffer(env, buffer))
      return open;
#endif
  throw Error(PUMICE_ERROR_USAGE, "a picture must be an open android.hardware.HardwareBuffer");
}

} // namespace

PUMICE_NATIVE(jlong, load, jbyteArray path, jint descriptor, jlong offset, jlong size,
              jbyteArray device, jbyteArray pipelineCache, jbyteArray plan, jlong budget) {
  return guarded(env, [&] {
    std::string selector = fromJava(env, device), cache = fromJava(env, pipelineCache),
                planName = fromJava(env, plan);
    pumice_load_options options{.struct_size = sizeof options,
                                .device = selector.c_str(),
                                .pipeline_cache = cache.c_str(),
                                .plan = planName.c_str(),
                                .max_submission_microseconds = static_cast<uint64_t>(budget)};
    pumice_program *program = nullptr;
    check(path ? pumice_program_load_file(fromJava(env, path).c_str(), &options, &program)
               : pumice_program_load_descriptor(descriptor, offset, size, &options, &program));
    return handleOf(program);
  });
}

PUMICE_NATIVE(jlong, entryPoint, jlong program, jbyteArray name) {
  return guarded(env, [&] {
    pumice_program *entryPoint = nullptr;
    check(pumice_program_entry_point(programAt(program), fromJava(env, name).c_str(), &entryPoint));
    return handleOf(entryPoint);
  });
}

PUMICE_NATIVE(void, destroyProgram, jlong program) { pumice_program_destroy(programAt(program)); }

PUMICE_NATIVE(jbyteArray, entryPointName, jlong program, jint index) {
  return textOrNull(env, pumice_program_entry_point_name(programAt(program), index));
}

PUMICE_NATIVE(jbyteArray, deviceName, jlong program) {
  const pumice_device_info *device = pumice_program_device(programAt(program));
  return textOrNull(env, device ? device->name : nullptr);
}

PUMICE_NATIVE(jbyteArray, planName, jlong program) {
  return toJava(env, pumice_program_chosen_plan(programAt(program))->name);
}

PUMICE_NATIVE(jbyteArray, portName, jlong program, jboolean output, jint index) {
  const pumice_port *port = portOf(program, output, index);
  return textOrNull(env, port ? port->name : nullptr);
}

PUMICE_NATIVE(jlongArray, describePort, jlong program, jboolean output, jint index) {
  return guarded(env, [&] {
    const pumice_port &port = *portOf(program, output, index);
    std::vector<jlong> numbers = {port.kind, port.dtype};
    for (const int64_t *shape : {port.min_shape, port.max_shape})
      for (int64_t size : std::span(shape, port.rank))
        numbers.push_back(size);
    return toJava(env, numbers);
  });
}

PUMICE_NATIVE(jlong, createInstance, jlong program) {
  return guarded(env, [&] {
    pumice_instance *instance = nullptr;
    check(pumice_instance_create(programAt(program), nullptr, &instance));
    return handleOf(instance);
  });
}

PUMICE_NATIVE(void, destroyInstance, jlong instance) {
  pumice_instance_destroy(instanceAt(instance));
}

PUMICE_NATIVE(void, select, jlong instance, jbyteArray name) {
  guarded(env, [&] {
    check(pumice_instance_select(instanceAt(instance), fromJava(env, name).c_str()));
  });
}

PUMICE_NATIVE(void, setTensor, jlong instance, jint index, jint dtype, jlongArray shape,
              jobject data) {
  guarded(env, [&] {
    std::vector<jlong> given(env->GetArrayLength(shape));
    env->GetLongArrayRegion(shape, 0, static_cast<jsize>(given.size()), given.data());
    std::vector<int64_t> sizes(given.begin(), given.end());
    pumice_value value{.kind = PUMICE_TENSOR,
                       .dtype = static_cast<pumice_dtype>(dtype),
                       .rank = sizes.size(),
                       .shape = sizes.data(),
                       .data = env->GetDirectBufferAddress(data),
                       .size = static_cast<size_t>(env->GetDirectBufferCapacity(data))};
    if (std::bit_cast<uintptr_t>(value.data) % pumice_dtype_size(value.dtype) != 0)
      throw Error(PUMICE_ERROR_USAGE,
                  "a tensor's buffer must start at a multiple of its element's size");
    check(pumice_instance_set_input(instanceAt(instance), index, &value));
  });
}

PUMICE_NATIVE(void, setInteger, jlong instance, jint index, jlong integer) {
  pumice_value value{.kind = PUMICE_INTEGER, .integer = integer};
  guarded(env, [&] { check(pumice_instance_set_input(instanceAt(instance), index, &value)); });
}

PUMICE_NATIVE(void, setHardwareBuffer, jlong instance, jboolean output, jint index, jobject buffer,
              jint order) {
  auto *set = output != JNI_FALSE ? pumice_instance_set_output_hardware_buffer
                                  : pumice_instance_set_input_hardware_buffer;
  guarded(env, [&] {
    check(set(instanceAt(instance), index, hardwareBufferOf(env, buffer),
              static_cast<pumice_channel_order>(order)));
  });
}

PUMICE_NATIVE(void, run, jlong instance) {
  guarded(env, [&] { check(pumice_instance_run(instanceAt(instance))); });
}

PUMICE_NATIVE(void, cancel, jlong instance) { pumice_instance_cancel(instanceAt(instance)); }

PUMICE_NATIVE(jlongArray, describeOutput, jlong instance, jint index) {
  return guarded(env, [&] {
    pumice_value value = outputOf(instance, index);
    std::vector<jlong> numbers = {value.kind, value.dtype,
                                  value.kind == PUMICE_REAL ? std::bit_cast<jlong>(value.real)
                                                            : value.integer};
    for (int64_t size : std::span(value.shape, value.rank))
      numbers.push_back(size);
    return toJava(env, numbers);
  });
}

PUMICE_NATIVE(void, readOutput, jlong instance, jint index, jobject data) {
  guarded(env, [&] {
    pumice_value value = outputOf(instance, index);
    if (value.size == 0)
      return;
    if (!value.data)
      throw Error(PUMICE_ERROR_USAGE, "this output went to a picture, and not to host memory");
    std::memcpy(env->GetDirectBufferAddress(data), value.data, value.size);
  });
}

PUMICE_NATIVE(jbyteArray, outputText, jlong instance, jint index) {
  return guarded(env, [&] { return textOrNull(env, outputOf(instance, index).text); });
}

PUMICE_NATIVE(void, setSeed, jlong instance, jlong seed) {
  guarded(env, [&] { check(pumice_instance_set_seed(instanceAt(instance), seed)); });
}

PUMICE_NATIVE(void, resetState, jlong instance) {
  guarded(env, [&] { check(pumice_instance_reset_state(instanceAt(instance))); });
}

PUMICE_NATIVE(jbyteArray, saveState, jlong instance) {
  return guarded(env, [&] {
    std::string state(pumice_instance_state_size(instanceAt(instance)), '\0');
    check(pumice_instance_save_state(instanceAt(instance), state.data(), state.size()));
    return toJava(env, state);
  });
}

PUMICE_NATIVE(void, restoreState, jlong instance, jbyteArray state) {
  guarded(env, [&] {
    std::string bytes = fromJava(env, state);
    check(pumice_instance_restore_state(instanceAt(instance), bytes.data(), bytes.size()));
  });
}
