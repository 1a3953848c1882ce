package pumice;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A dense, row-major tensor in a direct buffer, which the garbage collector owns. */
public final class Tensor {
  private final DType dtype;
  private final long[] shape;
  private final ByteBuffer data;

  private Tensor(DType dtype, long[] shape, ByteBuffer data) {
    this.dtype = dtype;
    this.shape = shape.clone();
    this.data = data;
  }

  /** Shares the remaining bytes of a direct buffer, which calls read as they then are. */
  public static Tensor wrap(ByteBuffer data, DType dtype, long... shape) {
    if (!data.isDirect() || data.remaining() != sizeOf(dtype, shape)) {
      throw new IllegalArgumentException(
          dtype + Arrays.toString(shape) + " needs a direct buffer with " + sizeOf(dtype, shape)
              + " bytes remaining, not " + data);
    }
    return new Tensor(dtype, shape, data.slice());
  }

  public static Tensor zeros(DType dtype, long... shape) {
    return new Tensor(dtype, shape, ByteBuffer.allocateDirect(sizeOf(dtype, shape)));
  }

  /** Copies float32 elements. */
  public static Tensor of(float[] elements, long... shape) {
    Tensor tensor = holding(elements.length, DType.FLOAT32, shape);
    tensor.getData().asFloatBuffer().put(elements);
    return tensor;
  }

  /** Copies int64 elements. */
  public static Tensor of(long[] elements, long... shape) {
    Tensor tensor = holding(elements.length, DType.INT64, shape);
    tensor.getData().asLongBuffer().put(elements);
    return tensor;
  }

  /** Copies uint8 elements. */
  public static Tensor of(byte[] elements, long... shape) {
    Tensor tensor = holding(elements.length, DType.UINT8, shape);
    tensor.getData().put(elements);
    return tensor;
  }

  public DType getDtype() {
    return dtype;
  }

  public long[] getShape() {
    return shape.clone();
  }

  /** A view of the elements, in the machine's byte order. */
  public ByteBuffer getData() {
    return data.duplicate().order(ByteOrder.nativeOrder());
  }

  public float[] toFloatArray() {
    float[] elements = new float[countAs(DType.FLOAT32)];
    getData().asFloatBuffer().get(elements);
    return elements;
  }

  public long[] toLongArray() {
    long[] elements = new long[countAs(DType.INT64)];
    getData().asLongBuffer().get(elements);
    return elements;
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }

  private int countAs(DType wanted) {
    if (dtype != wanted) {
      throw new IllegalStateException("the tensor is " + this + ", not " + wanted);
    }
    return data.capacity() / dtype.getSize();
  }

  private static Tensor holding(int count, DType dtype, long[] shape) {
    if (sizeOf(dtype, shape) != (long) count * dtype.getSize()) {
      throw new IllegalArgumentException(
          count + " elements do not have the shape " + Arrays.toString(shape));
    }
    return zeros(dtype, shape);
  }

  private static int sizeOf(DType dtype, long[] shape) {
    double size = dtype.getSize();
    for (long extent : shape) {
      size *= extent < 0 ? Double.NaN : extent;
    }
    if (!(size <= Integer.MAX_VALUE)) {
      throw new IllegalArgumentException(
          dtype + Arrays.toString(shape) + " has a negative size, or passes the 2 GiB of a buffer");
    }
    return (int) size;
  }
}
