import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.SoftReference;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import sun.misc.Unsafe;

/** Holds native memory in each way that Java can, each with a number of MiB of its own. */
public class Holders {
    static final int MIB = 1 << 20;
    static Unsafe unsafe;

    static native void keepGlobally(Object object);

    static native void keepInC(long address);

    static native long makeList(int count);

    static long allocate(long size) {
        long address = unsafe.allocateMemory(size);
        unsafe.setMemory(address, size, (byte) 'x');
        return address;
    }

    static class Handle {
        final long peer;

        Handle(long peer) {
            this.peer = peer;
        }
    }

    static final class Forgotten extends Handle {
        Forgotten(long peer) {
            super(peer);
        }
    }

    static final class Index {
        final long[] slabs = new long[64];
    }

    static final class Finalized extends Handle {
        Finalized(long peer) {
            super(peer);
        }

        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() {
            unsafe.freeMemory(peer);
        }
    }

    /** Only the cleaner knows the address. */
    static final class Cleanup extends PhantomReference<Object> {
        static final ReferenceQueue<Object> QUEUE = new ReferenceQueue<>();
        static final List<Cleanup> ALL = new ArrayList<>();
        final long peer;

        Cleanup(Object object, long peer) {
            super(object, QUEUE);
            this.peer = peer;
            ALL.add(this);
        }
    }

    static long RAW;
    static final Index INDEX = new Index();
    static final List<Handle> CHAIN = new LinkedList<>();
    static final Map<Integer, Map<Integer, Handle>> NESTED = new TreeMap<>();
    static SoftReference<Handle> SOFT;
    static Handle NATIVE_LIST, SHARED_WITH_C;
    static final Object CLEANED = new Object();
    static final ThreadLocal<Handle> LOCAL = new ThreadLocal<>();
    static ByteBuffer SLICE;

    static void park(Object kept) {
        synchronized (kept) {
            try {
                kept.wait();
            } catch (InterruptedException e) {
                System.out.println(kept);
            }
        }
    }

    static void start(String name, Runnable body) throws InterruptedException {
        Thread thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
        while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);
    }

    static void holdEachWay() {
        RAW = allocate(1 * MIB);
        for (int i = 0; i < 32; i++) INDEX.slabs[i] = allocate(MIB / 16);
        for (int i = 0; i < 3072; i++) CHAIN.add(new Handle(allocate(1024)));
        for (int i = 0; i < 1024; i++)
            NESTED.computeIfAbsent(i % 32, key -> new HashMap<>()).put(i * 64, new Handle(allocate(4096)));
        SOFT = new SoftReference<>(new Handle(allocate(5 * MIB)));
        NATIVE_LIST = new Handle(makeList(6 * MIB / 1000));
        new Cleanup(CLEANED, allocate(7 * MIB));
        keepGlobally(new Handle(allocate(8 * MIB)));
        ByteBuffer whole = ByteBuffer.allocateDirect(9 * MIB);
        whole.position(4 * MIB);
        SLICE = whole.slice();
        SHARED_WITH_C = new Handle(allocate(10 * MIB));
        keepInC(SHARED_WITH_C.peer);
        // Nothing polls their queue.
        for (int i = 0; i < 15 * 16; i++) new Cleanup(new Object(), allocate(MIB / 16));
    }

    static void drop() {
        for (int i = 0; i < 13 * 16; i++) new Finalized(allocate(MIB / 16));
        for (int i = 0; i < 14 * 16; i++) new Forgotten(allocate(MIB / 16));
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        Thread maker = new Thread(Holders::holdEachWay);
        maker.start();
        maker.join();
        for (int i = 0; i < 2; i++)
            start("local-" + i, () -> {
                LOCAL.set(new Handle(allocate(11 * MIB / 2)));
                park(new Object());
            });
        start("framed", () -> park(new Handle(allocate(12 * MIB))));
        System.gc();
        maker = new Thread(Holders::drop);
        maker.start();
        maker.join();
        System.out.println("{\"chained\": " + CHAIN.get(2000).peer + ", \"raw\": " + RAW + "}");
        System.in.read();
    }
}
