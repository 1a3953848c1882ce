package pumice;

/** A failure of the runtime. The message names the cause and the remedy. */
public final class PumiceException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** In the order of pumice_status, from its first error. */
  public enum Status {
    USAGE, FILE, INPUT, EXECUTION, INVALID_STATE, DEVICE, DEVICE_LOST, OUT_OF_MEMORY, INTERNAL,
    CANCELLED, FORKED
  }

  private final Status status;

  PumiceException(int status, byte[] message) {
    super(Text.decode(message));
    this.status = status <= Status.values().length ? Status.values()[status - 1] : Status.INTERNAL;
  }

  public Status getStatus() {
    return status;
  }
}
