import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CountDownLatch;

/**
 * Keeps its objects far apart, so that a collector has reason to move them. TABLE always has
 * 100,000 entries, and a local variable of a sleeping thread has 20,000 notes. It answers each line
 * of input with the heap's used bytes. With the argument "busy", a thread replaces the entries
 * and makes garbage without a pause. With "full", it also asks for a collection after each entry, as
 * if the heap were full.
 */
public class Moving {
    static final Entry[] TABLE = new Entry[100000];
    static final List<Object> LARGE = new ArrayList<>();
    static volatile Object sink;

    static final class Entry {
        final Value value = new Value();
        final byte[] bytes = new byte[100];
    }

    static final class Value {
        long number;
        boolean flag;
    }

    static final class Note {
        Note next;
    }

    static final class Medium {}

    static void replace(int index) {
        TABLE[index] = new Entry();
        sink = new byte[200];
    }

    static void keepNotes(CountDownLatch filled) {
        Note notes = null;
        for (int i = 0; i < 20000; i++) {
            Note note = new Note();
            note.next = notes;
            notes = note;
            sink = new byte[200];
        }
        filled.countDown();
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException e) {
            sink = notes;
        }
    }

    static void work(boolean isFull) {
        for (int i = 0; isFull; i = (i + 7919) % TABLE.length) {
            replace(i);
            System.gc();
        }
        for (Random random = new Random(1); ; ) {
            for (int i = 0; i < 20000; i++) replace(random.nextInt(TABLE.length));
            // This class has static fields, and the collector must unload it.
            sink = Proxy.newProxyInstance(new ClassLoader() {}, new Class<?>[] {Runnable.class},
                    (proxy, method, values) -> null);
        }
    }

    public static void main(String[] arguments) throws Exception {
        CountDownLatch filled = new CountDownLatch(1);
        new Thread(() -> keepNotes(filled), "keeper of notes").start();
        filled.await();
        for (int i = 0; i < TABLE.length; i++) replace(i);
        for (int i = 0; i < 8; i++) {
            Medium[] array = new Medium[i == 0 ? 1200000 : 70001];
            array[array.length - 1] = new Medium();
            LARGE.add(array);
            sink = new byte[1 << 20];
        }
        System.gc();
        for (int i = 0; i < 20000; i++) sink = new byte[200];
        if (arguments.length > 0) {
            new Thread(() -> work(arguments[0].equals("full")), "worker").start();
        }
        do {
            Runtime runtime = Runtime.getRuntime();
            System.out.println(runtime.totalMemory() - runtime.freeMemory());
        } while (System.in.read() >= 0);
        System.exit(0);
    }
}
