import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/** Keeps many objects of the JDK that have addresses of the JVM's own structures, and no others. */
public class Introspecting {
    static final List<Object> KEPT = new ArrayList<>();

    static Exception makeExceptionWithNamesOfMethods() {
        return new IllegalStateException();
    }

    public static void main(String[] arguments) throws Throwable {
        for (int i = 0; i < 20; i++) {
            Thread thread = new Thread(() -> {
                try {
                    Thread.sleep(900_000);
                } catch (InterruptedException stop) {
                    return;
                }
            });
            thread.setDaemon(true);
            thread.start();
            KEPT.add(thread);
        }
        KEPT.add(makeExceptionWithNamesOfMethods());
        KEPT.add(Object.class.getResource("Object.class").openStream().read());
        MutableCallSite site = new MutableCallSite(MethodHandles.lookup().findVirtual(
            String.class, "length", MethodType.methodType(int.class)));
        site.dynamicInvoker().invokeWithArguments("text");
        KEPT.add(site);
        KEPT.add(Introspecting.class.getDeclaredMethods());
        KEPT.add(ManagementFactory.getThreadMXBean().dumpAllThreads(true, true));
        KEPT.add(ManagementFactory.getMemoryPoolMXBeans());
        System.out.println("ready");
        System.in.read();
    }
}
