import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * Holds 16 MiB in BUFFERS, among OBJECTS live objects and BALLAST MiB of arrays. Each of THREADS
 * replaces those objects, and moves the buffers between holders, as fast as it can.
 */
public class Crowded {
    static final class Tile {
        final ByteBuffer pixels;

        Tile(ByteBuffer pixels) {
            this.pixels = pixels;
        }
    }

    static final Tile[] BUFFERS = new Tile[256];
    static final List<Map<Long, int[]>> MAPS = new ArrayList<>();
    static final List<byte[]> BALLAST = new ArrayList<>();

    static void churn(Map<Long, int[]> map) {
        for (Random random = new Random(1); ; ) {
            map.put((long) random.nextInt(map.size()), new int[random.nextInt(200)]);
            int slot = random.nextInt(BUFFERS.length);
            BUFFERS[slot] = new Tile(BUFFERS[slot].pixels);
        }
    }

    public static void main(String[] arguments) throws Exception {
        int objects = Integer.parseInt(arguments[0]), threads = Integer.parseInt(arguments[2]);
        for (int i = 0; i < BUFFERS.length; i++) BUFFERS[i] = new Tile(ByteBuffer.allocateDirect(65536));
        for (int i = 0; i < 10; i++) {
            Map<Long, int[]> map = new HashMap<>();
            for (long key = 0; key < objects / 30 + 1; key++) map.put(key, new int[1]);
            MAPS.add(map);
        }
        for (int i = 0; i < 16 * Integer.parseInt(arguments[1]); i++) BALLAST.add(new byte[65000]);
        for (Map<Long, int[]> map : MAPS.subList(0, threads)) {
            Thread thread = new Thread(() -> churn(map));
            thread.setDaemon(true);
            thread.start();
        }
        System.out.println("{\"bytes\": " + BUFFERS.length * 65536 + "}");
        System.in.read();
    }
}
