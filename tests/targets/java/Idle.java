import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Waits, and answers each line of input after some work for the collector. */
public class Idle {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        while (input.readLine() != null) {
            System.gc();
            System.out.println("alive");
        }
    }
}
