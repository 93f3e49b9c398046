import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;

/** One object has two leaks: 24 MiB in `pages`, and 12 MiB in `history`. */
public class OneService {
    static final OneService INSTANCE = new OneService();
    final Map<Integer, byte[]> pages = new HashMap<>();
    final ArrayDeque<long[]> history = new ArrayDeque<>();

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 768; i++) {
            INSTANCE.pages.put(i, new byte[32768]);
            INSTANCE.history.add(new long[2048]);
        }
        System.out.println("{}");
        System.in.read();
    }
}
