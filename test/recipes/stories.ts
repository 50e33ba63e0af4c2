/** One use of each recipe, told so that a fault can strike anywhere in it. */
import { expect } from "vitest";
import type { Client } from "../../src/client/index.ts";
import * as recipes from "../../src/recipes/index.ts";
import { until } from "../support/until.ts";

type Take = (zk: Client, path: string, signal?: AbortSignal) => Promise<recipes.Held>;
const write: Take = (zk, path, signal) => new recipes.ReadWriteLock(zk, path).acquireWrite({ signal });

/** Ways to hold something, each with a rival that it keeps out where that is not itself. */
export const holds: Record<string, { take: Take; rival?: Take }> = {
  lock: { take: (zk, path, signal) => new recipes.Lock(zk, path).acquire({ signal }) },
  "write lock": { take: write },
  "read lock": {
    take: (zk, path, signal) => new recipes.ReadWriteLock(zk, path).acquireRead({ signal }),
    rival: write,
  },
  semaphore: { take: (zk, path, signal) => new recipes.Semaphore(zk, path, 1).acquire({ signal }) },
  election: { take: (zk, path, signal) => new recipes.LeaderElection(zk, path).campaign("me", { signal }) },
};

/** Tells whether a promise has settled yet. */
export function track<T>(promise: Promise<T>) {
  const tracked = { settled: false, promise };
  const settle = () => {
    tracked.settled = true;
  };
  promise.then(settle, settle);
  return tracked;
}

export async function ephemerals(zk: Client, path: string): Promise<string[]> {
  return zk.retry(() => zk.getEphemerals(`${path}/`, { consistency: "linearizable" }));
}

export interface Stage {
  /** The client that suffers. Its session may be renewed. */
  zk: Client;
  other: Client;
  path: string;
  /** Where a failover or an expiry strikes. */
  fault(): Promise<void>;
}

/** The client waits behind a rival through the fault, and then gets its turn, once. */
const waitingStory =
  ({ take, rival = take }: (typeof holds)[string]) =>
  async ({ zk, other, path, fault }: Stage) => {
    const first = await rival(other, path);
    const waiting = track(take(zk, path));
    await until(async () => (await ephemerals(zk, path)).length > 0);
    await fault();
    expect([waiting.settled, first.signal.aborted]).toEqual([false, false]);
    await first.release();
    const held = await waiting.promise;
    expect(held.fencingToken).toBeGreaterThan(first.fencingToken);
    expect(await ephemerals(zk, path)).toEqual([held.path]);
    expect(held.signal.aborted).toBe(false);
    await held.release();
  };

export const stories: Record<string, (stage: Stage) => Promise<void>> = {
  ...Object.fromEntries(Object.entries(holds).map(([name, hold]) => [name, waitingStory(hold)])),

  async barrier({ zk, other, path, fault }) {
    const barrier = new recipes.Barrier(zk, path);
    await barrier.set();
    const waiters = [barrier, new recipes.Barrier(other, path)].map((each) => track(each.wait()));
    await fault();
    expect(waiters.map(({ settled }) => settled)).toEqual([false, false]);
    await barrier.remove();
    await Promise.all(waiters.map(({ promise }) => promise));
  },

  async "double barrier"({ zk, other, path, fault }) {
    const entering = track(new recipes.DoubleBarrier(zk, path, 2).enter());
    await until(async () => (await ephemerals(zk, path)).length > 0);
    await fault();
    expect(entering.settled).toBe(false);
    const theirs = await new recipes.DoubleBarrier(other, path, 2).enter();
    const leaving = track((await entering.promise).leave());
    await until(async () => (await ephemerals(zk, path)).length === 0);
    expect(leaving.settled).toBe(false);
    await Promise.all([theirs.leave(), leaving.promise]);
  },

  async queue({ zk, other, path, fault }) {
    const [mine, theirs] = [new recipes.Queue(zk, path), new recipes.Queue(other, path)];
    await mine.put("a");
    const a = await theirs.take();
    const taking = mine.take();
    await until(async () => (await ephemerals(zk, `${path}/consumers`)).length > 0);
    await fault();
    await mine.put("b");
    const b = await taking;
    expect([`${a.data}`, `${b.data}`, await theirs.size()]).toEqual(["a", "b", 2]);
    await Promise.all([a.ack(), b.ack()]);
    expect(await theirs.size()).toBe(0);
  },

  async counter({ zk, other, path, fault }) {
    const counter = new recipes.Counter(zk, path);
    expect(await counter.add(5)).toBe(5);
    await fault();
    expect(await counter.add()).toBe(6);
    expect(await new recipes.Counter(other, path).get()).toBe(6);
  },

  async group({ zk, other, path, fault }) {
    const member = await new recipes.Group(zk, path).join("a", "old");
    await fault();
    await member.update("new");
    expect(await new recipes.Group(other, path).members()).toEqual(new Map([["a", Buffer.from("new")]]));
    expect(member.signal.aborted).toBe(false);
    await member.leave();
  },

  async "cached value"({ zk, other, path, fault }) {
    await other.create(path, "1");
    const cache = await recipes.CachedValue.open(zk, path);
    expect(`${cache.data}`).toBe("1");
    await fault();
    await other.setData(path, "2");
    await until(() => `${cache.data}` === "2");
    await cache.close();
  },

  async "cached tree"({ zk, other, path, fault }) {
    await other.create(`${path}/a`, "1", { parents: true });
    const cache = await recipes.CachedTree.open(zk, path);
    expect([...cache.children().keys()]).toEqual(["a"]);
    await fault();
    await other.multi([
      { op: "delete", path: `${path}/a` },
      { op: "create", path: `${path}/b` },
    ]);
    await until(() => [...cache.children().keys()].join() === "b");
    await cache.close();
  },
};
