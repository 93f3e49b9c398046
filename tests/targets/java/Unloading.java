import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import sun.misc.Unsafe;

/**
 * Defines Made1000 to Made1599, each from a copy of Made0000 in a loader of its own, runs each until
 * it is compiled and deoptimized, and drops it. Each leaks 20 blocks of eight times its number. With an
 * argument, the class keeps its name, and its method step0000 gets the number instead.
 */
public class Unloading {
    static Unsafe unsafe;
    public static int size, round;

    public static void allocate() {
        long address = unsafe.allocateMemory(size);
        if (round % 100 != 99) unsafe.freeMemory(address);
    }

    static class Loader extends ClassLoader {
        Runnable make(String image, String prefix, int number) throws Exception {
            byte[] bytes = image.replace(prefix + "0000", prefix + number).getBytes(StandardCharsets.ISO_8859_1);
            java.lang.reflect.Constructor<?> make = defineClass(null, bytes, 0, bytes.length).getDeclaredConstructor();
            make.setAccessible(true);
            return (Runnable) make.newInstance();
        }
    }

    static String readImage() throws IOException {
        byte[] bytes = new byte[4096];
        try (InputStream in = Unloading.class.getResourceAsStream("Made0000.class")) {
            return new String(bytes, 0, in.read(bytes), StandardCharsets.ISO_8859_1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        String image = readImage();
        for (int number = 1000; number < 1600; number++) {
            Runnable made = new Loader().make(image, arguments.length == 0 ? "Made" : "step", number);
            size = 8 * number;
            for (round = 0; round < 2000; round++) made.run();
            if (number % 10 == 0) System.gc();
        }
        System.out.println("ready");
        System.in.read();
    }
}

class Made0000 implements Runnable {
    public void run() {
        if (Unloading.round > 1900) Unloading.size += 0;
        step0000();
    }

    void step0000() {
        Unloading.allocate();
    }
}
