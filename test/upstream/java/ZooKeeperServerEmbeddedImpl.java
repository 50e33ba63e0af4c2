package org.apache.zookeeper.server.embedded;

import java.nio.file.Path;
import java.util.Properties;

/** It hides ZooKeeper's class of this name, which ends the JVM or hangs when its server cannot start there. */
class ZooKeeperServerEmbeddedImpl {
    ZooKeeperServerEmbeddedImpl(Properties settings, Path folder, ExitHandler onExit) {
        throw new UnsupportedOperationException("This needs a server inside the test's JVM.");
    }
}
