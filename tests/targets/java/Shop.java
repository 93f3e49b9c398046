// Fault: a Jetty handler that keeps the Deflater of each request to /leak, and never ends it.
// Right answer: allocated by Shop.compress; owned by the static list Shop.AUDIT.
// Decoys: Shop.TILES, 16 MiB of direct buffers, and Shop.INDEX, a mapped file of 8 MiB.
// Any other request ends its Deflater. Each answer begins with the number that have leaked.
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Vector;
import java.util.zip.Deflater;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.handler.AbstractHandler;

public class Shop extends AbstractHandler {
    static final List<Deflater> AUDIT = new Vector<>();
    static final List<ByteBuffer> TILES = new ArrayList<>();
    static MappedByteBuffer INDEX;

    static int compress(String path) {
        Deflater deflater = new Deflater();
        deflater.setInput(path.getBytes());
        deflater.finish();
        int size = deflater.deflate(new byte[256]);
        if (path.equals("/leak")) AUDIT.add(deflater);
        else deflater.end();
        return size;
    }

    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        int size = compress(path);
        response.getWriter().println(AUDIT.size() + " " + size + " " + INDEX.get(0));
        base.setHandled(true);
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 64; i++) TILES.add(ByteBuffer.allocateDirect(256 << 10));
        try (RandomAccessFile file = new RandomAccessFile("index.bin", "rw")) {
            INDEX = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 8 << 20);
        }
        for (int at = 0; at < INDEX.capacity(); at += 4096) INDEX.put(at, (byte) 1);
        Server server = new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
        server.setHandler(new Shop());
        server.start();
        System.out.println("{\"port\": " + ((ServerConnector) server.getConnectors()[0]).getLocalPort()
                + ", \"pid\": " + new File("/proc/self").getCanonicalFile().getName() + "}");
        System.in.read();
        System.exit(0);
    }
}
