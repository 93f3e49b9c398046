import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;

/**
 * Threads that never leave Java code. Each method named stepN calls only those named stepN+1, so a
 * stack with a frame too many or too few shows by its numbers.
 */
public class Busy {
    interface Task {
        long step3(int value);
    }

    static class Adding implements Task {
        public long step3(int value) {
            return step4Sum(value) + step4Recurse(value & 3);
        }
    }

    static class Copying implements Task {
        final byte[] from = new byte[3000], to = new byte[3000];

        public long step3(int value) {
            System.arraycopy(from, 0, to, 0, 1000 + (value & 1023));
            return to[value & 1023];
        }
    }

    static class Mapping implements Task {
        final Map<String, Integer> counts = new HashMap<>();

        public synchronized long step3(int value) {
            return counts.merge("key" + (value & 255), 1, Integer::sum);
        }
    }

    static class Floating implements Task {
        public long step3(int value) {
            return (long) (Math.pow(value, 0.3) + Math.sin(value)) + System.nanoTime();
        }
    }

    static class Hashing implements Task {
        final byte[] text = new byte[256];

        public long step3(int value) {
            try {
                return value % 8 > 0 ? 0 : java.security.MessageDigest.getInstance("SHA-512").digest(text)[0];
            } catch (java.security.NoSuchAlgorithmException missing) {
                throw new IllegalStateException(missing);
            }
        }
    }

    static class Throwing implements Task {
        public long step3(int value) {
            try {
                return step4Check(value);
            } catch (IllegalStateException expected) {
                return 0;
            }
        }
    }

    static volatile long sink;

    static long step5(int value) {
        return value * 31L;
    }

    static long step4Sum(int value) {
        long sum = 0;
        for (int i = 0; i < 20; i++) sum += step5(value + i);
        return sum;
    }

    static long step4Recurse(int depth) {
        return depth < 2 ? depth : step4Recurse(depth - 1) + step4Recurse(depth - 2);
    }

    static long step4Check(int value) {
        if (value % 101 == 0) throw new IllegalStateException();
        return new long[value & 31].length;
    }

    static long step2(Task task, int value) {
        return task.step3(value) + 1;
    }

    static long step1(Task[] tasks, int round) {
        long sum = 0;
        for (Task task : tasks) sum += step2(task, round);
        return sum;
    }

    static class Worker extends Thread {
        void step0() {
            Task[] tasks = {new Adding(), new Copying(), new Mapping(), new Floating(), new Throwing(),
                            new Hashing()};
            for (int round = 0; ; round++) sink = step1(tasks, round & Integer.MAX_VALUE);
        }

        public void run() {
            step0();
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < Integer.parseInt(arguments[0]); i++) {
            Thread worker = new Worker();
            worker.setName("busy-" + i);
            worker.setDaemon(true);
            worker.start();
        }
        while (sink == 0) Thread.sleep(1);
        Thread.sleep(100);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) System.out.println("alive");
    }
}
