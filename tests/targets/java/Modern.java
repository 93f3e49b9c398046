import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.ByteBuffer;
import java.util.concurrent.locks.LockSupport;

/** Threads that wait in a foreign call, in a call back from one, and in virtual threads. JDK 21 on. */
public class Modern {
    static final Linker LINKER = Linker.nativeLinker();
    static final MethodHandle PAUSE = function("pause", FunctionDescriptor.of(ValueLayout.JAVA_INT));

    static final Arena ARENA = Arena.ofShared();

    static MemorySegment CLOSED;

    static void parkWithBuffer() {
        ByteBuffer buffer = ByteBuffer.allocateDirect(2 << 20);
        while (buffer.hasRemaining()) LockSupport.park();
    }

    static MethodHandle function(String name, FunctionDescriptor type) {
        return LINKER.downcallHandle(LINKER.defaultLookup().find(name).get(), type);
    }

    static void pause() {
        try {
            while ((int) PAUSE.invokeExact() != 0) continue;
        } catch (Throwable failure) {
            Runtime.getRuntime().halt(9);
        }
    }

    static int compare(MemorySegment left, MemorySegment right) {
        pause();
        return 0;
    }

    static void sort() {
        try {
            var address = ValueLayout.ADDRESS;
            var size = ValueLayout.JAVA_LONG;
            MethodHandle compare = MethodHandles.lookup().findStatic(Modern.class, "compare",
                MethodType.methodType(int.class, MemorySegment.class, MemorySegment.class));
            MemorySegment stub = LINKER.upcallStub(
                compare, FunctionDescriptor.of(ValueLayout.JAVA_INT, address, address), Arena.global());
            function("qsort", FunctionDescriptor.ofVoid(address, size, size, address))
                .invokeExact(Arena.global().allocate(16), 2L, 8L, stub);
        } catch (Throwable failure) {
            Runtime.getRuntime().halt(9);
        }
    }

    static void yieldBelow(int depth) {
        if (depth > 0) {
            yieldBelow(depth - 1);
            return;
        }
        Thread.yield();
        pause();
    }

    public static void main(String[] arguments) throws Exception {
        Thread.ofPlatform().name("down").daemon().start(Modern::pause);
        Thread.ofPlatform().name("up").daemon().start(Modern::sort);
        try (Arena closed = Arena.ofConfined()) {
            CLOSED = closed.allocate(60000);
        }
        Arena.global().allocate(60000);
        // Under 4 MiB, whether a finding has advice depends on the size of the JVM.
        for (int i = 0; i < 90; i++) ARENA.allocate(65536, 4096);
        Thread parked = Thread.startVirtualThread(Modern::parkWithBuffer);
        while (parked.getState() != Thread.State.WAITING) Thread.sleep(1);
        Thread.startVirtualThread(() -> yieldBelow(50));
        Thread.sleep(500);
        System.out.println("ready");
        System.in.read();
    }
}
