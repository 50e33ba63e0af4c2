import { describe, expect, test } from "vitest";
import type { Batch } from "../../src/contracts/batch.ts";
import { batchAfter, epochAfter, headAt, ListMachine, nameOf, Rig } from "./rig.ts";

const MIB = 2 ** 20;

describe("fsync.warningthresholdms", () => {
  function writeTaking(rig: Rig, ms: number): void {
    rig.append(batchAfter(rig.store.last, "value"));
    rig.store.flush();
    rig.advance(ms);
  }

  test("an fsync that takes longer is counted, and warned of at a bounded rate", () => {
    const rig = new Rig(1, { preAllocBytes: MIB }).start();
    writeTaking(rig, 1000);
    expect(rig.messages).toEqual([]);
    for (let count = 0; count < 6; count++) writeTaking(rig, 1001);
    expect(rig.store.fsyncs.slowCount).toBe(6);
    expect(rig.messages).toEqual([
      expect.stringMatching(/^fsync-ing the write ahead log in log took 1001ms.*\(1000\)/),
      expect.stringContaining("and 4 more"),
    ]);
  });
});

describe("while the disk hangs", () => {
  test("a snapshot takes one chunk from the tree, and no turns", () => {
    const rig = new Rig().start().write(1);
    let taken = 0;
    rig.store.takeSnapshot(headAt(1n), { next: () => (taken++ < 50 ? Buffer.from("1=value") : undefined), close() {} });
    expect([rig.settleWithoutDisk(), taken]).toEqual([0, 1]);
    expect(rig.settle().paths(".snapshot")).toHaveLength(1);
  });

  test("a replay that is asked for during a snapshot ends once the disk goes on", () => {
    const rig = new Rig().start().write(3).beginSnapshot();
    rig.onBlockingCall = () => {};
    const machine = new ListMachine();
    rig.awaited((done) => rig.store.replay(machine, done));
    expect(machine.names).toEqual(rig.history);
  });

  test("a read of what is not on disk yet takes no turns, and ends when that is", () => {
    const rig = new Rig().start().write(1);
    rig.append(batchAfter(1n, "late"));
    rig.store.flush();
    const read: Batch[][] = [];
    rig.store.read({ after: 1n }, MIB, (batches) => read.push(batches));
    expect([rig.settleWithoutDisk(), read]).toEqual([0, []]);
    rig.settle();
    expect(read.flat().map(nameOf)).toEqual(["2=late"]);
  });

  test("an incoming snapshot blocks nothing, says when it has been written, and arrives whole", () => {
    const rig = new Rig().start();
    const incoming = rig.store.receiveSnapshot(headAt(9n));
    rig.settle();
    const names = Array.from({ length: 20 }, (_, index) => String(index % 10).repeat(MIB));
    for (const name of names) incoming.write(Buffer.from(name));
    const backlogs: number[] = [];
    incoming.whenWritten(() => backlogs.push(incoming.backlog));
    expect([rig.settleWithoutDisk(), backlogs]).toEqual([0, []]);
    rig.settle();
    expect(backlogs).toEqual([0]);
    incoming.install();
    rig.settle().disk.powerLoss(0);
    expect(rig.start().history.join() === names.join()).toBe(true);
  });
});

describe("a read that is overtaken at any point", () => {
  const SEEDS = [...Array(30).keys()];

  /** Starts the read somewhere in the course of the work that is under way. */
  function readMeanwhile(rig: Rig, after: bigint, overtake: () => void): string[] | undefined {
    const results: (Batch[] | undefined)[] = [];
    rig.store.read({ after }, MIB, (batches) => results.push(batches));
    rig.random.some(3, () => rig.step());
    const isDone = results.length > 0;
    overtake();
    rig.settle();
    expect([results.length, rig.messages, rig.disk.openFiles]).toEqual([1, [], 1]);
    return isDone ? [] : results[0]?.map(nameOf);
  }

  test("by a TRUNC gives nothing of the history that was cut", () => {
    for (const seed of SEEDS) {
      const rig = new Rig(seed).start().write(2);
      for (let count = 0; count < 8; count++) {
        rig.append(batchAfter(rig.store.last, "doomed"));
        rig.store.flush();
        rig.settle();
      }
      const read = readMeanwhile(rig, BigInt(2 + (seed % 7)), () => {
        rig.truncate(0);
        rig.append(epochAfter(2n));
      });
      expect(read).toEqual([]);
    }
  });

  test("by a leader's snapshot gives nothing of the history that was replaced", () => {
    for (const seed of SEEDS) {
      const rig = new Rig(seed).start().write(8);
      expect(readMeanwhile(rig, 1n, () => rig.install(99n, ["sent"]))).toEqual([]);
    }
  });

  test("by a purge is no failure, though its file is gone", () => {
    for (const seed of SEEDS) {
      const rig = new Rig(seed, { snapRetainCount: 1 }).start().write(6).snapshot().write(12).beginSnapshot();
      let open = 0;
      do {
        open += 2;
        rig.store.read({ after: 6n }, MIB, () => open--);
        rig.store.openSnapshot((snapshot) => {
          open--;
          snapshot?.close();
        });
        rig.random.some(40, () => rig.step());
      } while (rig.store.logStart <= 6n);
      expect([rig.settle().messages, open, rig.disk.openFiles]).toEqual([[], 0, 1]);
    }
  });
});

test("a snapshot that is closed while a chunk is being read calls nothing", () => {
  const rig = new Rig().start().write(1, "x".repeat(100_000)).snapshot();
  const outgoing = rig.openSnapshot();
  const machine = new ListMachine();
  outgoing.feed(machine.load(outgoing.head), () => expect.unreachable());
  outgoing.close();
  expect([rig.settle().messages, machine.names]).toEqual([[], []]);
});
