package pumice;

import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** Scratch memory and state for calling a program. Threads take turns with it. */
public final class Instance implements AutoCloseable {
  /** Guards the handle for `cancel`, which must not wait for the call. */
  private final Object closing = new Object();
  /** The runtime reads inputs in place, so they must stay reachable. By entry point and index. */
  private final Map<String, Tensor> inputs = new HashMap<>();
  /** The last call's outputs may lie in its inputs, even once those are replaced. */
  private Object lastInputs;
  private String entryPoint = "";
  private long handle;

  Instance(long handle) {
    this.handle = handle;
  }

  /** Chooses the entry point that inputs, calls and outputs are for. */
  public synchronized void select(String name) {
    Native.select(open(), Text.encode(name));
    entryPoint = name;
  }

  /** Holds for later calls too. In Kotlin: {@code instance[0] = tensor}. */
  public synchronized void set(int index, Tensor tensor) {
    Native.setTensor(
        open(), index, tensor.getDtype().ordinal(), tensor.getShape(), tensor.getData());
    inputs.put(index + " " + entryPoint, tensor);
  }

  public synchronized void set(int index, long integer) {
    Native.setInteger(open(), index, integer);
  }

  /** Takes an input from an android.hardware.HardwareBuffer, such as a camera's frame. */
  public synchronized void setInputPicture(int index, Object hardwareBuffer, ChannelOrder order) {
    Native.setHardwareBuffer(open(), false, index, hardwareBuffer, order.ordinal());
  }

  /** Makes calls write an output to an android.hardware.HardwareBuffer. Null ends that. */
  public synchronized void setOutputPicture(int index, Object hardwareBuffer, ChannelOrder order) {
    Native.setHardwareBuffer(open(), true, index, hardwareBuffer, order.ordinal());
  }

  /** Sets the first inputs, makes one call and waits for it. Keep it off the main thread. */
  public synchronized Instance run(Tensor... first) {
    for (int index = 0; index < first.length; ++index) {
      set(index, first[index]);
    }
    Object[] used = inputs.values().toArray();
    try {
      Native.run(open());
    } finally {
      lastInputs = used;
    }
    return this;
  }

  /** A copy of a tensor from the last call. In Kotlin: {@code instance[0]}. */
  public Tensor get(int index) {
    Object output = getValue(index);
    if (!(output instanceof Tensor)) {
      throw new IllegalArgumentException("output " + index + " is not a tensor: use getValue");
    }
    return (Tensor) output;
  }

  /** Any output of the last call: a Tensor, Long, Double, Boolean, String or null. */
  public synchronized Object getValue(int index) {
    long[] output = Native.describeOutput(open(), index);
    switch (Port.Kind.values()[(int) output[0]]) {
      case TENSOR:
        long[] shape = Arrays.copyOfRange(output, 3, output.length);
        Tensor tensor = Tensor.zeros(DType.values()[(int) output[1]], shape);
        Native.readOutput(handle, index, tensor.getData());
        return tensor;
      case INTEGER:
        return output[2];
      case REAL:
        return Double.longBitsToDouble(output[2]);
      case BOOLEAN:
        return output[2] != 0;
      case TEXT:
        return Text.decode(Native.outputText(handle, index));
      default:
        return null;
    }
  }

  /** Stops the call in progress on another thread, which then throws with the status CANCELLED. */
  public void cancel() {
    synchronized (closing) {
      Native.cancel(handle);
    }
  }

  public synchronized void setSeed(long seed) {
    Native.setSeed(open(), seed);
  }

  public synchronized void resetState() {
    Native.resetState(open());
  }

  public synchronized byte[] saveState() {
    return Native.saveState(open());
  }

  public synchronized void restoreState(byte[] state) {
    Native.restoreState(open(), state);
  }

  @Override
  public synchronized void close() {
    synchronized (closing) {
      Native.destroyInstance(handle);
      handle = 0;
    }
    inputs.clear();
    lastInputs = null;
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException("the instance is closed");
    }
    return handle;
  }
}
