// Serves each folder of webapps/ on the port in the first argument, and reloads one when its
// web.xml changes, as Tomcat does.
import java.io.File;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.ContextHandlerCollection;
import org.eclipse.jetty.webapp.WebAppContext;

public class JettyHost {
    public static void main(String[] arguments) throws Exception {
        Server server = new Server(
                new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0])));
        ContextHandlerCollection contexts = new ContextHandlerCollection();
        server.setHandler(contexts);
        contexts.addHandler(new WebAppContext("webapps/other", "/other"));
        WebAppContext shop = new WebAppContext("webapps/ROOT", "/");
        contexts.addHandler(shop);
        server.start();
        File watched = new File("webapps/ROOT/WEB-INF/web.xml");
        for (long seen = watched.lastModified(); ; Thread.sleep(50)) {
            if (seen == watched.lastModified()) continue;
            seen = watched.lastModified();
            shop.stop();
            shop.start();
        }
    }
}
