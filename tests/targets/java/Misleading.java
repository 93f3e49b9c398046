import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import sun.misc.Unsafe;

/**
 * With "heap", the Java heap holds a leak of 128 MiB. Otherwise each list holds 4 MiB of native
 * memory: a closed polygon and a shut door still have theirs, and the pool is not Netty's.
 */
public class Misleading {
    static final List<Object> POLYGONS = new ArrayList<>(), DOORS = new ArrayList<>();
    static final List<Object> POOLS = new ArrayList<>();
    static Unsafe unsafe;

    static class Polygon {
        boolean closed = true;
        long address = block();
    }

    static class Door {
        boolean isOpen;
        long mesh = block();
    }

    static class CarPoolArena {
        long seats = block();
    }

    static long block() {
        long address = unsafe.allocateMemory(65536);
        unsafe.setMemory(address, 65536, (byte) 1);
        return address;
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        for (int i = 0; i < 64; i++) {
            POLYGONS.add(new Polygon());
            DOORS.add(new Door());
            POOLS.add(arguments.length > 0 ? new byte[2 << 20] : new CarPoolArena());
        }
        System.out.println("{}");
        System.in.read();
    }
}
