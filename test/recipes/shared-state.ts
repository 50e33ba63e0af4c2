import { ACL, NodeExistsError, Permission, SessionExpiredError } from "../../src/client/index.ts";
import { Op } from "../../src/protocol/codes.ts";
import {
  Barrier,
  CachedTree,
  CachedValue,
  Counter,
  DoubleBarrier,
  EphemeralNode,
  Group,
  Queue,
} from "../../src/recipes/index.ts";
import type { SceneTest } from "../client/scene.ts";
import { collect } from "../client/suites/operations.ts";
import { until } from "../support/until.ts";
import { queue } from "./queue.ts";
import { ephemerals, track } from "./stories.ts";

const contents = (cache: CachedTree) => [...cache.entries()].map(([path, { data }]) => `${path}=${data}`).sort();

export function sharedState(test: SceneTest): void {
  queue(test);

  test("a cache that has synced holds every earlier write, with its version", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ renewSession: true });
    const other = await scene.client();
    const [tree, value] = [await CachedTree.open(zk, "/c"), await CachedValue.open(zk, "/c/n")];
    const synced = async () => {
      await Promise.all([tree.sync(), value.sync(), tree.sync()]);
      return [`${tree.get("/c/n")?.data}`, tree.get("/c/n")?.version, `${value.data}`, value.version];
    };
    expect(await synced()).toEqual(["undefined", undefined, "undefined", undefined]);
    await zk.create("/c/n", "0", { parents: true });
    for (let version = 1; version <= 10; version++) {
      await (version % 2 ? zk : other).setData("/c/n", `${version}`);
      await zk.create(`/elsewhere-${version}`);
      expect(await synced()).toEqual([`${version}`, version, `${version}`, version]);
    }
    let seen: Promise<unknown> | undefined;
    await scene.offline(zk, faults, async () => {
      await other.setData("/c/n", "unheard");
      seen = synced();
      await expect(tree.sync({ signal: AbortSignal.timeout(1) })).rejects.toMatchObject({ name: "AbortError" });
    });
    expect(await seen).toEqual(["unheard", 11, "unheard", 11]);
    await scene.expire(zk, faults);
    expect(await synced()).toEqual(["unheard", 11, "unheard", 11]);
    const cutShort = tree.sync();
    await tree.close();
    await expect(cutShort).rejects.toMatchObject({ name: "ClosedError" });
  });

  test("an ephemeral node is kept across sessions, with its latest value", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ renewSession: true });
    const other = await scene.client();
    const node = await EphemeralNode.open(zk, "/deep/me", "1");
    await node.update("2");
    await scene.expire(zk, faults);
    await until(async () => (await other.exists("/deep/me"))?.ephemeralOwner === zk.sessionId);
    expect([`${(await other.getData("/deep/me")).data}`, node.signal.aborted]).toEqual(["2", false]);
    await node.close();
    expect([await other.exists("/deep/me"), node.signal.aborted]).toEqual([null, true]);
  });

  test("a double barrier serves round after round", async (scene, expect) => {
    const clients = await Promise.all([scene.client(), scene.client(), scene.client()]);
    const steps: string[] = [];
    const run = async (zk: (typeof clients)[0]) => {
      for (let round = 0; round < 4; round++) {
        const inside = await new DoubleBarrier(zk, "/b", 3).enter();
        steps.push(`${round}`);
        await inside.leave();
      }
    };
    await Promise.all(clients.map(run));
    expect(steps.join("")).toBe("000111222333");
    expect(await clients[0].getChildren("/b")).toEqual([]);
  });

  test("a queue hands each item to one consumer, oldest first", async (scene, expect) => {
    const queues = (await Promise.all([scene.client(), scene.client(), scene.client()])).map(
      (zk) => new Queue(zk, "/q"),
    );
    const consumers = queues.map(async (queue) => {
      const got: number[] = [];
      while (got.length < 8) {
        const item = await queue.take();
        got.push(Number(item.data));
        await item.ack();
      }
      return got;
    });
    const numbers = Array.from({ length: 24 }, (_, n) => n);
    for (const n of numbers) await queues[0].put(String(n));
    const shares = await Promise.all(consumers);
    for (const share of shares) expect(share).toEqual(share.toSorted((a, b) => a - b));
    expect(shares.flat().sort((a, b) => a - b)).toEqual(numbers);
  });

  test("an item goes back when it is released, or its consumer expires", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const [mine, theirs] = [new Queue(zk, "/q"), new Queue(await scene.client(), "/q")];
    await mine.put("job");
    await (await mine.take()).release();
    const item = await mine.take();
    const taking = theirs.take();
    await scene.expire(zk, faults);
    expect([item.signal.aborted, `${(await taking).data}`]).toEqual([true, "job"]);
  });

  test("aborted waits leave nothing behind", async (scene, expect) => {
    const zk = await scene.client();
    await new Barrier(zk, "/w/barrier").set();
    await new Group(await scene.client(), "/w/group").join("taken");
    const controller = new AbortController();
    const { signal } = controller;
    const waits = Promise.allSettled([
      new Barrier(zk, "/w/barrier").wait({ signal }),
      new DoubleBarrier(zk, "/w/double", 2).enter({ signal }),
      new Queue(zk, "/w/queue").take({ signal }),
      new Group(zk, "/w/group").join("taken", "", { signal }),
      collect(new Group(zk, "/w/group").watch({ signal })),
    ]);
    const watched = ["/w/barrier", "/w/queue/items", "/w/group/taken"];
    for (const path of watched) await until(() => zk.checkWatches(path));
    controller.abort();
    expect(await waits).toMatchObject(Array(5).fill({ reason: { name: "AbortError" } }));
    await until(async () => (await ephemerals(zk, "/w")).length === 0);
    for (const path of [...watched, "/w/group"]) expect(await zk.checkWatches(path)).toBe(false);
  });

  test("a final expiry fails waits and caches, and ends a membership", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    await new Barrier(zk, "/barrier").set();
    const member = await new Group(zk, "/group").join("a");
    const waits = Promise.allSettled([
      new Barrier(zk, "/barrier").wait(),
      new DoubleBarrier(zk, "/double", 2).enter(),
      new Queue(zk, "/queue").take(),
      collect(await CachedValue.open(zk, "/value")),
      collect(await CachedTree.open(zk, "/tree")),
    ]);
    await scene.expire(zk, faults);
    expect(await waits).toMatchObject(Array(5).fill({ reason: { name: "SessionExpiredError" } }));
    expect(member.signal.reason).toBeInstanceOf(SessionExpiredError);
  });

  test("a counter loses no addition, and refuses what is not a number", async (scene, expect) => {
    const clients = await Promise.all([scene.client(), scene.client(), scene.client()]);
    const counters = clients.map((zk) => new Counter(zk, "/deep/n"));
    const sums = await Promise.all([...counters, ...counters, ...counters].map((counter) => counter.add()));
    expect(sums.sort()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
    await clients[0].setData("/deep/n", "1e3");
    await expect(counters[0].add()).rejects.toThrow("does not hold a whole number");
  });

  test("a write whose reply and session are both lost says that its outcome is unknown", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ renewSession: true });
    const counter = new Counter(zk, "/n");
    await counter.add();
    const observer = await scene.client();
    faults.lose((op) => {
      if (op === Op.multi) for (const proxy of faults.proxies) proxy.freeze("down");
      return op === Op.multi;
    });
    const adding = counter.add().catch((error) => error);
    await until(async () => (await new Counter(observer, "/n").get()) === 2);
    await scene.expire(zk, faults);
    expect(await adding).toMatchObject({ name: "SessionExpiredError", outcome: "unknown" });
    expect(await counter.get()).toBe(2);
  });

  test("a group is followed as members come and go", async (scene, expect) => {
    const [zk, other] = [await scene.client(), await scene.client()];
    const views = new Group(other, "/g").watch();
    const sees = (wanted: string) => until(async () => [...((await views.next()).value ?? [])].join(" ") === wanted);
    await sees("");
    const a = await new Group(zk, "/g").join("a", "1");
    await sees("a,1");
    await expect(new Group(zk, "/g").join("a")).rejects.toThrow(NodeExistsError);
    await other.delete("/g/a");
    await a.update("2");
    await sees("a,2");
    const successor = track(new Group(other, "/g").join("a", "3"));
    await until(() => other.checkWatches("/g/a"));
    expect(successor.settled).toBe(false);
    await a.leave();
    await sees("a,3");
    await views.return(undefined);
  });

  test("caches converge after a reconnect that hid changes", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const other = await scene.client();
    for (const name of ["kept", "changed", "gone", "reborn"]) await other.create(`/c/${name}`, "1", { parents: true });
    await other.create("/c/hidden", "1", { acl: [ACL.world(Permission.write)] });
    const [tree, value] = [await CachedTree.open(zk, "/c"), await CachedValue.open(zk, "/c/new/deep")];
    const changed = new Set<string>();
    tree.on("change", ({ path }) => changed.add(path));
    expect(value.data).toBeUndefined();
    await scene.offline(zk, faults, async () => {
      await Promise.all([other.setData("/c/changed", "2"), other.delete("/c/gone"), other.delete("/c/reborn")]);
      await other.create("/c/reborn", "2");
      await other.create("/c/new/deep", "2", { parents: true });
    });
    await until(() => tree.get("/c/new/deep") && value.data);
    expect(contents(tree)).toEqual(["/c/changed=2", "/c/kept=1", "/c/new/deep=2", "/c/new=", "/c/reborn=2", "/c="]);
    expect([...changed].sort()).toEqual(["/c/changed", "/c/gone", "/c/new", "/c/new/deep", "/c/reborn"]);
    await other.deleteAll("/c");
    await until(() => contents(tree).length === 0 && !value.data);
  });
}
