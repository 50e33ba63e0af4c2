import assert from "node:assert/strict";
import { expect, test } from "vitest";
import { zxidOf } from "../../src/protocol/zxid.ts";
import { EFFORT } from "../support/effort.ts";
import type { DiskStep } from "../support/fake-disk.ts";
import { batchAfter, epochAfter, Rig } from "./rig.ts";

const FAULTS = ["is killed", "loses power", "gets an I/O error"] as const;
type Fault = (typeof FAULTS)[number];
const STRUCK = new Error("EIO: i/o error");

/**
 * Asks random things of a store, and keeps each state that they lead through. Since all reaches the disk in order, a
 * restart must find one of those states, and none older than the last that the store had vouched for.
 */
class Story {
  readonly steps: DiskStep[] = [];
  readonly done = new Set<string>();
  private readonly rig: Rig;
  private states = [JSON.stringify([[], 0])];
  private vouched = 0;
  private readonly stateAt = new Map<bigint, number>();

  private committed = new Set<string>();
  private epoch = 0;
  private values = 0;

  constructor(seed: number) {
    this.rig = new Rig(seed, { snapCount: 3, snapSizeLimitBytes: 200, snapRetainCount: 1 + ((seed + 1) % 2) });
  }

  /** Starts the store, uses it and stops it. Returns whether the fault came first. */
  live(actions: number, fault?: Fault, atStep = 0): boolean {
    const { rig } = this;
    let count = 0;
    rig.disk.beforeStep = (step) => {
      this.steps.push(step);
      if (!fault || count++ !== atStep) return undefined;
      if (fault === "gets an I/O error") return STRUCK;
      throw STRUCK;
    };
    try {
      this.restart();
      for (let action = 0; action < actions; action++) this.act();
      rig.stop();
      this.vouched = this.states.length - 1;
      assert.equal(rig.disk.openFiles, 0);
    } catch (error) {
      if (error !== STRUCK) throw error;
      if (fault === "loses power") rig.disk.powerLoss();
      return true;
    }
    rig.disk.powerLoss();
    return false;
  }

  anyFault(): [Fault, number] {
    return [this.rig.random.pick(FAULTS), this.rig.random.below(30)];
  }

  private restart(): void {
    const { rig } = this;
    const { store } = rig.start();
    const found = this.describe();
    assert(
      this.states.includes(found, this.vouched),
      `${found} is none of\n${this.states.slice(this.vouched).join("\n")}`,
    );
    for (const name of rig.machine.names) assert(this.committed.has(name), `${name} was applied, but not committed`);
    assert.equal(rig.readAll(store.logStart)?.at(-1)?.last ?? store.logStart, store.last);
    assert.deepEqual(rig.paths(".tmp"), []);

    // The server votes with what it has found, so that must now be on disk.
    this.states = [];
    this.stateAt.clear();
    this.vouched = 0;
    this.reached();
    store.onDurable = () => this.vouch(this.stateAt.get(store.durable));
  }

  private act(): void {
    const { rig } = this;
    const { random, store, tail } = rig;
    random.weighted<unknown>(
      [8, () => this.append()],
      [4, () => store.flush()],
      [8, () => random.some(8, () => rig.step())],
      [2, () => rig.settle().seal()],
      [4, () => this.commit(random.below(tail.length + 1))],
      [2, () => tail.length > 0 && this.truncate(random.below(tail.length))],
      [1, () => this.promise()],
      [5, () => store.snapshots.isDue && rig.beginSnapshot()],
      [1, () => random.chance(50) && this.install()],
    );
  }

  private append(): void {
    const { random, store } = this.rig;
    do {
      // A value may end in zeros, or look like a record.
      const filler = random.pick(["x", "\0", "ZREC"]).repeat(random.below(40));
      this.rig.append(batchAfter(store.last, `${++this.values}${filler}`));
      this.reached();
    } while (random.chance(30));
  }

  private commit(count: number): void {
    this.rig.commit(count);
    for (const name of this.rig.machine.names) this.committed.add(name);
  }

  private truncate(kept: number): void {
    const { rig } = this;
    const { history, tail } = rig;
    // A cut that spans segments may stop part of the way.
    for (let cut = 1; cut < tail.length - kept; cut++) this.states.push(this.describe(history.slice(0, -cut)));
    for (const batch of tail.slice(kept)) this.stateAt.delete(batch.last);
    rig.truncate(kept);
    this.reached();
    rig.append(epochAfter(rig.store.last, ++this.epoch));
    this.reached();
    this.done.add("truncate");
  }

  private promise(): void {
    this.rig.store.save({ acceptedEpoch: ++this.epoch });
    const state = this.states.push(this.describe()) - 1;
    this.rig.store.whenFlushed(() => this.vouch(state));
  }

  private install(): void {
    const names = Array.from({ length: 10 }, () => `sent ${++this.values}`);
    for (const name of names) this.committed.add(name);
    this.stateAt.clear();
    this.rig.install(zxidOf(++this.epoch, 7), names);
    this.reached();
    this.done.add("install");
  }

  private vouch(state: number | undefined): void {
    assert(state !== undefined, "a zxid that is not in the history was called durable");
    this.vouched = Math.max(this.vouched, state);
  }

  private reached(): void {
    this.stateAt.set(this.rig.store.last, this.states.push(this.describe()) - 1);
  }

  private describe(history = this.rig.history): string {
    return JSON.stringify([history, this.rig.store.persistent.acceptedEpoch]);
  }
}

const ACTIONS = 70;

test.each(FAULTS)(
  "a store that %s at any step, and again while it recovers, keeps all that it vouched for",
  (fault) => {
    const reached = new Set<string>();
    for (let seed = 1; seed <= EFFORT; seed++) {
      const clean = new Story(seed);
      clean.live(ACTIONS);
      for (const [step, { op, path }] of clean.steps.entries()) {
        const story = new Story(seed);
        try {
          assert(story.live(ACTIONS, fault, step), "the fault did not stop the store");
          story.live(8, ...story.anyFault());
          story.live(3);
          story.live(0);
        } catch (cause) {
          throw new Error(`seed ${seed}, step ${step}: ${op} ${path}`, { cause });
        }
        for (const event of [...clean.done, `${op} ${path.split(/[./]/).at(-1)}`]) reached.add(event);
      }
    }
    const rare = [
      "truncate",
      "install",
      "create log",
      "remove log",
      "rename snapshot",
      "remove snapshot",
      "rename state",
    ];
    expect([...reached]).toEqual(expect.arrayContaining(rare));
  },
);

test.each(FAULTS)("a store that %s at any step of recovering from a crash starts the next time", (fault) => {
  for (let seed = 1; seed <= EFFORT * 6; seed++) {
    for (let step = 0, struck = true; struck; step++) {
      const story = new Story(seed);
      story.live(30, FAULTS[seed % FAULTS.length], (seed * 7) % 60);
      struck = story.live(0, fault, step);
      story.live(2);
      story.live(0);
    }
  }
});
