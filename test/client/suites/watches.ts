import { NoWatcherError, SessionExpiredError, type WatchEvent } from "../../../src/client/index.ts";
import { Op } from "../../../src/protocol/codes.ts";
import { until } from "../../support/until.ts";
import type { SceneTest } from "../scene.ts";
import { collect } from "./operations.ts";

const describe = ({ type, path }: WatchEvent) => `${type} ${path}`;

function recorder() {
  const seen: string[] = [];
  return { seen, watch: (event: WatchEvent) => void seen.push(describe(event)) };
}

export function watches(test: SceneTest): void {
  test("a one-shot watch fires once, before the reply to its cause", async (scene, expect) => {
    const zk = await scene.client();
    const { seen, watch } = recorder();
    await zk.exists("/a", { watch });
    await zk.create("/a");
    expect(seen).toEqual(["created /a"]);
    await zk.getData("/a", { watch });
    await zk.getChildren("/a", { watch });
    await zk.getData("/a/b", { watch }).catch(() => {});
    await Promise.all([zk.create("/a/b"), zk.setData("/a", "1"), zk.setData("/a", "2"), zk.delete("/a/b")]);
    expect(seen).toEqual(["created /a", "childrenChanged /a", "dataChanged /a"]);
  });

  test("a watch set behind a write is not fired by it", async (scene, expect) => {
    const zk = await scene.client();
    const [first, second] = [recorder(), recorder()];
    await zk.create("/a");
    await Promise.all([
      zk.getData("/a", { watch: first.watch }),
      zk.setData("/a", "1"),
      zk.getData("/a", { watch: second.watch }),
    ]);
    await zk.delete("/a");
    expect([first.seen, second.seen]).toEqual([["dataChanged /a"], ["deleted /a"]]);
  });

  test("persistent and recursive watches last until they are closed", async (scene, expect) => {
    const zk = await scene.client();
    const [node, tree] = [recorder(), recorder()];
    await zk.ensurePath("/");
    const handles = [await zk.addWatch("/a", node.watch), await zk.addWatch("/", tree.watch, { recursive: true })];
    await Promise.all([zk.create("/a"), zk.create("/a/b"), zk.setData("/a/b", "1"), zk.setData("/a", "1")]);
    for (const handle of handles) await handle.close();
    await zk.delete("/a/b");
    expect(node.seen).toEqual(["created /a", "childrenChanged /a", "dataChanged /a"]);
    expect(tree.seen).toEqual(["created /a", "created /a/b", "dataChanged /a/b", "dataChanged /a"]);
    expect(await zk.checkWatches("/a")).toBe(false);
  });

  test("kinds of watch on one path leave each other alone (ZOOKEEPER-4471)", async (scene, expect) => {
    const zk = await scene.client();
    const [lasting, once, removed] = [recorder(), recorder(), recorder()];
    await zk.create("/a");
    await Promise.all([
      zk.addWatch("/a", lasting.watch),
      zk.getData("/a", { watch: once.watch }),
      zk.getChildren("/a", { watch: removed.watch }),
    ]);
    await zk.removeWatches("/a", "children");
    await expect(zk.removeWatches("/a", "children")).rejects.toThrow(NoWatcherError);
    expect([await zk.checkWatches("/a", "persistent"), await zk.checkWatches("/a", "children")]).toEqual([true, false]);
    await Promise.all([zk.setData("/a", "1"), zk.setData("/a", "2"), zk.create("/a/b")]);
    expect(lasting.seen).toEqual(["dataChanged /a", "dataChanged /a", "childrenChanged /a"]);
    await zk.getData("/a", { watch: once.watch });
    await zk.removeWatches("/a", "persistent");
    await zk.setData("/a", "3");
    expect([lasting.seen.length, once.seen, removed.seen]).toEqual([3, ["dataChanged /a", "dataChanged /a"], []]);
  });

  test("a signal removes its watch from the server", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const controller = new AbortController();
    const { seen, watch } = recorder();
    await zk.exists("/a", { watch, signal: controller.signal });
    const stream = await zk.watch("/b", { signal: controller.signal });
    controller.abort();
    await zk.create("/a");
    expect(seen).toEqual([]);
    expect(faults.ops.filter((op) => op === Op.removeWatches)).toHaveLength(2);
    await expect(collect(stream)).rejects.toMatchObject({ name: "AbortError" });
  });

  test("watches of each type are async iterables, and bounded", async (scene, expect) => {
    const zk = await scene.client();
    await zk.create("/a");
    const streams = await Promise.all([
      zk.watch("/a", { type: "data" }),
      zk.watch("/a", { type: "children" }),
      zk.watch("/a/b"),
      zk.watch("/", { type: "recursive", maxBuffered: 2 }),
    ]);
    await Promise.all([zk.setData("/a", "1"), zk.create("/a/b"), zk.setData("/a/b", "1"), zk.delete("/a/b")]);
    await zk.close();
    expect((await Promise.all(streams.map(collect))).map((events) => events.map(describe))).toEqual([
      ["dataChanged /a"],
      ["childrenChanged /a"],
      ["created /a/b", "dataChanged /a/b", "deleted /a/b"],
      ["missed /", "deleted /a/b"],
    ]);
  });

  test("leaving the loop closes the watch", async (scene, expect) => {
    const zk = await scene.client();
    const stream = await zk.watch("/a");
    await zk.create("/a");
    for await (const _ of stream) break;
    expect(await zk.checkWatches("/a")).toBe(false);
  });

  test("a reconnect fires one-shot watches for what it hid, and warns lasting ones", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const other = await scene.client();
    const [once, lasting] = [recorder(), recorder()];
    await Promise.all(["/changed", "/parent", "/quiet"].map((path) => zk.create(path)));
    await Promise.all([
      zk.getData("/changed", { watch: once.watch }),
      zk.exists("/new", { watch: once.watch }),
      zk.getChildren("/parent", { watch: once.watch }),
    ]);
    await Promise.all([
      zk.getData("/quiet", { watch: once.watch }),
      zk.addWatch("/tree", lasting.watch, { recursive: true }),
    ]);
    await scene.offline(zk, faults, () =>
      Promise.all([other.setData("/changed", "1"), other.create("/new"), other.create("/parent/c")]),
    );
    await zk.create("/tree");
    expect(once.seen.splice(0).sort()).toEqual(["childrenChanged /parent", "created /new", "dataChanged /changed"]);
    await zk.delete("/quiet");
    expect([once.seen, lasting.seen]).toEqual([["deleted /quiet"], ["missed /tree", "created /tree"]]);
  });

  test("over a megabyte of watched paths survives a reconnect (ZOOKEEPER-706)", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const { seen, watch } = recorder();
    const paths = Array.from({ length: 300 }, (_, n) => `/${n}${"x".repeat(5000)}`);
    await Promise.all(paths.map((path) => zk.exists(path, { watch })));
    await scene.offline(zk, faults, () => {});
    await Promise.all(paths.map((path) => zk.create(path)));
    expect(seen).toHaveLength(paths.length);
  });

  test("a final expiry fails a stream, and a renewed session keeps it", async (scene, expect) => {
    const [final, renewed] = [await scene.faultyClient(), await scene.faultyClient({ renewSession: true })];
    const [failing, lasting] = [await final.zk.watch("/a"), await renewed.zk.watch("/a")];
    for (const { zk, faults } of [final, renewed]) await scene.expire(zk, faults);
    await expect(collect(failing)).rejects.toThrow(SessionExpiredError);
    await until(() => renewed.zk.state === "connected");
    await renewed.zk.create("/a");
    await lasting.close();
    expect((await collect(lasting)).map(describe)).toEqual(["missed /a", "created /a"]);
  });
}
