import { Queue } from "../base/queue.ts";
import { AddWatchMode, Code, Op, WatcherType } from "../protocol/codes.ts";
import { onAbort } from "./abort.ts";
import type { Chroot } from "./address.ts";
import { checkFunction } from "./arguments.ts";
import type { Request } from "./call.ts";
import { AbortError, BadArgumentsError, errorOf } from "./errors.ts";
import { nothing } from "./requests.ts";
import { afterSettledCalls } from "./settling.ts";
import type { WatchEvent, Watcher, WatchTable, WatchType } from "./watch-table.ts";

export type WatchListener = (event: WatchEvent) => void;

export interface Watch extends AsyncDisposable {
  close(): Promise<void>;
}

/** Leaving the loop closes the watch. The loop ends when the client closes, and throws when it expires for good. */
export interface WatchStream extends Watch, AsyncIterable<WatchEvent> {}

export type Sink = Pick<Watcher, "recipient" | "notify" | "ended">;

/** A microtask keeps an event behind the replies that came before it, and the listener's errors out of the parser. */
export function callbackSink(listener: WatchListener): Sink {
  checkFunction("a watch's listener", listener);
  return { recipient: listener, notify: (event) => afterSettledCalls(() => listener(event)), ended: nothing };
}

/** Holds events for a reader. One that falls too far behind gets a single "missed" in place of them. */
export class EventQueue implements Sink {
  readonly recipient = this;
  private readonly events = new Queue<WatchEvent>();
  private end: { error?: Error } | undefined;
  private wake = nothing;

  constructor(
    private readonly path: string,
    private readonly capacity: number,
  ) {}

  notify(event: WatchEvent): void {
    if (this.events.length >= this.capacity) {
      this.events.drain();
      this.events.push({ type: "missed", path: this.path });
    } else {
      this.events.push(event);
    }
    this.wake();
  }

  ended(error?: Error): void {
    this.end ??= { error };
    this.wake();
  }

  stream(watch: Watch): WatchStream {
    const events = this.read(watch);
    return { ...watch, [Symbol.asyncIterator]: () => events };
  }

  private async *read(watch: Watch): AsyncGenerator<WatchEvent> {
    try {
      while (this.events.length > 0 || !this.end) {
        const event = this.events.shift();
        if (event) yield event;
        else await new Promise<void>((resolve) => (this.wake = resolve));
      }
      if (this.end.error) throw this.end.error;
    } finally {
      await watch.close();
    }
  }
}

/** One watcher, from the request that sets it until it fires, is closed or its signal aborts. */
export class Subscription implements Watcher {
  serverPath = "";
  armed: Watcher["armed"];
  private stopListening = nothing;

  constructor(
    private readonly table: WatchTable,
    readonly chroot: Chroot,
    private readonly path: string,
    readonly type: WatchType,
    private readonly sink: Sink,
    readonly signal: AbortSignal | undefined,
  ) {}

  get recipient(): object {
    return this.sink.recipient;
  }

  get handle(): Watch {
    const close = (): Promise<void> => this.table.remove(this);
    return { close, [Symbol.asyncDispose]: close };
  }

  notify(event: WatchEvent): void {
    this.sink.notify(event);
  }

  ended(error?: Error): void {
    this.stopListening();
    const { signal, path } = this;
    this.sink.ended(signal?.aborted ? new AbortError({ path, cause: signal.reason }) : error);
  }

  /** Makes exists, getData or getChildren set this watch. */
  during<T>(read: Request<T>): Request<T> {
    return {
      op: read.op,
      extension: read.extension,
      path: this.path,
      write: (writer) => {
        this.enter();
        writer.string(this.serverPath).bool(!this.table.covers(this.serverPath, this.type));
        if (read.filter !== undefined) writer.byte(read.filter);
      },
      read: (reader) => this.arm(this.type, read.read(reader)),
      refused: (code) => {
        if (!read.refused) throw errorOf(code, this.path);
        return this.arm("exists", read.refused(code));
      },
      // A value that does not decode fails the call, and its watch stays to tell of the next one.
      failed: () => void (this.armed || this.table.remove(this)),
    };
  }

  /** The request that sets a lasting watch. */
  addWatch<T>(result: T): Request<T> {
    return {
      op: Op.addWatch,
      path: this.path,
      write: (writer) => {
        this.enter();
        writer.string(this.serverPath).int(AddWatchMode[this.type === "recursive" ? "recursive" : "persistent"]);
      },
      read: () => this.arm(this.type, result),
      failed: () => void this.table.remove(this),
    };
  }

  private enter(): void {
    this.serverPath = this.chroot.toServer(this.path);
    this.table.add(this);
    if (this.signal) this.stopListening = onAbort(this.signal, () => void this.table.remove(this));
  }

  private arm<T>(list: NonNullable<Watcher["armed"]>, result: T): T {
    this.table.arm(this, list);
    return result;
  }
}

export function checkWatchType(type: WatchType | "any"): void {
  if (Object.hasOwn(WatcherType, type)) return;
  throw new BadArgumentsError({}, `a watch's type must be "data", "children", "persistent" or "recursive"`);
}

/** The table knows the types, and the server whether it holds anything: before 3.9 it cannot tell them apart. */
export function checkWatches(
  table: WatchTable,
  chroot: Chroot,
  path: string,
  type: WatchType | "any",
): Request<boolean> {
  return {
    op: Op.checkWatches,
    path,
    write(writer) {
      checkWatchType(type);
      writer.string(chroot.toServer(path)).int(WatcherType.any);
    },
    read: () => table.find(chroot.toServer(path), type).some((watcher) => watcher.armed),
    refused(code) {
      if (code !== Code.NoWatcher) throw errorOf(code, path);
      return false;
    },
  };
}
