/** An ensemble for scripted scenarios. All checks of the random runs are in force on it too. */
import { epochOf } from "../../src/protocol/zxid.ts";
import type { Replica } from "../../src/replica/replica.ts";
import type { ReplicaSettings } from "../../src/replica/settings.ts";
import type { Client } from "./client.ts";
import { Cluster, membershipOf } from "./cluster.ts";
import type { Operation } from "./operations.ts";
import type { Server } from "./server.ts";
import { Workload } from "./workload.ts";
import { World } from "./world.ts";

const PATIENCE_MS = 5000;

/** A leader keeps so little of its log that a server which falls behind needs a snapshot. */
export const SHORT_LOG = { snapCount: 4, snapRetainCount: 1, preAllocBytes: 200 };

export function replicaOf({ replica, name }: Server): Replica {
  if (!replica) throw new Error(`${name} is down`);
  return replica;
}

export class Stage extends Cluster {
  /** SIM_TRACE=1 prints what happens. */
  constructor(voters: number, settings: Partial<ReplicaSettings> = {}, seed = 1, membership = membershipOf(voters)) {
    super(new World(seed, process.env.SIM_TRACE ? console.log : undefined), settings);
    for (const { id } of membership.members) this.addServer(id, membership).start();
    this.settle();
  }

  /** The leader first. */
  get cast(): Server[] {
    return this.servers.toSorted((a, b) => Number(b === this.leader) - Number(a === this.leader));
  }

  get epoch(): number {
    return epochOf(this.ledger.last);
  }

  timesReached(path: string): number {
    return this.world.counts.get(path) ?? 0;
  }

  until(goal: string, isReached: () => boolean): void {
    this.await(goal, PATIENCE_MS, isReached);
  }

  /** Waits until these servers serve the whole history under a leader among them, and compares them with the model. */
  settle(servers: readonly Server[] = this.servers): void {
    const isInStep = ({ replica, health }: Server) =>
      replica?.serving && health === "sound" && replica.database.zxid === this.ledger.last;
    this.until("the servers to settle", () => servers.every(isInStep) && servers.includes(this.leader as Server));
    for (const server of servers) this.ledger.checkTree(server, replicaOf(server));
  }

  clientOn(server: Server, timeout = 3000): Client {
    const client = this.addClient(timeout);
    client.hosts = [server];
    this.until("a session", () => client.isConnected);
    return client;
  }

  ask(client: Client, operation: Operation): string | undefined {
    this.until("a connection", () => client.isConnected);
    const call = client.send(operation);
    this.until(`a reply to ${operation.type}`, () => call.reply !== undefined);
    return call.reply;
  }

  /** Creates the nodes one by one, through that server, and fails unless each is acknowledged. */
  create(server: Server, ...paths: string[]): void {
    const client = this.clientOn(server);
    for (const path of paths) {
      const reply = this.ask(client, { type: "create", path, data: "kept" });
      if (!reply?.startsWith(path)) throw new Error(`creating ${path} gave ${reply}`);
    }
    this.ask(client, { type: "closeSession" });
    client.vanish();
  }

  has(server: Server, path: string): boolean {
    return replicaOf(server).database.tree.nodes.findPath(path) !== 0;
  }

  /** Keeps a client on each of the servers busy. */
  load(...servers: Server[]): Workload {
    const workload = new Workload(this);
    workload.thinkTime = 10;
    for (const server of servers) workload.drive(this.clientOn(server));
    return workload;
  }

  /** Leaves the leader down, with a proposal for `path` that nobody else has. */
  strandProposal(path: string): Server {
    const [leader, ...others] = this.cast;
    const client = this.clientOn(leader);
    this.settle();
    this.isolate([leader]);
    client.send({ type: "create", path, data: "lost" });
    this.until("the proposal on disk", () => replicaOf(leader).store.durable > this.ledger.last);
    client.vanish();
    leader.losePower();
    this.settle(others);
    this.network.heal();
    return leader;
  }
}

export function paths(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}
