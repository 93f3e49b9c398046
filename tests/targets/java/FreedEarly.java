// No fault: FREED keeps direct buffers whose memory has been freed, and KEPT as many that are whole.
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import sun.misc.Unsafe;

public class FreedEarly {
    static final List<ByteBuffer> FREED = new ArrayList<>(), KEPT = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Stale.unsafe = (Unsafe) field.get(null);
        for (int i = 0; i < Stale.COUNT; i++) {
            FREED.add(ByteBuffer.allocateDirect(Stale.SIZE));
            KEPT.add(ByteBuffer.allocateDirect(Stale.SIZE));
        }
        for (ByteBuffer buffer : FREED) Stale.close(buffer);
        System.out.println("{\"bytes\": " + Stale.COUNT * Stale.SIZE + "}");
        System.in.read();
    }
}
