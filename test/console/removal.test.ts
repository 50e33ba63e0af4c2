import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { countSubtree, Removals } from "../../src/console/removal.ts";
import { hex } from "../../src/protocol/zxid.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { TcpProxy } from "../support/proxy.ts";

/** With the least memory, a server deletes some 6,000 nodes in one step. */
const LEAST_MEMORY = { "zabra.memoryBudget": 64 * 2 ** 20 };
const TOTAL = 7000;

/** Deletes /top through a proxy, and calls `meanwhile` as the first nodes go. */
async function removeWhile(meanwhile, withNewcomers = false, total = TOTAL) {
  await using ensemble = await startEnsemble({ size: 1, settings: LEAST_MEMORY });
  await using link = await TcpProxy.start(Number(ensemble.connectString.split(":")[1]));
  await using other = await connect(ensemble.connectString);
  await using zk = await connect(link.address);
  const { path, stat } = await other.create2("/top");
  await other.multi(Array.from({ length: total }, (_, index) => ({ op: "create", path: `/top/${index}` })));
  const { zxid: countedAt } = await countSubtree(zk, { path });
  await other.getChildren(path, { watch: () => meanwhile(link, other) });
  const input = { path, version: 0, czxid: hex(stat.czxid), id: "1", countedAt, withNewcomers };
  const removal = await new Removals().run(zk, input, new AbortController().signal);
  await zk.sync();
  return { ...removal, left: (await other.exists(path))?.numChildren };
}

test("after a lost connection the count has bounds that hold", async () => {
  const { deleted, inDoubt, problem, left } = await removeWhile((link) => link.reset());
  expect(problem).toMatch("no reply came");
  expect(inDoubt).toBeGreaterThan(0);
  expect(TOTAL - left).toBeGreaterThanOrEqual(deleted);
  expect(TOTAL - left).toBeLessThanOrEqual(deleted + inDoubt);
});

test("a node that appears during the deletion stays, unless newcomers are to go too", async () => {
  const addOne = (link, other) => {
    link.freeze();
    other.create("/top/late").then(() => link.heal());
  };
  expect(await removeWhile(addOne)).toMatchObject({
    deleted: TOTAL,
    problem: expect.stringMatching("New nodes"),
    left: 1,
  });
  expect(await removeWhile(addOne, true)).toEqual({ deleted: TOTAL + 2, inDoubt: 0 });
});

test("a subtree that fits one step goes whole, so no node can appear during it", async () => {
  let refusal: Promise<unknown>;
  const addOne = (_, other) => {
    refusal = other.create("/top/late").catch((error) => error.name);
  };
  expect(await removeWhile(addOne, false, 3000)).toEqual({ deleted: 3001, inDoubt: 0 });
  expect(await refusal).toBe("NoNodeError");
});

test("a node that has taken the place of a counted one stops the deletion", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  await using zk = await connect(ensemble.connectString);
  const { path, stat } = await zk.create2("/top");
  await zk.create("/top/counted");
  const { zxid: countedAt } = await countSubtree(zk, { path });
  await zk.multi([
    { op: "delete", path: "/top/counted" },
    { op: "create", path: "/top/other" },
  ]);
  const input = { path, version: 0, czxid: hex(stat.czxid), id: "1", countedAt, withNewcomers: false };
  const removal = await new Removals().run(zk, input, new AbortController().signal);
  expect(removal).toEqual({ deleted: 0, inDoubt: 0, problem: "The subtree has changed since it was counted." });
  expect(await zk.getChildren(path)).toEqual(["other"]);
});

test("deleteAll is one transaction where that fits, and otherwise goes node by node", async () => {
  await using ensemble = await startEnsemble({ size: 1, settings: LEAST_MEMORY });
  await using zk = await connect(ensemble.connectString);
  const transactionsFor = async (total: number) => {
    await zk.create("/top");
    await zk.multi(Array.from({ length: total }, (_, index) => ({ op: "create", path: `/top/${index}` })));
    const before = zk.lastZxid;
    expect(await zk.deleteAll("/top")).toBe(total + 1);
    return zk.lastZxid - before;
  };
  expect(await transactionsFor(3000)).toBe(1n);
  expect(await transactionsFor(TOTAL)).toBeGreaterThan(TOTAL);
});
