import assert from "node:assert/strict";
import { expect, test } from "vitest";
import { beginFrame, endFrame, FRAME_HEADER_BYTES } from "../../src/contracts/frames.ts";
import { MalformedError, Writer } from "../../src/protocol/jute.ts";
import { zxidOf } from "../../src/protocol/zxid.ts";
import { DamageError } from "../../src/storage/files.ts";
import { encodeRecordHeader, encodeSegmentHeader } from "../../src/storage/segments.ts";
import { EFFORT } from "../support/effort.ts";
import { garble } from "../support/garble.ts";
import { Random } from "../support/random.ts";
import { capture, everythingIn, load } from "../tree/bench.ts";
import { Workload } from "../tree/workload.ts";
import { batchAfter, epochAfter, Rig } from "./rig.ts";

const ROUNDS = 200 * EFFORT;

/** Garbles a frame's type and payload, and gives it the right length and checksum. */
function garbledFrame(random: Random, frame: Buffer): Buffer {
  const out = new Writer();
  beginFrame(out, random.chance(10) ? random.below(5) : frame[FRAME_HEADER_BYTES - 1]);
  return endFrame(out.raw(garble(random, frame.subarray(FRAME_HEADER_BYTES))), 0).written();
}

/** Anything but a start, damage or a refused version is thrown on. */
function outcomeOfStart(rig: Rig): string {
  try {
    rig.start().write(1).stop().start();
    return "started";
  } catch (error) {
    if (error.cause instanceof DamageError) return "damaged";
    if (/has format version/.test(error.message)) return "unknown version";
    throw error;
  }
}

test("garbled files, with bad checksums or good ones, are refused by name or leave a store that works", () => {
  const original = new Rig().start().install(zxidOf(1, 1), ["a"]).write(7).snapshot().write(2).stop();
  const outcomes = new Set<string>();
  for (let seed = 0; seed < ROUNDS; seed++) {
    const random = new Random(seed);
    const path = random.pick(original.paths());
    const sound = original.bytes(path);
    const headerEnd = 4 + sound.readInt32BE(0);
    const checksumsAreGood = random.chance(50);
    const bytes = checksumsAreGood
      ? Buffer.concat([garbledFrame(random, sound.subarray(0, headerEnd)), sound.subarray(headerEnd)])
      : garble(random, sound);
    const rig = original.clone().put(path, bytes);
    const outcome = outcomeOfStart(rig);
    if (outcome === "started" && !checksumsAreGood) assert.deepEqual(rig.history.slice(0, -1), original.history);
    outcomes.add(outcome);
  }
  expect(outcomes).toEqual(new Set(["started", "damaged", "unknown version"]));
});

test("log records with good checksums around garbage are refused by name or leave a store that works", () => {
  const original = new Rig().start().stop();
  const batches = [batchAfter(0n, "a"), epochAfter(1n), undefined, batchAfter(zxidOf(1, 0), "b")];
  const outcomes = new Set<string>();
  for (let seed = 0; seed < ROUNDS; seed++) {
    const random = new Random(seed);
    const out = new Writer().raw(encodeSegmentHeader(0n, seed));
    for (const sound of batches) {
      const batch = sound && random.chance(30) ? { ...sound, bytes: garbledFrame(random, sound.bytes) } : sound;
      const commit = random.chance(10) ? random.pick([-1n, 2n, 2n ** 63n - 1n]) : (sound?.previous ?? 0n);
      const durableOffset = random.chance(10) ? random.pick([0, 2 ** 32 - 1]) : out.length;
      out.raw(encodeRecordHeader(seed, { offset: out.length, durableOffset, commit, batch }));
      if (batch) out.raw(batch.bytes);
    }
    const rig = original.clone().put(original.paths(".log")[0], out.written());
    outcomes.add(outcomeOfStart(rig));
    assert(!rig.paths().some((path) => path.includes("torn")), `seed ${seed}: a whole record was taken for torn`);
  }
  expect(outcomes).toEqual(new Set(["started", "damaged"]));
});

test("garbled snapshot chunks are malformed, or give a tree with the same nodes", () => {
  const { tree } = new Workload(1).run(40).bench.drain();
  const [chunk] = capture(tree);
  const paths = new Set(everythingIn(tree).nodes.keys());
  const faults = new Set<string>();
  for (let seed = 0; seed < ROUNDS * 4; seed++) {
    try {
      const loaded = load([garble(new Random(seed), chunk)]);
      assert.deepEqual(new Set(everythingIn(loaded).nodes.keys()), paths, `seed ${seed}`);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      faults.add(error.message);
    }
  }
  expect([...faults]).toEqual(expect.arrayContaining(["a node has the wrong name or parent", "a slot is impossible"]));
});
