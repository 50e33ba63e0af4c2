import { FROM_NOW, MAX_FEED_WAIT_MS } from "../protocol/extensions.ts";
import { following, onAbort, throwIfAborted } from "./abort.ts";
import {
  BadArgumentsError,
  ClosedError,
  ConnectionLossError,
  ignore,
  NoNodeError,
  SessionExpiredError,
} from "./errors.ts";
import { type Change, FeedSource, pageRequest } from "./feed-source.ts";
import type { WalkOptions } from "./listing.ts";
import type { Operations } from "./operations.ts";
import { checkInteger, type ReadOptions } from "./options.ts";
import type { Znode } from "./subtree.ts";

/** What this file uses of a client. */
interface Walker extends Operations {
  readonly lastZxid: bigint;
  walk(path: string, options: WalkOptions): AsyncGenerator<Znode>;
}

export interface ChangesOptions extends ReadOptions {
  /** Start with the first change after this zxid. By default the feed starts now. */
  readonly after?: bigint;
  /** Start with the subtree as of one zxid: an "existing" for each node, then a "progress". */
  readonly snapshot?: boolean;
  /** A quiet feed yields a "progress" this often, in milliseconds. Default 5,000. */
  readonly progressInterval?: number;
}

/** Leaving the loop closes the feed. The loop ends when the client closes, and throws when it expires for good. */
export interface ChangeFeed extends AsyncIterable<Change>, AsyncDisposable {
  close(): Promise<void>;
}

export class Feed implements ChangeFeed {
  private readonly running: AbortController;
  private readonly source: FeedSource;
  private readonly interval: number;
  private readonly changes: AsyncGenerator<Change>;

  constructor(
    private readonly zk: Walker,
    private readonly path: string,
    private readonly options: ChangesOptions,
  ) {
    const { after, snapshot, signal, progressInterval = 5000 } = options;
    zk.chroot.toServer(path);
    if (after !== undefined && (typeof after !== "bigint" || after < 0n || after >= 2n ** 63n || snapshot)) {
      throw new BadArgumentsError({ path }, "after must be a zxid, as a bigint, and does not go with snapshot");
    }
    this.interval = checkInteger("progressInterval", progressInterval, 1, MAX_FEED_WAIT_MS);
    this.running = following(signal, zk.link.finished.signal);
    this.source = new FeedSource(zk.link, zk.chroot, path, this.running.signal);
    onAbort(this.running.signal, () => this.source.close());
    // "Now" is the moment of the call, however much later the loop starts.
    const start = after === undefined ? this.now() : Promise.resolve(after);
    start.catch(() => {});
    this.changes = this.run(start);
  }

  [Symbol.asyncIterator](): AsyncGenerator<Change> {
    return this.changes;
  }

  async close(): Promise<void> {
    this.running.abort(new ClosedError({ path: this.path }, "the feed is closed"));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** If the reply is lost, asking again could skip changes, so the feed starts at what was known before. */
  private now(): Promise<bigint> {
    const { zk } = this;
    const known = zk.lastZxid;
    const options = { signal: this.running.signal, consistency: this.options.consistency };
    return zk.read(pageRequest(zk.chroot, this.path, FROM_NOW, 0), options).then(
      (page) => this.source.goOnFrom(page),
      (error) => ignore(ConnectionLossError, SessionExpiredError)(error) ?? known,
    );
  }

  private async *run(start: Promise<bigint>): AsyncGenerator<Change> {
    const { signal } = this.running;
    try {
      let position = await start;
      if (this.options.snapshot) position = yield* this.snapshot(position);
      for (let markAt = performance.now() + this.interval; ; ) {
        const page = await this.source.read(position, Math.max(0, Math.ceil(markAt - performance.now())));
        position = page.position;
        if (page.changes.length === 0 && performance.now() < markAt) continue;
        for (const change of page.changes.length > 0 ? page.changes : [this.progress(position)]) {
          yield change;
          if (change.last) throwIfAborted(signal);
        }
        markAt = performance.now() + this.interval;
      }
    } catch (error) {
      if (!signal.aborted) throw error;
      throwIfAborted(this.options.signal, this.path);
      if (!(signal.reason instanceof ClosedError)) throw signal.reason;
    } finally {
      await this.close();
    }
  }

  /**
   * Walks the subtree while it changes, and then replays the changes of that time over it. Each change carries a
   * node's whole new state, so the result is exact, and the server has nothing to freeze.
   */
  private async *snapshot(start: bigint): AsyncGenerator<Change, bigint> {
    const { zk, source } = this;
    const nodes = await zk.link.retry(this.running.signal, () => this.walk());
    let position = start;
    for (const end = zk.lastZxid; position < end; ) {
      const page = await source.read(position, 0);
      position = page.position;
      for (const change of page.changes) {
        if (change.type === "deleted") nodes.delete(change.path);
        else if (change.type !== "aclChanged") nodes.set(change.path, change);
        // The walk may have found it hidden.
        else if (!nodes.has(change.path)) return yield* this.snapshot(zk.lastZxid);
      }
    }
    for (const path of [...nodes.keys()].sort()) {
      const { data, version, time } = nodes.get(path) as Change;
      yield { type: "existing", path, data, version, time, zxid: position, last: false };
    }
    yield this.progress(position);
    return position;
  }

  private async walk(): Promise<Map<string, Pick<Change, "data" | "version" | "time">>> {
    const nodes = new Map<string, Pick<Change, "data" | "version" | "time">>();
    const options = { signal: this.running.signal, consistency: "local", onDenied(): void {} } as const;
    try {
      for await (const { path, data, stat } of this.zk.walk(this.path, options)) {
        nodes.set(path, { data, version: stat.version, time: stat.mtime });
      }
    } catch (error) {
      ignore(NoNodeError)(error);
    }
    return nodes;
  }

  private progress(zxid: bigint): Change {
    return { type: "progress", path: this.path, data: undefined, version: -1, time: Date.now(), zxid, last: true };
  }
}
