import { checkFunction, copyOfValue } from "../client/arguments.ts";
import { briefly } from "../client/briefly.ts";
import type { CallOptions, Client, Value } from "../client/index.ts";
import { checkInteger } from "../client/options.ts";
import { childPath } from "../protocol/paths.ts";
import { signalOf } from "./arguments.ts";
import type { Held } from "./hold.ts";
import {
  acquire,
  type Contender,
  LEASE,
  type LockOptions,
  lineAt,
  namesFor,
  placesAhead,
  stand,
  tryAcquire,
  whenFirst,
} from "./line.ts";
import { Recipe } from "./recipe.ts";
import { inSession, waitFor } from "./waiting.ts";

export interface AcquireOptions extends CallOptions {
  /** Stored in the holder's node, for people who look. */
  readonly data?: Value;
}

type Work<T> = (held: Held) => T | Promise<T>;

/** Work that outlasted its hold may have overlapped with the next holder's, so its result is not passed on. */
async function runHolding<T>(zk: Client, take: () => Promise<Held>, work: Work<T>): Promise<T> {
  checkFunction("the work", work);
  const held = await take();
  try {
    const result = await work(held);
    held.signal.throwIfAborted();
    return result;
  } finally {
    await briefly(zk, held.release());
  }
}

/**
 * One holder at a time, in order of arrival. It is not reentrant: each `acquire` is a contender of its own.
 *
 *     await using held = await new Lock(zk, "/locks/report").acquire();
 *     await writeReport({ signal: held.signal, fencingToken: held.fencingToken });
 */
export class Lock extends Recipe {
  readonly #kind: string;

  constructor(zk: Client, path: string, options: LockOptions = {}) {
    super(zk, path);
    this.#kind = namesFor("Lock", options).lock;
  }

  async acquire(options: AcquireOptions = {}): Promise<Held> {
    return acquire(this.zk, contenderOf(this.path, this.#kind, options), signalOf("Lock.acquire", options, "data"));
  }

  /** Gives undefined if somebody holds the lock or waits for it. */
  async tryAcquire(options: AcquireOptions = {}): Promise<Held | undefined> {
    return tryAcquire(
      this.zk,
      contenderOf(this.path, this.#kind, options),
      signalOf("Lock.tryAcquire", options, "data"),
    );
  }

  /** Acquires, runs `work` and releases. If the lock was lost before the work ended, it rejects with the reason. */
  withLock<T>(work: Work<T>, options: AcquireOptions = {}): Promise<T> {
    return runHolding(this.zk, () => this.acquire(options), work);
  }
}

/**
 * Many readers or one writer, in order of arrival. Each side has the three calls of a `Lock`.
 *
 *     await using reading = await new ReadWriteLock(zk, "/locks/index").acquireRead();
 */
export class ReadWriteLock extends Recipe {
  readonly #kinds: { readonly read: string; readonly write: string };

  constructor(zk: Client, path: string, options: LockOptions = {}) {
    super(zk, path);
    this.#kinds = namesFor("ReadWriteLock", options);
  }

  async acquireRead(options: AcquireOptions = {}): Promise<Held> {
    return acquire(
      this.zk,
      contenderOf(this.path, this.#kinds.read, options),
      signalOf("ReadWriteLock.acquireRead", options, "data"),
    );
  }

  async acquireWrite(options: AcquireOptions = {}): Promise<Held> {
    return acquire(
      this.zk,
      contenderOf(this.path, this.#kinds.write, options),
      signalOf("ReadWriteLock.acquireWrite", options, "data"),
    );
  }

  async tryAcquireRead(options: AcquireOptions = {}): Promise<Held | undefined> {
    return tryAcquire(
      this.zk,
      contenderOf(this.path, this.#kinds.read, options),
      signalOf("ReadWriteLock.tryAcquireRead", options, "data"),
    );
  }

  async tryAcquireWrite(options: AcquireOptions = {}): Promise<Held | undefined> {
    return tryAcquire(
      this.zk,
      contenderOf(this.path, this.#kinds.write, options),
      signalOf("ReadWriteLock.tryAcquireWrite", options, "data"),
    );
  }

  withReadLock<T>(work: Work<T>, options: AcquireOptions = {}): Promise<T> {
    return runHolding(this.zk, () => this.acquireRead(options), work);
  }

  withWriteLock<T>(work: Work<T>, options: AcquireOptions = {}): Promise<T> {
    return runHolding(this.zk, () => this.acquireWrite(options), work);
  }
}

/**
 * At most `permits` holders at a time. All users of a path must name the same number.
 *
 *     await using permit = await new Semaphore(zk, "/limits/export", 3).acquire();
 */
export class Semaphore extends Recipe {
  constructor(
    zk: Client,
    path: string,
    private readonly permits: number,
  ) {
    super(zk, path);
    checkInteger("permits", permits, 1);
  }

  /** Contenders line up at a lock, and only the first of them watches the holders. The layout is Curator's. */
  async acquire(options: AcquireOptions = {}): Promise<Held> {
    const { zk, permits } = this;
    const contender = contenderOf(childPath(this.path, "leases"), LEASE, options);
    return inSession(zk, signalOf("Semaphore.acquire", options, "data"), (term) =>
      whenFirst(zk, childPath(this.path, "locks"), term.signal, () =>
        stand(zk, contender, term, (node) =>
          waitFor(zk, term.signal, async (watching) => {
            const line = await lineAt(zk, contender.parent, watching);
            return placesAhead(line, node).length < permits || undefined;
          }),
        ),
      ),
    ) as Promise<Held>;
  }

  /** Gives undefined if no permit is free. It skips the line at the lock, where it would have to wait. */
  async tryAcquire(options: AcquireOptions = {}): Promise<Held | undefined> {
    const { zk, permits } = this;
    const contender = contenderOf(childPath(this.path, "leases"), LEASE, options);
    return inSession(zk, signalOf("Semaphore.tryAcquire", options, "data"), (term) =>
      stand(zk, contender, term, async (node) => {
        const { signal } = term;
        const line = await zk.retry(() => lineAt(zk, contender.parent, { signal }), { signal });
        return placesAhead(line, node).length < permits;
      }),
    );
  }

  /** Like a lock's `withLock`. */
  withPermit<T>(work: Work<T>, options: AcquireOptions = {}): Promise<T> {
    return runHolding(this.zk, () => this.acquire(options), work);
  }
}

function contenderOf(parent: string, kind: string, { data = "" }: AcquireOptions): Contender {
  return { parent, kind, data: copyOfValue(data) };
}
