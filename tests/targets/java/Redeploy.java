// Loads the classes Redeploy$App* several times, each time in a loader of its own, as a server does.
// Each copy has 2 MiB in a static array and a direct buffer of 1 MiB. The arguments say what each of
// the three old copies leaves behind, which pins its loader. With "dead", 200 copies leave nothing.
// Right answer: each such path holds three loaders; the newest copy is in use, under its own names.
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.ref.SoftReference;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.sql.DriverManager;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

public class Redeploy {
    public static final ExecutorService POOL =
            Executors.newSingleThreadExecutor(task -> new Thread(task, "pool"));
    public static final List<Object> CLASSES = new ArrayList<>(), SOFT = new ArrayList<>();
    public static volatile Class<?> handed;
    public static int scale = 1 << 20;
    static Object current, other;
    static ClassLoader library;

    // A core counts only the pages that are not all zero.
    public static byte[] filled(int size) {
        byte[] bytes = new byte[size];
        java.util.Arrays.fill(bytes, (byte) 1);
        return bytes;
    }

    static class Loader extends ClassLoader {
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (!name.startsWith("Redeploy$App")) return super.loadClass(name, resolve);
            if (name.endsWith("Library") && library != this) return library.loadClass(name);
            Class<?> known = findLoadedClass(name);
            if (known != null) return known;
            ByteArrayOutputStream image = new ByteArrayOutputStream();
            try (InputStream in = getResourceAsStream(name + ".class")) {
                for (int next; (next = in.read()) >= 0; ) image.write(next);
            } catch (IOException error) {
                throw new ClassNotFoundException(name, error);
            }
            return defineClass(name, image.toByteArray(), 0, image.size());
        }
    }

    public static class AppHandler extends Handler {
        public void publish(LogRecord record) {}

        public void flush() {}

        public void close() {}
    }

    public static class AppValue extends ClassValue<Object> {
        protected Object computeValue(Class<?> type) {
            return new AppHandler();
        }
    }

    // Only the plugin's resolved constants lead to this class, which has a loader of its own.
    public static class AppLibrary {
        public static final byte[] WORDS = filled(scale);
    }

    public static class AppPlugin implements Consumer<String> {
        static final byte[] TABLE = filled(3 * scale);

        public void accept(String fault) {
            if (AppLibrary.WORDS.length > 0) new App();
        }
    }

    public static class App implements Consumer<String> {
        static final byte[] CACHE = filled(2 * scale);
        static final ByteBuffer BUFFER = ByteBuffer.allocateDirect(scale);
        static final ThreadLocal<Object> CONTEXT = new ThreadLocal<>();
        static final AppValue VALUE = new AppValue();

        public static void spin() {
            while (true) LockSupport.park();
        }

        public void accept(String fault) {
            // Only the constant pool refers to a lambda that captures nothing.
            Supplier<String> constant = () -> "constant";
            constant.get();
            ClassLoader loader = App.class.getClassLoader();
            try {
                if (fault.equals("handler")) Logger.getLogger("").addHandler(new AppHandler());
                if (fault.equals("local")) POOL.submit(() -> CONTEXT.set(this)).get();
                if (fault.equals("class")) CLASSES.add(App[].class);
                if (fault.equals("soft")) SOFT.add(new SoftReference<>(this));
                if (fault.equals("value")) VALUE.get(String.class);
                if (fault.equals("context")) startThread("timer", loader, false);
                if (fault.equals("running")) {
                    handed = App.class;
                    startThread("runner", null, true);
                }
                if (fault.equals("driver"))
                    DriverManager.registerDriver((java.sql.Driver) Proxy.newProxyInstance(
                            loader, new Class<?>[] {java.sql.Driver.class}, (self, method, all) -> null));
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }
    }

    static void runHanded() {
        try {
            java.lang.reflect.Method method = handed.getMethod("spin");
            handed = null;
            method.invoke(null);
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }

    static void idle() {
        while (true) LockSupport.park();
    }

    // The pool's thread makes it, since a thread keeps the loaders of the code that has made it.
    public static void startThread(String name, ClassLoader context, boolean runsApp) throws Exception {
        POOL.submit(() -> {
            Thread thread = new Thread(runsApp ? Redeploy::runHanded : Redeploy::idle, name);
            thread.setContextClassLoader(context);
            thread.start();
        }).get();
        while (handed != null) Thread.sleep(1);
    }

    @SuppressWarnings("unchecked")
    static Object deploy(String name, String fault) {
        try {
            Object app = new Loader().loadClass(name).getConstructor().newInstance();
            for (String each : fault.split("\\+")) ((Consumer<String>) app).accept(each);
            return app;
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }

    static void deployAll(String[] faults) {
        for (String fault : faults)
            for (int i = 0; i < 3 && !fault.equals("dead"); i++) deploy("Redeploy$App", fault);
        // A plugin that has the application's classes as a library is no copy of the application.
        library = new Loader();
        other = deploy("Redeploy$AppPlugin", "");
        library = null;
        current = deploy("Redeploy$App", "");
        // These are newer than the copy that is in use.
        scale = 32 << 10;
        for (int i = 0; i < 200 && faults[0].equals("dead"); i++) deploy("Redeploy$App", "");
    }

    public static void main(String[] faults) throws Exception {
        POOL.submit(() -> {}).get();
        // A thread that ends leaves no old references in a stack.
        Thread deployer = new Thread(() -> deployAll(faults));
        deployer.start();
        deployer.join();
        System.out.println("ready");
        System.in.read();
        System.exit(0);
    }
}
