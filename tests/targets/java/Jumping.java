/** Allocates through a JNI function that leaves no frame of its own. */
public class Jumping {
    static native long allocate(long size);

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Driver.serve(() -> allocate(8 * Driver.MIB) == 0 ? 0L : 8L * Driver.MIB);
    }
}
