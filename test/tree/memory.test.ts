import assert from "node:assert/strict";
import { describe, expect, test } from "vitest";
import { Code } from "../../src/protocol/codes.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { AclTable, encodeAcl } from "../../src/tree/acls.ts";
import { TreeCapture } from "../../src/tree/capture.ts";
import { NameIndex } from "../../src/tree/name-index.ts";
import { Slabs } from "../../src/tree/slabs.ts";
import type { Tree } from "../../src/tree/tree.ts";
import { Random } from "../support/random.ts";
import { create, multi, remove, setAcl, setData } from "../support/requests.ts";
import { assertHolds, Bench, capture, everythingIn, load } from "./bench.ts";

const MIB = 2 ** 20;

/** The bytes of all arrays that the tree holds, counted without its help. */
function residentIn({ nodes }: Tree): number {
  const { slabs, records, index } = Object(nodes);
  const arrays = [...slabs.pages.flatMap((page) => page?.bytes ?? []), ...new Set(records.pages), ...index.shards];
  return arrays.reduce((sum, array) => sum + array.byteLength, 0);
}

test("under churn, slab cells keep their bytes as they move, and waste little", () => {
  const random = new Random(1);
  const cells = new Map<number, { address: number; length: number }>();
  const slabs = new Slabs((owner, address) => Object.assign(cells.get(owner), { address }));
  const bytesOf = ({ address, length }) =>
    slabs.page(address).bytes.subarray(slabs.offset(address), slabs.offset(address) + length);
  const free = (owner: number) => {
    const cell = cells.get(owner);
    assert(bytesOf(cell).equals(Buffer.alloc(cell.length, `${owner},`)), "a cell was overwritten");
    cells.delete(owner);
    slabs.free(cell.address);
  };
  for (let owner = 0; owner < 12_000; owner++) {
    const length = random.chance(1) ? random.pick([65_535, 65_536, 65_537]) : random.below(2 ** random.below(12));
    const usedBefore = slabs.usedBytes;
    const cell = { address: slabs.allocate(length, owner), length };
    assert(
      slabs.usedBytes - usedBefore <= 4 + Math.max(16, length + Math.max(8, length / 8)),
      "a cell wastes too much",
    );
    bytesOf(cell).fill(`${owner},`);
    if (cells.set(owner, cell).size === 2000) while (cells.size > 500) free(random.pick([...cells.keys()]));
  }
  for (const owner of [...cells.keys()]) free(owner);
  expect(slabs.usedBytes).toBe(0);
});

test("values that grow, and leave one in eight behind at each size, take little more than their bytes", () => {
  const bench = new Bench();
  let growing = Array.from({ length: 4000 }, (_, index) => `/${index}`);
  bench.run(multi(growing.map((path) => create(path))));
  for (let size = 1000; size < 4000; size = Math.ceil(size * 1.125)) {
    expect(bench.run(multi(growing.map((path) => setData(path, Buffer.alloc(size))))).code).toBe(Code.Ok);
    bench.applied.splice(0, bench.applied.length - 1);
    growing = growing.filter((_, index) => index % 8 !== 0);
  }
  const { tree } = bench;
  expect(tree.usedBytes).toBeLessThan(1.15 * tree.dataBytes);
  expect(residentIn(tree)).toBeLessThan(tree.usedBytes + 1.5 * MIB);
});

test("the records and the index of deleted nodes are given back, and what cannot be is counted", () => {
  const bench = new Bench();
  const { tree } = bench;
  const paths = Array.from({ length: 30_000 }, (_, index) => `/${index}`);
  bench.run(multi(paths.map((path) => create(path))));
  const full = residentIn(tree);
  const [left, gone] = [paths.filter((_, index) => index % 500 === 0), paths.filter((_, index) => index % 500 !== 0)];
  bench.run(multi(gone.map((path) => remove(path))));
  expect(Math.abs(residentIn(tree) - tree.usedBytes)).toBeLessThan(MIB / 2);

  bench.run(multi(left.slice(0, -1).map((path) => remove(path))));
  for (const shrunk of [tree, load(capture(tree))]) {
    expect(residentIn(shrunk)).toBeLessThan(MIB / 2);
    const refilled = new Bench({}, shrunk, bench.zxid);
    expect(refilled.run(multi(gone.map((path) => create(path)))).code).toBe(Code.Ok);
    expect(residentIn(shrunk)).toBeLessThanOrEqual(full);
    expect(everythingIn(load(capture(shrunk))).nodes.size).toBe(gone.length + 5);
  }
});

test("the index grows a shard at a time, so that no large multi moves much of it", () => {
  const random = new Random(1);
  const index = new NameIndex();
  for (let node = 1, before = 0; node <= 600_000; node++) {
    index.add(random.below(2 ** 32) | 0, node);
    if (node % 3000 !== 0) continue;
    if (node > 300_000) assert(index.bytes < before * 1.2, `it grew from ${before} to ${index.bytes} bytes`);
    before = index.bytes;
  }
  expect(index.bytes / 600_000).toBeLessThan(24);
});

test("sessions and their ephemerals count towards the tree's heap", () => {
  const bench = new Bench();
  const idle = bench.tree.heapBytes;
  bench.openSession(1n);
  bench.run(multi(Array.from({ length: 1000 }, (_, index) => create(`/${index}`, "", { flags: 1 }))), bench.header(1n));
  expect(bench.tree.heapBytes - idle).toBeGreaterThan(1000 * 40);
  expect(bench.closeSession(1n).drain().tree.heapBytes).toBe(idle);
});

test("long ACLs of one length are told apart by a short key", () => {
  const table = new AclTable();
  const wires = ["a", "b"].map(
    (end) => encodeAcl([{ perms: 1, scheme: "digest", id: `${"x".repeat(20_000)}:${end}` }]).wire,
  );
  expect([...wires, ...wires].map((wire) => table.intern(wire).id)).toEqual([0, 1, 0, 1]);
  expect(Math.max(...[...Object(table).byWire.keys()].map((key) => key.length))).toBeLessThan(100);
});

describe("a snapshot under way", () => {
  const paths = Array.from({ length: 100 }, (_, index) => `/${index}`);

  function begun() {
    const bench = new Bench();
    bench.run(multi(paths.map((path) => create(path, Buffer.alloc(50_000, path)))));
    return { bench, before: everythingIn(bench.tree), source: new TreeCapture(bench.tree, MIB) };
  }

  test("copies no large value for a change that leaves it alone, and stays exact", () => {
    const { bench, before, source } = begun();
    const changes = paths.flatMap((path) => [create(`${path}/child`), setAcl(path, [{ ...OPEN_ACL[0], perms: 15 }])]);
    for (const change of changes) expect(bench.run(change).code).toBe(Code.Ok);
    expect(source.heldBytes).toBeLessThan(100 * 500);
    expect(bench.run(multi([setData("/1", "new"), remove("/2/child"), remove("/2")])).code).toBe(Code.Ok);
    const chunks: Buffer[] = [];
    for (let chunk = source.next(); chunk; chunk = source.next()) chunks.push(Buffer.from(chunk));
    expect([source.isAbandoned, source.heldBytes]).toEqual([false, 0]);
    assertHolds(load(chunks), before);
  });

  test("is abandoned rather than hold more than its limit of old values", () => {
    const { bench, source } = begun();
    expect(bench.run(multi(paths.map((path) => remove(path)))).code).toBe(Code.Ok);
    expect([source.isAbandoned, source.heldBytes, source.next()]).toEqual([true, 0, undefined]);
  });
});

test("under churn, the name index finds exactly what it holds, though hashes collide and wrap round", () => {
  const random = new Random(1);
  const index = new NameIndex();
  const held = new Map<number, number>();
  const hashes = Array.from({ length: 60 }, () => (random.pick([0, 31]) << 27) | ((random.below(24) - 12) & 0xffff));
  for (let step = 0; step < 5000; step++) {
    const node = 1 + random.below(step < 2500 ? 10 : 150);
    if (held.has(node)) index.remove(held.get(node), node);
    if (!held.delete(node)) index.add(held.set(node, random.pick(hashes)).get(node), node);
    const hash = random.pick(hashes);
    const found = new Set<number>();
    for (let next = index.first(hash); next !== 0; next = index.next(hash)) found.add(next);
    assert.deepEqual(found, new Set([...held.keys()].filter((other) => held.get(other) === hash)));
  }
});

test("nodes that come and go under ever new names leave nothing behind, in the tree or on the leader", () => {
  const bench = new Bench().openSession(1n);
  const { nodes } = bench.tree;
  // Nothing else shows these sizes.
  const { index } = Object(nodes);
  const sizes: number[][] = [];
  for (let round = 0; round < 30; round++) {
    const paths = Array.from({ length: 500 }, (_, number) => `/${round}-${number}`);
    const acl = [{ perms: 31, scheme: "ip", id: `10.0.0.${round}` }];
    bench.run(multi(paths.map((path) => create(path, path, { acl, flags: 1 }))), bench.header(1n));
    bench.run(multi(paths.map((path) => remove(path))));
    const indexWords = index.shards.reduce((sum, shard) => sum + shard.length, 0);
    sizes.push([
      nodes.slots,
      bench.tree.usedBytes - index.bytes,
      indexWords,
      bench.preparer.pending.recentEphemerals(1n).length,
    ]);
  }
  const [slots, usedBytes, indexWords, remembered] = sizes[29];
  expect([slots, usedBytes]).toEqual(sizes[0].slice(0, 2));
  expect(indexWords).toBeLessThanOrEqual(4096);
  expect(remembered).toBeLessThanOrEqual(5000);
});
