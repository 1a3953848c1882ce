package pumice;

import java.nio.charset.StandardCharsets;

final class Text {
  private Text() {}

  static byte[] encode(String text) {
    if (text.indexOf('\0') >= 0) {
      throw new IllegalArgumentException("a name or a path holds a NUL");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] text) {
    return text == null ? null : new String(text, StandardCharsets.UTF_8);
  }
}
