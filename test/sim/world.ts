/** Time, chance and the order of events, all from one seed. */

/** A check has failed. */
export class Violation extends Error {}

export class Dice {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed ^ 0x5bd1e995, 0x2c1b3c6d);
  }

  /** A Weyl sequence through MurmurHash3's finalizer. */
  fraction(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.state ^ (this.state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  below(limit: number): number {
    return Math.floor(this.fraction() * limit);
  }

  between(low: number, high: number): number {
    return low + this.fraction() * (high - low);
  }

  /** As likely in each power of ten as in any other. */
  spread(low: number, high: number): number {
    return low * (high / low) ** this.fraction();
  }

  chance(odds: number): boolean {
    return this.fraction() < odds;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.map(() => rest.splice(this.below(rest.length), 1)[0]);
  }

  bytes(length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    for (let at = 0; at < length; at++) bytes[at] = this.below(256);
    return bytes;
  }
}

interface Event {
  readonly at: number;
  readonly order: number;
  readonly task: () => void;
}

/** Far more than any run needs, so that a livelock fails instead of hanging. */
const MAX_EVENTS = 3_000_000;

export class World {
  now = 0;
  readonly dice: Dice;
  /** How often each path of interest was reached. */
  readonly counts = new Map<string, number>();
  /** Told of each count, so that faults can be aimed at delicate moments. */
  onCount: (path: string, server?: number) => void = () => {};
  private readonly heap: Event[] = [];
  private scheduled = 0;

  /** Tracing must draw nothing from the dice, or a replay would take another course. */
  constructor(
    seed: number,
    readonly trace?: (line: string) => void,
  ) {
    this.dice = new Dice(seed);
  }

  note(who: string, text: string): void {
    this.trace?.(`${this.now.toFixed(2).padStart(9)}  ${who.padEnd(6)} ${text}`);
  }

  count(path: string, server?: number): void {
    this.counts.set(path, (this.counts.get(path) ?? 0) + 1);
    this.onCount(path, server);
  }

  after(delay: number, task: () => void): void {
    this.at(this.now + delay, task);
  }

  at(time: number, task: () => void): void {
    const { heap } = this;
    const event = { at: time, order: this.scheduled++, task };
    if (this.scheduled > MAX_EVENTS) throw new Violation("livelock: the run has too many events");
    let place = heap.length;
    for (; place > 0 && precedes(event, heap[(place - 1) >> 1]); place = (place - 1) >> 1) {
      heap[place] = heap[(place - 1) >> 1];
    }
    heap[place] = event;
  }

  /** Runs for `duration` ms, or until `isDone` holds after some event. Returns whether it does. */
  run(duration: number, isDone?: () => boolean): boolean {
    const end = this.now + duration;
    while (!isDone?.()) {
      if (this.heap.length === 0 || this.heap[0].at > end) {
        this.now = end;
        return false;
      }
      const event = this.take();
      this.now = event.at;
      event.task();
    }
    return true;
  }

  private take(): Event {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop() as Event;
    if (heap.length === 0) return first;
    let place = 0;
    for (let child = 1; child < heap.length; child = 2 * place + 1) {
      if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
      if (!precedes(heap[child], last)) break;
      heap[place] = heap[child];
      place = child;
    }
    heap[place] = last;
    return first;
  }
}

function precedes(one: Event, other: Event): boolean {
  return one.at < other.at || (one.at === other.at && one.order < other.order);
}
