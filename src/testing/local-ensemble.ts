import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { warnOfUnknownOptions } from "../client/warnings.ts";
import type { Log } from "../server/index.ts";
import type { Ensemble, EnsembleOptions, EnsembleServer } from "./ensemble.ts";
import { freePorts, HOST } from "./free-ports.ts";
import { LocalServer } from "./local-server.ts";
import { type LoseReplyOptions, type LostReply, noSuchSession, SessionFaults } from "./session-faults.ts";

const PATIENCE_MS = 20_000;
const SILENT: Log = { debug() {}, info() {}, warn() {}, error() {} };
/** Short ticks let a test ask for a session timeout of 200 ms. The data is thrown away, so it needs no syncs. */
const SETTINGS = {
  tickTime: 100,
  initLimit: 200,
  syncLimit: 100,
  maxSessionTimeout: 60_000,
  maxClientCnxns: 0,
  extendedTypesEnabled: true,
  preAllocSize: 4096,
  forceSync: "no",
};

export class LocalEnsemble implements Ensemble {
  readonly servers: LocalServer[] = [];
  disposed = false;
  readonly sessions = new SessionFaults();
  /** The ids on one side of the partition. */
  private cutOff = new Set<number>();

  constructor(
    private readonly root: string,
    private readonly voters: number,
  ) {}

  get connectString(): string {
    return this.servers.map((server) => server.connectString).join(",");
  }

  areCutOff(id: number, otherId: number): boolean {
    return this.cutOff.has(id) !== this.cutOff.has(otherId);
  }

  hasQuorumFor(server: LocalServer): boolean {
    return this.reachesMajority(server, ({ role }) => role !== "stopped");
  }

  async found(count: number, options: EnsembleOptions): Promise<void> {
    const ports = await freePorts(3 * count);
    const members = Array.from({ length: count }, (_, index) => {
      const [quorum, election, client] = ports.slice(3 * index);
      const role = index < this.voters ? "participant" : "observer";
      return { id: index + 1, client, line: `${HOST}:${quorum}:${election}:${role};${HOST}:${client}` };
    });
    const settings = {
      ...SETTINGS,
      standaloneEnabled: count === 1,
      ...Object.fromEntries(members.map(({ id, line }) => [`server.${id}`, line])),
      ...options.settings,
    };
    for (const { id, client } of members) {
      const dataDir = join(this.root, String(id));
      await mkdir(dataDir);
      await writeFile(join(dataDir, "myid"), `${id}\n`);
      const log = options.log ? labelled(options.log, id) : SILENT;
      this.servers.push(new LocalServer(this, id, { ...options, settings, dataDir, clientPort: client, log }));
    }
    await Promise.all(this.servers.map((server) => server.listen()));
    await this.until("the servers to form an ensemble", () => this.servers.every((server) => server.isServing));
  }

  leader(): Promise<LocalServer> {
    // A leader behind a fault takes a moment to notice that it no longer leads.
    const leads = (server: LocalServer) =>
      server.isServing && ["leader", "standalone"].includes(server.role) && this.reachesMajority(server, () => true);
    return this.until("a leader", () => this.servers.find(leads));
  }

  async expireSession(sessionId: bigint): Promise<void> {
    if (typeof sessionId !== "bigint") throw new TypeError("expireSession takes a session id as a bigint");
    if (!(await this.leader()).expireSession(sessionId)) throw noSuchSession(sessionId);
  }

  partition(servers: readonly EnsembleServer[]): void {
    if (!Array.isArray(servers) || !servers.every((server) => this.servers.includes(server))) {
      throw new TypeError("partition takes an array of this ensemble's servers. To cut a client off, use isolate.");
    }
    const ids = new Set(servers.map(({ id }) => id));
    if (ids.size === 0 || ids.size === this.servers.length) {
      throw new RangeError("A partition needs a server on each side. To cut a client off, use isolate.");
    }
    this.cutOff = ids;
    this.releaseTraffic();
  }

  isolate(sessionId: bigint): void {
    this.sessions.isolate(sessionId);
  }

  heal(): void {
    this.cutOff.clear();
    this.sessions.heal();
    this.releaseTraffic();
  }

  async dropConnection(sessionId: bigint): Promise<void> {
    const id = this.sessions.check("dropConnection", sessionId);
    await this.until("the session to have a connection", () => {
      const links = this.servers.flatMap((server) => server.faults?.connectionsOf(id) ?? []);
      for (const link of links) link.drop();
      return links.length > 0;
    });
  }

  loseReply(sessionId: bigint, options: LoseReplyOptions = {}): LostReply {
    warnOfUnknownOptions("loseReply", options, ["op", "skip"]);
    return this.sessions.loseReply(sessionId, options);
  }

  async stop(): Promise<void> {
    this.disposed = true;
    this.heal();
    for (const server of this.servers) server.resume();
    // The leader goes last, or it would hand over to a server that is about to stop.
    await Promise.all(this.servers.filter(({ role }) => role !== "leader").map((server) => server.stop()));
    await Promise.all(this.servers.map((server) => server.stop()));
    await rm(this.root, { recursive: true, force: true });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async until<T>(what: string, check: () => T | undefined | false): Promise<T> {
    const deadline = performance.now() + PATIENCE_MS;
    for (; ; await sleep(2)) {
      const result = check();
      if (result) return result;
      const failed = this.servers.find(({ failure }) => failure);
      if (failed) throw new Error(`Server ${failed.id} failed: ${failed.failure?.message}`, { cause: failed.failure });
      if (this.disposed || performance.now() > deadline) {
        const states = this.servers.map((server) => `server ${server.id} is ${this.describe(server)}`).join(", ");
        throw new Error(`Gave up waiting for ${what}: ${states}`);
      }
    }
  }

  private describe({ id, role, faults }: LocalServer): string {
    return `${role}${faults?.isPaused ? " and paused" : ""}${this.cutOff.has(id) ? " and cut off" : ""}`;
  }

  /** Whether most voters count, and no pause or partition keeps them from this server. */
  private reachesMajority({ id }: LocalServer, counts: (voter: LocalServer) => boolean): boolean {
    const isReached = (voter: LocalServer) => !voter.faults?.isPaused && !this.areCutOff(id, voter.id);
    return this.servers.slice(0, this.voters).filter(isReached).filter(counts).length * 2 > this.voters;
  }

  private releaseTraffic(): void {
    for (const server of this.servers) server.faults?.releaseTraffic();
  }
}

function labelled(log: Log, id: number): Log {
  const at = (level: keyof Log) => (message: string) => log[level](`[server ${id}] ${message}`);
  // What else the log has stays, so that its level can be changed and audit lines reach it.
  return { ...log, debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}
