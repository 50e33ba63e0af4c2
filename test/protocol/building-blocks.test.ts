import assert from "node:assert/strict";
import { describe, expect, test } from "vitest";
import { Queue } from "../../src/base/queue.ts";
import { TurnBudget } from "../../src/base/turn-budget.ts";
import { isQuorum, type Membership } from "../../src/contracts/membership.ts";
import { Op } from "../../src/protocol/codes.ts";
import { copyBytes, MalformedError, Reader, viewOf, Writer } from "../../src/protocol/jute.ts";
import { operationOf } from "../../src/protocol/operations.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { OPEN_ACL_BYTES } from "../../src/tree/acls.ts";
import { copyAndHash, hashBytes } from "../../src/tree/hash.ts";
import { WriteRequest } from "../../src/tree/write-requests.ts";
import { inPieces } from "../support/garble.ts";
import { Random } from "../support/random.ts";

describe("the splitter", () => {
  test("gives the same frames however the stream is cut and whenever it is asked, and they never change", () => {
    for (let seed = 0; seed < 60; seed++) {
      const random = new Random(seed);
      const frames = random.some(12, () => random.bytes(random.pick([0, 1, 3, 4, 5, 60, seed % 10 ? 9 : 1500])));
      const stream = frames.reduce((out, frame) => out.buffer(frame), new Writer()).written();
      const splitter = new Splitter(1500);
      const found: Buffer[] = [];
      let buffered = 0;
      const take = () => {
        const frame = random.chance(50) ? splitter.next() : splitter.peek() && splitter.next();
        if (frame) buffered -= 4 + found[found.push(frame.bytes.subarray(frame.offset, frame.end)) - 1].length;
        assert.equal(splitter.buffered, buffered);
        return frame;
      };
      const eagerness = random.pick([0, 30, 90]);
      for (const piece of inPieces(random, stream)) {
        splitter.push(piece);
        buffered += piece.length;
        while (random.chance(eagerness) && take());
      }
      while (take());
      assert.deepEqual(found, frames);
    }
  });

  test.each([-1, -(2 ** 31), 101, 2 ** 31 - 1])("refuses a length of %i before its bytes come", (length) => {
    const splitter = new Splitter(100);
    splitter.push(new Writer().int(length).written());
    expect(() => splitter.peek()).toThrow(MalformedError);
  });

  test("lets go of a frame that was taken", () => {
    const splitter = new Splitter(100);
    splitter.push(new Writer().string("frame").written());
    while (splitter.next());
    expect(Object(splitter).reader.bytes).toHaveLength(0);
  });
});

test("a copy of any length, from and to any offset, changes just those bytes, and hashes as they do", () => {
  const random = new Random(1);
  const source = random.bytes(300);
  for (let length = 0; length < 260; length++) {
    const [start, at] = [random.below(20), random.below(20)];
    const [expected, copied, hashed] = [0, 0, 0].map(() => Buffer.alloc(300, 0xee));
    source.copy(expected, at, start, start + length);
    copyBytes(viewOf(source), start, viewOf(copied), at, length);
    const hash = copyAndHash(viewOf(source), start, viewOf(hashed), at, length);
    assert.deepEqual([copied, hashed, hash], [expected, expected, hashBytes(0, viewOf(source), start, length)]);
  }
});

test("a queue behaves as an array does, across its compactions", () => {
  const random = new Random(1);
  const queue = new Queue<number>();
  const array: number[] = [];
  for (let round = 0; round < 60; round++) {
    for (let count = random.below(1500); count > 0; count--) queue.push(array[array.push(round * 2000 + count) - 1]);
    for (let count = random.below(1500); count > 0; count--) assert.equal(queue.shift(), array.shift());
    assert.equal(queue.pop(), array.pop());
    assert.deepEqual(
      [queue.length, queue.at(-1), queue.at(array.length), ...queue],
      [array.length, undefined, undefined, ...array],
    );
  }
});

test("quorums are those of a naive count, and any two of them meet", () => {
  for (let seed = 0; seed < 150; seed++) {
    const random = new Random(seed);
    const ids = [...Array(1 + random.below(7)).keys()];
    const voters = ids.filter((id) => id === 0 || random.chance(80));
    const groups = new Map<number, number[]>();
    const weights = new Map<number, number>();
    for (const id of seed % 3 === 0 ? [] : voters) {
      const group = random.below(3);
      groups.set(group, [...(groups.get(group) ?? []), id]);
      if (random.chance(50)) weights.set(id, random.below(4));
    }
    const members = ids.map((id) => ({ id, role: voters.includes(id) ? "participant" : "observer", addresses: [] }));
    const membership = { version: 0n, members, groups, weights } as Membership;

    // A vote is listed once for each unit of its weight.
    const ballots = [...(groups.size > 0 ? groups.values() : [voters])]
      .map((group) => group.flatMap((id) => Array(weights.get(id) ?? 1).fill(id)))
      .filter((group) => group.length > 0);
    const most = <T>(items: T[], test: (item: T) => boolean) => items.filter(test).length > items.length / 2;
    const quorums = [...Array(2 ** ids.length).keys()].filter((set) => {
      const has = (id: number) => (set & (1 << id)) !== 0;
      assert.equal(
        isQuorum(membership, has),
        most(ballots, (group) => most(group, has)),
        `seed ${seed}`,
      );
      return isQuorum(membership, has);
    });
    assert(
      quorums.every((one) => quorums.every((other) => one & other)),
      `seed ${seed}`,
    );
  }
});

test("a budget's short first slice doubles while it is used up, and is short again after a turn that leaves some", () => {
  let now = 0;
  const deferred = [];
  const budget = new TurnBudget({ now: () => now, defer: (task) => deferred.push(task) }, 1);
  const turn = (work: number) => {
    const start = now;
    while (!budget.isSpent && now - start < work) now++;
    deferred.pop()();
    return now - start;
  };
  expect([99, 99, 99, 99, 99, 99, 3, 99].map(turn)).toEqual([1, 2, 4, 8, 10, 10, 3, 1]);
});

test("an ACL that differs from the open one in any byte is not taken for it", () => {
  const aclOf = (bytes: Buffer) => {
    try {
      return new WriteRequest(Op.setACL, new Reader(new Writer().string("/").raw(bytes).int(0).written())).acl;
    } catch (error) {
      expect(error).toBeInstanceOf(MalformedError);
    }
  };
  expect(aclOf(OPEN_ACL_BYTES)).toBe(OPEN_ACL);
  for (const [at, byte] of OPEN_ACL_BYTES.entries()) {
    expect(aclOf(Buffer.from(OPEN_ACL_BYTES).fill(byte ^ 1, at, at + 1))).not.toEqual(OPEN_ACL);
  }
});

test("each opcode finds its operation, and any other number an internal one", () => {
  const names = new Map<number, string>(Object.entries(Op).map(([name, code]) => [code, name]));
  const near = Array.from({ length: 1200 }, (_, index) => index - 200);
  for (const code of [...names.keys(), ...near, -(2 ** 31), 2 ** 31 - 1]) {
    expect(operationOf(code)).toMatchObject(names.has(code) ? { name: names.get(code), code } : { kind: "internal" });
  }
});
