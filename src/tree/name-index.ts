/** Shards grow one at a time, so that no insertion has to move the whole index. */
const SHARD_BITS = 5;
const SHARDS = 2 ** SHARD_BITS;
const FIRST_SLOTS = 8;
/** Shards fill at one pace. Each doubles at a load of its own between these, or all would do so in the same step. */
const LOWEST_MAX_LOAD = 0.55;
const HIGHEST_MAX_LOAD = 0.78;

/** Finds nodes by the hash of their parent and name: open addressing over (hash, node) pairs, 0 meaning no node. */
export class NameIndex {
  bytes = SHARDS * FIRST_SLOTS * 8;
  private readonly shards = Array.from({ length: SHARDS }, () => new Int32Array(FIRST_SLOTS * 2));
  private readonly counts = new Int32Array(SHARDS);
  private probeAt = 0;

  /** The first node with this hash; `next` gives the others. */
  first(hash: number): number {
    this.probeAt = hash << 1;
    return this.next(hash);
  }

  next(hash: number): number {
    const pairs = this.shards[shardOf(hash)];
    const mask = pairs.length - 1;
    for (let at = this.probeAt & mask; ; at = (at + 2) & mask) {
      const node = pairs[at + 1];
      if (node === 0 || pairs[at] === hash) {
        this.probeAt = at + 2;
        return node;
      }
    }
  }

  add(hash: number, node: number): void {
    const shard = shardOf(hash);
    if (++this.counts[shard] > this.capacity(shard)) this.resize(shard, 2);
    place(this.shards[shard], hash, node);
  }

  remove(hash: number, node: number): void {
    const shard = shardOf(hash);
    const pairs = this.shards[shard];
    const mask = pairs.length - 1;
    let hole = (hash << 1) & mask;
    while (pairs[hole + 1] !== node) hole = (hole + 2) & mask;
    // Later pairs move back into the hole unless that would put them before their home.
    for (let at = (hole + 2) & mask; pairs[at + 1] !== 0; at = (at + 2) & mask) {
      if (((at - (pairs[at] << 1)) & mask) < ((at - hole) & mask)) continue;
      pairs[hole] = pairs[at];
      pairs[hole + 1] = pairs[at + 1];
      hole = at;
    }
    pairs[hole + 1] = 0;
    if (--this.counts[shard] * 4 < this.capacity(shard) && pairs.length > FIRST_SLOTS * 2) this.resize(shard, 1 / 2);
  }

  private capacity(shard: number): number {
    const maxLoad = LOWEST_MAX_LOAD + ((HIGHEST_MAX_LOAD - LOWEST_MAX_LOAD) * shard) / SHARDS;
    return ((this.shards[shard].length / 2) * maxLoad) | 0;
  }

  private resize(shard: number, factor: number): void {
    const pairs = this.shards[shard];
    const resized = new Int32Array(pairs.length * factor);
    for (let at = 0; at < pairs.length; at += 2) if (pairs[at + 1] !== 0) place(resized, pairs[at], pairs[at + 1]);
    this.shards[shard] = resized;
    this.bytes += resized.byteLength - pairs.byteLength;
  }
}

function shardOf(hash: number): number {
  return hash >>> (32 - SHARD_BITS);
}

function place(pairs: Int32Array, hash: number, node: number): void {
  const mask = pairs.length - 1;
  let at = (hash << 1) & mask;
  while (pairs[at + 1] !== 0) at = (at + 2) & mask;
  pairs[at] = hash;
  pairs[at + 1] = node;
}
