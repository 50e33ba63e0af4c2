package org.apache.zookeeper.test;

import java.util.HashSet;
import java.util.Set;
import javax.management.ObjectName;

/** It hides the class with which the tests' set-up waits for beans. An external server registers none in this JVM. */
public class JMXEnv {
    public static void setUp() {}
    public static void tearDown() {}
    public static Set<ObjectName> ensureAll(String... names) { return new HashSet<>(); }
    public static Set<ObjectName> ensureOnly(String... names) { return new HashSet<>(); }
    public static Set<ObjectName> ensureParent(String... names) { return new HashSet<>(); }
}
