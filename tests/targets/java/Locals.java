import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Objects that only frames hold, and dead ones that only stale slots of frames point at. */
public class Locals {
    static final int MIB = 1 << 20;
    static final Object LOCK = new Object();
    static final CountDownLatch WAITING = new CountDownLatch(6);

    static volatile Object sink;

    static class Row {
        final byte[] cells = new byte[1000];
    }

    static class Dead {}

    static class Small {}

    static List<Row> rows(int mebibytes) {
        List<Row> rows = new ArrayList<>();
        for (int i = 0; i < mebibytes * 1024; i++) rows.add(new Row());
        return rows;
    }

    static void rest() {
        WAITING.countDown();
        while (true) LockSupport.park();
    }

    static class Server {
        final Map<Integer, Row> sessions = new HashMap<>();

        void run() throws Exception {
            for (int i = 0; i < 16 * 1024; i++) sessions.put(i, new Row());
            WAITING.await();
            System.out.println("ready");
            System.in.read(); // Server.run
            for (int i = 0; i < 4 * 1024; i++) sessions.put(sessions.size(), new Row());
            System.out.println("grown");
            System.in.read();
            System.exit(0);
        }
    }

    static void importRows(long limit, double share, int[][] sizes, String name) {
        List<Row> batch = rows(12);
        for (int i = 0; i < 3; i++) {
            switch (i) {
                case 0: case 1: case 2: sink = null; break;
                default: sink = name;
            }
            switch (i * 1000) {
                case 0: case 5000: sink = null;
            }
            Object first = new Dead(), second = new Dead();
        }
        try {
            store(batch); // importRows
        } finally {
            sink = null;
        }
    }

    static void store(List<Row> argument) {
        rest();
    }

    /** The test has the JVM compile this, with `inlined` in it. */
    static int compiled(int mebibytes) {
        Object liveOnlyIfInterpreted = new Small();
        sink = liveOnlyIfInterpreted;
        List<Row> outer = make(mebibytes);
        sink = null;
        return inlined(outer, mebibytes) + outer.size(); // compiled
    }

    static int inlined(List<Row> argument, int mebibytes) {
        List<Row> inner = make(mebibytes / 2);
        pause(mebibytes); // inlined
        return inner.size() + argument.size();
    }

    static List<Row> make(int mebibytes) {
        return rows(mebibytes);
    }

    static void pause(int mebibytes) {
        if (mebibytes > 0) rest();
    }

    static void blocked(Object lock, boolean isLast) {
        Small small = new Small();
        sink = small;
        sink = null;
        announce(isLast);
        synchronized (lock) {
            sink = small;
        }
    }

    static void announce(boolean isLast) {
        if (isLast) WAITING.countDown();
    }

    static class Collector extends Thread {
        final List<Row> kept = rows(3);

        @Override
        public void run() {
            store(kept);
        }
    }

    static void fillPool() {
        ExecutorService pool = Executors.newFixedThreadPool(1);
        pool.execute(Locals::rest);
        for (int i = 0; i < 6 * 1024; i++) {
            Row row = new Row();
            pool.submit(() -> sink = row);
        }
    }

    static void start(Runnable task) {
        new Thread(task).start();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 20000; i++) {
            compiled(0);
            blocked(Locals.class, false);
        }
        start(() -> importRows(1, 2, null, "name"));
        start(() -> compiled(10));
        new Collector().start();
        fillPool();
        start(() -> {
            synchronized (LOCK) {
                start(() -> blocked(LOCK, true));
                rest();
            }
        });
        new Server().run();
    }
}
