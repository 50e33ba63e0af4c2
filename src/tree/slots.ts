/** Slots are numbered through pages of this many. */
export const PAGE_BITS = 10;
const PAGE_SLOTS = 2 ** PAGE_BITS;
export const PAGE_MASK = PAGE_SLOTS - 1;
/** Slot 0 is never given out, so it can end a list. */
const NO_SLOT = 0;

/** Numbered records of 32-bit words. A record stays where it is, and a page without any is given back. */
export class Slots {
  readonly pages: Int32Array[] = [];
  /** One past the highest slot ever used. */
  end = 1;
  /** It stands for every page that was given back, so that their records read as zeros. Nothing writes to it. */
  private readonly blank: Int32Array;
  /** The page that was emptied last. Without it, one record coming and going could allocate a page each time. */
  private spare: Int32Array | undefined = undefined;
  private livePages = 0;
  /** For each page: how many slots are taken, and the first of a list of those that were freed. */
  private readonly taken: number[] = [];
  private readonly firstFreed: number[] = [];
  private withRoom: number[] = [0];

  /** A freed record is zero, but for the word `link`. */
  constructor(
    private readonly words: number,
    private readonly link: number,
  ) {
    this.blank = new Int32Array(words * PAGE_SLOTS);
    this.reach(NO_SLOT);
    this.taken[0] = 1;
  }

  /** The records of all pages but one, which is enough for a small tree. */
  get reserved(): number {
    return (this.livePages - 1) * PAGE_SLOTS;
  }

  /** A slot whose record is zero. */
  take(): number {
    if (this.withRoom.length === 0) this.withRoom.push(this.pages.length);
    const page = this.withRoom[this.withRoom.length - 1];
    const slot = this.firstFreed[page] || (page << PAGE_BITS) + (this.taken[page] ?? 0);
    this.reach(slot);
    const linkAt = (slot & PAGE_MASK) * this.words + this.link;
    if (this.firstFreed[page] !== NO_SLOT) this.firstFreed[page] = this.pages[page][linkAt];
    this.pages[page][linkAt] = 0;
    if (++this.taken[page] === PAGE_SLOTS) this.withRoom.pop();
    return slot;
  }

  free(slot: number): void {
    const page = slot >> PAGE_BITS;
    const records = this.pages[page];
    const base = (slot & PAGE_MASK) * this.words;
    for (let at = base; at < base + this.words; at++) records[at] = 0;
    records[base + this.link] = this.firstFreed[page];
    this.firstFreed[page] = slot;
    if (this.taken[page]-- === PAGE_SLOTS) this.withRoom.push(page);
    if (this.taken[page] > 0) return;
    this.spare = records;
    this.pages[page] = this.blank;
    this.firstFreed[page] = NO_SLOT;
    this.livePages--;
  }

  /** Makes a slot's record writable. Whoever fills slots of its own choosing calls `recount` at the end. */
  reach(slot: number): void {
    const page = slot >> PAGE_BITS;
    if (slot >= this.end) this.end = slot + 1;
    while (this.pages.length <= page) {
      this.pages.push(this.blank);
      this.taken.push(0);
      this.firstFreed.push(NO_SLOT);
    }
    if (this.pages[page] !== this.blank) return;
    this.pages[page] = this.spare ?? new Int32Array(this.blank.length);
    this.spare = undefined;
    this.livePages++;
  }

  /** Works out afresh which slots are free. The lowest will be taken first. */
  recount(isFree: (slot: number) => boolean): void {
    this.withRoom = [];
    for (let page = this.pages.length - 1; page >= 0; page--) {
      if (this.pages[page] === this.blank) {
        this.withRoom.push(page);
        continue;
      }
      const first = page << PAGE_BITS;
      this.taken[page] = PAGE_SLOTS;
      this.firstFreed[page] = NO_SLOT;
      for (let slot = first + PAGE_MASK; slot >= first; slot--) if (slot !== NO_SLOT && isFree(slot)) this.free(slot);
    }
  }
}
