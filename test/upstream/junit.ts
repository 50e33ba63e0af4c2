/** Runs classes of ZooKeeper's published test jar, and starts the servers that they ask for. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { withCompiled } from "../support/java.ts";
import { mavenClasspath, zookeeperClasspath } from "../support/maven.ts";
import { HOST } from "../support/ports.ts";
import { type Kind, owned, ServerProcess, type Settings, SMALL_JVM, settingLines } from "../support/server-process.ts";

export interface Outcome {
  /** Empty where the class failed as a whole. */
  method: string;
  /** Such as `[2]`, for a test with parameters. */
  variant: string;
  /** Empty where it passed. */
  failure: string;
}

type Message =
  | { kind: "start"; port: number; settings: Settings; properties: Record<string, string> }
  | { kind: "stop"; port: number }
  | ({ kind: "result" } & Outcome);

const SOURCES = fileURLToPath(new URL("java", import.meta.url));
const TEST_JARS = [
  "org.apache.zookeeper:zookeeper:3.9.6:tests",
  "org.junit.jupiter:junit-jupiter:5.10.2",
  "org.junit.platform:junit-platform-launcher:1.10.2",
  "junit:junit:4.13.2",
  "org.bouncycastle:bcprov-jdk18on:1.75",
  "org.hamcrest:hamcrest:2.2",
  "org.mockito:mockito-core:4.9.0",
  "org.apache.commons:commons-collections4:4.4",
];
const CLASS_LIMIT_MS = 15 * 60_000;
/** ZooKeeper's build gives every test this super user. */
const SUPER_DIGEST = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

function classPath(): string {
  const sources = readdirSync(SOURCES).map((name) => join(SOURCES, name));
  return withCompiled(sources, `${zookeeperClasspath()}:${mavenClasspath(...TEST_JARS)}`);
}

export function clientFacingClasses(): string[] {
  const args = [...SMALL_JVM, "-cp", classPath(), "zabra.ClientFacing"];
  return execFileSync("java", args, { encoding: "utf8" }).trim().split("\n");
}

/** JVMs that run at the same time each take their ports from a range of their own. */
export interface Lane {
  index: number;
  count: number;
}

/** Runs these methods, or else all. It leaves out a test that passes without a server, since that shows nothing. */
export async function runClass(kind: Kind, lane: Lane, className: string, methods: string[] = []): Promise<Outcome[]> {
  await using servers = new Servers(kind);
  const properties = settingLines({
    "build.test.dir": servers.folder,
    "java.io.tmpdir": servers.folder,
    "org.slf4j.simpleLogger.defaultLogLevel": "off",
    "test.junit.threads": lane.count,
    "zookeeper.junit.threadid": lane.index + 1,
    "zookeeper.DigestAuthenticationProvider.superDigest": SUPER_DIGEST,
  });
  const flags = [...SMALL_JVM, ...properties.map((line) => `-D${line}`), "-cp", classPath()];
  const jvm = owned(
    spawn("java", [...flags, "zabra.Runner", className, ...methods], {
      cwd: servers.folder,
      timeout: CLASS_LIMIT_MS,
      killSignal: "SIGKILL",
    }),
  );
  const exited = once(jvm, "close");
  let lastWords = "";
  jvm.stderr.setEncoding("utf8").on("data", (text) => {
    lastWords = (lastWords + text).slice(-3000);
  });
  // A JVM that has died is reported below.
  jvm.stdin.on("error", () => {});

  const outcomes: Outcome[] = [];
  for await (const line of createInterface({ input: jvm.stdout })) {
    const message: Message = JSON.parse(line);
    let answer = "";
    if (message.kind === "start") answer = await servers.start(message.port, message.settings, message.properties);
    else if (message.kind === "stop") await servers.stop(message.port);
    else {
      const { wasUsed, crash } = servers.endTest();
      const failure = crash ?? message.failure;
      if (wasUsed || failure) outcomes.push({ method: message.method, variant: message.variant, failure });
    }
    jvm.stdin.write(`${answer}\n`);
  }
  const [status, signal] = await exited;
  if (status !== 0)
    throw new Error(`The JVM that ran ${className} on ${kind} ended with ${signal ?? status}:\n${lastWords}`);
  return outcomes;
}

/** A server can load no class of the test jar, and neither kind is asked to. */
const isForServer = ([key, value]: [string, string]) =>
  /^(zookeeper|jute|znode|readonlymode|java\.security\.(auth|krb5))\./.test(key) &&
  !value.startsWith("org.apache.zookeeper.test.");

/** The servers of one class, by port. */
class Servers implements AsyncDisposable {
  readonly folder = mkdtempSync(join(tmpdir(), "zabra-test-"));
  private readonly running = new Map<number, ServerProcess>();
  private usedByTest: ServerProcess[] = [];

  constructor(private readonly kind: Kind) {}

  /** Returns why it failed, on one line, or else "". */
  async start(port: number, settings: Settings, properties: Record<string, string>): Promise<string> {
    await this.stop(port);
    const server = ServerProcess.standalone(this.kind, mkdtempSync(join(this.folder, "server-")), port);
    server.configure({ ...settings, clientPort: port, clientPortAddress: HOST, "admin.enableServer": false });
    server.properties = Object.fromEntries(Object.entries(properties).filter(isForServer));
    this.running.set(port, server);
    this.usedByTest.push(server);
    return server
      .start()
      .serving()
      .then(
        () => "",
        (error) => JSON.stringify(error.message),
      );
  }

  async stop(port: number): Promise<void> {
    await this.running.get(port)?.stop();
    this.running.delete(port);
  }

  endTest(): { wasUsed: boolean; crash?: string } {
    const used = this.usedByTest;
    this.usedByTest = [];
    // A JVM answers SIGTERM with status 143.
    const crashed = used.find(({ crashes }) => crashes.some((status) => status !== 143));
    return { wasUsed: used.length > 0, crash: crashed && `The server failed: ${crashed.log().slice(-600)}` };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([...this.running.values()].map((server) => server.kill()));
    rmSync(this.folder, { recursive: true, force: true });
  }
}
