package redlatch;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.redisson.api.RBucket;
import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;

/**
 * Obeys one order per line of its input, all on one thread, and answers each with a line.
 * An order is a verb, a kind of lock, a name and the verb's arguments, separated by tabs.
 */
record Orders(RedissonClient client) {
    void obey() throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println(answer(line.split("\t")));
            } catch (RuntimeException error) {
                System.out.println("error " + error.toString().replace('\n', ' '));
            }
        }
    }

    private Object answer(String[] words) {
        RLock lock = Driver.lock(client, words[1], words[2]);
        return switch (words[0]) {
            case "lock" -> take(lock);
            case "try" -> lock.tryLock();
            case "locked" -> lock.isLocked();
            case "force" -> lock.forceUnlock();
            case "token" -> ((RFencedLock) lock).getToken();
            case "unlock" -> {
                lock.unlock();
                yield true;
            }
            case "count" -> count(lock, words[3], Integer.parseInt(words[4]));
            default -> throw new IllegalArgumentException("no such order: " + words[0]);
        };
    }

    /** The fencing token, or 0 for a lock that has none. */
    private static long take(RLock lock) {
        if (lock instanceof RFencedLock fenced) {
            return fenced.lockAndGetToken();
        }
        lock.lock();
        return 0;
    }

    /** Increments a counter that only the lock protects. Answers with each value read and the token held then. */
    private Object count(RLock lock, String key, int times) {
        RBucket<String> counter = client.getBucket(key, StringCodec.INSTANCE);
        var turns = new ArrayList<List<Long>>();
        for (int turn = 0; turn < times; turn++) {
            long token = take(lock);
            try {
                long value = Long.parseLong(counter.get());
                counter.set(Long.toString(value + 1));
                turns.add(List.of(value, token));
            } finally {
                lock.unlock();
            }
        }
        return turns;
    }
}
