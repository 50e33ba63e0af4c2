import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import snappy from "snappyjs";
import { describe, expect, test } from "vitest";
import { type LoadOptions, loadZooKeeper } from "../../src/apache/load.ts";
import { snapshotChunks } from "../../src/apache/snapshot-writer.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { zxidOf } from "../../src/protocol/zxid.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { dirsOf, modelState, treeState } from "./support.ts";
import { CONTAINER, ttlOwner, writeVersion2, ZooKeeperModel } from "./zookeeper-model.ts";

function load(files: Record<string, Buffer | string>, options?: LoadOptions) {
  const dir = tempFolder();
  writeVersion2(dir, files);
  return loadZooKeeper(dirsOf(dir), options);
}

function flipped(bytes: Buffer, at: number): Buffer {
  const copy = Buffer.from(bytes);
  copy[at] ^= 0x10;
  return copy;
}

function snappyStream(bytes: Buffer): Buffer {
  const out = new Writer().raw(Buffer.from("82534e41505059000000000100000001", "hex"));
  for (let at = 0; at < bytes.length; at += 32768) out.buffer(snappy.compress(bytes.subarray(at, at + 32768)));
  return out.written();
}

const packings = { "": (bytes: Buffer) => bytes, ".gz": gzipSync, ".snappy": snappyStream };
const empty = new ZooKeeperModel().snapshot();
const three = new ZooKeeperModel().add("/a", "/b", "/c");
const offsetOf = (index: number) => three.log(1n, BigInt(index), 0).length;

describe("what a crash leaves", () => {
  test.each([0, 5000])("a log cut at any byte, with %i zeros after it, gives its whole records", async (padding) => {
    const whole = three.log(1n, 3n, 0);
    for (let length = 0; length < whole.length; length += length < 30 || length > whole.length - 20 ? 1 : 7) {
      const log = Buffer.concat([whole.subarray(0, length), Buffer.alloc(padding)]);
      const { zxid, warnings } = await load({ "snapshot.0": empty, "log.1": log });
      expect([zxid, warnings]).toEqual([BigInt([1, 2].filter((count) => offsetOf(count) <= length).length), []]);
    }
  });

  test("a torn record stays behind in the middle of the history, once the server has gone on", async () => {
    const torn = three.log(1n, 3n, 0).subarray(0, -9);
    const { tree } = await load({ "snapshot.0": empty, "log.1": torn, "log.3": three.log(3n), "log.4": "" });
    expect(treeState(tree)).toEqual(modelState(three));
  });

  test.each(Object.entries(packings))("a half-written snapshot%s gives way to the one before", async (suffix, pack) => {
    const newest = pack(three.snapshot());
    for (const length of [0, 1, 20, newest.length >> 1]) {
      const files = { "snapshot.0": empty, [`snapshot.3${suffix}`]: newest.subarray(0, length), "log.1": three.log() };
      const { tree, warnings } = await load(files);
      expect(treeState(tree)).toEqual(modelState(three));
      expect(warnings).toEqual([expect.stringContaining(`snapshot.3${suffix}`)]);
    }
  });

  test("a snapshot that lacks only part of its trailers is whole", async () => {
    for (const missing of [1, 21, 30, 54]) {
      const { tree, warnings } = await load({ "snapshot.3": three.snapshot().subarray(0, -missing) });
      expect([treeState(tree), warnings]).toEqual([modelState(three), []]);
    }
  });

  test("epoch files that lag behind the log are raised, and those ahead of it are kept", async () => {
    const model = new ZooKeeperModel();
    model.zxid = zxidOf(5, 0);
    const files = { "snapshot.0": empty, "log.500000001": model.add("/a").log() };
    const lagging = { currentEpoch: "4", "currentEpoch.tmp": "5", updatingEpoch: "", acceptedEpoch: "4" };
    expect(await load({ ...files, ...lagging })).toMatchObject({ acceptedEpoch: 5 });
    const ahead = { currentEpoch: "6\n", acceptedEpoch: "9\r\n" };
    expect(await load({ ...files, ...ahead })).toMatchObject({ acceptedEpoch: 9 });
    // A server that synced with epoch 6 outranks one with a later write that only an earlier leader had.
    expect(await load({ ...files, ...ahead })).toMatchObject({ zxid: 6n << 32n });
    await expect(load({ ...files, currentEpoch: "\0" })).rejects.toThrow(/currentEpoch is damaged/);
  });

  test("transactions that were logged twice count once", async () => {
    const { tree } = await load({ "snapshot.0": empty, "log.1": three.log(1n, 2n), "log.2": three.log(2n) });
    expect(treeState(tree)).toEqual(modelState(three));
  });
});

describe("damage", () => {
  test("a changed byte anywhere in a record is refused with file and offset, in the last record too", async () => {
    for (let at = offsetOf(1); at < offsetOf(3); at++) {
      const start = offsetOf(at < offsetOf(2) ? 1 : 2);
      const loading = load({ "snapshot.0": empty, "log.1": flipped(three.log(), at) });
      await expect(loading, `byte ${at}`).rejects.toThrow(`log.1 is damaged at offset ${start}:`);
    }
  });

  test("zeros in the middle of a log are not its end", async () => {
    const log = three.log().fill(0, offsetOf(1), offsetOf(2));
    await expect(load({ "snapshot.0": empty, "log.1": log })).rejects.toThrow(`damaged at offset ${offsetOf(1)}:`);
  });

  test("a log whose header is gone is refused", async () => {
    const log = three.log().fill(0, 0, 16);
    await expect(load({ "snapshot.0": empty, "log.1": log })).rejects.toThrow("log.1 is damaged at offset 0:");
  });

  // ZOOKEEPER-2332, 1621.
  test("a gap is refused, and so is an empty log in mid-history", async () => {
    const files = { "snapshot.0": empty, "log.1": three.log(1n, 1n), "log.3": three.log(3n) };
    await expect(load({ ...files, "log.2": "" })).rejects.toThrow("log.2 is damaged at offset 0");
    await expect(load(files)).rejects.toThrow("log.3 has a gap at offset 16: the history reaches 0x1, and goes on");
  });

  test("a damaged snapshot is replaced only by files that reach as far", async () => {
    const model = new ZooKeeperModel().add("/a", "/b", "/c");
    const files = { "snapshot.0": empty, "snapshot.3": flipped(model.snapshot(), 200), "log.1": model.log(1n, 2n) };
    await expect(load(files)).rejects.toThrow(/snapshot.3 is damaged at offset \d+.*reach only 0x2/);
    expect((await load({ ...files, "log.3": model.log(3n) })).warnings).toHaveLength(1);
    model.zxid = zxidOf(1, 0);
    const later = model.add("/d").log(zxidOf(1, 1));
    await expect(load({ ...files, "log.100000001": later })).rejects.toThrow("has a gap at offset 16");
  });

  test.each(Object.entries(packings))("no changed byte of a snapshot%s gives another tree", async (suffix, pack) => {
    const bytes = pack(three.snapshot());
    for (let at = 0; at < bytes.length; at += 7) {
      const outcome = await load({ [`snapshot.3${suffix}`]: flipped(bytes, at) }).catch((error) => error);
      if (outcome instanceof Error) expect(outcome.message).toMatch(/snapshot.3\S* is damaged at offset \d+/);
      else expect(treeState(outcome.tree)).toEqual(modelState(three));
    }
  });

  // ZOOKEEPER-2325, 3056.
  test("logs without a snapshot need snapshot.trust.empty, and must start at the beginning", async () => {
    const model = new ZooKeeperModel("3.4").add("/a", "/b");
    await expect(load({ "log.1": model.log() })).rejects.toThrow("snapshot.trust.empty=true");
    const { tree } = await load({ "log.1": model.log() }, { trustEmptySnapshot: true });
    expect(treeState(tree)).toEqual(modelState(model));
    await expect(load({ "log.2": model.log(2n) }, { trustEmptySnapshot: true })).rejects.toThrow("has a gap");
  });

  test("logs among the snapshots are refused, unless both settings lead to one folder", async () => {
    const [dataDir, other] = [tempFolder(), tempFolder()];
    writeVersion2(dataDir, { "snapshot.0": empty, "log.1": three.log() });
    mkdirSync(join(other, "logs"));
    symlinkSync(dataDir, join(other, "link"));
    await expect(loadZooKeeper({ dataDir, dataLogDir: join(other, "logs") })).rejects.toThrow("in the wrong folder");
    expect((await loadZooKeeper({ dataDir, dataLogDir: join(other, "link") })).zxid).toBe(3n);
  });
});

describe("warnings", () => {
  test("a tree that differs from ZooKeeper's digest, in the log or in the snapshot", async () => {
    const model = new ZooKeeperModel().add("/a");
    const before = model.snapshot();
    model.setData("/a", Buffer.from("never logged"));
    model.add("/b").commit(() => model.refuse());
    const { warnings } = await load({ "snapshot.1": before, "log.1": model.log() });
    expect(warnings).toEqual([expect.stringContaining("does not match the digest that ZooKeeper recorded at 0x3")]);

    let steps = 0;
    const snapshot = model.snapshot(() => ++steps === 3 && model.setData("/", Buffer.from("after it was written")));
    expect((await load({ "snapshot.3": snapshot })).warnings).toEqual(warnings);
  });

  test("a snapshot that holds more than the log", async () => {
    const { zxid, warnings } = await load({ "snapshot.1": three.snapshot(), "log.1": three.log(1n, 2n) });
    expect([zxid, warnings]).toEqual([2n, [expect.stringContaining("up to 0x3, but the logs end at 0x2")]]);
  });

  // ZOOKEEPER-4689.
  test("a node whose ACL is lost is locked, not opened", async () => {
    const model = new ZooKeeperModel().add("/secret");
    let steps = 0;
    const lost = [{ perms: 31, scheme: "ip", id: "10.0.0.1" }];
    const snapshot = model.snapshot(
      () => ++steps === 2 && Object.assign(model.nodes.get("/secret") ?? {}, { acl: lost }),
    );
    const { tree, warnings } = await load({ "snapshot.1": snapshot });
    expect(treeState(tree).nodes["/secret"].acl).toEqual([{ perms: 0, scheme: "world", id: "anyone" }]);
    expect(warnings).toEqual([expect.stringMatching(/ACL that ZooKeeper lost.*: \/secret$/)]);
  });

  test("an ephemeral without a session is deleted, as ZooKeeper does at its start", async () => {
    const model = new ZooKeeperModel();
    model.session = 0x100000abcdef0001n;
    model.commit(() => model.create("/orphan", null, OPEN_ACL, model.session));
    const { tree, warnings } = await load({ "snapshot.1": model.snapshot() });
    expect(treeState(tree).nodes["/orphan"]).toBeUndefined();
    expect(warnings).toEqual([expect.stringMatching(/outlived their sessions.*: \/orphan$/)]);
  });
});

test("a TTL in the encoding of 3.5.3 is a TTL", async () => {
  const model = new ZooKeeperModel("3.5");
  model.commit(() => model.create("/ttl", null, OPEN_ACL, CONTAINER | 5000n));
  expect(treeState((await load({ "snapshot.1": model.snapshot() })).tree).nodes["/ttl"].owner).toBe(ttlOwner(5000));
});

test.each(Object.entries(packings))(
  "values larger than a read survive a snapshot%s and a log",
  async (suffix, pack) => {
    const model = new ZooKeeperModel("3.5");
    model.commit(() => model.create("/in-snapshot", Buffer.alloc(3_000_000, "abcdefg")));
    const snapshot = pack(model.snapshot());
    model.commit(() => model.create("/in-log", Buffer.alloc(3_000_000, "hijklmn"))).add("/after");
    const { tree } = await load({ [`snapshot.1${suffix}`]: snapshot, "log.1": model.log() });
    expect(treeState(tree)).toEqual(modelState(model));

    const written = Buffer.concat(Array.from(snapshotChunks(tree), (chunk) => Buffer.from(chunk)));
    expect(treeState((await load({ "snapshot.3": written })).tree)).toEqual(modelState(model));
  },
);
