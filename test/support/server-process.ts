import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { zookeeperClasspath } from "./maven.ts";
import { freePort, HOST } from "./ports.ts";
import { until } from "./until.ts";
import { askWord } from "./words.ts";

export type Kind = "zabra" | "zookeeper";
/** An undefined value leaves the key out. */
export type Settings = Record<string, string | number | boolean | undefined>;

export const ZABRA_MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
/** Tests start many short-lived JVMs. Benchmarks pass their own `runtimeFlags`. */
export const SMALL_JVM = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"];

/** Debian's ZooKeeper, for the cases in which 3.8 differs. */
export const ZOOKEEPER_3_8 = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";

export function settingLines(settings: Settings): string[] {
  return Object.entries(settings).flatMap(([key, value]) => (value === undefined ? [] : [`${key}=${value}`]));
}

const children = new Set<ChildProcess>();
const killChildren = () => {
  for (const child of children) child.kill("SIGKILL");
};
process.on("exit", killChildren);
// This is how vitest ends a worker, perhaps in the middle of a test that timed out.
process.once("SIGTERM", () => {
  killChildren();
  process.kill(process.pid, "SIGTERM");
});

/** Makes sure that a child does not outlive a test run that ends early. */
export function owned<Child extends ChildProcess>(child: Child): Child {
  children.add(child);
  return child.once("exit", () => children.delete(child));
}

/** One real server with its folder and ports, which last over restarts. */
export class ServerProcess {
  /** `kind` and these seven take effect at the next start. `properties` become `-D` flags. */
  properties: Settings = {};
  env: NodeJS.ProcessEnv = {};
  /** For `zabra server`. */
  flags: string[] = [];
  /** For `node` or `java`. */
  runtimeFlags: string[] | undefined;
  /** A command that executes the server, such as `prlimit`. */
  launcher: string[] = [];
  /** Zabra's entry point: the checkout's, or that of a release. */
  main = ZABRA_MAIN;
  /** The ZooKeeper release to run, if not that of `zookeeperClasspath`. */
  classPath = process.env.ZOOKEEPER_CLASSPATH;
  /** What zoo.cfg holds. */
  settings: Settings = {};
  /** The status of each exit that was a failure. A signal from outside is none. */
  readonly crashes: number[] = [];
  readonly dataDir: string;
  readonly configPath: string;
  private readonly logPath: string;
  private child: ChildProcess | undefined;

  private constructor(
    public kind: Kind,
    readonly id: number,
    readonly home: string,
    readonly port: number,
    readonly quorumPort: number,
    readonly electionPort: number,
    logName = "server.log",
  ) {
    this.dataDir = join(home, "data");
    this.configPath = join(home, "zoo.cfg");
    this.logPath = join(home, logName);
    mkdirSync(this.dataDir, { recursive: true });
    writeFileSync(join(this.dataDir, "myid"), `${id}\n`);
    appendFileSync(this.logPath, "");
  }

  static async create(kind: Kind, id: number, home: string): Promise<ServerProcess> {
    return new ServerProcess(kind, id, home, await freePort(), await freePort(), await freePort());
  }

  /** A server without peers, on a port that the caller has chosen. */
  static standalone(kind: Kind, home: string, port: number): ServerProcess {
    return new ServerProcess(kind, 1, home, port, 0, 0);
  }

  /** A Zabra server with the same folder, zoo.cfg and ports, and a log of its own. */
  beside(...flags: string[]): ServerProcess {
    const { id, home, port, quorumPort, electionPort, properties, settings } = this;
    const twin = new ServerProcess("zabra", id, home, port, quorumPort, electionPort, "beside.log");
    return Object.assign(twin, { flags, settings, properties: { ...properties } });
  }

  get address(): string {
    return `${HOST}:${this.port}`;
  }

  get pid(): number | undefined {
    return this.child?.pid;
  }

  get running(): boolean {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  /** Everything it has printed, over all its starts. */
  log(): string {
    return readFileSync(this.logPath, "utf8");
  }

  /** Rewrites zoo.cfg with these settings changed. */
  configure(changes: Settings): void {
    this.settings = { ...this.settings, ...changes };
    writeFileSync(this.configPath, `${settingLines(this.settings).join("\n")}\n`);
  }

  /** Returns at once; `serving` waits. */
  start(): this {
    if (this.running) throw new Error(`server ${this.id} is already running`);
    const [program, ...args] = [...this.launcher, ...this.command()];
    const log = openSync(this.logPath, "a");
    const env = { ...process.env, ...this.env };
    this.child = owned(spawn(program, args, { stdio: ["ignore", log, log], cwd: this.home, env }));
    this.child.once("exit", (status) => status && this.crashes.push(status));
    closeSync(log);
    return this;
  }

  signal(signal: NodeJS.Signals): void {
    this.child?.kill(signal);
  }

  /** The exit status, or null after a fatal signal. */
  async exited(): Promise<number | null> {
    if (this.child && this.running) await once(this.child, "exit");
    return this.child?.exitCode ?? null;
  }

  kill(): Promise<number | null> {
    this.signal("SIGKILL");
    return this.exited();
  }

  stop(): Promise<number | null> {
    this.signal("SIGTERM");
    return this.exited();
  }

  /** Kills it, starts it and waits until it serves. */
  async restart(): Promise<void> {
    await this.kill();
    await this.start().serving();
  }

  word(word: string, timeout?: number): Promise<string> {
    return askWord(this.port, word, timeout);
  }

  /** leader, follower, observer, standalone or read-only; undefined while it does not serve. */
  async mode(): Promise<string | undefined> {
    return /^Mode: (.+)$/m.exec(await this.word("srvr"))?.[1];
  }

  async serving(timeout = 60_000): Promise<string> {
    try {
      return await until(() => {
        if (!this.running) throw new Error("it is not running");
        return this.mode();
      }, timeout);
    } catch (cause) {
      throw new Error(`${this.kind} server ${this.id} does not serve:\n${this.log().slice(-3000)}`, { cause });
    }
  }

  residentBytes(): number {
    return 1024 * Number(execFileSync("ps", ["-o", "rss=", "-p", String(this.pid)], { encoding: "utf8" }));
  }

  /** Since its start. Linux only. */
  peakResidentBytes(): number {
    return 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${this.pid}/status`, "utf8"))?.[1]);
  }

  private command(): string[] {
    const flags = settingLines(this.properties).map((line) => `-D${line}`);
    if (this.kind === "zabra") {
      return [
        process.execPath,
        ...(this.runtimeFlags ?? []),
        this.main,
        "server",
        ...this.flags,
        ...flags,
        this.configPath,
      ];
    }
    const main = "org.apache.zookeeper.server.quorum.QuorumPeerMain";
    const quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
    const classPath = this.classPath ?? zookeeperClasspath();
    return ["java", ...(this.runtimeFlags ?? SMALL_JVM), quiet, ...flags, "-cp", classPath, main, this.configPath];
  }
}
