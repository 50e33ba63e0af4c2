/** A store on a fake disk, driving a state machine that merely lists the batches that it was given. */
import assert from "node:assert/strict";
import { type Batch, BatchBuilder, BatchKind } from "../../src/contracts/batch.ts";
import type { LogCursor, OutgoingSnapshot } from "../../src/contracts/journal.ts";
import type { SnapshotHead, StateMachine } from "../../src/contracts/state-machine.ts";
import { epochOf, zxidOf } from "../../src/protocol/zxid.ts";
import { Store, type StoreSettings } from "../../src/storage/store.ts";
import { FakeHost } from "../support/fake-host.ts";

export const SETTINGS: StoreSettings = {
  preAllocBytes: 400,
  fsyncWarningMs: 1000,
  snapCount: 100_000,
  snapSizeLimitBytes: 0,
  purge: true,
  snapRetainCount: 2,
  logRetainBytes: 0,
};

export const nameOf = (batch: Batch) => `${batch.last.toString(16)}=${batch.transactions.toString("latin1")}`;
export const headAt = (zxid: bigint): SnapshotHead => ({ zxid, clusterId: "cluster", membership: "" });

export function batchAfter(previous: bigint, text: string): Batch {
  const builder = new BatchBuilder();
  builder.add().raw(Buffer.from(text, "latin1"));
  return builder.close(previous, previous + 1n, 0n);
}

export function epochAfter(previous: bigint, epoch = epochOf(previous) + 1): Batch {
  const builder = new BatchBuilder();
  builder.begin(BatchKind.epoch, "cluster\n");
  return builder.close(previous, zxidOf(epoch, 0), 0n);
}

export class ListMachine implements StateMachine {
  names: string[] = [];
  zxid = 0n;

  load(head: SnapshotHead) {
    const names: string[] = [];
    return {
      add: (chunk: Buffer) => void names.push(...chunk.toString("latin1").split(",")),
      finish: () => void Object.assign(this, { names, zxid: head.zxid }),
    };
  }

  apply(batch: Batch) {
    if (batch.previous !== this.zxid) throw new Error("a batch was applied out of order");
    this.names.push(nameOf(batch));
    this.zxid = batch.last;
  }
}

function chunksOf(names: readonly string[]): Buffer[] {
  const starts = [...names.keys()].filter((index) => index % 8 === 0);
  return starts.map((start) => Buffer.from(names.slice(start, start + 8).join(), "latin1"));
}

export class Rig extends FakeHost {
  store!: Store;
  machine!: ListMachine;
  /** Logged, and not committed. */
  tail: Batch[] = [];
  readonly settings: StoreSettings;

  constructor(seed: number | string = 1, settings: Partial<StoreSettings> = {}) {
    super(seed);
    this.settings = { ...SETTINGS, ...settings };
  }

  get history(): string[] {
    return [...this.machine.names, ...this.tail.map(nameOf)];
  }

  start({ hasPeers = false } = {}): this {
    this.machine = new ListMachine();
    this.onBlockingCall = () => {};
    this.store = new Store(this.boot(), this.settings);
    this.store.recover(
      this.machine,
      () => hasPeers,
      (tail) => {
        this.tail = tail.drain();
        this.onBlockingCall = (path) => assert.fail(`the loop was blocked for ${path}, after recovery`);
      },
    );
    return this.settle();
  }

  stop(): this {
    this.store.close(() => {});
    return this.settle();
  }

  append(batch: Batch): void {
    this.store.append(batch);
    this.tail.push(batch);
  }

  commit(count = this.tail.length): void {
    for (const batch of this.tail.splice(0, count)) {
      this.store.commit(batch.last);
      this.machine.apply(batch);
      this.store.snapshots.countApplied(batch.count, batch.bytes.length);
    }
  }

  /** Each batch in a write of its own, and then committed. */
  write(count: number, text = "value"): this {
    for (let index = 0; index < count; index++) {
      this.append(batchAfter(this.store.last, text));
      this.store.flush();
      this.settle().commit();
    }
    return this;
  }

  /** What was appended reaches the page cache, and no further. */
  writeWithoutSync(): void {
    this.store.flush();
    this.step();
  }

  seal(): this {
    this.store.tick();
    this.store.tick();
    return this.settle();
  }

  truncate(kept: number): void {
    this.store.truncate(this.tail.splice(kept)[0].previous);
  }

  beginSnapshot(): this {
    const chunks = chunksOf(this.machine.names);
    this.store.takeSnapshot(headAt(this.machine.zxid), { next: () => chunks.shift(), close() {} });
    return this;
  }

  snapshot(): this {
    return this.beginSnapshot().settle();
  }

  install(zxid: bigint, names: string[]): this {
    const incoming = this.store.receiveSnapshot(headAt(zxid));
    for (const chunk of chunksOf(names)) incoming.write(chunk);
    Object.assign(this.machine, { names: [...names], zxid });
    this.tail = [];
    incoming.install();
    return this;
  }

  /** Runs until the call has called back, and gives its result. */
  awaited<T>(call: (done: (result: T) => void) => void): T {
    const results: T[] = [];
    call((result) => results.push(result));
    while (results.length === 0) assert(this.step(), "nothing called back");
    return results[0];
  }

  read(cursor: LogCursor): Batch[] | undefined {
    return this.awaited((done) => this.store.read(cursor, 2 ** 18, done));
  }

  openSnapshot(): OutgoingSnapshot | undefined {
    return this.awaited((done) => this.store.openSnapshot(done));
  }

  /** Feeds the whole of the newest snapshot to a machine, and returns whether it was sound. */
  sendSnapshot(machine: ListMachine): boolean {
    const outgoing = this.openSnapshot();
    const sink = machine.load(outgoing.head);
    let more = true;
    while (more) more = this.awaited((done) => outgoing.feed(sink, done));
    outgoing.close();
    return more === false;
  }

  /** All that the log holds after `after`, or undefined if it does not reach back. */
  readAll(after: bigint): Batch[] | undefined {
    const batches: Batch[] = [];
    for (const cursor = { after }; cursor.after < this.store.last; ) {
      const slice = this.read(cursor);
      if (!slice) return undefined;
      batches.push(...slice);
    }
    return batches;
  }

  /** Sorted paths. */
  paths(ending = ""): string[] {
    const all = ["data", "log"].flatMap((path) => [...this.disk.files(path).keys()].map((name) => `${path}/${name}`));
    return all.filter((path) => path.endsWith(ending)).sort();
  }

  bytes(path: string): Buffer {
    const [folder, name] = path.split("/");
    return this.disk.files(folder).get(name) as Buffer;
  }

  put(path: string, bytes: Buffer | undefined): this {
    const [folder, name] = path.split("/");
    this.disk.put(folder, name, bytes);
    return this;
  }

  flip(path: string, offset: number): this {
    const bytes = this.bytes(path);
    bytes[offset] ^= 1 << (offset % 8);
    return this.put(path, bytes);
  }

  /** Another machine with the same files. */
  clone(): Rig {
    const clone = new Rig(1, this.settings);
    for (const folder of ["data", "log"]) {
      for (const [name, bytes] of this.disk.files(folder)) clone.disk.put(folder, name, bytes);
    }
    return clone;
  }
}
