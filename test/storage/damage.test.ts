import assert from "node:assert/strict";
import { describe, expect, test } from "vitest";
import { beginFrame, endFrame } from "../../src/contracts/frames.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { zxidOf } from "../../src/protocol/zxid.ts";
import { DamageError, listFiles } from "../../src/storage/files.ts";
import { SegmentReader } from "../../src/storage/segments.ts";
import { batchAfter, Rig } from "./rig.ts";

/** Where each record of a segment starts, after 0 for the header, and then where the last one ends. */
function borders(rig: Rig, path: string): number[] {
  const folder = rig.disk.folder("log");
  const file = listFiles(folder, "log").find(({ name }) => path.endsWith(name));
  const reader = new SegmentReader(folder, file);
  const offsets = [0, reader.offset];
  while (reader.nextRecord()) offsets.push(reader.offset);
  reader.close();
  return offsets;
}

/** Starts alone, and returns the damage that it refuses to start with. */
function refusal(rig: Rig): DamageError | undefined {
  try {
    rig.start();
    return undefined;
  } catch (error) {
    if (!(error.cause instanceof DamageError)) throw error;
    return error.cause;
  }
}

const HARMS = {
  "a flipped bit": (bytes: Buffer, at: number) => bytes.fill(bytes[at] ^ (1 << (at % 8)), at, at + 1),
  "a zeroed block": (bytes: Buffer, at: number) => bytes.fill(0, at, Math.min(bytes.length, at + 100)),
  "a lost end": (bytes: Buffer, at: number) => bytes.subarray(0, at),
};

/** A clone for each position at which the harm changes something, with the first and last byte that it changed. */
function* harmed(original: Rig, path: string, harm: (bytes: Buffer, at: number) => Buffer) {
  const sound = original.bytes(path);
  for (let at = 0; at < sound.length; at++) {
    const bytes = harm(Buffer.from(sound), at);
    const differs = (byte: number, index: number) => byte !== (bytes[index] ?? 0);
    const from = sound.findIndex(differs);
    if (from >= 0) yield { rig: original.clone().put(path, bytes), from, to: sound.findLastIndex(differs) };
  }
}

describe.each(Object.entries(HARMS))("%s at any position", (_, harm) => {
  test("of a log that was sealed is named by file and offset, unless nothing that is left vouches for it", () => {
    const original = new Rig(1, { preAllocBytes: 300 }).start().write(6).seal();
    const logs = original.paths(".log");
    expect(logs).toHaveLength(2);
    for (const path of logs) {
      const offsets = borders(original, path);
      const isNewest = path === logs[1];
      const [sealAt, end] = offsets.slice(-2);
      for (const { rig, from, to } of harmed(original, path, harm)) {
        const damage = refusal(rig);
        const recordAt = offsets.findLast((offset) => offset <= from);
        if (isNewest && recordAt > 0 && to >= sealAt && from < end) {
          // With the seal gone, it cannot be told from a write that a crash cut short.
          assert.equal(damage, undefined);
          assert.deepEqual(rig.history, original.history.slice(0, 4 + offsets.indexOf(recordAt) - 1));
        } else if (from >= end) assert.deepEqual(rig.history, original.history);
        else assert.deepEqual([`log/${damage?.file}`, damage?.offset], [path, recordAt]);
      }
    }
  });

  test("of any file of a server that was stopped loses nothing in silence", () => {
    const original = new Rig(1, { preAllocBytes: 300 }).start().install(zxidOf(1, 1), ["a", "b"]);
    original.write(2).snapshot().write(3).stop();
    const outcomes = new Set<string>();
    for (const path of original.paths()) {
      for (const { rig } of harmed(original, path, harm)) {
        const damage = refusal(rig);
        if (damage) assert(path.endsWith(damage.file), `${path}: ${damage.message}`);
        else assert.deepEqual(rig.machine.names, original.history);
        outcomes.add(`${path.split(".")[1]} ${damage ? "refused" : "started"}`);
      }
    }
    expect([...outcomes].sort()).toEqual(["log refused", "log started", "snapshot started", "state refused"]);
  });
});

test("any file that goes missing is named or made up for", () => {
  const original = new Rig().start().install(zxidOf(1, 1), ["a"]).write(12).stop();
  expect(original.paths()).toHaveLength(5);
  for (const path of original.paths()) expect(refusal(original.clone().put(path, undefined)), path).toBeDefined();
  original.start().snapshot().stop();
  for (const path of original.paths(".snapshot")) {
    expect(original.clone().put(path, undefined).start().history).toEqual(original.history);
  }
});

test("a server that refuses to start leaves its files as they are", () => {
  const rig = new Rig().start().write(3).stop();
  rig.flip(rig.paths(".log")[0], 60);
  rig.disk.beforeStep = ({ op, path }) => new Error(`${op} ${path}`);
  expect(() => rig.start()).toThrow(/^log\/zabra-1-0+\.log is damaged at offset 38: .*zabra recover/);
});

test("a torn write is cut off and kept, and what follows the hole in it never comes back", () => {
  const rig = new Rig(1, { preAllocBytes: 4096 }).start().write(1);
  const before = rig.history;
  for (const text of ["torn", "whole"]) rig.append(batchAfter(rig.store.last, text));
  rig.writeWithoutSync();
  const [path] = rig.paths(".log");
  const tornAt = borders(rig, path)[2];
  rig.flip(path, tornAt + 40).start();
  expect(rig.history).toEqual(before);
  expect(rig.bytes(`${path}.torn-at-${tornAt}`).toString()).toMatch(/torn.*whole/s);
  expect(rig.messages).toEqual([expect.stringContaining(`${path}.torn-at-${tornAt}`)]);

  // A record of the same length ends exactly where the whole one began.
  rig.write(1, "next").disk.powerLoss();
  expect(rig.start().history).toEqual([...before, "2=next"]);
});

test("a value that holds a copy of a later record does not make a torn write look like damage", () => {
  const settings = { preAllocBytes: 4096 };
  const longer = new Rig(1, settings).start().write(6).seal();
  const [path] = longer.paths(".log");
  const rig = new Rig(1, settings).start().write(1);
  rig.append(batchAfter(1n, longer.bytes(path).toString("latin1", 0, 600)));
  rig.writeWithoutSync();
  expect(rig.flip(path, borders(rig, path)[2]).start().history).toEqual(["1=value"]);
});

test("damage is found though the record that vouches for it lies far behind zeros, at any alignment", () => {
  for (let shift = -5; shift <= 1; shift++) {
    const rig = new Rig(1, { preAllocBytes: 2 ** 19 }).start();
    rig.append(batchAfter(0n, "x".repeat(2 ** 18 - 69 + shift)));
    rig.store.flush();
    const [path] = rig.settle().seal().paths(".log");
    const [, start, sealAt] = borders(rig, path);
    expect(sealAt - start).toBe(2 ** 18 + shift);
    expect(refusal(rig.put(path, rig.bytes(path).fill(0, start, sealAt)))?.offset).toBe(start);
  }
});

test("a last record that was written whole but is of an unknown kind is not cut off as torn", () => {
  const rig = new Rig().start().write(1);
  const out = new Writer();
  beginFrame(out, 4);
  const batch = batchAfter(1n, "from a later release");
  rig.append({ ...batch, bytes: endFrame(out.raw(batch.bytes.subarray(9)), 0).written() });
  rig.store.flush();
  expect(refusal(rig.settle())?.offset).toBe(borders(rig, rig.paths(".log")[0])[2]);
});

test.each([".state", ".log", ".snapshot"])("a %s file of a newer format is refused, not repaired", (ending) => {
  const rig = new Rig().start().write(7).snapshot().stop();
  const path = rig.paths(ending).at(-1);
  const bytes = rig.bytes(path);
  const header = new Writer().raw(bytes.subarray(0, 4 + bytes.readInt32BE(0)));
  header.view.setInt32(13 + header.view.getInt32(9), 2);
  endFrame(header, 0).written().copy(bytes);
  rig.put(path, bytes).disk.beforeStep = ({ op }) => new Error(op);
  expect(() => rig.start({ hasPeers: true })).toThrow(`${path} has format version 2`);
});
