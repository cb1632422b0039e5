package redlatch;

import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Runs Redisson, with its default settings, for the tests and the benchmarks. */
public final class Driver {
    private static final String USAGE = """
            usage: run.sh bench <url> <lock|fair> <fresh|hot> <threads> <warmup seconds> <seconds>
                   run.sh obey <url>""";

    public static void main(String[] args) {
        // Redisson's threads would keep the process alive, so every way out is an exit.
        try {
            String line = String.join(" ", args);
            if (line.matches("bench \\S+ (lock|fair) (fresh|hot) [1-9]\\d* [\\d.]+ [\\d.]+")) {
                new Bench(connect(args[1]), args[2], args[3].equals("hot"))
                        .run(Integer.parseInt(args[4]), Double.parseDouble(args[5]), Double.parseDouble(args[6]));
            } else if (line.matches("obey \\S+")) {
                new Orders(connect(args[1])).obey();
            } else {
                System.err.println(USAGE);
                System.exit(2);
            }
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static RedissonClient connect(String url) {
        // Redisson takes the database as a setting, not as the URL's path.
        String[] parts = url.split("(?<!/)/(?=\\d*$)");
        Config config = new Config();
        config.useSingleServer().setAddress(parts[0]).setDatabase(parts.length > 1 ? Integer.parseInt(parts[1]) : 0);
        return Redisson.create(config);
    }

    static RLock lock(RedissonClient client, String kind, String name) {
        return switch (kind) {
            case "lock" -> client.getLock(name);
            case "fair" -> client.getFairLock(name);
            case "fenced" -> client.getFencedLock(name);
            default -> throw new IllegalArgumentException("no such kind of lock: " + kind);
        };
    }
}
