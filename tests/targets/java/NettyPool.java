// Pooled ByteBufs in every state. Each command is answered with the program's own counts.
//   fill    holds buffers in several ways, leaves some in the thread's cache, and frees others
//   drop    drops buffers without release()
//   drop2   drops buffers to which released slices still point, and one too large for a chunk
//   gc      collects, and then takes buffers until the leak detector has logged what it found
//   falsify makes each chunk's count of its free bytes wrong
//   run     starts threads that take, resize, pass on and release buffers without pause
// The first argument is "direct" or "heap"; the second is "pooled" or "adaptive".
// Trap: sendHeartbeat opens every chunk, and is innocent.
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.ByteBufAllocatorMetricProvider;
import io.netty.buffer.CompositeByteBuf;
import io.netty.buffer.PoolArenaMetric;
import io.netty.buffer.PoolChunkListMetric;
import io.netty.buffer.PoolChunkMetric;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.buffer.PooledByteBufAllocatorMetric;
import io.netty.util.concurrent.FastThreadLocalThread;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ArrayBlockingQueue;

public class NettyPool {
    static final int LARGE = 65536, SMALL = 512, HUGE = 20 << 20;
    static final byte[] PAYLOAD = new byte[4 * LARGE];
    static final Queue<ByteBuf> QUEUE = new ArrayDeque<>();
    static final List<ByteBuf> SLICES = new ArrayList<>(), COMPOSITES = new ArrayList<>();
    static final List<ByteBuf> RELEASED = new ArrayList<>();
    static ByteBufAllocator allocator;
    static boolean isDirect;

    static ByteBuf fill(ByteBuf buffer) {
        return buffer.writeBytes(PAYLOAD, 0, buffer.capacity());
    }

    static ByteBuf take(int size) {
        return fill(isDirect ? allocator.directBuffer(size, size) : allocator.heapBuffer(size, size));
    }

    static void sendHeartbeat(int size) {
        take(size).release();
    }

    static void decodeFrame(int size) {
        fill(isDirect ? allocator.directBuffer(size, size) : allocator.heapBuffer(size, size));
    }

    static void hold() {
        List<ByteBuf> passing = new ArrayList<>();
        for (int i = 0; i < 64; i++) {
            for (int j = 0; j < 4; j++) QUEUE.add(take(LARGE));
            QUEUE.add(take(SMALL));
            SLICES.add(take(LARGE).slice(8, 16));
            ByteBuf whole = take(LARGE);
            SLICES.add(whole.retainedDuplicate());
            whole.release();
            CompositeByteBuf composite = allocator.compositeBuffer();
            COMPOSITES.add(composite.addComponent(true, take(LARGE)));
            passing.add(take(i < 16 ? 1024 : 2 * LARGE));
        }
        for (ByteBuf buffer : passing) buffer.release();
    }

    static void drop() {
        for (int i = 0; i < 1536; i++) {
            int size = i % 3 == 0 ? LARGE : SMALL;
            sendHeartbeat(size);
            decodeFrame(size);
        }
    }

    // The slices are released, but still point at the ByteBufs, whose last reference is dropped.
    static void dropAfterSlicing() {
        for (int i = 0; i < 64; i++) RELEASED.add(take(LARGE).retainedSlice());
        for (ByteBuf slice : RELEASED) slice.release();
        take(16).release();
        allocator.directBuffer(HUGE);
    }

    static void churn(Queue<ByteBuf> shared) {
        for (Random random = new Random(1); ; ) {
            ByteBuf buffer = allocator.directBuffer(16 << random.nextInt(13));
            if (random.nextInt(4) == 0) buffer.capacity(2 * buffer.capacity());
            if (!shared.offer(buffer)) buffer.release();
            if (random.nextBoolean() && (buffer = shared.poll()) != null) buffer.release();
        }
    }

    static String count() {
        long free = 0, active = 0;
        if (allocator instanceof PooledByteBufAllocator) {
            PooledByteBufAllocatorMetric metric = ((PooledByteBufAllocator) allocator).metric();
            for (PoolArenaMetric arena : isDirect ? metric.directArenas() : metric.heapArenas()) {
                active += arena.numActiveAllocations();
                for (PoolChunkListMetric list : arena.chunkLists())
                    for (PoolChunkMetric chunk : list) free += chunk.freeBytes();
            }
        }
        ByteBufAllocatorMetricProvider provider = (ByteBufAllocatorMetricProvider) allocator;
        long used = provider.metric().usedDirectMemory() + provider.metric().usedHeapMemory();
        return used + " " + free + " " + active;
    }

    static void falsify() throws ReflectiveOperationException {
        for (PoolArenaMetric arena : PooledByteBufAllocator.DEFAULT.metric().directArenas())
            for (PoolChunkListMetric list : arena.chunkLists())
                for (PoolChunkMetric chunk : list) {
                    java.lang.reflect.Field field = chunk.getClass().getDeclaredField("freeBytes");
                    field.setAccessible(true);
                    field.setInt(chunk, 12345);
                }
    }

    static void obey(String command) throws Exception {
        if (command.equals("falsify")) falsify();
        if (command.equals("fill")) hold();
        // A thread that has ended has no stale words on its stack.
        Thread dropper = new FastThreadLocalThread(
            command.equals("drop") ? NettyPool::drop : NettyPool::dropAfterSlicing);
        if (command.startsWith("drop")) dropper.start();
        dropper.join();
        if (command.equals("gc")) {
            System.gc();
            Thread.sleep(200);
            for (int i = 0; i < 4000; i++) sendHeartbeat(SMALL);
        }
        Queue<ByteBuf> shared = new ArrayBlockingQueue<>(64);
        for (int i = 0; i < 3 && command.equals("run"); i++)
            new FastThreadLocalThread(() -> churn(shared), "worker-" + i).start();
    }

    static void serve() {
        try {
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
            System.out.println("ready");
            for (String line; (line = in.readLine()) != null; System.out.println(count())) obey(line);
        } catch (Exception exception) {
            exception.printStackTrace();
        }
        System.exit(0);
    }

    public static void main(String[] args) throws Exception {
        isDirect = args[0].equals("direct");
        String adaptive = ByteBuf.class.getName().replace("ByteBuf", "AdaptiveByteBufAllocator");
        allocator = args[1].equals("pooled")
            ? PooledByteBufAllocator.DEFAULT
            : (ByteBufAllocator) Class.forName(adaptive).getConstructor().newInstance();
        new FastThreadLocalThread(NettyPool::serve, "server").start();
    }
}
