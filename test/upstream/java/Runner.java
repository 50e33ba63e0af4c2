package zabra;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestSource;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs a test class, or the methods named after it. It sends its parent lines of JSON, and waits for a line to each. */
public class Runner implements TestExecutionListener {
    private static final PrintStream TO_PARENT = System.out;
    private static final BufferedReader FROM_PARENT = new BufferedReader(new InputStreamReader(System.in));
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) {
        // The tests of the shell read and write these.
        System.setOut(System.err);
        System.setIn(InputStream.nullInputStream());
        List<String> methods = List.of(args).subList(1, args.length);
        PostDiscoveryFilter named = test ->
            FilterResult.includedIf(methods.isEmpty() || methods.contains(methodOf(test.getSource().orElse(null))));
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request()
            .selectors(DiscoverySelectors.selectClass(args[0]))
            .configurationParameter("junit.jupiter.execution.timeout.default", "120 s")
            .filters(named);
        LauncherFactory.create().execute(request.build(), new Runner());
        // Clients that the tests have left open would keep the JVM alive.
        Runtime.getRuntime().halt(0);
    }

    /** The answer is an empty line, or what went wrong. */
    public static synchronized void ask(Map<String, Object> message) {
        try {
            TO_PARENT.println(JSON.writeValueAsString(message));
            String answer = FROM_PARENT.readLine();
            if (answer == null) Runtime.getRuntime().halt(1);
            if (!answer.isEmpty()) throw new IllegalStateException(answer);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        String failure = result.getThrowable().map(Runner::describe).orElse("");
        if (!test.isTest() && failure.isEmpty()) return;
        String method = methodOf(test.getSource().orElse(null));
        String variant = test.getDisplayName().startsWith("[") ? test.getDisplayName().split(" ")[0] : "";
        ask(Map.of("kind", "result", "method", method, "variant", variant, "failure", failure));
    }

    private static String methodOf(TestSource source) {
        return source instanceof MethodSource method ? method.getMethodName() : "";
    }

    private static String describe(Throwable error) {
        for (StackTraceElement frame : error.getStackTrace()) {
            if (frame.getClassName().endsWith("Test")) return error + " at " + frame;
        }
        return error.toString();
    }
}
