import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HOST } from "./ports.ts";
import { TcpProxy } from "./proxy.ts";
import { type Kind, ServerProcess, type Settings } from "./server-process.ts";
import { until } from "./until.ts";

export interface EnsembleOptions {
  /** Zabra, from dist/, unless told otherwise. */
  kind?: Kind;
  /** Voters; one alone is standalone. */
  size?: number;
  /** They follow the voters in `servers`. */
  observers?: number;
  /** Lines of zoo.cfg, over the defaults. */
  settings?: Settings | ((server: ServerProcess) => Settings);
  /** `-D` flags. */
  properties?: Settings;
  runtimeFlags?: string[];
  /** Another release of ZooKeeper. */
  classPath?: string;
  /** Each server reaches each other one through proxies of its own: see `links` and `partition`. */
  proxied?: boolean;
  /** Writes `server.N=...;host:clientPort`, the form that reconfig needs, in place of `clientPort`. */
  clientPortsInMembers?: boolean;
}

/** `SERVER_KIND=zookeeper` runs a test against Apache ZooKeeper, to check the test itself. */
const DEFAULT_KIND: Kind = process.env.SERVER_KIND === "zookeeper" ? "zookeeper" : "zabra";

const DEFAULTS: Settings = {
  tickTime: 2000,
  initLimit: 10,
  syncLimit: 5,
  maxClientCnxns: 0,
  "admin.enableServer": false,
  "4lw.commands.whitelist": "*",
};

/** Real server processes on loopback, of either kind, from the same zoo.cfg: `await using e = await Ensemble.start()`. */
export class Ensemble implements AsyncDisposable {
  readonly servers: ServerProcess[] = [];
  readonly root = mkdtempSync(join(tmpdir(), "zabra-test-"));
  private readonly routes: { from: ServerProcess; to: ServerProcess; proxy: TcpProxy }[] = [];

  private constructor(private readonly options: EnsembleOptions) {}

  /** Writes the folders and files, and starts nothing. */
  static async create(options: EnsembleOptions = {}): Promise<Ensemble> {
    const { kind = DEFAULT_KIND, size = 1, observers = 0 } = options;
    const ensemble = new Ensemble(options);
    for (let id = 1; id <= size + observers; id++) {
      ensemble.servers.push(await ServerProcess.create(kind, id, join(ensemble.root, String(id))));
    }
    for (const server of ensemble.servers) await ensemble.configure(server);
    return ensemble;
  }

  /** Resolves once every server serves. */
  static async start(options: EnsembleOptions = {}): Promise<Ensemble> {
    return (await Ensemble.create(options)).startOrClose();
  }

  /** For an ensemble that nobody would dispose of if its start failed. */
  async startOrClose(): Promise<this> {
    try {
      await this.startAll();
    } catch (error) {
      await this.close();
      throw error;
    }
    return this;
  }

  /** The connect string. */
  get hosts(): string {
    return this.servers.map((server) => server.address).join(",");
  }

  /** Starts those that are not running, and waits until all serve. */
  async startAll(): Promise<void> {
    for (const server of this.servers) if (!server.running) server.start();
    for (const server of this.servers) await server.serving();
  }

  async killAll(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.kill()));
  }

  /** Waits for a leader (or the standalone server). Leave frozen servers out of `among`: asking them takes long. */
  leader(among = this.servers): Promise<ServerProcess> {
    return this.find(among, ["leader", "standalone"]);
  }

  follower(among = this.servers): Promise<ServerProcess> {
    return this.find(among, ["follower"]);
  }

  /** The proxies between two servers, whichever of them dials. */
  links(a: ServerProcess, b: ServerProcess): TcpProxy[] {
    if (!this.options.proxied) throw new Error("this ensemble was not started with `proxied`");
    const between = this.routes.filter(({ from, to }) => (from === a && to === b) || (from === b && to === a));
    return between.map(({ proxy }) => proxy);
  }

  /** Separates `group` from the other servers, silently or with hang-ups. Clients still reach both sides. */
  partition(group: ServerProcess[], how: "freeze" | "cut" | "drop" = "freeze"): void {
    const others = this.servers.filter((server) => !group.includes(server));
    for (const a of group) for (const b of others) for (const proxy of this.links(a, b)) proxy[how]();
  }

  heal(): void {
    for (const { proxy } of this.routes) proxy.heal();
  }

  async close(): Promise<void> {
    await this.killAll();
    await Promise.all(this.routes.map(({ proxy }) => proxy.close()));
    rmSync(this.root, { recursive: true, force: true });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private find(among: ServerProcess[], wanted: string[]): Promise<ServerProcess> {
    return until(async () => {
      const modes = await Promise.all(among.map((server) => server.mode()));
      return among.find((_, index) => wanted.includes(modes[index] ?? ""));
    }, 60_000);
  }

  private async configure(server: ServerProcess): Promise<void> {
    const { size = 1, settings, properties, runtimeFlags, clientPortsInMembers } = this.options;
    const lines: Settings = { ...DEFAULTS, dataDir: server.dataDir };
    if (!clientPortsInMembers) Object.assign(lines, { clientPort: server.port, clientPortAddress: HOST });
    if (server.id > size) lines.peerType = "observer";
    for (const peer of this.servers.length > 1 || clientPortsInMembers ? this.servers : []) {
      const ports = [
        await this.route(server, peer, peer.quorumPort),
        await this.route(server, peer, peer.electionPort),
      ];
      const role = peer.id > size ? ":observer" : "";
      lines[`server.${peer.id}`] = `${HOST}:${ports.join(":")}${role}${clientPortsInMembers ? `;${peer.address}` : ""}`;
    }
    server.configure({ ...lines, ...(typeof settings === "function" ? settings(server) : settings) });
    server.properties = { ...properties };
    server.runtimeFlags = runtimeFlags;
    server.classPath = this.options.classPath ?? server.classPath;
  }

  /** The port at which `from` finds a port of `to`. */
  private async route(from: ServerProcess, to: ServerProcess, port: number): Promise<number> {
    if (!this.options.proxied || from === to) return port;
    const proxy = await TcpProxy.start(port);
    this.routes.push({ from, to, proxy });
    return proxy.port;
  }
}
