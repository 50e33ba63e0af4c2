import { Code } from "../../src/protocol/codes.ts";
import type { Ensemble } from "../../test/support/ensemble.ts";
import * as r from "../../test/support/requests.ts";
import type { Kind, ServerProcess, Settings } from "../../test/support/server-process.ts";
import type { SlowDisk } from "../../test/support/slow-disk.ts";
import { until } from "../../test/support/until.ts";
import { HungUp, Wire } from "../../test/support/wire.ts";

/** What became of a load, such as how much of it was accepted. */
export type Counts = Record<string, number>;

export interface Load {
  /** Roughly what each server needs at size one. */
  readonly needsMiB: Record<Kind, number>;
  /** It always runs with the heap of a 512 MiB container. */
  readonly smallHeap?: boolean;
  readonly slowDisks?: boolean;
  /** It is given up after this long at size one, if it needs more than most. */
  readonly seconds?: number;
  readonly settings?: (scale: number, budgetBytes?: number) => Settings;
  /** `-D` flags for Apache ZooKeeper. */
  readonly zookeeperProperties?: Settings;
  /** Sets the scene, and returns the storm itself. */
  prepare(storm: Storm): Promise<() => Promise<Counts>>;
}

/** Most sessions of a load never ping, so they must outlast it. */
export const LONG_SESSION_MS = 600_000;
export const SHORT_SESSION_MS = 1000;
/** A new leader goes by the timeout with which a session was opened, so that of a doomed one is modest. */
const DOOMED_SESSION_MS = 15_000;

export function times<T>(count: number, item: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => item(index));
}

/** Runs `count` tasks, `window` of them at a time. */
export async function inLanes(count: number, window: number, task: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const lane = async () => {
    while (next < count) await task(next++);
  };
  await Promise.all(times(window, lane));
}

export function unlessHungUp(error: unknown): undefined {
  if (!(error instanceof HungUp)) throw error;
}

/** Whether a multi went through. The only failures that a load expects are refusals for want of memory. */
export async function accepts(
  wire: Wire,
  multi: r.Request<r.PartResult[]>,
  refusal: number = Code.QuotaExceeded,
): Promise<boolean> {
  const reply = await wire.send(multi);
  const code = reply.code || (reply.value.find((part) => part.code !== Code.Ok)?.code ?? Code.Ok);
  if (code !== Code.Ok && code !== refusal) throw new Error(`a multi failed with ${code}`);
  return code === Code.Ok;
}

/** What a load is handed: three servers in the roles that they had at first, and connections that end with the case. */
export class Storm implements Disposable {
  /** The polite client is on the leader and on this follower. */
  readonly follower: ServerProcess;
  /** A load may stop this follower. */
  readonly spare: ServerProcess;
  /** The servers that the load has stopped itself. */
  readonly resting = new Set<ServerProcess>();
  private readonly wires: Wire[] = [];
  private asker: Wire | undefined;
  private ended = false;

  constructor(
    ensemble: Ensemble,
    readonly leader: ServerProcess,
    readonly scale: number,
    readonly disks: ReadonlyMap<ServerProcess, SlowDisk>,
  ) {
    [this.follower, this.spare] = ensemble.servers.filter((server) => server !== leader);
  }

  scaled(count: number): number {
    return Math.max(1, Math.round(count * this.scale));
  }

  /** Connects to the leader, where a load does the most harm. */
  async open(handshake = {}): Promise<Wire> {
    const wire = await Wire.open(this.leader.port, { timeout: LONG_SESSION_MS, ...handshake });
    this.wires.push(wire);
    return wire;
  }

  async crowd(count: number, timeout = LONG_SESSION_MS): Promise<Wire[]> {
    const wires: Wire[] = [];
    // More at once would overflow ZooKeeper's accept queue.
    await inLanes(count, 40, async () => wires.push(await this.open({ timeout })));
    return wires;
  }

  /** Opens sessions that ping until they are abandoned. */
  async doomedCrowd(count: number): Promise<Wire[]> {
    const wires = await this.crowd(count, DOOMED_SESSION_MS);
    for (const wire of wires) {
      const pings = setInterval(() => wire.send(r.ping()).catch(unlessHungUp), DOOMED_SESSION_MS / 5);
      wire.closed.then(() => clearInterval(pings));
    }
    return wires;
  }

  /** Lets these sessions die together, and soon: each is resumed with a short timeout and then falls silent. */
  async abandon(wires: Wire[]): Promise<void> {
    await inLanes(wires.length, 40, async (index) => {
      const { session } = wires[index];
      wires[index].close();
      // The first to expire may cost an election before the last is resumed.
      (await this.open({ ...session, timeout: SHORT_SESSION_MS }).catch(unlessHungUp))?.close();
    });
  }

  /** Waits, through any elections, until a znode has no children. */
  async emptied(path: string): Promise<void> {
    await this.until(async () => {
      if (!this.asker || this.asker.socket.destroyed) this.asker = await this.open().catch(() => undefined);
      return (await this.asker?.ok(r.exists(path)).catch(unlessHungUp))?.numChildren === 0;
    });
  }

  /** Waits for as long as the case lasts. */
  async until(condition: () => unknown): Promise<void> {
    await until(() => {
      if (this.ended) throw new Error("the case has ended");
      return condition();
    }, Infinity);
  }

  async stopSpare(): Promise<void> {
    this.resting.add(this.spare);
    await this.spare.kill();
  }

  async startSpare(): Promise<void> {
    if (this.ended) return;
    this.spare.start();
    this.resting.delete(this.spare);
    await this.until(() => this.spare.mode());
  }

  [Symbol.dispose](): void {
    this.ended = true;
    for (const wire of this.wires) wire.close();
  }
}
