import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Two threads compress, compute and start threads without end. A wrong result halts it. */
public class Loaded {
    static final AtomicLong ROUNDS = new AtomicLong();
    static volatile ByteBuffer kept;

    static void round(byte[] text) throws Exception {
        byte[] packed = new byte[4096], unpacked = new byte[text.length];
        Deflater deflater = new Deflater();
        deflater.setInput(text);
        deflater.finish();
        Inflater inflater = new Inflater();
        inflater.setInput(packed, 0, deflater.deflate(packed));
        inflater.inflate(unpacked);
        deflater.end();
        inflater.end();
        kept = ByteBuffer.allocateDirect(1000);
        double sum = 0;
        for (int i = 1; i <= 4000; i++) sum += i;
        if (sum != 8002000 || !Arrays.equals(text, unpacked)) Runtime.getRuntime().halt(9);
        if (ROUNDS.incrementAndGet() % 50 == 0) new Thread(() -> kept = null).start();
    }

    public static void main(String[] arguments) throws Exception {
        byte[] text = System.getProperties().toString().getBytes();
        for (int i = 0; i < 2; i++) {
            new Thread(() -> {
                try {
                    for (;;) round(text);
                } catch (Exception failure) {
                    Runtime.getRuntime().halt(9);
                }
            }).start();
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) {
            for (long enough = ROUNDS.get() + 20; ROUNDS.get() < enough; ) Thread.sleep(1);
            System.out.println("alive");
        }
        System.exit(0);
    }
}
