import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/** One client keeps a lock throughout, and three pass another around. Each line of input asks for more rounds, and a report. */
public class CuratorLocks {
    static final AtomicInteger rounds = new AtomicInteger();
    static final AtomicInteger holders = new AtomicInteger();
    static final AtomicInteger overlaps = new AtomicInteger();
    static final AtomicInteger lost = new AtomicInteger();

    public static void main(String[] args) throws Exception {
        CuratorFramework keeper = connect(args[0]);
        new InterProcessMutex(keeper, "/kept").acquire();
        String kept = "/kept/" + keeper.getChildren().forPath("/kept").get(0);
        long session = keeper.getZookeeperClient().getZooKeeper().getSessionId();
        for (int index = 0; index < 3; index++) {
            InterProcessMutex mutex = new InterProcessMutex(connect(args[0]), "/passed");
            Thread thread = new Thread(() -> contend(mutex));
            thread.setDaemon(true);
            thread.start();
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) {
            for (int wanted = rounds.get() + 6; rounds.get() < wanted; ) Thread.sleep(10);
            boolean isKept = keeper.checkExists().forPath(kept).getEphemeralOwner() == session;
            System.out.println("kept=" + isKept + " overlaps=" + overlaps + " lost=" + lost + ".");
        }
    }

    static CuratorFramework connect(String hosts) {
        CuratorFramework client = CuratorFrameworkFactory.newClient(hosts, 120_000, 60_000, new RetryForever(100));
        client.getConnectionStateListenable().addListener((ignored, state) -> {
            if (state == ConnectionState.LOST) lost.incrementAndGet();
        });
        client.start();
        return client;
    }

    static void contend(InterProcessMutex mutex) {
        try {
            for (;;) {
                mutex.acquire();
                if (holders.incrementAndGet() > 1) overlaps.incrementAndGet();
                Thread.sleep(20);
                holders.decrementAndGet();
                mutex.release();
                rounds.incrementAndGet();
            }
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
    }
}
