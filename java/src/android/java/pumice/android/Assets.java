package pumice.android;

import android.content.Context;
import android.content.res.AssetFileDescriptor;
import java.io.File;
import java.io.IOException;
import pumice.LoadOptions;
import pumice.Program;

/** Loads programs straight from an APK. Gradle must store them as they are: noCompress += "pumice". */
public final class Assets {
  private Assets() {}

  /** Keeps compiled pipelines in the application's code cache. */
  public static Program load(Context context, String name) throws IOException {
    File cache = new File(context.getCodeCacheDir(), name.replace('/', '_') + ".pipelines");
    return load(context, name, new LoadOptions().pipelineCache(cache));
  }

  public static Program load(Context context, String name, LoadOptions options) throws IOException {
    try (AssetFileDescriptor asset = context.getAssets().openFd(name)) {
      return Program.load(
          asset.getParcelFileDescriptor().getFd(), asset.getStartOffset(), asset.getLength(),
          options);
    }
  }
}
