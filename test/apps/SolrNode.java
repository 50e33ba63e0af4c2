import java.util.Properties;
import org.apache.solr.embedded.*;

/** Maven Central has Solr's server but not its start script, so this starts it in Solr's own embedded Jetty. */
public class SolrNode {
  public static void main(String[] args) {
    var jetty = JettyConfig.builder().setPort(Integer.parseInt(args[1])).build();
    try {
      new JettySolrRunner(args[0], new Properties(), jetty).start();
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.out.println("Solr has started");
  }
}
