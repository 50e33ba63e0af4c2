import java.util.*;
import org.apache.curator.framework.*;
import org.apache.curator.framework.recipes.leader.*;
import org.apache.curator.retry.RetryOneTime;

/** Two contenders for a LeaderLatch. For each line of input it writes once, and prints all that has happened to them. */
public class CuratorLatch {
  public static void main(String[] arguments) throws Exception {
    List<String> story = Collections.synchronizedList(new ArrayList<>());
    var clients = new ArrayList<CuratorFramework>();
    for (String name : List.of("first", "second")) {
      var client = CuratorFrameworkFactory.builder().connectString(arguments[0]).ensembleTracker(false)
          .sessionTimeoutMs(15_000).retryPolicy(new RetryOneTime(100)).build();
      client.start();
      client.blockUntilConnected();
      client.getConnectionStateListenable().addListener((ignored, state) -> {
        if (!state.name().equals("CONNECTED")) story.add(name + " " + state);
      });
      var latch = new LeaderLatch(client, "/latch");
      latch.addListener(new LeaderLatchListener() {
        public void isLeader() { story.add(name + " leads"); }
        public void notLeader() { story.add(name + " steps down"); }
      });
      latch.start();
      if (clients.isEmpty()) latch.await();
      clients.add(client);
    }
    for (var input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
      for (var client : clients) client.setData().forPath("/latch");
      System.out.println("story: " + story);
    }
  }
}
