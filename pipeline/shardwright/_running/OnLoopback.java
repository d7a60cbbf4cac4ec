import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.Arrays;

/**
 * Runs a main class, with "any address" meaning loopback.
 *
 * <p>Beam's Java servers listen on every interface whatever host they are given, and they run the
 * code of anyone who connects.
 */
public class OnLoopback {
  public static void main(String[] args) throws Exception {
    Field holder = InetAddress.class.getDeclaredField("impl");
    holder.setAccessible(true);
    Object addresses = holder.get(null);
    Field any = addresses.getClass().getDeclaredField("anyLocalAddress");
    any.setAccessible(true);
    any.set(addresses, InetAddress.getByName("127.0.0.1"));
    Object rest = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
  }
}
