/** Up to this many watchers of a path share one Map. */
const FEW = 64;
const SHARDS = 16;

/**
 * The watches on a path that has several, by watcher. In a herd all clients watch the same paths, so with one Map for each
 * path, a single request would make all of them double at once. Here it makes only a small part of each grow.
 */
export class WatchCrowd<Watcher extends { readonly number: number }, Watch> {
  size = 0;
  private readonly few = new Map<Watcher, Watch>();
  private shards: (Map<Watcher, Watch> | undefined)[] | undefined = undefined;

  get watchers(): Iterable<Watcher> {
    return this.shards ? [this.few, ...this.shards].flatMap((map) => [...(map?.keys() ?? [])]) : this.few.keys();
  }

  get(watcher: Watcher): Watch | undefined {
    return this.few.get(watcher) ?? this.shards?.[watcher.number % SHARDS]?.get(watcher);
  }

  /** The watcher must be new here. */
  add(watcher: Watcher, watch: Watch): this {
    this.size++;
    (this.few.size < FEW ? this.few : this.shardOf(watcher)).set(watcher, watch);
    return this;
  }

  /** The watcher must be here. */
  delete(watcher: Watcher): void {
    this.size--;
    if (!this.few.delete(watcher)) this.shardOf(watcher).delete(watcher);
  }

  private shardOf({ number }: Watcher): Map<Watcher, Watch> {
    this.shards ??= Array(SHARDS);
    const shard = this.shards[number % SHARDS] ?? new Map();
    this.shards[number % SHARDS] = shard;
    return shard;
  }
}
