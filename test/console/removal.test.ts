import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { countSubtree, Removals } from "../../src/console/removal.ts";
import { hex } from "../../src/protocol/zxid.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { TcpProxy } from "../support/proxy.ts";

const TOTAL = 3000;

/** Deletes /top through a proxy, and calls `meanwhile` as the first nodes go. */
async function removeWhile(meanwhile, withNewcomers = false) {
  await using ensemble = await startEnsemble({ size: 1 });
  await using link = await TcpProxy.start(Number(ensemble.connectString.split(":")[1]));
  await using other = await connect(ensemble.connectString);
  await using zk = await connect(link.address);
  const { path, stat } = await other.create2("/top");
  await other.multi(Array.from({ length: TOTAL }, (_, index) => ({ op: "create", path: `/top/${index}` })));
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
