/** Loads that would keep a server from its heartbeats if it did them in one go. Each is some 300 units of work. */
import { CreateFlag } from "../../src/protocol/codes.ts";
import type { Call, Client } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import type { Edit, Operation } from "./operations.ts";
import type { Server } from "./server.ts";

const POLL_MS = 5;
/** Long enough to outlast the storm's own delays. */
const SESSION_MS = 1500;
const SHORT_SESSION_MS = 500;
const HUGE = 280;

/** A storm yields the conditions that it waits for. */
type Script = Generator<() => boolean>;

const times = <T>(count: number, make: (index: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));
const creates = (prefix: string, count: number, flags = 0): Edit[] =>
  times(count, (at) => ({ type: "create", path: `${prefix}${at}`, data: "", flags }));

export class Storms {
  isRaging = false;
  /** The changes in the largest transaction that the present storm calls for. That has to be one step. */
  largestStep = 0;
  private count = 0;
  private clients: Client[] = [];

  readonly kinds: Record<string, (top: string) => Script> = {
    "herd of listings": (top) => this.listings(top),
    "herd restoring watches": (top) => this.restoring(top),
    "fan-out": (top) => this.fanOut(top),
    "mass expiry": (top) => this.expiry(top, 14, HUGE / 14),
    "huge session": (top) => this.expiry(top, 1, HUGE),
    "huge multi": (top) => this.hugeMulti(top),
  };

  constructor(private readonly cluster: Cluster) {}

  /** Other faults may keep any of its requests from taking effect. The storm then goes on without them. */
  begin(kind: string): void {
    const { world } = this.cluster;
    const script = this.rage(kind, `/storm${++this.count}`);
    const poll = (isReady: () => boolean): void => {
      if (!this.isRaging) return;
      const next = isReady() ? script.next().value : isReady;
      if (next) world.after(POLL_MS, () => poll(next));
    };
    world.note("fault", kind);
    this.isRaging = true;
    poll(() => true);
  }

  /** Its sessions are left to expire. */
  end(): void {
    this.isRaging = false;
    for (const client of this.clients.splice(0)) client.vanish();
  }

  private *rage(kind: string, top: string): Script {
    yield* this.kinds[kind](top);
    this.cluster.world.count(kind);
    this.end();
  }

  private *listings(top: string): Script {
    const herd = yield* this.gather(8);
    yield* this.ask([herd[0]], () => [{ type: "multi", parts: [this.folder(top), ...creates(`${top}/`, 24)] }]);
    yield* this.ask(herd, () => [{ type: "sync" }]);
    yield* this.ask(herd, () => times(4, () => ({ type: "getChildren2", path: top })));
  }

  private *restoring(top: string): Script {
    const herd = yield* this.gather(12);
    const reads = times(30, (at): Operation => ({ type: "exists", path: `${top}/${at}`, watch: true }));
    for (const client of herd) yield* this.ask([client], () => reads);
    const target = this.target();
    for (const client of herd) client.connect(target);
    yield () => herd.every(({ isConnected, outstanding }) => isConnected && outstanding === 0);
  }

  private *fanOut(top: string): Script {
    const herd = yield* this.gather(12);
    yield* this.ask(herd, () => [{ type: "addWatch", path: top, recursive: true }]);
    yield* this.ask([herd[0]], () => [{ type: "multi", parts: [this.folder(top), ...creates(`${top}/`, 24)] }]);
    yield* this.ask(herd, () => [{ type: "sync" }]);
  }

  private *expiry(top: string, sessions: number, ephemerals: number): Script {
    const { ledger, world } = this.cluster;
    const rack = yield* this.gather(sessions, SHORT_SESSION_MS);
    yield* this.ask([rack[0]], () => [this.folder(top)]);
    for (let made = 0; made < ephemerals; made += 20) {
      const parts = ({ name }: Client) => creates(`${top}/${name}-${made}-`, 20, CreateFlag.ephemeral);
      yield* this.ask(rack, (client) => [{ type: "multi", parts: parts(client) }]);
    }
    this.largestStep = ephemerals;
    const records = rack.flatMap(({ session }) => ledger.sessions.get(session) ?? []);
    if (sessions === 1 && world.dice.chance(0.5)) yield* this.ask(rack, () => [{ type: "closeSession" }]);
    // They are all heard once more, so that they all expire at once.
    else yield* this.ask(rack, () => [{ type: "ping" }]);
    for (const client of rack) client.vanish();
    yield () => records.every(({ closedAt }) => closedAt !== undefined);
  }

  private *hugeMulti(top: string): Script {
    const writers = yield* this.gather(1);
    const parts = times(HUGE, (): Edit => ({ type: "setData", path: top, data: "" }));
    this.largestStep = HUGE;
    yield* this.ask(writers, () => [{ type: "multi", parts: [this.folder(top), ...parts] }]);
  }

  private folder(path: string): Edit {
    return { type: "create", path, data: "" };
  }

  private target(): Server {
    const { leader, servers, world } = this.cluster;
    return (world.dice.chance(0.7) && leader) || world.dice.pick(servers);
  }

  private *gather(size: number, timeout = SESSION_MS): Generator<() => boolean, Client[]> {
    const target = this.target();
    const herd = times(size, () => this.cluster.addClient(timeout));
    for (const client of herd) client.connect(target);
    this.clients.push(...herd);
    yield () => herd.every(({ isConnected, isGone }) => isConnected || isGone);
    return herd;
  }

  private *ask(herd: readonly Client[], operations: (client: Client) => Operation[]): Script {
    const calls: Call[] = herd.flatMap((client) => operations(client).map((operation) => client.send(operation)));
    yield () => calls.every(({ reply }) => reply !== undefined);
  }
}
