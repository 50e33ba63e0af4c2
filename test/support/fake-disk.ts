/** A disk in memory that promises no more than POSIX does: whatever was not synced may be lost, torn or reordered. */
import assert from "node:assert/strict";
import type { DiskFile, DoneWith, Folder } from "../../src/contracts/host.ts";

export interface DiskStep {
  readonly op: "create" | "write" | "resize" | "sync" | "rename" | "remove" | "syncFolder" | "read";
  readonly path: string;
}

export interface FakeDiskOptions {
  /** In [0, 1). */
  readonly random: () => number;
  /** Runs `finish` later. A call with a callback takes effect only then. */
  readonly schedule: (finish: () => void, step: DiskStep) => void;
  /** Writes are torn at multiples of this. */
  readonly sectorBytes?: number;
}

type Change = { readonly position: number; readonly bytes: Buffer } | { readonly size: number };

/** A file's bytes, without the zeros at its end. */
class Content {
  size = 0;
  private bytes = Buffer.alloc(0);

  apply(change: Change): void {
    if ("size" in change) {
      if (change.size < this.bytes.length) this.bytes.fill(0, change.size);
      this.size = change.size;
      return;
    }
    const end = change.position + change.bytes.length;
    if (end > this.bytes.length) this.bytes = Buffer.concat([this.bytes], Math.max(end, this.bytes.length * 2));
    this.bytes.set(change.bytes, change.position);
    this.size = Math.max(this.size, end);
  }

  read(into: Uint8Array, position: number): number {
    const count = Math.max(0, Math.min(into.length, this.size - position));
    const stored = this.bytes.subarray(position, position + count);
    into.set(stored);
    into.fill(0, stored.length, count);
    return count;
  }

  /** Valid until the next change. */
  view(): Buffer {
    if (this.bytes.length < this.size) this.bytes = Buffer.concat([this.bytes], this.size);
    return this.bytes.subarray(0, this.size);
  }

  copy(): Content {
    return Object.assign(new Content(), { size: this.size, bytes: Buffer.from(this.bytes) });
  }
}

class Inode {
  cached = new Content();
  durable = new Content();
  dirty: Change[] = [];

  change(change: Change): void {
    this.cached.apply(change);
    this.dirty.push(change);
  }
}

type Entries = Map<string, Inode>;

class Directory {
  cached: Entries = new Map();
  durable: Entries = new Map();
  dirty: ((entries: Entries) => void)[] = [];

  change(change: (entries: Entries) => void): void {
    change(this.cached);
    this.dirty.push(change);
  }
}

/** Removes from `dirty` what is among `covered`, and returns it. */
function take<T>(holder: { dirty: T[] }, covered: ReadonlySet<T>): T[] {
  const taken = holder.dirty.filter((change) => covered.has(change));
  holder.dirty = holder.dirty.filter((change) => !covered.has(change));
  return taken;
}

function orThrow<T>(outcome: T | Error): T {
  if (outcome instanceof Error) throw outcome;
  return outcome;
}

export class FakeDisk {
  /**
   * Asked before each step that changes something. An error that it returns fails the step: a write is then cut short,
   * and a sync forgets its pages while the cache still shows them, as Linux does. To crash there instead, throw.
   */
  beforeStep: (step: DiskStep) => Error | undefined = () => undefined;
  openFiles = 0;
  writtenBytes = 0;
  private readonly directories = new Map<string, Directory>();
  private life = 0;

  constructor(private readonly options: FakeDiskOptions) {}

  /** The process dies: its folders and files are dead, and its callbacks never come. The page cache lives on. */
  crash(): void {
    this.life++;
    this.openFiles = 0;
  }

  /** A crash in which each unsynced sector, size and directory entry survives with the chance `kept`. */
  powerLoss(kept = this.options.random()): void {
    this.crash();
    const survives = () => this.options.random() < kept;
    for (const directory of this.directories.values()) {
      for (const change of directory.dirty.splice(0)) if (survives()) change(directory.durable);
      directory.cached = new Map(directory.durable);
      for (const inode of directory.durable.values()) {
        for (const change of inode.dirty.splice(0).flatMap((whole) => this.sectorsOf(whole))) {
          if (survives()) inode.durable.apply(change);
        }
        inode.cached = inode.durable.copy();
      }
    }
  }

  /** The folder for the process that runs now. Ask again after a crash. It reports each call that would block the loop. */
  folder(path: string, onBlockingCall: (path: string) => void = () => {}): Folder {
    const directory = this.directory(path);
    const { life } = this;
    const inodeOf = (name: string) => {
      assert(life === this.life, "a dead process used the disk");
      const inode = directory.cached.get(name);
      return inode ?? Object.assign(new Error(`ENOENT: no such file '${path}/${name}'`), { code: "ENOENT" });
    };
    const open = (name: string, isDurable = false) => {
      const inode = inodeOf(name);
      return inode instanceof Error ? inode : this.open(inode, `${path}/${name}`, isDurable, onBlockingCall);
    };
    return {
      path,
      list: () => {
        onBlockingCall(path);
        return [...directory.cached.keys()];
      },
      listAsync: (done) => this.later(life, { op: "read", path }, done, () => [...directory.cached.keys()]),
      open: (name) => {
        onBlockingCall(`${path}/${name}`);
        return orThrow(open(name));
      },
      openAsync: (name, done) =>
        this.later(life, { op: "read", path: `${path}/${name}` }, done, () => {
          const file = open(name);
          return file instanceof Error ? file : { file, size: directory.cached.get(name).cached.size };
        }),
      openDurable: (name, done) =>
        this.later(life, { op: "read", path: `${path}/${name}` }, done, () => open(name, true)),
      create: (name, done) =>
        this.later(life, { op: "create", path: `${path}/${name}` }, done, (error) => {
          if (error) return error;
          const inode = new Inode();
          directory.change((entries) => entries.delete(name));
          directory.change((entries) => entries.set(name, inode));
          return open(name);
        }),
      rename: (from, to, done) =>
        this.later(life, { op: "rename", path: `${path}/${to}` }, done, (error) => {
          const inode = error ?? inodeOf(from);
          if (inode instanceof Error) return inode;
          return directory.change((entries) => {
            if (entries.get(from) === inode) entries.delete(from);
            entries.set(to, inode);
          });
        }),
      remove: (name, done) =>
        this.later(life, { op: "remove", path: `${path}/${name}` }, done, (error) => {
          const inode = error ?? inodeOf(name);
          return inode instanceof Error ? inode : directory.change((entries) => entries.delete(name));
        }),
      sync: (done) => {
        const covered = new Set(directory.dirty);
        this.later(life, { op: "syncFolder", path }, done, (error) => {
          if (!error) for (const change of take(directory, covered)) change(directory.durable);
          return error;
        });
      },
    };
  }

  /** A copy of each file of a folder, as a reader would see it. */
  files(path: string): Map<string, Buffer> {
    const files = new Map<string, Buffer>();
    for (const [name, { cached }] of this.directory(path).cached) {
      const bytes = Buffer.alloc(cached.size);
      cached.read(bytes, 0);
      files.set(name, bytes);
    }
    return files;
  }

  /** The files of a folder as the worst power loss would leave them. They are views, valid until the next step. */
  durableFiles(path: string): Map<string, Buffer> {
    return new Map([...this.directory(path).durable].map(([name, { durable }]) => [name, durable.view()]));
  }

  /** Durably sets a file's bytes, or removes it, behind the process's back. Open files see the new bytes. */
  put(path: string, name: string, bytes: Buffer | undefined): void {
    const directory = this.directory(path);
    if (!bytes) {
      directory.cached.delete(name);
      directory.durable.delete(name);
      return;
    }
    const inode = directory.cached.get(name) ?? new Inode();
    inode.dirty = [];
    inode.cached = new Content();
    inode.cached.apply({ position: 0, bytes });
    inode.durable = inode.cached.copy();
    directory.cached.set(name, inode);
    directory.durable.set(name, inode);
  }

  /** Empties every folder, as a new disk would be. */
  wipe(): void {
    this.crash();
    this.directories.clear();
  }

  private directory(path: string): Directory {
    const directory = this.directories.get(path) ?? new Directory();
    this.directories.set(path, directory);
    return directory;
  }

  private open(inode: Inode, path: string, isDurable: boolean, onBlockingCall: (path: string) => void): DiskFile {
    const { life } = this;
    let isOpen = true;
    const opened = () => {
      assert(isOpen && life === this.life, `${path} was used after it was closed`);
      return inode;
    };
    this.openFiles++;
    const blocking = () => {
      onBlockingCall(path);
      return opened();
    };
    const later = (op: DiskStep["op"], done, finish) => {
      opened();
      this.later(life, { op, path }, done, finish);
    };
    const write = (whole: Buffer, position: number, error?: Error): Change => {
      const bytes = error ? whole.subarray(0, Math.floor(this.options.random() * whole.length)) : whole;
      const change = { position, bytes };
      this.writtenBytes += bytes.length;
      if (bytes.length > 0) inode.change(change);
      return change;
    };
    const sync = (changes: Change[], done) =>
      this.later(life, { op: "sync", path }, done, (error) => {
        for (const change of take(inode, new Set(changes))) {
          if (!error || "size" in change) inode.durable.apply(change);
        }
        return error;
      });
    return {
      size: () => blocking().cached.size,
      read: (into, position) => blocking().cached.read(into, position),
      readAsync: (into, position, done) => later("read", done, () => inode.cached.read(into, position)),
      write: (chunks, position, done) => {
        // As with O_DSYNC, a durable write vouches for its own bytes and the size, and for no earlier write.
        const written = (error, own) =>
          error || !isDurable ? done(error) : sync([...inode.dirty.filter((change) => "size" in change), own], done);
        later("write", written, (error) => {
          const change = write(Buffer.concat(chunks), position, error);
          return error ?? change;
        });
      },
      resize: (size, done) => later("resize", done, (error) => error ?? inode.change({ size })),
      sync: (done) => sync([...opened().dirty], done),
      close: () => {
        if (isOpen && life === this.life) this.openFiles--;
        isOpen = false;
      },
    };
  }

  private later<T>(life: number, step: DiskStep, done: DoneWith<T>, finish: (error?: Error) => T | Error): void {
    assert(life === this.life, "a dead process used the disk");
    this.options.schedule(() => {
      if (life !== this.life) return;
      const outcome = finish(step.op === "read" ? undefined : this.beforeStep(step));
      if (outcome instanceof Error) done(outcome);
      else done(undefined, outcome);
    }, step);
  }

  private sectorsOf(change: Change): Change[] {
    if ("size" in change) return [change];
    const { sectorBytes = 512 } = this.options;
    const sectors: Change[] = [];
    for (let at = 0; at < change.bytes.length; ) {
      const length = sectorBytes - ((change.position + at) % sectorBytes);
      sectors.push({ position: change.position + at, bytes: change.bytes.subarray(at, at + length) });
      at += length;
    }
    return sectors;
  }
}
