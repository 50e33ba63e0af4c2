import type { Host, Network } from "../../src/contracts/host.ts";
import { FakeDisk } from "./fake-disk.ts";
import { Random } from "./random.ts";

const SILENT: Network = {
  dial: () => ({ address: "127.0.0.1", port: 0, send: () => true, pause() {}, resume() {}, end() {}, destroy() {} }),
};

/** One machine, with the folders "data" and "log", on which nothing happens until the test says so. */
export class FakeHost {
  readonly random: Random;
  readonly disk: FakeDisk;
  /** Warnings and errors. */
  readonly messages: string[] = [];
  onBlockingCall: (path: string) => void = () => {};
  now = 0;
  longSteps = 0;
  private deferred: (() => void)[] = [];
  private diskWork: (() => void)[] = [];
  private readonly timers = new Set<{ ms: number; dueAt: number; task: () => void }>();

  constructor(seed: number | string) {
    this.random = new Random(seed);
    this.disk = new FakeDisk({
      random: () => this.fraction(),
      schedule: (finish) => this.diskWork.push(finish),
      sectorBytes: 16,
    });
  }

  /** Ends the process that runs, if any, and gives the next one its host. */
  boot(network = SILENT): Host {
    this.disk.crash();
    this.deferred = [];
    this.diskWork = [];
    this.timers.clear();
    const note = (message: string) => void this.messages.push(message);
    return {
      beforeLongStep: () => void this.longSteps++,
      clock: {
        now: () => this.now,
        wallTime: () => 1_700_000_000_000 + this.now,
        defer: (task) => void this.deferred.push(task),
        every: (ms, task) => {
          const timer = { ms, dueAt: this.now + ms, task };
          this.timers.add(timer);
          return () => this.timers.delete(timer);
        },
      },
      random: { fraction: () => this.fraction(), bytes: (length) => this.random.bytes(length) },
      log: { debug() {}, info() {}, warn: note, error: note },
      network,
      dataFolder: this.disk.folder("data", (path) => this.onBlockingCall(path)),
      logFolder: this.disk.folder("log", (path) => this.onBlockingCall(path)),
    };
  }

  /** Runs the disk's work and then the deferred tasks, and returns whether there were any. */
  turn(): boolean {
    const isBusy = this.diskWork.length + this.deferred.length > 0;
    for (const queue of [this.diskWork, this.deferred]) for (const task of queue.splice(0)) task();
    return isBusy;
  }

  /** Runs the next deferred task or any of the disk's, and returns whether there was one. */
  step(): boolean {
    const { deferred, diskWork } = this;
    const choices = diskWork.length + Math.min(1, deferred.length);
    if (choices === 0) return false;
    const choice = choices > 1 ? this.random.below(choices) : 0;
    (diskWork.splice(choice, 1)[0] ?? deferred.shift())();
    return true;
  }

  /** Runs the deferred tasks, and those that they defer, while the disk hangs. Returns how many there were. */
  settleWithoutDisk(limit = 1000): number {
    let count = 0;
    for (; count < limit && this.deferred.length > 0; count++) this.deferred.shift()();
    return count;
  }

  settle(): this {
    while (this.step());
    return this;
  }

  advance(ms: number): this {
    for (const end = this.now + ms; this.now < end; ) {
      this.now = Math.min(end, ...[...this.timers].map(({ dueAt }) => dueAt));
      for (const timer of [...this.timers].filter(({ dueAt }) => dueAt === this.now)) {
        timer.dueAt += timer.ms;
        timer.task();
      }
      this.settle();
    }
    return this;
  }

  private fraction(): number {
    return this.random.below(2 ** 32) / 2 ** 32;
  }
}
