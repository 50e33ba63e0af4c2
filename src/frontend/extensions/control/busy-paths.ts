import type { Counts } from "../../../protocol/control.ts";
import { viewOf } from "../../../protocol/jute.ts";
import { hashBytes } from "../../../tree/hash.ts";

const SETS = 1024;
const WAYS = 4;
const SLOTS = SETS * WAYS;
/** A longer path is shown cut, though it is still told apart from others. */
const TEXT_BYTES = 256;

export const Column = { reads: 0, writes: 1, events: 2, bytes: 3, errors: 4 } as const;
/** What a request or event counts as. */
export type Use = (typeof Column)["reads" | "writes" | "events"];

/** One request or event, which stands for `weight` like it. The object is used again, so keep nothing of it. */
export interface Sample {
  use: Use;
  weight: number;
  bytes: number;
  hasFailed: boolean;
}

const BUSYNESS = 5;
const COLUMNS = 6;

/**
 * Counts by path in a table of fixed size, and makes no string until it is read. A path has four possible slots, and a
 * new one takes the quietest. So busy paths stay however many others pass through.
 */
export class BusyPaths {
  private readonly keys = new Int32Array(SLOTS);
  private readonly lengths = new Int32Array(SLOTS);
  private readonly isParent = new Uint8Array(SLOTS);
  private readonly counts = new Float64Array(SLOTS * COLUMNS);
  private readonly texts = Buffer.alloc(SLOTS * TEXT_BYTES);
  private readonly textView = viewOf(this.texts);

  /** Returns the path's slot. With `isParent`, it stands for the children of the path, which ends in a slash. */
  slotFor(view: DataView, start: number, length: number, isParent: boolean): number {
    const { keys, counts } = this;
    const key = hashBytes(isParent ? 1 : 0, view, start, length);
    const first = (key & (SETS - 1)) * WAYS;
    let slot = first;
    for (let way = first; way < first + WAYS; way++) {
      if (keys[way] === key && this.lengths[way] === length) return way;
      if (counts[way * COLUMNS + BUSYNESS] < counts[slot * COLUMNS + BUSYNESS]) slot = way;
    }
    keys[slot] = key;
    this.lengths[slot] = length;
    this.isParent[slot] = isParent ? 1 : 0;
    for (let column = 0; column < COLUMNS; column++) counts[slot * COLUMNS + column] = 0;
    const kept = Math.min(length, TEXT_BYTES);
    for (let at = 0; at < kept; at++) this.textView.setUint8(slot * TEXT_BYTES + at, view.getUint8(start + at));
    return slot;
  }

  count(slot: number, { use, weight, bytes, hasFailed }: Sample): void {
    const { counts } = this;
    const row = slot * COLUMNS;
    counts[row + use] += weight;
    counts[row + Column.bytes] += weight * bytes;
    counts[row + BUSYNESS] += weight * (1 + bytes / 1024);
    if (hasFailed) counts[row + Column.errors] += weight;
  }

  /** It outlasts the slot, which may go to another path. */
  keyAt(slot: number): number {
    return this.keys[slot];
  }

  pathWithKey(key: number): string | undefined {
    const first = (key & (SETS - 1)) * WAYS;
    const way = this.keys.subarray(first, first + WAYS).indexOf(key);
    return way < 0 ? undefined : this.pathAt(first + way);
  }

  /** Few of them are shown, so `pathAt` makes the text of those alone. */
  rows(): (Counts & { slot: number })[] {
    const { counts } = this;
    const rows: (Counts & { slot: number })[] = [];
    for (let slot = 0; slot < SLOTS; slot++) {
      if (this.lengths[slot] === 0) continue;
      const row = slot * COLUMNS;
      rows.push({
        slot,
        reads: counts[row + Column.reads],
        writes: counts[row + Column.writes],
        bytes: counts[row + Column.bytes],
        events: counts[row + Column.events],
        errors: counts[row + Column.errors],
      });
    }
    return rows;
  }

  pathAt(slot: number): string {
    const length = this.lengths[slot];
    const text = this.texts.toString("utf8", slot * TEXT_BYTES, slot * TEXT_BYTES + Math.min(length, TEXT_BYTES));
    return `${text}${length > TEXT_BYTES ? "…" : ""}${this.isParent[slot] ? "*" : ""}`;
  }
}
