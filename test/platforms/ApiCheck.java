import java.io.File;
import java.nio.ByteBuffer;
import java.util.Arrays;
import pumice.*;

/** Prints what the Java API gives, for test_platforms.py to compare with PyTorch. */
public class ApiCheck {
  static void show(Object... parts) {
    System.out.println(Arrays.deepToString(parts));
  }

  static void refused(Runnable action) {
    try {
      action.run();
      show("accepted");
    } catch (PumiceException error) {
      show(error.getStatus());
    } catch (IllegalArgumentException | IllegalStateException error) {
      show(error.getClass().getSimpleName());
    }
  }

  /** Standard input is a file that holds the program at an offset, as an APK would. */
  public static void main(String[] arguments) {
    File file = new File(arguments[0]);
    LoadOptions options = new LoadOptions().plan("baseline").maxSubmissionMicroseconds(500);
    Instance instance;
    try (Program program = Program.load(0, Long.parseLong(arguments[1]), file.length(), options)) {
      Port port = program.getInputs().get(0);
      show(port.getName(), port.getDtype(), port.getMaxShape(), program.getOutputs().size());
      instance = program.newInstance();
    }

    instance.set(0, Tensor.of(new float[] {1, 2, 3, 4, 5, 6}, 2, 3));
    instance.set(1, 5);
    System.gc();
    byte[] first = instance.saveState();
    for (int call = 0; call < 2; ++call) {
      show(instance.run().get(0).toFloatArray(), instance.get(1).toLongArray(), instance.getValue(2));
    }
    instance.restoreState(first);
    show(instance.run().get(0).toFloatArray(), instance.get(1).toLongArray(), instance.getValue(2));

    refused(() -> Program.load(new File("absent.pumice")));
    refused(() -> instance.run(Tensor.zeros(DType.FLOAT32, 9, 3)));
    refused(() -> instance.get(-1));
    refused(() -> instance.setInputPicture(0, "no picture", ChannelOrder.LAST));
    refused(() -> Tensor.wrap(ByteBuffer.allocate(12), DType.FLOAT32, 1, 3));
    instance.close();
    instance.close();
    instance.cancel();
    refused(instance::run);
  }
}
