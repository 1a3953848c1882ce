package pumice;

import java.util.Arrays;

/** What a program takes or gives at one position. */
public final class Port {
  /** In the order of pumice_kind. */
  public enum Kind { TENSOR, INTEGER, REAL, BOOLEAN, TEXT, NONE }

  private final String name;
  private final long[] description;

  Port(String name, long[] description) {
    this.name = name;
    this.description = description;
  }

  public String getName() {
    return name;
  }

  public Kind getKind() {
    return Kind.values()[(int) description[0]];
  }

  /** Only a tensor's counts. */
  public DType getDtype() {
    return DType.values()[(int) description[1]];
  }

  public long[] getMinShape() {
    return Arrays.copyOfRange(description, 2, 1 + description.length / 2);
  }

  /** An axis without a bound has Long.MAX_VALUE. */
  public long[] getMaxShape() {
    return Arrays.copyOfRange(description, 1 + description.length / 2, description.length);
  }
}
