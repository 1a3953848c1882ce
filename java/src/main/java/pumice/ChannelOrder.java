package pumice;

/** Where a picture's channels lie among a tensor's last three axes. */
public enum ChannelOrder {
  /** NHWC. */
  LAST,
  /** NCHW. */
  FIRST
}
