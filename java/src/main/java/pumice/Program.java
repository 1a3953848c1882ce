package pumice;

import java.io.File;
import java.util.ArrayList;
import java.util.List;

/** A model's weights and pipelines on a device. Any thread may use it. Close it to free them. */
public final class Program implements AutoCloseable {
  private long handle;

  private Program(long handle) {
    this.handle = handle;
  }

  public static Program load(File file) {
    return load(file, new LoadOptions());
  }

  public static Program load(File file, LoadOptions options) {
    return load(Text.encode(file.getPath()), -1, 0, 0, options);
  }

  /** Loads a part of an open file, which is not needed afterwards. */
  public static Program load(int descriptor, long offset, long size, LoadOptions options) {
    return load(null, descriptor, offset, size, options);
  }

  private static Program load(
      byte[] path, int descriptor, long offset, long size, LoadOptions options) {
    return new Program(
        Native.load(
            path, descriptor, offset, size, Text.encode(options.device),
            Text.encode(options.pipelineCache), Text.encode(options.plan),
            options.maxSubmissionMicroseconds));
  }

  /** Scratch memory and state for calling it. The instance may outlive the program. */
  public synchronized Instance newInstance() {
    return new Instance(Native.createInstance(open()));
  }

  public synchronized List<String> getEntryPoints() {
    List<String> names = new ArrayList<>();
    for (byte[] name; (name = Native.entryPointName(open(), names.size())) != null; ) {
      names.add(Text.decode(name));
    }
    return names;
  }

  /** The same program, with the inputs and outputs of this entry point. Close each. */
  public synchronized Program entryPoint(String name) {
    return new Program(Native.entryPoint(open(), Text.encode(name)));
  }

  public List<Port> getInputs() {
    return ports(false);
  }

  public List<Port> getOutputs() {
    return ports(true);
  }

  /** Null for a program that runs wholly on the CPU. */
  public synchronized String getDeviceName() {
    return Text.decode(Native.deviceName(open()));
  }

  /** The name of the plan that runs. */
  public synchronized String getPlan() {
    return Text.decode(Native.planName(open()));
  }

  @Override
  public synchronized void close() {
    Native.destroyProgram(handle);
    handle = 0;
  }

  private synchronized List<Port> ports(boolean output) {
    List<Port> ports = new ArrayList<>();
    for (byte[] name; (name = Native.portName(open(), output, ports.size())) != null; ) {
      ports.add(new Port(Text.decode(name), Native.describePort(handle, output, ports.size())));
    }
    return ports;
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException("the program is closed");
    }
    return handle;
  }
}
