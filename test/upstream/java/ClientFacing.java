package zabra;

import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.util.jar.JarFile;
import org.apache.zookeeper.test.ClientBase;

/** Prints the classes of the test jar that can work against an external server. docs/testing.md states the rule. */
public class ClientFacing {
    public static void main(String[] args) throws Exception {
        try (JarFile jar = new JarFile(ClientBase.class.getProtectionDomain().getCodeSource().getLocation().getPath())) {
            for (String entry : jar.stream().map(Object::toString).sorted().toList()) {
                if (!entry.matches("org/apache/zookeeper/(test/)?\\w+Test\\.class")) continue;
                String name = entry.replace(".class", "").replace('/', '.');
                if (isClientFacing(name)) System.out.println(name);
            }
        }
    }

    private static boolean isClientFacing(String name) throws Exception {
        Class<?> test = Class.forName(name, false, ClientFacing.class.getClassLoader());
        String code = codeOf(test);
        if (Modifier.isAbstract(test.getModifiers()) || code.contains("/Quorum")) return false;
        if (ClientBase.class.isAssignableFrom(test)) return true;
        boolean startsServer = code.contains("/ServerCnxnFactory") && code.contains("/zookeeper/ZooKeeper;");
        return startsServer && name.startsWith("org.apache.zookeeper.test.");
    }

    /** The bytes of a class and its parents up to ClientBase. The names of the classes that they use are plain text there. */
    private static String codeOf(Class<?> type) throws IOException {
        if (type == ClientBase.class || type == Object.class) return "";
        try (InputStream bytes = ClassLoader.getSystemResourceAsStream(type.getName().replace('.', '/') + ".class")) {
            return new String(bytes.readAllBytes(), StandardCharsets.ISO_8859_1) + codeOf(type.getSuperclass());
        }
    }
}
