import { EventEmitter } from "node:events";
import { following, onAbort, orAbort } from "../client/abort.ts";
import { AbortError, ClosedError, ignore, NoNodeError } from "../client/errors.ts";
import type { CallOptions, Client } from "../client/index.ts";
import { warnOfUnknownEvents } from "../client/warnings.ts";
import { childPath, parentPath } from "../protocol/paths.ts";
import { checkPath, signalOf } from "./arguments.ts";
import { type CachedNode, cachedNodeOf, followTree, type Mirror } from "./follow-tree.ts";
import { FRESH } from "./nodes.ts";
import { SyncRequests } from "./sync-requests.ts";
import { waitFor } from "./waiting.ts";

export interface CacheChange {
  readonly path: string;
  /** Undefined when it was deleted. */
  readonly node: CachedNode | undefined;
}

/** A local copy that follows the servers. It emits "change" for each node, once the copy holds the new state. */
abstract class Cache extends EventEmitter<{ change: [CacheChange] }> implements AsyncDisposable {
  /** @internal */
  protected readonly nodes = new Map<string, CachedNode>();
  private readonly running: AbortController;
  private readonly waiters = new Set<() => void>();
  private readonly syncs = new SyncRequests();
  private revision = 0;

  /** @internal */
  protected constructor(
    zk: Client,
    readonly path: string,
  ) {
    super();
    checkPath(path);
    this.running = following(zk.signal);
    onAbort(this.running.signal, () => this.wake());
    warnOfUnknownEvents("A cache", this, ["change"]);
  }

  /** Aborts when the copy no longer follows: it or its client was closed, the session expired for good, or a read was refused. */
  get signal(): AbortSignal {
    return this.running.signal;
  }

  /** Yields the cache now and after changes. A slow reader skips to the latest state. It throws if the cache fails. */
  async *[Symbol.asyncIterator](): AsyncGenerator<this> {
    for (let seen = -1; !this.signal.aborted; ) {
      if (seen === this.revision) {
        await new Promise<void>((resolve) => this.waiters.add(resolve));
      } else {
        seen = this.revision;
        yield this;
      }
    }
    if (!(this.signal.reason instanceof ClosedError)) throw this.signal.reason;
  }

  /** Resolves once the copy holds every write that was complete at the call, the caller's own included. */
  async sync(options: CallOptions = {}): Promise<void> {
    const signal = signalOf("A cache's sync", options);
    this.signal.throwIfAborted();
    const waiting = following(signal, this.signal);
    try {
      await this.syncs.request(waiting.signal);
    } catch (error) {
      throw this.signal.reason ?? error;
    } finally {
      waiting.abort();
    }
  }

  async close(): Promise<void> {
    this.running.abort(new ClosedError({ path: this.path }, "the cache is closed"));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Resolves once `follow` has applied its first state. @internal */
  protected async start(signal: AbortSignal | undefined, follow: (mirror: Mirror) => Promise<unknown>): Promise<this> {
    const loaded = new Promise<void>((resolve) => this.waiters.add(resolve));
    const { nodes, syncs } = this;
    follow({ nodes, syncs, signal: this.signal, apply: (changes) => this.apply(changes) }).catch((error) =>
      this.running.abort(error),
    );
    await orAbort(this.signal.aborted ? Promise.resolve() : loaded, signal).catch((error) => this.running.abort(error));
    this.signal.throwIfAborted();
    return this;
  }

  /** @internal */
  protected store(path: string, node: CachedNode | undefined): void {
    if (node) this.nodes.set(path, node);
    else this.nodes.delete(path);
  }

  private apply(changes: Iterable<[string, CachedNode | undefined]>): void {
    if (this.signal.aborted) return;
    let isNews = this.revision === 0;
    for (const [path, node] of changes) {
      const old = this.nodes.get(path);
      if (old && node ? old.version === node.version && old.data.equals(node.data) : old === node) continue;
      this.store(path, node);
      isNews = true;
      if (this.revision > 0) queueMicrotask(() => this.emit("change", { path, node }));
    }
    if (!isNews) return;
    this.revision++;
    this.wake();
  }

  private wake(): void {
    for (const wake of this.waiters) wake();
    this.waiters.clear();
  }
}

/**
 * One node's value, kept up to date. The node need not exist.
 *
 *     await using limit = await CachedValue.open(zk, "/config/limit");
 *     for await (const { data } of limit) console.log(`${data}`);
 */
export class CachedValue extends Cache {
  /** Resolves once the value is loaded. `signal` covers only that wait. */
  static async open(zk: Client, path: string, options: CallOptions = {}): Promise<CachedValue> {
    const signal = signalOf("CachedValue.open", options);
    return new CachedValue(zk, path).start(signal, (mirror) => followValue(zk, path, mirror));
  }

  /** Undefined while there is no such node. */
  get data(): Buffer | undefined {
    return this.nodes.get(this.path)?.data;
  }

  /** The version that goes with `data`, for a conditional write. */
  get version(): number | undefined {
    return this.nodes.get(this.path)?.version;
  }
}

/** It ends only by throwing. */
function followValue(zk: Client, path: string, mirror: Mirror): Promise<unknown> {
  const { syncs } = mirror;
  return waitFor(zk, mirror.signal, async (watching, event) => {
    const { signal } = watching;
    await syncs.serve(async () => {
      const stat = await zk.exists(path, event && !syncs.arePending ? watching : { ...watching, ...FRESH });
      const node = stat && (await zk.getData(path, { signal }).catch(ignore(NoNodeError)));
      mirror.apply([[path, node ? cachedNodeOf(node) : undefined]]);
    });
    syncs.next(signal).then(() => watching.watch(), ignore(AbortError));
  });
}

/**
 * A node and all below it, kept up to date. The node need not exist, and nodes that the ACL hides are left out.
 *
 *     await using config = await CachedTree.open(zk, "/config");
 *     config.on("change", ({ path, node }) => console.log(path, node?.data));
 */
export class CachedTree extends Cache {
  private readonly namesByParent = new Map<string, Set<string>>();

  /** Resolves once the subtree is loaded. `signal` covers only that wait. */
  static async open(zk: Client, path: string, options: CallOptions = {}): Promise<CachedTree> {
    const signal = signalOf("CachedTree.open", options);
    return new CachedTree(zk, path).start(signal, (mirror) => followTree(zk, path, mirror));
  }

  get(path: string): CachedNode | undefined {
    return this.nodes.get(path);
  }

  /** A node's children, by name. */
  children(path = this.path): Map<string, CachedNode> {
    const names = [...(this.namesByParent.get(path) ?? [])].sort();
    return new Map(names.map((name) => [name, this.nodes.get(childPath(path, name)) as CachedNode]));
  }

  /** Every node, by path. */
  entries(): IterableIterator<[string, CachedNode]> {
    return this.nodes.entries();
  }

  /** @internal */
  protected override store(path: string, node: CachedNode | undefined): void {
    super.store(path, node);
    if (path === this.path) return;
    const parent = parentPath(path);
    const names = this.namesByParent.get(parent) ?? new Set();
    names[node ? "add" : "delete"](path.slice(path.lastIndexOf("/") + 1));
    if (names.size > 0) this.namesByParent.set(parent, names);
    else this.namesByParent.delete(parent);
  }
}
