import { expect, test } from "vitest";
import { Code } from "../../src/protocol/codes.ts";
import { MAX_RECURSIVE_NODES } from "../../src/tree/doomed-subtree.ts";
import { imagesOf } from "../../src/tree/images.ts";
import { Random } from "../support/random.ts";
import * as r from "../support/requests.ts";
import { Bench } from "./bench.ts";

const LIMITS = { transactionBytes: 2 ** 26, treeHeapBytes: 2 ** 29, stepHeapBytes: 2 ** 29 };
const pathsIn = ({ tree }: Bench) =>
  [...imagesOf(tree)].map(({ path }) => path).filter((path) => path.startsWith("/n"));

/** Bench decodes a reply as ZooKeeper's, which these writes do not have before the frontend has made it. */
const unread = (request: r.Request) => ({ ...request, decode: () => undefined });

function withChildren(counts: Record<string, number>, limits = {}): Bench {
  const bench = new Bench({ limits: { ...LIMITS, ...limits } });
  for (const [top, count] of Object.entries(counts)) {
    bench.submit(r.create(top));
    for (let index = 0; index < count; index++) bench.submit(r.create(`${top}/${index}`));
  }
  return bench.drain();
}

test.each([1, 2])("it takes exactly the nodes that will exist, whatever is still in flight (seed %i)", (seed) => {
  const random = new Random(seed);
  const bench = new Bench({ limits: LIMITS });
  const expected = new Set<string>();
  const below = (top: string) => [...expected].filter((path) => path === top || path.startsWith(`${top}/`));
  const anyPath = () => Array.from({ length: 1 + random.below(4) }, () => `/n${random.below(3)}`).join("");
  const codes = new Map<bigint, number>();
  for (let round = 0; round < 2500; round++) {
    const path = anyPath();
    const parent = path.slice(0, path.lastIndexOf("/"));
    const choice = random.below(20);
    if (choice < 2) {
      const [limit, doomed] = [1 + random.below(8), below(path)];
      codes.set(bench.submit(unread(r.removeRecursive(path, limit))), doomed.length > limit ? Code.NotEmpty : Code.Ok);
      if (doomed.length <= limit) for (const gone of doomed) expected.delete(gone);
    } else if (choice === 2) {
      // A multi that fails leaves no trace of its creates or its deletes.
      bench.submit(r.multi([r.createIfNotExists(path), r.removeRecursive(parent || path), r.check("/missing")]));
    } else if (choice === 3) {
      // Long paths make the leader's pending entries turn over.
      bench.submit(r.check(`/${round}`.padEnd(50_000, "x")));
    } else {
      bench.submit(unread(r.createIfNotExists(path)));
      if (parent === "" || expected.has(parent)) expected.add(path);
    }
    if (random.below(8) === 0) bench.closeBatch();
    if (random.below(7) === 0) bench.applyOne();
  }
  expect(pathsIn(bench.drain()).sort()).toEqual([...expected].sort());
  expect([...codes.keys()].map((zxid) => bench.outcomes.get(zxid).code)).toEqual([...codes.values()]);
  expect(new Set(codes.values()).size).toBe(2);
});

test.each([{ transactionBytes: 4000 }, { stepHeapBytes: 120_000 }])(
  "the recursive deletes of one request must together fit %o",
  (limits) => {
    const bench = withChildren({ "/n1": 100, "/n2": 100 }, limits);
    const both = r.multi([r.removeRecursive("/n1"), r.removeRecursive("/n2")]);
    expect(bench.run(both)).toEqual({ code: Code.NotEmpty, culprit: 1 });
    expect(pathsIn(bench)).toHaveLength(202);
    for (const top of ["/n1", "/n2"]) expect(bench.run(r.removeRecursive(top)).code).toBe(Code.Ok);
    expect(pathsIn(bench)).toEqual([]);
  },
);

test("a node with too many children is refused without a look at them", () => {
  const bench = withChildren({ "/n": MAX_RECURSIVE_NODES });
  const before = bench.preparer.changeCount;
  expect(bench.run(r.removeRecursive("/n")).code).toBe(Code.NotEmpty);
  expect(bench.preparer.changeCount - before).toBeLessThan(5);
  bench.submit(r.remove("/n/0"));
  bench.drain();
  expect(bench.run(r.removeRecursive("/n")).code).toBe(Code.Ok);
  expect(pathsIn(bench)).toEqual([]);
});
