import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/**
 * Three leaks in the Java heap: CACHE holds 64 MiB, LISTENERS 32 MiB through lambdas, and the
 * thread-locals of a pool 16 MiB. BY_ID and ORDERS share 4 MiB. 3 MiB is softly reachable, 2 MiB
 * weakly, and 8 MiB is garbage. Each line of input adds 8 MiB to CACHE.
 */
public class ThreeLeaks {
    static final int MIB = 1 << 20;
    static final Map<String, Session> CACHE = new ConcurrentHashMap<>();
    static final List<Runnable> LISTENERS = new CopyOnWriteArrayList<>();
    static final ThreadLocal<List<Context>> CONTEXTS = ThreadLocal.withInitial(ArrayList::new);
    static final Map<Integer, Order> BY_ID = new HashMap<>();
    static final List<Order> ORDERS = new ArrayList<>();
    static final List<Object> REFERENCES = new ArrayList<>();
    static volatile Object sink;

    static final class Session {
        final int id = CACHE.size();
        final String user = "alice";
        final byte[] buffer = new byte[8192];
    }

    static final class Widget {
        final long[] pixels = new long[4096];

        void repaint() {}
    }

    static final class Context {
        final char[] text = new char[8192];
    }

    static final class Order {
        final byte[] lines = new byte[4096];
    }

    static void addSessions(int count) {
        for (int i = 0; i < count; i++) CACHE.put("key" + CACHE.size(), new Session());
    }

    static void fill() throws Exception {
        addSessions(8192);
        for (int i = 0; i < 1024; i++) {
            Widget widget = new Widget();
            LISTENERS.add(() -> widget.repaint());
            BY_ID.put(i, new Order());
            ORDERS.add(BY_ID.get(i));
        }
        ExecutorService pool = Executors.newFixedThreadPool(4);
        for (int i = 0; i < 1024; i++) pool.submit(() -> CONTEXTS.get().add(new Context())).get();
        System.gc();
        for (int i = 0; i < 256; i++) {
            REFERENCES.add(new SoftReference<>(new byte[3 * MIB / 256]));
            REFERENCES.add(new WeakReference<>(new byte[2 * MIB / 256]));
            sink = new byte[8 * MIB / 256];
        }
        sink = null;
    }

    public static void main(String[] arguments) throws Exception {
        fill();
        System.out.println("{}");
        for (int next; (next = System.in.read()) >= 0; ) {
            if (next != '\n') continue;
            addSessions(1024);
            System.out.println("grown " + 8 * MIB);
        }
    }
}
