package org.apache.zookeeper.server;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.TreeMap;
import zabra.Runner;

/**
 * Where a test would have a server in its own JVM listen, this asks for a process on that port and folder. The process
 * gets the system properties as they are at that moment. The test's own server object never starts.
 */
public class ExternalServer extends ServerCnxnFactory {
    private InetSocketAddress address;
    private int maxClientCnxns;

    @Override
    public void configure(InetSocketAddress address, int maxClientCnxns, int backlog, boolean secure) {
        if (secure) throw new UnsupportedOperationException("The jar lacks the key stores that its TLS tests need.");
        this.address = address;
        this.maxClientCnxns = maxClientCnxns;
    }

    @Override
    public void startup(ZooKeeperServer model, boolean startServer) throws IOException {
        if (getLocalPort() == 0) throw outOfReach();
        Map<String, Object> settings = Map.of(
            "dataDir", model.getTxnLogFactory().getSnapDir().getAbsoluteFile().getParent(),
            "tickTime", model.getTickTime(),
            "minSessionTimeout", model.getMinSessionTimeout(),
            "maxSessionTimeout", model.getMaxSessionTimeout(),
            "maxClientCnxns", maxClientCnxns);
        Map<String, String> properties = new TreeMap<>();
        for (String key : System.getProperties().stringPropertyNames()) properties.put(key, System.getProperty(key));
        Runner.ask(Map.of("kind", "start", "port", getLocalPort(), "settings", settings, "properties", properties));
    }

    @Override
    public void shutdown() {
        Runner.ask(Map.of("kind", "stop", "port", getLocalPort()));
    }

    @Override public InetSocketAddress getLocalAddress() { return address; }
    @Override public int getLocalPort() { return address.getPort(); }
    @Override public int getMaxClientCnxnsPerHost() { return maxClientCnxns; }
    @Override public void join() {}

    @Override public void start() { throw outOfReach(); }
    @Override public void reconfigure(InetSocketAddress address) { throw outOfReach(); }
    @Override public void setMaxClientCnxnsPerHost(int max) { throw outOfReach(); }
    @Override public int getSocketListenBacklog() { throw outOfReach(); }
    @Override public void closeAll(ServerCnxn.DisconnectReason reason) { throw outOfReach(); }
    @Override public void resetAllConnectionStats() { throw outOfReach(); }
    @Override public Iterable<ServerCnxn> getConnections() { throw outOfReach(); }
    @Override public Iterable<Map<String, Object>> getAllConnectionInfo(boolean brief) { throw outOfReach(); }

    private static RuntimeException outOfReach() {
        return new UnsupportedOperationException("This needs a server inside the test's JVM.");
    }
}
