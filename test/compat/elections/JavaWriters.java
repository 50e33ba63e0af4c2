import java.util.*;
import java.util.concurrent.CountDownLatch;
import org.apache.zookeeper.*;

/** Eight of ZooKeeper's own clients that write. witnesses.ts describes what they report. */
public class JavaWriters extends Thread {
  static final int CLIENTS = 8, IN_FLIGHT = 8;

  final ZooKeeper zk;
  final String path;
  volatile int rounds, version, dropped, errors, skipped;
  volatile long gap, acknowledgedAt;

  JavaWriters(String host) throws Exception {
    zk = new ZooKeeper(host, 30_000, event -> {
      if (event.getState() != Watcher.Event.KeeperState.SyncConnected) dropped = 1;
    });
    path = zk.create("/writer-", null, ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL_SEQUENTIAL);
    acknowledgedAt = System.nanoTime();
    setDaemon(true);
    start();
  }

  @Override
  public void run() {
    try {
      for (;; Thread.sleep(10)) {
        int errorsBefore = errors;
        var answered = new CountDownLatch(IN_FLIGHT);
        for (int index = 0; index < IN_FLIGHT; index++) {
          zk.setData(path, new byte[1], -1, (code, path, context, stat) -> {
            if (code == 0) acknowledged(stat.getVersion());
            else errors++;
            answered.countDown();
          }, null);
        }
        answered.await();
        if (errors == errorsBefore) rounds++;
      }
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  void acknowledged(int next) {
    if (next != version + 1) skipped++;
    version = next;
    gap = Math.max(gap, System.nanoTime() - acknowledgedAt);
    acknowledgedAt = System.nanoTime();
  }

  public static void main(String[] arguments) throws Exception {
    String[] hosts = arguments[0].split(",");
    var writers = new ArrayList<JavaWriters>();
    for (int index = 0; index < CLIENTS; index++) writers.add(new JavaWriters(hosts[index % hosts.length]));
    for (var input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
      long dropped = 0, errors = 0, skipped = 0, gap = 0;
      for (var writer : writers) {
        for (int goal = writer.rounds + 2; writer.rounds < goal; ) Thread.sleep(10);
        dropped += writer.dropped;
        errors += writer.errors;
        skipped += writer.skipped;
        gap = Math.max(gap, writer.gap);
        writer.gap = writer.dropped = writer.errors = writer.skipped = 0;
      }
      String report = "{\"dropped\":%d,\"errors\":%d,\"skipped\":%d,\"gapMs\":%d}%n";
      System.out.printf(report, dropped, errors, skipped, gap / 1_000_000);
    }
  }
}
