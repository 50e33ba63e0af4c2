/** A machine, and the process on it: the production `Replica` on a host made of the simulator's parts. */
import { Authority } from "../../src/auth/authority.ts";
import type { LogEvent } from "../../src/base/log-events.ts";
import type { Host, PeerPort } from "../../src/contracts/host.ts";
import { Replica } from "../../src/replica/replica.ts";
import type { ReplicaSettings } from "../../src/replica/settings.ts";
import { DamageError } from "../../src/storage/files.ts";
import type { Cluster } from "./cluster.ts";
import "./costs.ts";
import { Disk, InjectedError } from "./disk.ts";
import type { Listener, Party, Socket } from "./network.ts";
import { Thread } from "./thread.ts";
import { traceMessages } from "./trace.ts";
import { Violation } from "./world.ts";

const WALL_TIME_AT_START = 1_700_000_000_000;
const AUTHORITY = new Authority({ skipAcl: true });
/** Unwinds the stack of a process that dies in the middle of a turn. */
const SUDDEN_DEATH = new InjectedError("crashed in mid-step");

export class Server {
  readonly name: string;
  readonly disk: Disk;
  process: Process | undefined = undefined;
  hasPower = true;
  wallClockOffset = 0;
  /** It has never synced, or has lost data since it last did. */
  health: "new" | "sound" | "harmed" = "new";
  wasEverHarmed = false;
  /** The last zxid that it took for durable when it went down. */
  hadOnDisk = 0n;
  /** Why it last stopped by itself. */
  lastError: Error | undefined = undefined;
  /** A test has made its tree differ. */
  isTamperedWith = false;
  /** Its files hold another history than the ledger's, until they are emptied. */
  isForked = false;
  readonly logged: string[] = [];

  constructor(
    readonly cluster: Cluster,
    /** Its zoo.cfg, which is read at each start. */
    public settings: ReplicaSettings,
    hasLogFolder: boolean,
  ) {
    this.name = `s${this.id}`;
    this.disk = new Disk(cluster.world, this.name, hasLogFolder);
  }

  get id(): number {
    return this.settings.serverId;
  }

  get replica(): Replica | undefined {
    return this.process?.replica;
  }

  get isServing(): boolean {
    return this.process?.replica.serving ?? false;
  }

  start(): void {
    if (this.process) return;
    this.cluster.world.note(this.name, "STARTS");
    this.hasPower = true;
    this.process = new Process(this);
    this.process.start();
    this.cluster.network.retry();
  }

  /** The page cache outlives the process. */
  kill(): void {
    const { process } = this;
    if (!process) return;
    this.cluster.world.note(this.name, "IS DOWN");
    this.process = undefined;
    this.disk.medium.crash();
    if (process.isListening) this.hadOnDisk = process.replica.store.durable;
    for (const socket of [...process.sockets]) socket.destroy();
    this.cluster.network.retry();
    this.cluster.onDown(this);
  }

  losePower(): void {
    this.cluster.world.note(this.name, "LOSES POWER");
    this.hasPower = false;
    for (const socket of [...(this.process?.sockets ?? [])]) socket.losePower();
    this.disk.losePower();
    this.kill();
  }

  /** SIGSTOP, until the process resumes. */
  pause(): void {
    this.cluster.world.note(this.name, "IS PAUSED");
    if (this.process) this.process.isPaused = true;
  }

  /** SIGTERM. */
  stop(): void {
    const { process } = this;
    if (!process || process.isStopping) return;
    this.cluster.world.note(this.name, "IS ASKED TO STOP");
    process.isStopping = true;
    process.enter(() =>
      process.replica.stop(() => this.cluster.world.after(0, () => process.enter(() => this.kill()))),
    );
  }

  listener(port: PeerPort | "client"): Listener {
    return (socket) => {
      const { process } = this;
      if (!this.hasPower || process?.isPaused) return "silent";
      if (!process || (port !== "election" && !process.isListening)) return "refused";
      const { replica } = process;
      const accept = () =>
        port === "client"
          ? replica.acceptClient(socket, { address: socket.address })
          : traceMessages(this.cluster.world, port, socket.peer.place, this.id, replica.acceptPeer(port, socket), true);
      return { party: process, accept };
    };
  }
}

export class Process implements Party {
  readonly place: number;
  readonly replica: Replica;
  readonly sockets = new Set<Socket>();
  readonly thread: Thread;
  isPaused = false;
  isListening = false;
  isStopping = false;
  /** It started after the last harm to its disk, so it has had the chance to notice. */
  hasSeenHarm = true;
  /** Burns down by one with each disk operation and each send. */
  fuse: { steps: number; readonly blow: () => void } | undefined = undefined;
  private missed: (() => void)[] = [];
  private deferred: (() => void)[] = [];

  constructor(private readonly server: Server) {
    this.place = server.id;
    this.thread = new Thread(server.cluster.world, () => server.cluster.unitCost);
    server.disk.user = this;
    // Cut off from the others, a forked server cannot know better than to serve reads.
    const settings = { ...server.settings, readOnlyMode: server.settings.readOnlyMode && !server.isForked };
    this.replica = new Replica(settings, this.host(), {
      authority: AUTHORITY,
      membershipChanged: (membership) => {
        // As `NodeServer` does, it keeps its files if it is not listed. It could not start without a line of its own.
        if (membership.members.some(({ id }) => id === server.id)) server.settings = { ...server.settings, membership };
      },
    });
    server.cluster.observe(server, this.replica);
  }

  start(): void {
    this.enter(() =>
      this.replica.start(() => {
        this.isListening = true;
      }),
    );
  }

  enter(task: () => void): void {
    const { server } = this;
    if (server.process !== this) return;
    if (this.isPaused) this.missed.push(task);
    else if (this.thread.isBusy) this.thread.whenFree(() => this.enter(task));
    else this.thread.run(() => this.attempt(task));
  }

  private attempt(task: () => void): void {
    const { server } = this;
    try {
      task();
    } catch (error) {
      if (error instanceof Violation) throw error;
      if (!this.mayDieOf(error as Error)) throw new Violation(`${server.name} crashed: ${(error as Error).stack}`);
      server.lastError = error as Error;
      server.cluster.world.note(server.name, `exits: ${(error as Error).message}`);
      server.kill();
    }
  }

  step(): void {
    if (!this.fuse || this.fuse.steps-- > 0) return;
    this.fuse.blow();
    this.fuse = undefined;
    if (this.server.process !== this) throw SUDDEN_DEATH;
  }

  /** As in Node, timers that are overdue run before the sockets are read. */
  resume(): void {
    const { missed } = this;
    if (this.isPaused) this.server.cluster.world.note(this.server.name, "RESUMES");
    this.isPaused = false;
    this.missed = [];
    for (const task of missed) this.enter(task);
    this.server.cluster.network.retry();
  }

  private mayDieOf(error: Error): boolean {
    const { health, isTamperedWith } = this.server;
    if (error instanceof InjectedError || error.cause instanceof InjectedError) return true;
    if (error instanceof DamageError || error.cause instanceof DamageError) return health === "harmed";
    return isTamperedWith && error.message.includes("differs");
  }

  private readonly endTurn = (): void => {
    const tasks = this.deferred;
    this.deferred = [];
    for (const task of tasks) if (this.server.process === this) task();
  };

  private host(): Host {
    const { server } = this;
    const { cluster, disk } = server;
    const { world, network } = cluster;
    const startedAt = world.now - world.dice.below(1000);
    const endTurn = (): void => this.enter(this.endTurn);
    const log = (level: string) => (message: string, event?: LogEvent) => {
      world.note(server.name, `${level}: ${message}`);
      server.logged.push(message);
      if (event) cluster.onLog(server, message, event);
    };
    const onBlockingCall = (path: string): void => {
      // A tree that was dropped for a snapshot is loaded again as at a start, while nobody is served.
      if (this.isListening && this.replica.database.isWhole)
        throw new Violation(`${server.name} blocked its loop for ${path}`);
    };
    const dataFolder = disk.medium.folder(disk.dataPath, onBlockingCall);
    return {
      clock: {
        now: () => world.now - startedAt,
        wallTime: () => Math.floor(WALL_TIME_AT_START + world.now + server.wallClockOffset),
        defer: (task) => {
          if (this.deferred.push(task) === 1) world.after(world.dice.fraction() * cluster.turnTime, endTurn);
        },
        every: (interval, task) => {
          let isCancelled = false;
          let dueAt = world.now + interval;
          const beat = (): void => {
            if (isCancelled) return;
            cluster.calm?.timerRan(server, world.now - dueAt);
            dueAt = world.now + interval + world.dice.fraction();
            world.at(dueAt, due);
            task();
          };
          const due = (): void => this.enter(beat);
          world.at(dueAt, due);
          return () => {
            isCancelled = true;
          };
        },
      },
      random: world.dice,
      log: { debug: log("debug"), info: log("info"), warn: log("warn"), error: log("error") },
      network: {
        dial: ({ id }, port, handler) => {
          const listener =
            cluster.servers.find((other) => other.id === id)?.listener(port) ?? (() => "refused" as const);
          return network.connect(this, id, traceMessages(world, port, id, server.id, handler, false), listener);
        },
      },
      dataFolder,
      logFolder: disk.logPath === disk.dataPath ? dataFolder : disk.medium.folder(disk.logPath, onBlockingCall),
    };
  }
}
