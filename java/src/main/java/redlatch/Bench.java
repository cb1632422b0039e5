package redlatch;

import java.util.Collections;
import java.util.Locale;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** Takes and releases locks as fast as it can: a new name each time, or one hot name for all threads. */
record Bench(RedissonClient client, String kind, boolean hot) {
    void run(int threads, double warmup, double seconds) throws Exception {
        long start = System.nanoTime() + (long) (warmup * 1e9);
        long end = start + (long) (seconds * 1e9);
        Callable<Long> worker = () -> acquisitionsBetween(start, end);
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        long total = 0;
        for (Future<Long> count : pool.invokeAll(Collections.nCopies(threads, worker))) {
            total += count.get();
        }
        System.out.printf(Locale.ROOT, "{\"acquisitions\": %d, \"seconds\": %.3f}%n", total, seconds);
    }

    private long acquisitionsBetween(long start, long end) {
        String fresh = "bench:" + UUID.randomUUID() + ":";
        long counted = 0;
        for (long use = 0; ; use++) {
            RLock lock = Driver.lock(client, kind, hot ? "bench:hot" : fresh + use);
            lock.lock();
            lock.unlock();
            long now = System.nanoTime();
            if (now - end >= 0) {
                return counted;
            }
            if (now - start >= 0) {
                counted++;
            }
        }
    }
}
