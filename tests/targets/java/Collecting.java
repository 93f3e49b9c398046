import java.util.ArrayList;
import java.util.List;

/** Spends nearly all its time in garbage collections. */
public class Collecting {
    public static void main(String[] arguments) {
        List<Object> kept = new ArrayList<>();
        for (int i = 0; i < 2000000; i++) kept.add(new int[2]);
        System.out.println("ready");
        while (!kept.isEmpty()) System.gc();
    }
}
