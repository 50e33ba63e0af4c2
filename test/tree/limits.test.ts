import { describe, expect, test } from "vitest";
import { Code, CreateFlag } from "../../src/protocol/codes.ts";
import { MalformedError } from "../../src/protocol/jute.ts";
import { OPEN_ACL, READ_ONLY_ACL } from "../../src/protocol/records.ts";
import { Field } from "../../src/tree/nodes.ts";
import { MAX_EPHEMERAL_BYTES } from "../../src/tree/prepare.ts";
import { Random } from "../support/random.ts";
import { check, create, multi, remove, setAcl, setData } from "../support/requests.ts";
import { Bench, capture, everythingIn, load, replay } from "./bench.ts";

const EPHEMERAL = { flags: CreateFlag.ephemeral };
const LONGER_ACL = [...OPEN_ACL, ...READ_ONLY_ACL];

/** A new leader, whose tree has "/n" with one field as after billions of writes. */
function aged(field: number, value: number): Bench {
  const first = new Bench();
  first.run(create("/n"));
  const { tree } = first;
  const node = tree.nodes.findPath("/n");
  tree.beginEdit(node);
  tree.nodes.set(node, field, value);
  tree.endEdit(node);
  return new Bench({}, tree, first.zxid);
}

describe("counters", () => {
  test.each([
    ["version", (version: number) => setData("/n", "", version)],
    ["aversion", (version: number) => setAcl("/n", OPEN_ACL, version)],
  ])("the %s wraps round, and steps from -2 to 0", (name, write) => {
    for (const [from, to] of [
      [2 ** 31 - 1, -(2 ** 31)],
      [-2, 0],
    ]) {
      expect(aged(Field[name], from).run(write(from)).value).toMatchObject({ [name]: to });
    }
  });

  test("sequence numbers end at 2147483647 and never turn negative, also after a snapshot and a replay", () => {
    const bench = aged(Field.counter, 2 ** 31 - 2);
    const before = load(capture(bench.tree));
    const next = create("/n/s-", "", { flags: CreateFlag.persistentSequential });
    const zxids = [next, next, next, create("/n/plain"), next].map((request) => bench.submit(request));
    const outcomes = zxids.map((zxid) => bench.drain().outcomes.get(zxid)).map(({ code, value }) => value ?? code);
    expect(outcomes).toEqual(["/n/s-2147483646", "/n/s-2147483647", Code.BadArguments, "/n/plain", Code.BadArguments]);
    expect(bench.warnings[0]).toContain("recreate its parent");
    expect(everythingIn(replay(before, bench.applied))).toEqual(everythingIn(bench.tree));
    expect(new Bench({}, before).run(next).code).toBe(Code.BadArguments);
  });
});

describe("size", () => {
  test("a full tree refuses what grows it, and takes the rest", () => {
    const bench = new Bench({ maxTreeBytes: 10_000 });
    bench.run(create("/small"));
    bench.run(create("/large", Buffer.alloc(10_000)));
    for (const growing of [create("/more"), setData("/small", "x"), setAcl("/small", LONGER_ACL)]) {
      expect(bench.run(growing).code).toBe(Code.QuotaExceeded);
    }
    for (const request of [setData("/small", ""), remove("/small"), setData("/large", ""), create("/more")]) {
      expect(bench.run(request).code).toBe(Code.Ok);
    }
  });

  test("a full heap refuses new nodes and new ACLs, even short ones, and takes the rest", () => {
    const bench = new Bench({ limits: { transactionBytes: 2 ** 20, treeHeapBytes: 20_000 } });
    const acl = (index: number) => [...OPEN_ACL, { perms: 1, scheme: "ip", id: `10.0.0.${100 + index}` }];
    const paths = Array.from({ length: 100 }, (_, index) => `/${index}`);
    expect(bench.run(multi(paths.map((path) => create(path, "", { acl: acl(0) })))).code).toBe(Code.Ok);
    const codes = paths.map((path, index) => bench.run(setAcl(path, acl(index))).code);
    expect([codes[10], codes[99], bench.run(create("/more")).code]).toEqual([
      0,
      Code.QuotaExceeded,
      Code.QuotaExceeded,
    ]);
    expect(bench.tree.heapBytes).toBeLessThan(21_000);
    expect(bench.warnings[0]).toContain("--max-old-space-size");
    expect([setAcl("/1", acl(0)), remove("/2"), create("/more")].map((write) => bench.run(write).code)).toEqual([
      0, 0, 0,
    ]);
  });

  test("ephemerals count with their whole paths, so that the end of a session fits in memory", () => {
    const bench = new Bench().openSession(1n);
    const parent = `/${"p".repeat(9997)}`;
    const run = (request) => bench.run(request, bench.header(1n)).code;
    for (const request of [create(parent), create(`${parent}/a`, "", EPHEMERAL), create(`${parent}/b`, "", EPHEMERAL)])
      run(request);
    expect(bench.tree.ephemeralBytes).toBe(20_000);
    bench.tree.ephemeralBytes += MAX_EPHEMERAL_BYTES - 20_000;
    expect([create("/e", "", EPHEMERAL), setAcl(`${parent}/a`, LONGER_ACL)].map(run)).toEqual([
      Code.QuotaExceeded,
      Code.QuotaExceeded,
    ]);
    expect(
      [create("/p"), setData(`${parent}/a`, "x"), remove(`${parent}/b`), create("/e", "", EPHEMERAL)].map(run),
    ).toEqual([0, 0, 0, 0]);
  });

  test("a snapshot of a tree that has shrunk loads without its unused slots", () => {
    const bench = new Bench();
    const paths = Array.from({ length: 2000 }, (_, index) => `/${index}`);
    bench.run(multi([...paths.map((path) => create(path)), ...paths.slice(10).map((path) => remove(path))]));
    expect([bench.tree.nodes.slots, load(capture(bench.tree)).nodes.slots]).toEqual([2005, 15]);
  });
});

test("a multi whose sender's identities do not decode leaves nothing behind", () => {
  const bench = new Bench();
  bench.run(create("/guarded", "", { acl: READ_ONLY_ACL }));
  const garbled = Object.defineProperty(bench.header(), "identities", {
    get() {
      throw new MalformedError("garbled");
    },
  });
  expect(bench.run(multi([create("/half"), check("/guarded")]), garbled).code).toBe(Code.MarshallingError);
  expect(bench.run(setData("/half", "x")).code).toBe(Code.NoNode);
});

describe("quotas", () => {
  const usage = ({ tree: { nodes } }: Bench, path: string) =>
    nodes.data(nodes.findPath(`/zookeeper/quota${path}/zookeeper_stats`)).toString();

  function limited(limits: string, enforceQuota = true, quotaAllowsShrinking = false): Bench {
    const bench = new Bench({ enforceQuota, quotaAllowsShrinking });
    const quota = "/zookeeper/quota/q";
    const setUp = [
      create("/q", "12"),
      create(quota),
      create(`${quota}/zookeeper_limits`, limits),
      create(`${quota}/zookeeper_stats`),
    ];
    expect(bench.run(multi(setUp)).code).toBe(Code.Ok);
    return bench;
  }

  test("the usage always equals a count of the subtree, on a replica that starts from a snapshot too", () => {
    const random = new Random(1);
    const bench = limited("count=-1,bytes=-1");
    const replica = load(capture(bench.tree));
    const anyWrite = () => {
      const path = random.pick(["/q", "/q", "/q2"]) + random.some(2, () => random.pick(["/a", "/b"])).join("");
      const data = random.chance(20) ? null : random.bytes(random.below(50));
      return random.pick([create(path, data), setData(path, data), remove(path)]);
    };
    for (let round = 0; round < 300; round++) {
      bench.submit(anyWrite());
      bench.run(multi(random.some(3, anyWrite)));
      const inside = [...everythingIn(bench.tree).nodes.values()].filter(({ path }) => /^\/q(\/|$)/.test(path));
      const bytes = inside.reduce((sum, { data }) => sum + (data?.length ?? 0), 0);
      expect(usage(bench, "/q")).toBe(`count=${inside.length},bytes=${bytes}`);
    }
    expect(everythingIn(replay(replica, bench.applied.slice(1)))).toEqual(everythingIn(bench.tree));
  });

  test.each([
    ["count=2,bytes=-1", true, [0, 0, 0], 1],
    ["count=-1,bytes=-1=;countHardLimit=2", true, [0, Code.QuotaExceeded, 0], 1],
    ["count=-1,bytes=-1=;byteHardLimit=5", true, [0, 0, Code.QuotaExceeded], 1],
    ["count=-1,bytes=-1=;byteHardLimit=5;countHardLimit=2", false, [0, 0, 0], 0],
    ["\xff nonsense=,count=x", true, [0, 0, 0], 0],
  ])("the limits %j, enforced: %s, give the codes %j", (limits, enforced, codes, warnings) => {
    const bench = limited(limits, enforced);
    const writes = [create("/q/a", "345"), create("/q/b"), setData("/q/a", "3456")];
    expect(writes.map((write) => bench.run(write).code)).toEqual(codes);
    expect(bench.warnings).toHaveLength(warnings);
  });

  test.each([
    [false, Code.QuotaExceeded],
    [true, Code.Ok],
  ])("with shrinking allowed: %s, a value that shrinks but stays over a hard limit gets %d", (allowed, code) => {
    const bench = limited("count=-1,bytes=-1", true, allowed);
    bench.run(setData("/q", "123456789"));
    bench.run(setData("/zookeeper/quota/q/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=5"));
    const codes = ["987654321", "123456", "12345"].map((value) => bench.run(setData("/q", value)).code);
    expect(codes).toEqual([Code.Ok, code, Code.Ok]);
  });
});
