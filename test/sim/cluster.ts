/** Servers, clients and the checks on them, in one world. Random runs and scripted scenarios both start here. */

import type { EndCause, LogEvent, Remedy } from "../../src/base/log-events.ts";
import { BatchKind } from "../../src/contracts/batch.ts";
import { deriveLimits } from "../../src/contracts/limits.ts";
import type { Member, Membership } from "../../src/contracts/membership.ts";
import { hex } from "../../src/protocol/zxid.ts";
import type { Replica } from "../../src/replica/replica.ts";
import type { ReplicaSettings } from "../../src/replica/settings.ts";
import { Leader } from "../../src/zab/leader.ts";
import type { Calm } from "./calm.ts";
import { Client } from "./client.ts";
import { LeaseCheck } from "./leases.ts";
import { Ledger } from "./ledger.ts";
import { Network } from "./network.ts";
import { Server } from "./server.ts";
import { Violation, type World } from "./world.ts";

const FIRST_CLIENT_PLACE = 1001;
const POLL_MS = 5;

/** Timeouts are a tenth of the real ones, and files are tiny, so that a short run sees them all come round. */
export const SETTINGS: Omit<ReplicaSettings, "serverId" | "membership"> = {
  ...{ reconfigEnabled: false, readOnlyMode: false, linearizableReads: false },
  ...{ tickTime: 50, initLimit: 10, syncLimit: 6, heartbeatInterval: 30, leaderTimeout: 100 },
  ...{ minSessionTimeout: 100, maxSessionTimeout: 100_000, handshakeTimeout: 10_000, maxClientCnxns: 0, maxCnxns: 0 },
  ...{ globalOutstandingLimit: 1000, maxRequestBytes: 2 ** 20, maxTreeBytes: 2 ** 30, maxWatches: 100_000 },
  ...{ connectionThrottle: { tokens: 0, fillTime: 1, fillCount: 1 } },
  ...{ extendedTypesEnabled: true, containerCheckInterval: 100, enforceQuota: false },
  ...{ snapCount: 100_000, snapSizeLimitBytes: 0, preAllocBytes: 4096, purge: true, snapRetainCount: 3 },
  logRetainBytes: 0,
  limits: deriveLimits({ budgetBytes: 2 ** 34, heapBytes: 2 ** 32 }),
};

/** Paths that show only in what a server logs. Each is listed under an event's name, cause or remedy. */
const LOGGED_PATHS: Partial<Record<LogEvent["event"] | EndCause | Remedy, string>> = {
  torn_write_cut: "torn tail cut",
  read_only: "read-only mode",
  leader: "damage found at start",
  new_snapshot: "damage found while running",
  older_snapshot: "older snapshot used",
  rollover: "rollover",
  removed: "leader removed",
  handover: "handover",
  disk_slow: "slow disk handed over",
  disk_stalled: "stalled disk given up",
  later_epoch: "later epoch met",
};

export function memberOf(id: number, role: Member["role"] = "participant", port = 2888): Member {
  const host = `10.0.0.${id}`;
  return { id, role, addresses: [{ host, quorumPort: port, electionPort: port + 1000 }], client: { host, port: 2181 } };
}

/** Servers 1 to `voters` vote, and those after them observe. */
export function membershipOf(voters: number, observers = 0): Membership {
  const roleOf = (index: number) => (index < voters ? "participant" : "observer");
  const members = Array.from({ length: voters + observers }, (_, index) => memberOf(index + 1, roleOf(index)));
  return { version: 0n, members, groups: new Map(), weights: new Map() };
}

export class Cluster {
  readonly network: Network;
  readonly servers: Server[] = [];
  readonly clients: Client[] = [];
  readonly ledger: Ledger;
  readonly leases: LeaseCheck;
  /** The longest that a process takes to reach the end of its turn. */
  turnTime = 0.1;
  /** Snapshots are drawn out by up to this many empty chunks, so that writes land in them as in a large tree's. */
  snapshotTurns = 0;
  /** The milliseconds that a unit of work takes. See costs.ts. */
  unitCost = 0;
  /** It is set while nothing goes wrong but for storms. */
  calm: Calm | undefined = undefined;
  onDown: (server: Server) => void = () => {};

  constructor(
    readonly world: World,
    readonly settings: Partial<ReplicaSettings> = {},
  ) {
    this.network = new Network(world);
    this.leases = new LeaseCheck(world);
    this.ledger = new Ledger(world, this.servers);
    this.network.hasPower = (place) => this.servers.find(({ id }) => id === place)?.hasPower ?? true;
  }

  /** Of those who think they lead, the latest. */
  get leader(): Server | undefined {
    const epochOf = ({ replica }: Server): number => replica?.replication.role?.epoch ?? 0;
    return this.servers.filter(({ replica }) => replica?.state.sequencer).sort((a, b) => epochOf(b) - epochOf(a))[0];
  }

  /** It is not started. */
  addServer(serverId: number, membership: Membership): Server {
    const settings = { ...SETTINGS, ...this.settings, serverId, membership };
    const server = new Server(this, settings, this.world.dice.chance(0.5));
    this.servers.push(server);
    return server;
  }

  addClient(timeout: number): Client {
    const client = new Client(this, FIRST_CLIENT_PLACE + this.clients.length, timeout);
    this.clients.push(client);
    return client;
  }

  /** Cuts all links between the group and the other servers, both ways. */
  isolate(group: readonly Server[]): void {
    for (const inside of group) {
      for (const outside of this.servers.filter((server) => !group.includes(server))) {
        this.network.cut(inside.id, outside.id);
        this.network.cut(outside.id, inside.id);
      }
    }
  }

  /** Runs until the condition holds, and fails with each server's account of itself if that takes too long. */
  await(goal: string, limit: number, isReached: () => boolean): void {
    for (const end = this.world.now + limit; !isReached(); this.world.run(POLL_MS)) {
      if (this.world.now < end) continue;
      const accounts = this.servers.map(({ name, replica }) => {
        return `\n  ${name}: ${replica ? (replica.serving ? replica.role : replica.whyNotServing()) : "down"}`;
      });
      throw new Violation(`no progress: waited ${limit} ms for ${goal}${accounts.join("")}`);
    }
  }

  onLog(server: Server, message: string, event: LogEvent): void {
    this.calm?.logged(server, message, event);
    if (event.event === "bad_peer") throw new Violation(`a peer broke the protocol: ${message}`);
    if (event.event === "damage_found" && !server.wasEverHarmed) {
      throw new Violation(`${server.name} reports damage that nobody did: ${message}`);
    }
    if (event.event === "session_expired") this.leases.timedOut.add(event.session);
    if (event.event === "session_expired" && server.replica) this.ledger.condemned(event.session, server.replica);
    const path = LOGGED_PATHS["cause" in event ? event.cause : "remedy" in event ? event.remedy : event.event];
    if (path) this.world.count(path, server.id);
  }

  /** Taps a new process from outside, so that the product needs no hooks for tests. */
  observe(server: Server, replica: Replica): void {
    const { ledger, world } = this;
    const { applier, frontend, store } = replica;
    if (server.isForked) {
      const fail = (act: string) => () => {
        throw new Violation(`${server.name}, whose history has forked, ${act}`);
      };
      tap(frontend.forwarder, "connect", fail("serves"));
      for (const method of ["append", "truncate", "receiveSnapshot"]) tap(store, method, fail("changes its log"));
      return;
    }
    const count = (path: string) => () => world.count(path, server.id);
    tap(applier, "apply", (batch) => {
      if (batch.last > ledger.last) this.leases.committed(batch);
      ledger.applying(server, replica, batch);
    });
    this.leases.watch(replica);
    tap(frontend.feeds, "applied", () => ledger.applied(server, replica));
    tap(store, "append", (batch) => {
      ledger.logged(server, replica, batch);
      if (batch.kind !== BatchKind.transactions)
        count(batch.kind === BatchKind.epoch ? "epoch logged" : "reconfig logged")();
    });
    tap(store, "save", ({ acceptedEpoch }) => acceptedEpoch && count("epoch promised")());
    tap(store, "truncate", count("TRUNC"));
    tap(store, "receiveSnapshot", count("SNAP"));
    tap(store, "read", count("DIFF from disk"));
    tap(store, "takeSnapshot", (_, source) => {
      count("snapshot taken")();
      const next = source.next.bind(source);
      let turnsLeft = world.dice.below(this.snapshotTurns);
      source.next = () => (turnsLeft-- > 0 ? Buffer.alloc(0) : next());
    });
    tap(replica.replication, "start", () => {
      if (store.persistent.dataState !== "intact" || store.last >= server.hadOnDisk) return;
      throw new Violation(`${server.name} had ${hex(server.hadOnDisk)} on disk, and votes with ${hex(store.last)}`);
    });
    tap(frontend.forwarder, "connect", (upstream) => {
      ledger.checkTree(server, replica);
      count(upstream instanceof Leader ? "election won" : "learner synced")();
      const { process } = server;
      if (server.health === "sound") return;
      store.whenFlushed(() => {
        if (!process?.hasSeenHarm) return;
        if (server.health === "harmed") count("repair")();
        server.health = "sound";
      });
    });
  }
}

function tap(target, method: string, before: (...parameters) => void): void {
  const original = target[method].bind(target);
  target[method] = (...parameters) => {
    before(...parameters);
    return original(...parameters);
  };
}
