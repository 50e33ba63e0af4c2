package org.apache.zookeeper.server;

/** It hides ZooKeeper's class of this name, so that no test can pass against a server in its own JVM. */
public class NettyServerCnxnFactory extends ExternalServer {}
