/** Everything that goes wrong in a random run. Each fault ends by itself, or when the run heals. */
import type { Membership } from "../../src/contracts/membership.ts";
import { later, zxidOf } from "../../src/protocol/zxid.ts";
import type { Cluster } from "./cluster.ts";
import { emptyFolders, spoilFile } from "./damage.ts";
import { isMajority } from "./ledger.ts";
import { imageOf, runAlone, runFromImages, startWithWrongLogFolder } from "./mistakes.ts";
import type { Server } from "./server.ts";
import { Storms } from "./storms.ts";
import type { Dice } from "./world.ts";

/** Moments at which a server is in the middle of something, and a crash is most likely to show a bug. */
const DELICATE =
  /^(TRUNC|SNAP|epoch|reconfig logged|snapshot taken|election won|handover|torn|damage found|older|session closed)/;

/** After these, a leader may not hear in time of a request that another server has answered. */
export const DELAYS_REPORTS = /partition|Cut|bridge|leader|lag|reset|pause/i;

/** A leader that is slow but heard stays. With more lag than this, it could confirm no session within its lease. */
const LASTING_LAG_MS = 20;

export class Faults {
  isActive = true;
  /** The odds that a delicate moment is met with a crash. */
  ambush = 0;
  /** Every membership that any server may go by. Harm must spare a quorum of each. */
  readonly memberships: Membership[] = [];
  readonly storms: Storms;
  private readonly dice: Dice;
  /** A fault that is under way waits for a server to reach this path. */
  private awaited: { readonly path: string; readonly reached: (server: Server) => void } | undefined = undefined;

  readonly kinds: Record<string, () => void> = {
    kill: () => this.victim().kill(),
    powerLoss: () => this.victim().losePower(),
    crashInMidStep: () => this.arm(this.victim(), 40),
    blackout: () => {
      for (const server of this.cluster.servers) this.later(this.dice.below(3), () => server.losePower());
    },
    stop: () => this.victim().stop(),
    handOver: () => {
      const process = this.cluster.leader?.process;
      process?.enter(() => process.replica.handOver());
    },
    pause: () => this.pause(this.victim(), this.duration()),
    // It wakes up deposed, and hears of a sync before it hears from its peers.
    frozenLeader: () => {
      const { leader } = this.cluster;
      if (!leader) return;
      const reader = this.cluster.addClient(600);
      const duration = this.dice.between(130, 300);
      reader.connect(leader);
      this.later(20, () => {
        this.later(duration - 5, () => reader.send({ type: "sync" }));
        this.pause(leader, duration);
        this.cut((from, to) => from === leader || to === leader, duration + 30);
        this.later(duration + 30, () => reader.vanish());
      });
    },
    // Only some followers have its last proposals.
    leaderDiesInMidBroadcast: () => {
      const { leader } = this.cluster;
      const duration = this.dice.between(5, 80);
      this.cut((from) => from === leader && this.dice.chance(0.6), duration + 5);
      this.later(duration, () => (this.dice.chance(0.7) ? leader?.kill() : leader?.losePower()));
    },
    // Its server wakes up after the session has expired, with a ping still to read.
    pauseOutlastsSession: () => {
      const server = this.victim();
      const client = this.cluster.addClient(150);
      client.connect(server);
      this.later(20, () => {
        this.pause(server, 550);
        client.send({ type: "ping" });
        client.vanish();
      });
    },
    // A session leaves a write behind on a server that never hears of the move, since the leader dies first.
    leaderDiesAfterMove: () => {
      const { leader, servers } = this.cluster;
      const [stale, next] = this.dice.shuffled(servers.filter((server) => server !== leader && server.isServing));
      if (!leader || !next) return;
      const client = this.cluster.addClient(600);
      client.connect(stale);
      this.later(25, () => {
        this.cut((from, to) => [from, to].includes(leader) && [from, to].includes(stale), 150);
        client.send({ type: "setData", path: "/", data: "left behind" });
        client.disconnect(true);
        client.connect(next);
        this.later(25, () => {
          client.vanish();
          leader.losePower();
        });
      });
    },
    clockStep: () => {
      this.victim().wallClockOffset += this.dice.pick([-1, 1]) * Math.floor(this.dice.spread(10, 1e8));
    },

    partition: () => {
      const group = this.cluster.servers.filter(() => this.dice.chance(0.4));
      this.cut((from, to) => group.includes(from) !== group.includes(to));
    },
    isolateLeader: () => {
      const { leader } = this.cluster;
      this.cut((from, to) => from === leader || to === leader);
    },
    oneWayCut: () => {
      const [victim, isDeaf] = [this.victim(), this.dice.chance(0.5)];
      this.cut((from, to) => (isDeaf ? to : from) === victim && this.dice.chance(0.8));
    },
    bridge: () => {
      const pair = [this.victim(), this.dice.pick(this.cluster.servers)];
      this.cut((from, to) => pair.includes(from) && pair.includes(to));
    },
    lag: () => {
      const { id } = this.victim();
      this.cluster.network.lag.set(id, this.dice.spread(5, 150));
      this.later(this.duration(), () => this.cluster.network.lag.delete(id));
    },
    reset: () => {
      for (const socket of [...(this.victim().process?.sockets ?? [])]) if (this.dice.chance(0.5)) socket.reset();
    },

    failedFsync: () => {
      this.victim().disk.syncsBeforeFailure = this.dice.below(8);
    },
    stalledFsync: () => {
      this.victim().disk.stalledUntil = this.cluster.world.now + this.duration();
    },
    fullDisk: () => {
      const { disk } = this.victim();
      disk.writesBeforeFull = this.dice.below(8);
      this.later(this.duration(), () => disk.mend());
    },
    emptiedFolder: () => this.harm(emptyFolders),
    damage: () =>
      this.harm((server) => {
        const how = this.dice.pick(["flip", "flip", "zero", "lose"] as const);
        if (how === "lose" || this.dice.chance(0.6)) server.kill();
        spoilFile(server, this.dice.pick([/\.log$/, /\.log$/, /\.snapshot$/, /\.state$/]), how);
      }),

    runAlone: () => this.fork(0n, (server) => runAlone(server, this.dice.below(12))),
    oldDiskImages: () => {
      const { servers } = this.cluster;
      if (!servers.every(({ health, isServing }) => health === "sound" && isServing)) return;
      const images = new Map(servers.map((server) => [server.id, imageOf(server)]));
      const end = servers.map(({ replica }) => replica?.store.last ?? 0n).reduce(later);
      this.later(this.duration() / 2, () => this.fork(end, (one) => runFromImages(one, images, this.dice.below(12))));
    },
    wrongLogFolder: () => {
      const server = this.victim();
      if (server.health !== "sound") return;
      server.losePower();
      startWithWrongLogFolder(server);
    },

    clientMoves: () => {
      const client = this.dice.pick(this.cluster.clients);
      if (client.isGone || client.isPaused) return;
      client.disconnect(this.dice.chance(0.7));
      if (this.dice.chance(0.2)) client.timeout += 200;
      client.connect(this.dice.pick(this.cluster.servers));
    },
    clientFreezes: () => {
      const client = this.dice.pick(this.cluster.clients);
      client.isPaused = true;
      this.later(this.duration(), () => {
        client.isPaused = false;
        this.cluster.network.retry();
      });
    },
    clientVanishes: () => {
      const present = this.cluster.clients.filter(({ isGone }) => !isGone);
      if (present.length > 1) this.dice.pick(present).vanish();
    },
  };

  constructor(private readonly cluster: Cluster) {
    const { world, servers } = cluster;
    this.dice = world.dice;
    this.storms = new Storms(cluster);
    cluster.onDown = (server) => this.later(this.duration() / 2, () => server.start());
    world.onCount = (path, id) => {
      const { awaited } = this;
      const server = id === undefined ? cluster.leader : servers.find((one) => one.id === id);
      if (!this.isActive || !server) return;
      if (awaited?.path === path) {
        this.awaited = undefined;
        this.later(0, () => awaited.reached(server));
      } else if (this.ambush > 0 && DELICATE.test(path) && this.dice.chance(this.ambush)) this.arm(server, 24);
    };
  }

  inject(kind: string): void {
    this.cluster.world.note("fault", kind);
    this.kinds[kind]();
  }

  /** Calls back once, when the next server reaches this path. */
  onNext(path: string, reached: (server: Server) => void): void {
    this.awaited = { path, reached };
  }

  /** Ends the faults of these servers and between them. Those of the others last for good. */
  heal(servers: readonly Server[]): void {
    const { clients, network, world } = this.cluster;
    this.isActive = false;
    this.storms.end();
    world.note("fault", `HEALS ${servers.map(({ name }) => name)}`);
    for (const client of clients) client.isPaused = false;
    for (const [id, lag] of network.lag) network.lag.set(id, Math.min(lag, LASTING_LAG_MS));
    this.cluster.onDown = (server) => {
      if (servers.includes(server)) world.after(1, () => server.start());
    };
    for (const server of servers) {
      if (server.isForked) emptyFolders(server);
      server.disk.mend();
      network.lag.delete(server.id);
      for (const other of servers) network.mend(server.id, other.id);
      if (server.process) server.process.fuse = undefined;
      server.process?.resume();
      server.start();
    }
  }

  private victim(): Server {
    return (this.dice.chance(0.4) && this.cluster.leader) || this.dice.pick(this.cluster.servers);
  }

  /** From well below the time in which a fault is noticed to well above it. */
  private duration(): number {
    return this.dice.spread(10, 700);
  }

  later(delay: number, task: () => void): void {
    this.cluster.world.after(delay, () => this.isActive && task());
  }

  private arm(server: Server, steps: number): void {
    const failFsync = (): void => {
      server.disk.syncsBeforeFailure = 0;
    };
    const blow = this.dice.pick([() => server.kill(), () => server.losePower(), () => server.losePower(), failFsync]);
    if (server.process) server.process.fuse = { steps: this.dice.below(steps), blow };
  }

  pause(server: Server | undefined, duration: number): void {
    const process = server?.process;
    if (!process || process.isPaused) return;
    server.pause();
    this.later(duration, () => process.resume());
  }

  cut(isCut: (from: Server, to: Server) => boolean, duration = this.duration()): void {
    const { network, servers, world } = this.cluster;
    const links = servers.flatMap((from) =>
      servers.filter((to) => to !== from && isCut(from, to)).map((to) => [from.id, to.id]),
    );
    const names = links.map((link) => link.join(">")).join(" ");
    world.note("fault", `CUTS ${names}`);
    for (const [from, to] of links) network.cut(from, to);
    this.later(duration, () => {
      world.note("fault", `MENDS ${names}`);
      for (const [from, to] of links) network.mend(from, to);
    });
  }

  /** Only a server that has committed something past the fork can tell that the other history is not just longer. */
  private fork(at: bigint, inflict: (server: Server) => void): void {
    const { servers, settings } = this.cluster;
    const canTell = ({ health, replica }: Server): boolean =>
      health === "sound" &&
      replica !== undefined &&
      replica.serving &&
      replica.store.durableCommit > at &&
      replica.replication.history.epochs.some(({ epoch }) => zxidOf(epoch, 0) <= replica.store.durableCommit);
    if (!settings.reconfigEnabled && this.memberships.length === 1 && servers.every(canTell)) this.harm(inflict);
  }

  harm(inflict: (server: Server) => void, victim = this.victim()): void {
    // A forked server that is damaged as well can no longer tell its history, and is rightly repaired.
    if (victim.isForked) return;
    const spared = this.cluster.servers.filter((server) => server !== victim && server.health === "sound");
    const ids = spared.map(({ id }) => id);
    if (this.memberships.every((membership) => isMajority(membership, ids))) inflict(victim);
  }
}
