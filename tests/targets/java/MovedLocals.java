import java.util.concurrent.CountDownLatch;

/**
 * Two local variables have 20,000 objects each, which the last collection has moved. Since then, one
 * thread has not run at all, and the other has run only far below the variable's frame.
 */
public class MovedLocals {
    static final CountDownLatch FILLED = new CountDownLatch(1);
    static final Object[] FILLER = new Object[40000];
    static int filled;
    static volatile Object sink;

    static class Link {
        Link next;
    }

    static final class Asleep extends Link {}

    static final class Awake extends Link {}

    static Link build(boolean isAsleep) {
        Link first = null;
        for (int i = 0; i < 20000; i++) {
            Link link = isAsleep ? new Asleep() : new Awake();
            link.next = first;
            first = link;
            FILLER[filled++] = new byte[400];
        }
        return first;
    }

    static void sleep() {
        Link asleep = build(true);
        FILLED.countDown();
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException e) {
            sink = asleep;
        }
    }

    static void collectBelow(int depth) throws Exception {
        if (depth > 0) {
            collectBelow(depth - 1);
            return;
        }
        System.gc();
        java.util.Arrays.fill(FILLER, null);
        System.gc();
        for (int i = 0; i < 100000; i++) sink = new byte[200];
        System.out.println("ready");
        System.in.read();
        System.exit(0);
    }

    public static void main(String[] arguments) throws Exception {
        new Thread(MovedLocals::sleep).start();
        FILLED.await();
        Link awake = build(false);
        collectBelow(20);
        sink = awake;
    }
}
