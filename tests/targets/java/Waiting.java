import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Threads that wait below every kind of frame. Arguments: the JNI library, and a thread count. */
public class Waiting {
    interface Body {
        void run() throws Throwable;
    }

    static class Shape {
        int sides(long nanos) {
            return middle(nanos) + 1;
        }
    }

    /** Loading it breaks what the compiler has assumed of Shape. */
    static class Square extends Shape {
        int sides(long nanos) {
            return 4;
        }
    }

    static class Slow {
        static {
            forever();
        }
    }

    static final Object LOCK = new Object();
    static final CountDownLatch NEVER = new CountDownLatch(1);
    static volatile int sink;

    static native void block();

    static native void callBack();

    static void calledBack() {
        block();
    }

    static void forever() {
        for (;;) LockSupport.park();
    }

    /** Mostly no wait at all, but the compiler must see both. */
    static long brief(int round) {
        return round % 500 == 0 ? 1 : 0;
    }

    static int inner(long nanos) {
        LockSupport.parkNanos(nanos);
        return 1;
    }

    static int middle(long nanos) {
        return inner(nanos) + 1;
    }

    static int outer(long nanos) {
        return middle(nanos) + 1;
    }

    static int measure(Shape shape, long nanos) {
        return shape.sides(nanos) + 1;
    }

    static int descend(int depth) {
        if (depth == 0) forever();
        return descend(depth - 1) + 1;
    }

    static void loop() {
        for (int i = 0; ; i++) sink += inner(brief(i) | (i / 300000L) << 50);
    }

    static void gr\u00f6\u00dfe\ud835\udc65() {
        forever();
    }

    static Thread start(String name, Body body) throws Exception {
        Thread thread = new Thread(() -> {
            try {
                body.run();
            } catch (Throwable failure) {
                Runtime.getRuntime().halt(9);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Shape shape = new Shape();
        for (int i = 0; i < 300000; i++) {
            sink += outer(brief(i)) + measure(shape, brief(i));
            if (i % 100000 == 0) Thread.sleep(100);
        }
        start("compiled", () -> outer(1L << 50));
        Thread stale = start("deoptimized", () -> measure(shape, 1L << 50));
        while (stale.getState() != Thread.State.TIMED_WAITING) Thread.sleep(1);
        Class.forName("Waiting$Square").getDeclaredConstructor().newInstance();
        start("replaced in a loop", Waiting::loop);
        start("sleeping", () -> Thread.sleep(Long.MAX_VALUE));
        start("latched", NEVER::await);
        start("deep", () -> descend(900));
        start("native", Waiting::block);
        start("called back", Waiting::callBack);
        start("initializing", Slow::new);
        start("reflected", () -> Waiting.class.getDeclaredMethod("forever").invoke(null));
        start("handled", () -> MethodHandles.lookup()
            .findStatic(Waiting.class, "forever", MethodType.methodType(void.class)).invoke());
        start("a name of more than sixty-four bytes, with \u00e9, \u6f22 and \ud83d\ude00, that the kernel cuts",
              Waiting::gr\u00f6\u00dfe\ud835\udc65);
        start("notified", () -> {
            synchronized (NEVER) {
                for (;;) NEVER.wait();
            }
        });
        for (int i = 0; i < Integer.parseInt(arguments[1]); i++) start("worker-" + i, () -> descend(20));
        synchronized (LOCK) {
            start("blocked", () -> {
                synchronized (LOCK) {
                    sink++;
                }
            });
            System.out.println("ready");
            new BufferedReader(new InputStreamReader(System.in)).readLine();
            Waiting.class.getDeclaredMethod("fault").invoke(null);
        }
    }

    static native void fault();
}
