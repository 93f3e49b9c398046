import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import sun.misc.Unsafe;

/** Virtual threads that wait for ever. The argument is how many wait for a reply. JDK 21 on. */
public class Parked {
    static final List<ByteBuffer> CACHE = new ArrayList<>();
    static final CountDownLatch REPLY = new CountDownLatch(1);
    static final List<Thread> FINISHED = new ArrayList<>();

    static CountDownLatch started;

    static class Request {
        final byte[] body = new byte[1000];
    }

    static class Level {}

    static int handle(CountDownLatch reply) {
        Request request = new Request();
        try {
            started.countDown();
            reply.await(); // handle
        } catch (InterruptedException stop) {
            return 0;
        }
        return request.hashCode();
    }

    /** Compiled code passes the last arguments on the stack. */
    static int descend(int depth, long a, long b, long c, long d, long e, Level above, Level top) {
        Level level = new Level();
        if (depth > 0) return descend(depth - 1, a, b, c, d, e, level, top) + level.hashCode();
        started.countDown();
        LockSupport.parkNanos(a); // descend
        return above.hashCode() + top.hashCode();
    }

    static void keepAddress(Unsafe unsafe) {
        long address = unsafe.allocateMemory(3 << 20);
        unsafe.setMemory(address, 3 << 20, (byte) 1);
        started.countDown();
        LockSupport.park(); // keepAddress
        unsafe.freeMemory(address);
    }

    /** It parks once, so its older frames stay in the heap while it blocks its carrier. */
    static int mounted(int depth) throws Exception {
        Level level = new Level();
        if (depth > 0) return mounted(depth - 1) + level.hashCode();
        Thread.sleep(1);
        started.countDown();
        return System.in.read();
    }

    static void mount() {
        byte[] table = new byte[2 << 20];
        try {
            System.exit(mounted(30) + table.length);
        } catch (Exception failure) {
            System.exit(1);
        }
    }

    static void startSome(int count, ExecutorService executor) throws Exception {
        started = new CountDownLatch(count + count / 10);
        for (int i = 0; i < count; i++) executor.execute(() -> handle(REPLY));
        for (int i = 0; i < count / 10; i++)
            Thread.startVirtualThread(
                () -> descend(5, 900_000_000_000L, 2, 3, 4, 5, null, new Level()));
        started.await();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 4; i++) CACHE.add(ByteBuffer.allocateDirect(1 << 20));
        FINISHED.add(Thread.startVirtualThread(() -> {}));
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        /* The collection rewrites the stacks of the first half. */
        startSome(Integer.parseInt(arguments[0]) / 2, executor);
        System.gc();
        startSome(Integer.parseInt(arguments[0]) / 2, executor);
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);
        started = new CountDownLatch(2);
        Thread.startVirtualThread(() -> keepAddress(unsafe));
        Thread.startVirtualThread(Parked::mount);
        started.await();
        Thread.sleep(200);
        System.out.println("ready");
        executor.close();
    }
}
