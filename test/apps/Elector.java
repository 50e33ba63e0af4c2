import java.io.*;
import java.util.List;
import org.apache.hadoop.ha.ActiveStandbyElector;
import org.apache.zookeeper.ZooDefs;

/** One candidate in the election that HDFS and YARN use. It prints what it is told. */
public class Elector implements ActiveStandbyElector.ActiveStandbyElectorCallback {
  public static void main(String[] args) throws Exception {
    // The timeout and the number of retries are Hadoop's defaults.
    var elector = new ActiveStandbyElector(
        args[0], 10_000, "/hadoop-ha/cluster", ZooDefs.Ids.OPEN_ACL_UNSAFE, List.of(), new Elector(), 3, null);
    elector.ensureParentZNode();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String answer = "done";
      switch (line) {
        case "join" -> elector.joinElection(args[1].getBytes());
        case "quit" -> elector.quitElection(false);
        default -> answer = active(elector);
      }
      System.out.println("=> " + answer);
    }
  }

  static String active(ActiveStandbyElector elector) throws Exception {
    try {
      return new String(elector.getActiveData());
    } catch (org.apache.zookeeper.KeeperException.ConnectionLossException lost) {
      return "unknown";
    }
  }

  public void becomeActive() { tell("active"); }
  public void becomeStandby() { tell("standby"); }
  public void enterNeutralMode() { tell("neutral"); }
  public void notifyFatalError(String message) { tell("fatal " + message); }
  public void fenceOldActive(byte[] name) { tell("fence " + new String(name)); }

  static void tell(String event) {
    System.out.println("told: " + event);
  }
}
