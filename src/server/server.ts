import { setTimeout as sleep } from "node:timers/promises";
import { Monitor } from "../admin/monitor.ts";
import { Recorder } from "../admin/recorder.ts";
import { answerWord } from "../admin/words.ts";
import { DataError } from "../base/data-errors.ts";
import type { Config } from "../config/config.ts";
import { describeBudget } from "../config/memory.ts";
import type { Host, Log } from "../contracts/host.ts";
import type { Member, Membership } from "../contracts/membership.ts";
import { formatAddress, formatMembership, isWildcard } from "../contracts/membership-text.ts";
import type { ReplicationParts } from "../contracts/replication.ts";
import { NodeClock, nodeRandom } from "../host/clock.ts";
import { NodeFolder } from "../host/disk.ts";
import { recordMembership } from "../host/dynamic-file.ts";
import { hasZooKeeperFolders, lockAndMakeFolders } from "../host/folders.ts";
import { Guard } from "../host/guard.ts";
import type { ServerLog } from "../host/log.ts";
import { PeerDialer } from "../host/peer-dialer.ts";
import { Ports } from "../host/ports.ts";
import { openSecurity, type SecurityOptions } from "../host/security/index.ts";
import { Sockets } from "../host/sockets.ts";
import { VERSION } from "../protocol/version.ts";
import { Replica, type ReplicaHooks } from "../replica/replica.ts";
import type { Standby } from "../replica/standby.ts";
import type { Database } from "../state/database.ts";
import { isMarkedAsCopy } from "../tools/copy-mark.ts";
import type { Interceptor } from "./interceptor.ts";
import type { Beside } from "./standby.ts";

/** How long the core has to hand over and seal its log. */
const STOP_LIMIT_MS = 10_000;
const LAST_WORDS_MS = 200;
/** This is how soon a standby notices that its ZooKeeper has stopped. */
const PORT_POLL_MS = 25;
const LONGEST_PORT_POLL_MS = 2000;

export interface NodeServerOptions extends SecurityOptions {
  readonly interceptor?: Interceptor;
  /** It runs beside a ZooKeeper ensemble. */
  readonly beside?: Beside;
  readonly beforeLongStep?: Host["beforeLongStep"];
}

/** One server's life: it puts the core on Node, and takes everything down again in reverse order. */
export class NodeServer {
  /** Resolves once everything is released, with the cause if the server stopped by itself. */
  readonly stopped: Promise<Error | undefined>;
  /** Set from the end of recovery until the server stops. */
  replica?: Replica;
  /** Set from the start of recovery. */
  monitor?: Monitor;

  private readonly guard = new Guard((cause) => this.end(cause));
  private readonly cleanUps: (() => unknown)[] = [];
  private readonly ended: Promise<void>;
  private announceEnd!: () => void;
  private state: "running" | "stopping" | "ended" = "running";
  private failure?: Error;
  private starting?: Promise<void>;
  private changingOver?: Promise<void>;
  private ports?: Ports;
  private standby?: Standby;
  private self: Member;
  /** From the files, or from a later reconfig. */
  private membership: Membership;
  private recording = Promise.resolve();

  constructor(
    readonly config: Config,
    private readonly log: Log & Partial<Pick<ServerLog, "dropped">>,
    private readonly options: NodeServerOptions = {},
  ) {
    const { membership, serverId } = config.replica;
    this.self = membership.members.find(({ id }) => id === serverId) as Member;
    this.membership = membership;
    this.ended = new Promise((resolve) => {
      this.announceEnd = resolve;
    });
    this.stopped = this.ended.then(() => this.release());
  }

  /** `host:port`, as a client on this machine would give it. Empty without a client port. */
  get connectString(): string {
    const address = this.ports?.clientAddress;
    if (!address) return "";
    return formatAddress({ host: isWildcard(address.host) ? "127.0.0.1" : address.host, port: address.port });
  }

  /** Resolves once the ports are open and, if standalone, it serves; or once it was told to stop. */
  async start(): Promise<void> {
    this.starting = this.open().catch((error) => this.guard.fail(error));
    await this.starting;
    if (this.state === "ended" && (await this.stopped)) throw this.failure;
  }

  /** Hands leadership over, seals the log and releases everything. */
  stop(): Promise<Error | undefined> {
    const { replica } = this;
    if (this.state !== "running") return this.stopped;
    this.state = "stopping";
    if (!replica) {
      this.end();
      return this.stopped;
    }
    const tooSlow = new Error(`The server did not finish stopping within ${STOP_LIMIT_MS} ms`);
    const limit = setTimeout(() => this.guard.fail(tooSlow), STOP_LIMIT_MS);
    this.cleanUps.push(() => clearTimeout(limit));
    this.guard.run(() => replica.stop(() => this.end()));
    return this.stopped;
  }

  expireSession(id: bigint): boolean {
    let known = false;
    this.guard.run(() => {
      known = this.replica?.expireSession(id) ?? false;
    });
    return known;
  }

  private async open(): Promise<void> {
    const { config, log, guard, cleanUps } = this;
    const who = config.standalone ? "standalone" : `server ${this.self.id}`;
    log.info(`Zabra ${VERSION} is starting: ${who}, data in ${config.dataDir}`);
    log.info(describeBudget(config.memory, config.replica.maxTreeBytes));
    for (const warning of config.warnings) log.warn(warning);

    const security = await openSecurity(config, log, this.options, guard);
    cleanUps.push(() => security.close());
    cleanUps.push(await lockAndMakeFolders(config, (message) => log.warn(message)));

    const copying = await this.prepareCopy();

    const dataFolder = this.openFolder(config.dataFolder);
    const logFolder = config.logFolder === config.dataFolder ? dataFolder : this.openFolder(config.logFolder);
    const clock = new NodeClock(guard);
    const sockets = new Sockets();
    const network = new PeerDialer(guard, sockets, security, config.connectTimeout);
    const zooKeepers = new PeerDialer(guard, sockets, { dialPeer: security.dialZooKeeper }, config.connectTimeout);
    const { interceptor, beforeLongStep } = this.options;
    const meter = new Recorder();
    cleanUps.push(() => meter.close());
    const host: Host = { clock, random: nodeRandom, log, network, dataFolder, logFolder, meter, beforeLongStep };
    const enter = (task: () => void): void => guard.run(task);
    const hooks: ReplicaHooks = {
      authority: security.authority,
      audit: security.audit,
      auditAct: security.auditAct,
      answerWord: (word, argument, tell) => answerWord({ monitor, enter }, word, argument, tell),
      membershipChanged: (membership) => {
        security.membershipChanged(membership);
        this.adopt(membership);
      },
    };
    const standBy =
      copying &&
      ((parts: ReplicationParts, database: Database): Standby => {
        const track = (work: Promise<void>): void => {
          this.recording = this.recording.then(() => work);
        };
        const { beside, newStandby } = copying;
        this.standby = newStandby(parts, database, { config, beside, guard, network: zooKeepers, track });
        return this.standby;
      });
    const replica: Replica = new Replica(config.replica, interceptor?.wrapHost(host) ?? host, hooks, standBy);
    const core = interceptor?.wrapAcceptor(replica) ?? replica;
    const ports = new Ports({ config, log, guard, sockets, security, core, meter });
    const monitor = new Monitor(
      replica,
      meter,
      security.authority,
      config,
      sockets.fileLimit,
      () => config.client && ports.clientAddress?.port,
      log.dropped,
    );
    this.monitor = monitor;
    cleanUps.push(() => this.recording);
    cleanUps.push(() => {
      for (const part of [ports, clock, network, zooKeepers, monitor]) part.close();
      return sockets.close(this.failure ? 0 : LAST_WORDS_MS);
    });

    const openHttpPorts = async (): Promise<void> => {
      if (!config.admin.address && !config.admin.metricsAddress) return;
      const { HttpPorts } = await import("./http-ports.ts");
      const httpPorts = new HttpPorts({ monitor, log, enter }, sockets);
      cleanUps.push(() => httpPorts.close());
      await httpPorts.open();
    };
    if (copying) return this.startBeside(replica, ports, openHttpPorts);
    // Before recovery, so that probes can tell a server that loads its data from a dead one.
    await openHttpPorts();

    // Peers must hear of this server's data while it loads, or empty ones would found an ensemble without it.
    const mayTakeOver = hasZooKeeperFolders(config);
    guard.run(() => replica.greetPeers(mayTakeOver));
    await ports.listenAs(this.self, true, "election");
    if (mayTakeOver) await (await import("./takeover.ts")).takeOverAtStart(config, log);
    if (this.state !== "running") return;

    if (!(await this.load(replica))) return;
    this.ports = ports;
    await ports.listenAs(this.self, true);
    // A start that cannot have its ports must open no epoch.
    guard.run(() => replica.joinEnsemble());
    while (config.standalone && !replica.serving && this.state === "running") await sleep(1);
  }

  /** Returns what a standby or a trial is made from, unless this is to be an ordinary server. */
  private async prepareCopy() {
    const { config, log } = this;
    const { beside } = this.options;
    if (beside) {
      const { prepareCopy, newStandby } = await import("./standby.ts");
      return (await prepareCopy(config, beside, log)) ? { beside, newStandby } : undefined;
    }
    if (!isMarkedAsCopy(config.dataFolder)) return undefined;
    throw new DataError(
      `${config.dataFolder} holds only a copy of ZooKeeper's tree. Start with --standby or --trial, as before. ` +
        "To move all servers at once instead, stop ZooKeeper everywhere, and run `zabra migrate <zoo.cfg>` first.",
    );
  }

  /** Returns whether the server still runs. */
  private async load(replica: Replica): Promise<boolean> {
    await Promise.race([new Promise<void>((ready) => this.guard.run(() => replica.load(ready))), this.ended]);
    if (this.state !== "running") return false;
    this.warnIfOverruled(replica.report().membership);
    this.replica = replica;
    return true;
  }

  /** A trial has client ports of its own. A standby has no port until ZooKeeper gives up its own. */
  private async startBeside(replica: Replica, ports: Ports, openHttpPorts: () => Promise<void>): Promise<void> {
    const { config, guard } = this;
    guard.run(() => replica.greetPeers());
    if (!(await this.load(replica))) return;
    if (this.options.beside === "trial") {
      await ports.listenAs({ ...this.self, addresses: [], client: config.client }, true);
      await openHttpPorts();
    } else {
      const changeOver = async (): Promise<void> => {
        for (let pause = PORT_POLL_MS; this.state === "running"; ) {
          const outcome = await ports.takeIfFree(this.self);
          if (outcome === "taken") break;
          pause = outcome === "in use" ? PORT_POLL_MS : Math.min(2 * pause, LONGEST_PORT_POLL_MS);
          await sleep(pause);
        }
        if (this.state !== "running") return;
        this.ports = ports;
        guard.run(() => this.standby?.changeOver());
        await openHttpPorts();
      };
      this.changingOver = changeOver().catch((error) => guard.fail(error));
    }
    guard.run(() => replica.joinEnsemble());
  }

  private openFolder(path: string): NodeFolder {
    const folder = new NodeFolder(path, { guard: this.guard, forceSync: this.config.forceSync });
    this.cleanUps.push(() => folder.close());
    return folder;
  }

  /** A server that is not listed keeps its ports and its files: it syncs without a vote, also after a restart. */
  private adopt(membership: Membership): void {
    if (membership.version <= this.membership.version) return;
    this.membership = membership;
    this.log.info(`The members have changed: ${oneLine(membership)}`, { event: "members_changed" });
    const { file } = this.config;
    const listed = membership.members.find(({ id }) => id === this.self.id);
    if (!listed) return;
    this.self = { ...listed, client: listed.client ?? this.self.client };
    this.ports?.listenAs(this.self, false).catch((error) => this.guard.fail(error));
    // While ZooKeeper is in charge, the files are ZooKeeper's.
    if (file === undefined || this.standby?.isInCharge === false) return;
    // The log holds the membership too, so a file that cannot be written, as in a read-only mount, costs nothing.
    this.recording = this.recording
      .then(() => recordMembership(file, membership, this.self.id))
      .catch((error) => this.log.warn(`Cannot record the new membership in ${file}: ${error.message}`));
  }

  private warnIfOverruled(inForce: Membership): void {
    if (oneLine({ ...this.membership, version: inForce.version }) === oneLine(inForce)) return;
    const rule = "With reconfigEnabled, only reconfig changes the members, and the configured list differs from theirs";
    this.log.warn(`${rule}: ${oneLine(inForce)}`);
  }

  private end(cause?: Error): void {
    if (this.state === "ended") return;
    this.state = "ended";
    this.failure = cause;
    this.replica = undefined;
    this.guard.close();
    this.announceEnd();
  }

  private async release(): Promise<Error | undefined> {
    await this.starting;
    await this.changingOver;
    for (const cleanUp of this.cleanUps.reverse()) {
      try {
        await cleanUp();
      } catch (error) {
        this.failure ??= error as Error;
      }
    }
    return this.failure;
  }
}

function oneLine(membership: Membership): string {
  return formatMembership(membership).replaceAll("\n", ", ");
}
