package pumice;

import java.io.File;

/** How to load a program. Each setter returns the options, so that calls chain. */
public final class LoadOptions {
  String device = "";
  String pipelineCache = "";
  String plan = "";
  long maxSubmissionMicroseconds;

  /** A GPU's index, or part of its name. */
  public LoadOptions device(String selector) {
    device = selector;
    return this;
  }

  /** A file that keeps compiled pipelines from one load to the next. */
  public LoadOptions pipelineCache(File file) {
    pipelineCache = file.getPath();
    return this;
  }

  /** The plan to run, such as "baseline". By default, the first that the device can run. */
  public LoadOptions plan(String name) {
    plan = name;
    return this;
  }

  /** Cuts calls into submissions of about this long. By default, what the target says. */
  public LoadOptions maxSubmissionMicroseconds(long microseconds) {
    if (microseconds < 0) {
      throw new IllegalArgumentException("a submission cannot last " + microseconds + " us");
    }
    maxSubmissionMicroseconds = microseconds;
    return this;
  }
}
