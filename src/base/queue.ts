const COMPACT_AT = 1024;

/** First in, first out, at a cost that does not grow with its length, as that of `Array.shift` does. */
export class Queue<T> {
  private items: (T | undefined)[] = [];
  private head = 0;
  private tail = 0;

  get length(): number {
    return this.tail - this.head;
  }

  /** Counts from the front. */
  at(index: number): T | undefined {
    return index < this.length ? this.items[this.head + index] : undefined;
  }

  push(item: T): void {
    this.items[this.tail++] = item;
  }

  shift(): T | undefined {
    if (this.head === this.tail) return undefined;
    const item = this.items[this.head];
    this.items[this.head++] = undefined;
    if (this.head === this.tail) {
      this.head = this.tail = 0;
    } else if (this.head >= COMPACT_AT && this.head >= this.length) {
      this.items = this.items.slice(this.head, this.tail);
      this.tail -= this.head;
      this.head = 0;
    }
    return item;
  }

  pop(): T | undefined {
    if (this.head === this.tail) return undefined;
    const item = this.items[--this.tail];
    this.items[this.tail] = undefined;
    return item;
  }

  /** Removes and returns everything. */
  drain(): T[] {
    const all = [...this];
    this.items = [];
    this.head = this.tail = 0;
    return all;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let index = 0; index < this.length; index++) yield this.at(index) as T;
  }
}
