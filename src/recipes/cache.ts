import { EventEmitter } from "node:events";
import { following, onAbort, orAbort } from "../client/abort.ts";
import { ClosedError, ignore, NoNodeError } from "../client/errors.ts";
import type { CallOptions, Client } from "../client/index.ts";
import { childPath, parentPath } from "../protocol/paths.ts";
import { checkPath } from "./arguments.ts";
import { type CachedNode, cachedNodeOf, followTree, type Mirror } from "./follow-tree.ts";
import { FRESH } from "./nodes.ts";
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

  async close(): Promise<void> {
    this.running.abort(new ClosedError({ path: this.path }, "the cache is closed"));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Resolves once `follow` has applied its first state. @internal */
  protected async start(signal: AbortSignal | undefined, follow: (mirror: Mirror) => Promise<unknown>): Promise<this> {
    const loaded = new Promise<void>((resolve) => this.waiters.add(resolve));
    follow({ nodes: this.nodes, signal: this.signal, apply: (changes) => this.apply(changes) }).catch((error) =>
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
  static async open(zk: Client, path: string, { signal }: CallOptions = {}): Promise<CachedValue> {
    return new CachedValue(zk, path).start(signal, (mirror) =>
      waitFor(zk, mirror.signal, async (watching, event) => {
        const stat = await zk.exists(path, event ? watching : { ...watching, ...FRESH });
        const node = stat && (await zk.getData(path, { signal: watching.signal }).catch(ignore(NoNodeError)));
        mirror.apply([[path, node ? cachedNodeOf(node) : undefined]]);
      }),
    );
  }

  /** Undefined while there is no such node. */
  get data(): Buffer | undefined {
    return this.nodes.get(this.path)?.data;
  }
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
  static async open(zk: Client, path: string, { signal }: CallOptions = {}): Promise<CachedTree> {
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
