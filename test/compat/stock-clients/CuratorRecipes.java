import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/** Keeps Curator's recipes busy. "advance" waits until each has moved on; "finish" prints what happened, as JSON. */
public class CuratorRecipes {
    static final AtomicInteger locks = new AtomicInteger(), terms = new AtomicInteger(), cached = new AtomicInteger();
    static final AtomicInteger holders = new AtomicInteger();
    static final List<LeaderLatch> leaders = new CopyOnWriteArrayList<>();
    static final List<String> faults = new CopyOnWriteArrayList<>();
    static final List<Thread> threads = new CopyOnWriteArrayList<>();
    static final Map<String, String> written = new ConcurrentHashMap<>();
    static volatile boolean stopping;

    interface Step {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        CuratorFramework writer = connect(args[0]);
        writer.create().forPath("/count", "0".getBytes());
        writer.create().forPath("/cache", new byte[0]);
        written.put("/cache", "");
        CuratorCache cache = CuratorCache.build(connect(args[0]), "/cache");
        cache.listenable().addListener((type, before, after) -> cached.incrementAndGet());
        cache.start();
        AtomicInteger changes = new AtomicInteger();
        repeat(() -> change(writer, changes.incrementAndGet()));
        for (int i = 0; i < 3; i++) {
            CuratorFramework client = connect(args[0]);
            repeat(() -> countUnderLock(client));
            repeat(() -> leadOnce(client));
        }

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while ("advance".equals(input.readLine())) {
            for (AtomicInteger steps : List.of(locks, terms, cached)) {
                int goal = steps.get() + 10;
                waitUntil(() -> steps.get() >= goal);
            }
            System.out.println("advanced");
        }

        stopping = true;
        waitUntil(() -> threads.stream().noneMatch(Thread::isAlive));
        waitUntil(() -> written.equals(
            cache.stream().collect(Collectors.toMap(node -> node.getPath(), node -> new String(node.getData())))));
        System.out.println(faults.stream().map(f -> '"' + f + '"').collect(Collectors.joining(",", "{\"faults\":[", "]}")));
        System.exit(0);
    }

    static CuratorFramework connect(String hosts) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.newClient(hosts, 30_000, 30_000, new RetryForever(20));
        client.getConnectionStateListenable().addListener((c, state) -> {
            if (state == ConnectionState.LOST) faults.add("lost a session");
        });
        client.start();
        client.blockUntilConnected();
        return client;
    }

    static void countUnderLock(CuratorFramework client) throws Exception {
        InterProcessMutex mutex = new InterProcessMutex(client, "/lock");
        mutex.acquire();
        if (holders.incrementAndGet() != 1) faults.add("two holders of the lock");
        int seen = Integer.parseInt(new String(client.getData().forPath("/count")));
        if (seen != locks.get()) faults.add("the count is " + seen + ", not " + locks);
        client.setData().forPath("/count", String.valueOf(seen + 1).getBytes());
        locks.incrementAndGet();
        holders.decrementAndGet();
        mutex.release();
    }

    static void leadOnce(CuratorFramework client) throws Exception {
        try (LeaderLatch latch = new LeaderLatch(client, "/latch")) {
            latch.start();
            if (!latch.await(2, TimeUnit.SECONDS)) return;
            synchronized (leaders) {
                leaders.add(latch);
                if (leaders.stream().filter(CuratorRecipes::keepsItsNode).count() > 1) faults.add("two leaders");
            }
            Thread.sleep(5);
            terms.incrementAndGet();
            synchronized (leaders) {
                leaders.remove(latch);
            }
        }
    }

    /**
     * A latch whose create is lost with its connection makes two nodes: one at the reconnect, and one at the retry. When
     * the second arrives, it deletes the node that it won with, and so lets the next latch in. That happens on Apache
     * ZooKeeper too: to see it often, drop creates, retry after 1,200 ms, and lead for 150 ms.
     */
    static boolean keepsItsNode(LeaderLatch latch) {
        return latch.getLastPathIsLeader().equals(latch.getOurPath());
    }

    static void change(CuratorFramework client, int number) throws Exception {
        String path = "/cache/" + number % 7;
        if (number % 3 == 0) {
            client.delete().quietly().forPath(path);
            written.remove(path);
        } else {
            client.create().orSetData().forPath(path, String.valueOf(number).getBytes());
            written.put(path, String.valueOf(number));
        }
    }

    static void repeat(Step step) {
        Thread thread = new Thread(() -> {
            try {
                while (!stopping) {
                    step.run();
                    Thread.sleep(5);
                }
            } catch (Exception error) {
                faults.add(error.toString());
            }
        });
        threads.add(thread);
        thread.start();
    }

    static void waitUntil(Callable<Boolean> condition) throws Exception {
        for (int tries = 0; !condition.call(); tries++) {
            if (tries == 4500) {
                System.out.println("stuck at " + List.of(locks, terms, cached) + " with " + faults);
                System.exit(1);
            }
            Thread.sleep(10);
        }
    }
}
