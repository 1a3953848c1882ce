package pumice;

import java.nio.ByteBuffer;

/** The C API, as jni/Native.cpp offers it. Text crosses as UTF-8, which JNI's own strings are not. */
final class Native {
  static {
    System.loadLibrary("pumice_jni");
  }

  private Native() {}

  /** Loads from `path`, or if that is null from a part of an open file. */
  static native long load(
      byte[] path, int descriptor, long offset, long size,
      byte[] device, byte[] pipelineCache, byte[] plan, long maxSubmissionMicroseconds);

  static native long entryPoint(long program, byte[] name);

  static native void destroyProgram(long program);

  /** Null past the end. */
  static native byte[] entryPointName(long program, int index);

  /** Null for a program without a device. */
  static native byte[] deviceName(long program);

  static native byte[] planName(long program);

  /** Null past the end. */
  static native byte[] portName(long program, boolean output, int index);

  /** The kind, the dtype, the least size of each axis, and then the largest. */
  static native long[] describePort(long program, boolean output, int index);

  static native long createInstance(long program);

  static native void destroyInstance(long instance);

  static native void select(long instance, byte[] entryPoint);

  static native void setTensor(long instance, int index, int dtype, long[] shape, ByteBuffer data);

  static native void setInteger(long instance, int index, long value);

  /** `buffer` is an android.hardware.HardwareBuffer, or null to end an output's use of one. */
  static native void setHardwareBuffer(
      long instance, boolean output, int index, Object buffer, int order);

  static native void run(long instance);

  static native void cancel(long instance);

  /** The kind, the dtype, a number's bits, and then the shape. */
  static native long[] describeOutput(long instance, int index);

  /** Copies a tensor's elements. */
  static native void readOutput(long instance, int index, ByteBuffer data);

  static native byte[] outputText(long instance, int index);

  static native void setSeed(long instance, long seed);

  static native void resetState(long instance);

  static native byte[] saveState(long instance);

  static native void restoreState(long instance, byte[] state);
}
