import { randomUUID } from "node:crypto";
import { following, orAbort } from "../../client/abort.ts";
import { copyOfValue } from "../../client/arguments.ts";
import { briefly } from "../../client/briefly.ts";
import { ignore } from "../../client/errors.ts";
import {
  BadArgumentsError,
  type CallOptions,
  type Client,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  type Operation,
  RequestTooLargeError,
  type Value,
} from "../../client/index.ts";
import { checkInteger } from "../../client/options.ts";
import { warnOfUnknownOptions } from "../../client/warnings.ts";
import { childPath } from "../../protocol/paths.ts";
import { checkPath, signalOf } from "../arguments.ts";
import type { Held } from "../hold.ts";
import { whenFirst } from "../line.ts";
import { childrenOf, FRESH, writeOnce } from "../nodes.ts";
import { Recipe } from "../recipe.ts";
import { inSession, type Term, type Watching, waitFor } from "../waiting.ts";
import { Claim, type Outcome } from "./claim.ts";
import { Delays, dueAfter } from "./delays.ts";
import { idOf, Layout, makeFolders, withFolders } from "./layout.ts";

/** They apply to what this object takes. Times are in milliseconds. */
export interface QueueOptions {
  /** An item that this many attempts have not finished becomes a dead letter. By default there is no limit. */
  readonly maxAttempts?: number;
  /** How long a released item waits, or a function of the attempt that failed. Default 0. */
  readonly retryDelay?: number | ((attempt: number) => number);
  /** The path of the queue that gets the dead letters. Default: `dead` below this queue's path. */
  readonly deadLetterPath?: string;
}

export interface DelayOptions {
  /** The item is not handed out for this many milliseconds. */
  readonly delay?: number;
}

/** An item that one consumer has for now. Unless it is acknowledged, it goes back when it is released or lost. */
export interface QueueItem extends Held {
  /** Unique in its queue, and the same at each attempt and as a dead letter. */
  readonly id: string;
  /** 1 when it is handed out for the first time. */
  readonly attempt: number;
  readonly data: Buffer;
  /** Removes it for good. If it was lost and another consumer has it, this rejects, unless it is forced. */
  ack(options?: { readonly force?: boolean }): Promise<void>;
  /** Puts it back, after `delay` or the queue's `retryDelay`. After its last attempt it becomes a dead letter. */
  release(options?: DelayOptions): Promise<void>;
  /** Moves it to the dead letters now. It rejects as `ack` does. */
  deadLetter(): Promise<void>;
}

/**
 * A first-in, first-out work queue. An item is put exactly once, and is handed out again if its consumer dies.
 *
 *     const queue = new Queue(zk, "/jobs", { maxAttempts: 5, retryDelay: 10_000 });
 *     await queue.put("job");
 *     await using item = await queue.take();
 *     await run(item.data);
 *     await item.ack();
 */
export class Queue extends Recipe {
  readonly deadLetterPath: string;
  readonly #layout = new Layout(this.path);
  readonly #delays = new Delays(this.zk, this.#layout);
  readonly #maxAttempts: number;
  readonly #retryDelay: (attempt: number) => number;
  /** Names from the last listing, newest first, so that draining a long queue does not list it for each item. */
  private known: string[] = [];

  constructor(zk: Client, path: string, options: QueueOptions = {}) {
    super(zk, path);
    warnOfUnknownOptions("Queue", options, ["maxAttempts", "retryDelay", "deadLetterPath"]);
    const { maxAttempts = Infinity, retryDelay = 0, deadLetterPath = childPath(path, "dead") } = options;
    this.#maxAttempts = maxAttempts === Infinity ? maxAttempts : checkInteger("maxAttempts", maxAttempts, 1);
    if (typeof retryDelay !== "function") dueAfter(retryDelay, "retryDelay");
    this.#retryDelay = typeof retryDelay === "function" ? retryDelay : () => retryDelay;
    this.deadLetterPath = checkPath(deadLetterPath);
    if (deadLetterPath === path) throw new BadArgumentsError({ path }, "deadLetterPath must be another queue's path");
  }

  async put(value: Value, options: CallOptions & DelayOptions = {}): Promise<void> {
    const signal = signalOf("Queue.put", options, "delay");
    const { delay = 0 } = options;
    const [data, due, layout] = [copyOfValue(value), dueAfter(delay, "delay"), this.#layout];
    const folders = [layout.claims, layout.items];
    let writes: Operation[] = [{ op: "create", path: layout.item("item-"), data, sequential: true }];
    if (due !== undefined) {
      // The delay must name the item in the same write, so the server cannot number it. The name sorts before "item-".
      const name = `due-${due}-${randomUUID()}`;
      writes = [{ op: "create", path: layout.item(name), data }, ...this.#delays.begin(name, due)];
      folders.push(layout.delays);
    }
    await withFolders(this.zk, folders, signal, () => writeOnce(this.zk, this.path, writes, signal));
  }

  /** Items that are not acknowledged yet, those that are delayed or being worked on included. */
  async size(options: CallOptions = {}): Promise<number> {
    const signal = signalOf("Queue.size", options);
    const stat = await this.zk.retry(() => this.zk.exists(this.#layout.items, { ...FRESH, signal }), { signal });
    return stat?.numChildren ?? 0;
  }

  /** Waits for the oldest item that is not delayed, and that no other consumer has. */
  async take(options: CallOptions = {}): Promise<QueueItem> {
    const { zk } = this;
    return inSession(zk, signalOf("Queue.take", options), async (term) => {
      const { signal } = term;
      const { ended } = await zk.retry(() => this.#delays.endDue({ signal }), { signal });
      if (ended.some((name) => !this.known.includes(name))) this.known = [];
      return (await zk.retry(() => this.claimOldest(term), { signal })) ?? this.waitForItem(term);
    });
  }

  /** Idle consumers line up, and only the first watches the queue. */
  private async waitForItem(term: Term): Promise<QueueItem> {
    const { zk } = this;
    const idle = following(term.signal);
    const { signal } = idle;
    const timekeeping = this.#delays.keepTime(signal).catch((error) => idle.abort(error));
    try {
      return await whenFirst(zk, this.#layout.consumers, signal, () =>
        waitFor(zk, signal, (watching) => this.claimOldest(term, watching)),
      );
    } catch (error) {
      throw signal.aborted && !term.signal.aborted ? signal.reason : error;
    } finally {
      idle.abort();
      await briefly(zk, timekeeping);
    }
  }

  private async claimOldest(term: Term, watching?: Watching): Promise<QueueItem | undefined> {
    const { zk } = this;
    const { claims, items } = this.#layout;
    const options = watching ?? { signal: term.signal };
    if (watching) await makeFolders(zk, [claims, items], term.signal);
    const taken = new Set(await childrenOf(zk, claims, options));
    for (const isFresh of [false, true]) {
      if (isFresh) this.known = (await childrenOf(zk, items, options)).sort().reverse();
      for (let name = this.oldest(taken); name !== undefined; name = this.oldest(taken)) {
        taken.add(name);
        const claiming = this.claim(name, term);
        const claim = await orAbort(claiming, term.signal).catch(async (error) => {
          await briefly(
            zk,
            claiming.then((unwanted) => unwanted?.held.release()),
          );
          throw error;
        });
        if (claim) return this.itemOf(name, claim);
      }
    }
    return undefined;
  }

  private oldest(taken: ReadonlySet<string>): string | undefined {
    return this.known.findLast((name) => !taken.has(name));
  }

  private forget(name: string): undefined {
    const index = this.known.lastIndexOf(name);
    if (index >= 0) this.known.splice(index, 1);
  }

  private async claim(name: string, term: Term): Promise<Claim | undefined> {
    const claim = await Claim.make(this.zk, this.#layout, name, term);
    if (claim === "gone") return this.forget(name);
    if (claim === "taken") return undefined;
    try {
      if (claim.item.stat.version >= this.#maxAttempts) {
        // Its last consumer died with it.
        await this.moveToDeadLetters(name, claim).catch(ignore(NodeExistsError));
        return undefined;
      }
      // Only counting needs the right to write to an item, so a queue without a limit works without that right.
      if (!term.signal.aborted) {
        await claim.countAttempt().catch(this.#maxAttempts === Infinity ? ignore(NoAuthError) : ignore());
      }
      return claim;
    } catch (error) {
      await briefly(this.zk, claim.held.release());
      return ignore(NoNodeError)(error);
    }
  }

  private itemOf(name: string, claim: Claim): QueueItem {
    const { zk } = this;
    const { held, item } = claim;
    const attempt = item.stat.version + 1;
    const ack: QueueItem["ack"] = async (options = {}) => {
      warnOfUnknownOptions("ack", options, ["force"]);
      if (options?.force) {
        await zk.retry(() => zk.delete(this.#layout.item(name)).catch(ignore(NoNodeError)));
        await held.release();
      } else {
        await claim.settle(this.removal(name));
      }
      this.forget(name);
    };
    const deadLetter = (): Promise<void> => this.moveToDeadLetters(name, claim);
    const release: QueueItem["release"] = async (options = {}) => {
      warnOfUnknownOptions("release", options, ["delay"]);
      // An item that was lost is back already, and one that was settled is no longer this consumer's.
      if (held.signal.aborted) return held.release();
      const { ending } = claim;
      try {
        if (attempt >= this.#maxAttempts) return await orAbort(deadLetter(), ending);
        const due = dueAfter(options?.delay ?? this.#retryDelay(attempt), "the delay");
        if (due !== undefined) await orAbort(claim.settle(this.postponement(name, due)), ending);
      } catch (error) {
        if (!ending.aborted) ignore(NodeExistsError)(error);
      } finally {
        await held.release();
      }
    };
    // The consumer may change its buffer, and a dead letter must hold what was put.
    const data = Buffer.from(item.data);
    return { ...held, id: idOf(name), attempt, data, ack, deadLetter, release, [Symbol.asyncDispose]: () => release() };
  }

  private removal(name: string): Outcome {
    return { writes: [{ op: "delete", path: this.#layout.item(name) }], folders: [this.#layout.claims] };
  }

  private postponement(name: string, due: number): Outcome {
    return { writes: this.#delays.begin(name, due), folders: [this.#layout.claims, this.#layout.delays] };
  }

  private async moveToDeadLetters(name: string, claim: Claim): Promise<void> {
    const { zk } = this;
    const dead = new Layout(this.deadLetterPath);
    const letter = { op: "create", path: dead.letter(name), data: claim.item.data, sequential: true } as const;
    const removal = this.removal(name);
    const folders = [...removal.folders, dead.claims, dead.items];
    try {
      await claim.settle({ writes: [...removal.writes, letter], folders });
    } catch (error) {
      if (!(error instanceof RequestTooLargeError)) throw error;
      // An item of nearly the largest size must not block the queue. It moves in two writes, and so perhaps twice.
      await withFolders(zk, folders, undefined, () => zk.retry(() => zk.multi([letter])));
      await claim.settle(removal);
    }
    this.forget(name);
  }
}
