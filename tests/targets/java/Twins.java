import java.lang.reflect.Field;
import sun.misc.Unsafe;

/**
 * One call leads in turn to two methods whose frames are alike to the word, but for which method it
 * is. Left leaks 1,000 blocks of 1,000 bytes, and Right as many of 2,000.
 */
public class Twins {
    static Unsafe unsafe;

    static void allocate(int size) {
        unsafe.allocateMemory(size);
    }

    static class Left implements Runnable {
        public void run() {
            allocate(1000);
        }
    }

    static class Right implements Runnable {
        public void run() {
            allocate(2000);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        Runnable[] twins = {new Left(), new Right()};
        for (int round = 0; round < 2000; round++) twins[round % 2].run();
        System.out.println("ready");
        System.in.read();
    }
}
