import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Puts 100 MiB of a library's mappings and 60 MiB of direct buffers between parts of the metaspace. */
public class Neighbours {
    static final List<Object> KEPT = new ArrayList<>();

    static native void map();

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        byte[] image = ClassLoaderLeak.classImage();
        for (int i = 0; i < 60; i++) {
            if (i % 6 == 0) map();
            KEPT.add(ByteBuffer.allocateDirect(1 << 20));
            for (int j = 0; j < 8; j++) ClassLoaderLeak.compileScript(image);
        }
        System.out.println("ready");
        System.in.read();
    }
}
