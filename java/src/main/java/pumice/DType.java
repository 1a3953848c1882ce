package pumice;

/** The type of a tensor's elements, in the order of pumice_dtype. */
public enum DType {
  BOOL(1), UINT8(1), INT8(1), INT16(2), INT32(4), INT64(8), FLOAT16(2), BFLOAT16(2), FLOAT32(4),
  FLOAT64(8);

  private final int size;

  DType(int size) {
    this.size = size;
  }

  /** Bytes in an element. */
  public int getSize() {
    return size;
  }
}
