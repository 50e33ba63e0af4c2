import { describe, expect, test } from "vitest";
import { zxidOf } from "../../src/protocol/zxid.ts";
import { batchAfter, epochAfter, headAt, ListMachine, nameOf, Rig } from "./rig.ts";

const EIO = new Error("EIO: i/o error");

describe("a failing disk", () => {
  test.each(["write", "sync"])("a failed %s is never acknowledged or retried, and stops the server", (failing) => {
    const rig = new Rig().start().write(1);
    const steps: string[] = [];
    rig.disk.beforeStep = ({ op }) => (steps.push(op) && op === failing ? EIO : undefined);
    expect(() => rig.write(1)).toThrow(EIO);
    rig.append(batchAfter(rig.store.last, "later"));
    rig.store.flush();
    expect(rig.settle().store.durable).toBe(1n);
    expect(steps.indexOf(failing)).toBe(steps.length - 1);
  });

  test.each([
    ["a record", 1],
    ["a segment's header", 5],
  ])("after a failed fsync, %s that only the page cache holds is written again", (_, count) => {
    const rig = new Rig().start().write(count);
    const isNew = (path: string) => count === 1 || path.endsWith("5.log");
    rig.disk.beforeStep = ({ op, path }) => (op === "sync" && isNew(path) ? EIO : undefined);
    expect(() => rig.write(1)).toThrow(EIO);
    rig.disk.beforeStep = () => undefined;
    const { history } = rig.start().write(1);
    rig.disk.powerLoss(0);
    expect(rig.start().history).toEqual(history);
  });
});

describe("the log", () => {
  test("one fsync covers all batches that wait", () => {
    const rig = new Rig(1, { preAllocBytes: 2 ** 16 }).start();
    for (let count = 0; count < 50; count++) {
      rig.append(batchAfter(rig.store.last, "value"));
      rig.store.flush();
    }
    expect(rig.settle().store).toMatchObject({ durable: 50n, unsyncedBytes: 0, fsyncs: { count: 2 } });
  });

  test("a segment is preallocated while it is in use, and ends with its seal after a shutdown", () => {
    const rig = new Rig().start().write(1);
    const [path] = rig.paths(".log");
    expect([rig.bytes(path).length, rig.stop().bytes(path).length, rig.start().bytes(path).length]).toEqual([
      400, 140, 400,
    ]);
  });

  test.each([
    [100, true],
    [16_000, false],
  ])("writes of %i bytes take zeros along: %s", (bytes, takesZeros) => {
    const rig = new Rig(1, { preAllocBytes: 2 ** 20 }).start();
    const before = rig.disk.writtenBytes;
    rig.write(10, "x".repeat(bytes));
    const zeroBytes = rig.disk.writtenBytes - before - 10 * bytes;
    expect(zeroBytes > 100_000).toBe(takesZeros);
  });

  test("an fsync begun before a TRUNC vouches for nothing appended after it", () => {
    const rig = new Rig().start().write(1);
    const told: bigint[] = [];
    rig.store.onDurable = () => told.push(rig.store.durable);
    rig.append(epochAfter(1n, 9));
    rig.store.flush();
    rig.truncate(0);
    rig.append(epochAfter(1n, 2));
    rig.settle();
    expect(told).toEqual([1n, zxidOf(2, 0)]);
  });

  test("a gap, and a TRUNC below the commit point, are refused", () => {
    const { store } = new Rig().start().write(3);
    expect(() => store.append(batchAfter(4n, "gap"))).toThrow("does not continue");
    expect(() => store.truncate(2n)).toThrow("above the commit point");
  });

  test("a restart applies what was committed and hands back the rest, also after a TRUNC took the record of it", () => {
    const rig = new Rig().start();
    for (const text of ["a", "b"]) rig.append(batchAfter(rig.store.last, text));
    rig.commit(1);
    rig.append(batchAfter(2n, "c"));
    rig.truncate(1);
    rig.settle().disk.powerLoss(0);
    expect([rig.start().machine.names, rig.tail.map(nameOf)]).toEqual([["1=a"], ["2=b"]]);
  });

  test.each([0, 1, 12])("a last segment with %i bytes of header is dropped, but is damage in mid-history", (length) => {
    const rig = new Rig().start().write(10).stop();
    const logs = rig.paths(".log");
    const stub = rig.bytes(logs[0]).subarray(0, length);
    expect(() => rig.clone().put(logs[1], stub).start()).toThrow(`${logs[1]} is damaged at offset 0`);
    rig.start().write(2).stop();
    const { history } = rig;
    expect(rig.put("log/zabra-1-000000000000000c.log", stub).start().history).toEqual(history);
  });

  test("a crash while creating the segment that follows the newest snapshot needs no repair", () => {
    const rig = new Rig().start().write(5).snapshot();
    const { history } = rig;
    expect(rig.put("log/zabra-1-0000000000000005.log", Buffer.alloc(0)).start().history).toEqual(history);
  });

  test("is read from any batch on, in slices, across segments and restarts", () => {
    const rig = new Rig(1, { preAllocBytes: 700_000 }).start().write(16, "x".repeat(100_000)).seal();
    for (const restart of [false, true]) {
      if (restart) rig.snapshot().start();
      for (let after = 0; after <= 16; after++) {
        expect(rig.readAll(BigInt(after))?.map(({ last }) => Number(last))).toEqual(
          [...Array(17).keys()].slice(after + 1),
        );
      }
    }
    expect(rig.read({ after: 0n })).toHaveLength(2);
    expect(rig.messages).toEqual([]);
  });

  test("a reader that is set back, or reads across a TRUNC, sees today's history and no damage", () => {
    const rig = new Rig().start().write(2);
    for (let count = 0; count < 6; count++) {
      rig.append(batchAfter(rig.store.last, "doomed"));
      rig.store.flush();
      rig.settle();
    }
    const cursor = { after: 0n };
    expect(rig.read(cursor)).toHaveLength(5);
    cursor.after = 1n;
    expect(rig.read(cursor)).toHaveLength(4);
    rig.truncate(0);
    rig.append(epochAfter(2n));
    const seen: bigint[] = [];
    do rig.store.read({ after: 2n }, 2 ** 18, (batches) => seen.push(...batches.map(({ last }) => last)));
    while (rig.store.durable !== zxidOf(1, 0) && rig.step());
    rig.settle();
    expect(new Set(seen)).toEqual(new Set([zxidOf(1, 0)]));
    expect(rig.messages).toEqual([]);
  });
});

describe("damage in an ensemble", () => {
  test.each([".log", ".state"])("a server with a damaged %s file has no vote, across restarts too", (ending) => {
    const rig = new Rig().start().write(3);
    rig.store.save({ dataState: "intact" });
    rig.stop().flip(rig.paths(ending)[0], 30);
    for (let restart = 0; restart < 2; restart++) {
      expect(rig.start({ hasPeers: true }).store.persistent.dataState).toBe("damaged");
      rig.disk.powerLoss(0);
    }
    expect(rig.messages[0]).toMatch(/is damaged at offset 0.*no vote/);
  });

  test("a leader's snapshot repairs it, and the damaged file is kept", () => {
    const rig = new Rig().start().write(8).stop();
    const [path] = rig.paths(".log");
    rig.flip(path, 200).start({ hasPeers: true }).install(9n, ["sent"]).write(1).disk.powerLoss(0);
    expect(rig.start().history).toEqual(["sent", "a=value"]);
    expect(rig.paths().filter((name) => name.includes("zabra-1-"))).toEqual([`${path}.damaged`]);
  });

  test("a repair that is cut short does not make the server forget how far its log had reached", () => {
    const original = new Rig().start().write(3).stop();
    const [path] = original.paths(".log");
    const rig = original.clone().put(path, original.bytes(path).subarray(0, 112)).start({ hasPeers: true });
    for (const acceptedEpoch of [1, 2]) rig.store.save({ acceptedEpoch });
    rig.disk.beforeStep = ({ path }) => (path.includes("incoming") && rig.machine.zxid === 9n ? EIO : undefined);
    expect(() => rig.install(9n, ["sent"]).settle()).toThrow(EIO);
    expect(() => rig.start()).toThrow("it had reached 0x3");
  });

  test("damage found while feeding a learner is not passed on, and a new snapshot takes its place", () => {
    const rig = new Rig().start().write(8).snapshot().write(1);
    rig.flip(rig.paths(".log")[0], 200).flip(rig.paths(".snapshot")[0], 70);
    expect(rig.sendSnapshot(new ListMachine())).toBe(false);
    expect(rig.readAll(0n)).toBeUndefined();
    expect(rig.messages).toEqual([
      expect.stringMatching(/snapshot is damaged/),
      expect.stringMatching(/log is damaged/),
    ]);
    expect(rig.store.snapshots.isDue).toBe(true);

    const learner = new ListMachine();
    expect(rig.snapshot().sendSnapshot(learner)).toBe(true);
    expect(learner.names).toEqual(rig.history);
  });
});

describe("snapshots", () => {
  test("a log that does not start at the beginning is never replayed without its snapshot", () => {
    const rig = new Rig().start().write(8).snapshot().write(8).snapshot().stop();
    for (const path of rig.paths(".snapshot")) rig.put(path, undefined);
    expect(() => rig.start()).toThrow("the log after zxid 0x0 is missing");
  });

  test("purging counts sound snapshots only, and keeps the log for the oldest of them", () => {
    const rig = new Rig(1, { snapRetainCount: 3 }).start();
    for (let count = 0; count < 3; count++) rig.write(6).snapshot();
    const [oldest, broken, newer] = rig.stop().paths(".snapshot");
    rig.flip(broken, 70).start().write(6).snapshot().stop();
    const newest = rig.paths(".snapshot")[2];
    expect(rig.paths().filter((path) => path.includes("snapshot"))).toEqual([
      oldest,
      `${broken}.damaged`,
      newer,
      newest,
    ]);
    const { history } = rig;
    expect(rig.flip(newer, 70).flip(newest, 70).start().history).toEqual(history);
  });

  test.each([
    [{}, 2, 1],
    [{ logRetainBytes: 2000 }, 2, 5],
    [{ purge: false }, 10, 10],
  ])("with %o, %i snapshots and %i segments stay", (settings, snapshots, segments) => {
    const rig = new Rig(1, settings).start();
    for (let count = 0; count < 10; count++) rig.write(5).snapshot();
    expect([rig.paths(".snapshot").length, rig.paths(".log").length]).toEqual([snapshots, segments]);
  });

  test("a snapshot is published only once the log is durable through it", () => {
    for (let seed = 0; seed < 20; seed++) {
      const rig = new Rig(seed).start().write(5);
      rig.append(batchAfter(5n, "committed by the others"));
      rig.commit();
      rig.beginSnapshot();
      while (rig.paths(".snapshot").length === 0) rig.step();
      expect(rig.store.durable).toBe(6n);
    }
  });

  test("learners that wait for a snapshot cause only one", () => {
    const rig = new Rig().start().write(20);
    expect(rig.openSnapshot()).toBeUndefined();
    expect(rig.store.snapshots.isDue).toBe(true);
    expect(rig.beginSnapshot().openSnapshot()).toBeUndefined();
    expect(rig.settle().store.snapshots.isDue).toBe(false);
  });

  test("a snapshot that is abandoned, or under way at shutdown, leaves nothing behind", () => {
    const rig = new Rig().start().write(20);
    const incoming = rig.store.receiveSnapshot(headAt(99n));
    incoming.write(Buffer.alloc(9 * 2 ** 20));
    incoming.abandon();
    rig.beginSnapshot().stop();
    expect([rig.paths(".tmp"), rig.paths(".snapshot"), rig.disk.openFiles]).toEqual([[], [], 0]);
  });
});
