import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import sun.misc.Unsafe;

/**
 * CLOSED has objects that keep their addresses once closed. malloc gives those to the objects in
 * Deep.OPEN, which is further from its root; or with "lost", to blocks that nothing holds. The first
 * argument is what tells a closed object: one of three flags, its size, its cleaner, or nothing.
 */
public class Stale {
    static final int COUNT = 200, SIZE = 60000;
    static Unsafe unsafe;
    static final List<Object> CLOSED = new ArrayList<>();

    static final class Deep {
        static final List<List<Object>> OPEN = new ArrayList<>();
    }

    static class Plain {
        long address;
    }

    static final class Flagged extends Plain implements AutoCloseable {
        boolean closed;

        public void close() {
            closed = true;
        }
    }

    static final class Released extends Plain {
        boolean released;
    }

    static final class Owning extends Plain {
        final AtomicBoolean owningHandle_ = new AtomicBoolean(true);
    }

    static final class Sized extends Plain {
        int size;
    }

    static Object open(String kind, int size) {
        if (kind.equals("cleaner")) return ByteBuffer.allocateDirect(size);
        Plain made = kind.equals("flag") ? new Flagged() : kind.equals("released") ? new Released()
            : kind.equals("atomic") ? new Owning() : kind.equals("size") ? new Sized() : new Plain();
        made.address = unsafe.allocateMemory(SIZE);
        unsafe.setMemory(made.address, SIZE, (byte) 1);
        if (made instanceof Sized) ((Sized) made).size = size;
        return made;
    }

    static void close(Object object) throws Exception {
        if (object instanceof Flagged) ((Flagged) object).close();
        if (object instanceof Released) ((Released) object).released = true;
        if (object instanceof Owning) ((Owning) object).owningHandle_.set(false);
        if (object instanceof Plain) {
            unsafe.freeMemory(((Plain) object).address);
        } else if (System.getProperty("java.version").startsWith("1.8")) {
            Method getter = object.getClass().getMethod("cleaner");
            getter.setAccessible(true);
            Object cleaner = getter.invoke(object);
            cleaner.getClass().getMethod("clean").invoke(cleaner);
        } else {
            Unsafe.class.getMethod("invokeCleaner", ByteBuffer.class).invoke(unsafe, object);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        String kind = arguments[0];
        List<Object> open = new ArrayList<>();
        if (arguments.length == 1) Deep.OPEN.add(open);
        for (int i = 0; i < COUNT; i++) {
            Object first = open(kind, kind.equals("size") ? 5000 : SIZE);
            close(first);
            CLOSED.add(first);
            open.add(open(arguments.length == 1 ? kind : "nothing", SIZE));
        }
        open = null;
        System.gc();
        System.out.println("{\"bytes\": " + COUNT * SIZE + "}");
        System.in.read();
    }
}
