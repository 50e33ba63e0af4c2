import assert from "node:assert/strict";
import { viewOf } from "../protocol/jute.ts";

/** An address is a page number and, in the low bits, a cell within that page. */
const CELL_BITS = 12;
const CELL_MASK = 2 ** CELL_BITS - 1;
const MAX_PAGES = 2 ** (31 - CELL_BITS);
const PAGE_BYTES = 64 * 1024;
const SMALLEST_CELL = PAGE_BYTES >> CELL_BITS;
/** Anything larger gets a page of its own. */
const LARGEST_CELL = PAGE_BYTES;
const MIN_CELLS_PER_PAGE = 8;
const OWNER_BYTES = 4;
/** A smaller cell is copied word by word, because a native copy allocates. */
const NATIVE_COPY_BYTES = 4096;
/** What the objects of a page take on the heap. */
const PAGE_HEAP_BYTES = 400;

/** Rounds up to one of eight sizes per power of two, which wastes an eighth at most. */
function cellSizeFor(length: number): number {
  if (length <= SMALLEST_CELL) return SMALLEST_CELL;
  if (length > LARGEST_CELL) return length;
  const step = Math.max(8, 1 << (28 - Math.clz32(length - 1)));
  return (length + step - 1) & -step;
}

/** Its first `used` cells are taken. Behind the cells stands the owner of each. */
class Page {
  readonly bytes: Buffer;
  readonly view: DataView;
  used = 0;

  constructor(
    readonly number: number,
    readonly cellSize: number,
    readonly capacity: number,
  ) {
    this.bytes = Buffer.allocUnsafeSlow((cellSize + OWNER_BYTES) * capacity);
    this.view = viewOf(this.bytes);
  }

  owner(cell: number): number {
    return this.view.getInt32(this.cellSize * this.capacity + cell * OWNER_BYTES);
  }

  setOwner(cell: number, owner: number): void {
    this.view.setInt32(this.cellSize * this.capacity + cell * OWNER_BYTES, owner);
  }

  copyCell(cell: number, target: Page, targetCell: number): void {
    const { cellSize, view } = this;
    const from = cell * cellSize;
    const to = targetCell * cellSize;
    if (cellSize >= NATIVE_COPY_BYTES) this.bytes.copy(target.bytes, to, from, from + cellSize);
    else for (let at = 0; at < cellSize; at += 4) target.view.setInt32(to + at, view.getInt32(from + at, true), true);
    target.setOwner(targetCell, this.owner(cell));
  }
}

/** The pages of one cell size. All but the last are full. */
interface SizeClass {
  readonly pages: Page[];
  /** The page that was emptied last. Without it, one node coming and going could allocate a page each time. */
  spare: Page | undefined;
}

/**
 * Names and values, packed off the JS heap in pages of equal cells. The last cell of its size moves into each that is
 * freed. So there are never any gaps, and what is freed comes back as whole pages, for values of any size.
 */
export class Slabs {
  /** The cells that are taken. Beyond them, each size has less than a page and a half. */
  usedBytes = 0;
  private readonly pages: (Page | undefined)[] = [];
  private readonly unusedNumbers: number[] = [];
  private readonly classes = new Map<number, SizeClass>();

  /** `moved` hears the new address of an owner's cell. */
  constructor(private readonly moved: (owner: number, address: number) => void) {}

  get heapBytes(): number {
    return this.pageCount * PAGE_HEAP_BYTES;
  }

  /** Near the end of the address space; the rest is for writes that are already on their way. */
  get nearlyFull(): boolean {
    return this.pageCount > MAX_PAGES * 0.9;
  }

  private get pageCount(): number {
    return this.pages.length - this.unusedNumbers.length;
  }

  page(address: number): { readonly bytes: Buffer; readonly view: DataView } {
    return this.pageAt(address);
  }

  offset(address: number): number {
    return (address & CELL_MASK) * this.pageAt(address).cellSize;
  }

  /** Whether a fresh cell for `length` bytes would be just like this one. */
  suits(address: number, length: number): boolean {
    return this.pageAt(address).cellSize === cellSizeFor(length);
  }

  allocate(length: number, owner: number): number {
    const cellSize = cellSizeFor(length);
    this.usedBytes += cellSize + OWNER_BYTES;
    const page = cellSize > LARGEST_CELL ? this.addPage(cellSize, 1) : this.pageWithRoom(cellSize);
    page.setOwner(page.used, owner);
    return (page.number << CELL_BITS) | page.used++;
  }

  free(address: number): void {
    const page = this.pageAt(address);
    const { cellSize } = page;
    this.usedBytes -= cellSize + OWNER_BYTES;
    if (cellSize > LARGEST_CELL) {
      this.dropPage(page);
      return;
    }
    const sizeClass = this.classOf(cellSize);
    const last = sizeClass.pages[sizeClass.pages.length - 1];
    const cell = address & CELL_MASK;
    if (--last.used !== cell || last !== page) {
      last.copyCell(last.used, page, cell);
      this.moved(page.owner(cell), address);
    }
    if (sizeClass.spare && last.used * 2 < last.capacity) {
      this.dropPage(sizeClass.spare);
      sizeClass.spare = undefined;
    }
    if (last.used === 0) sizeClass.spare = sizeClass.pages.pop();
  }

  private pageAt(address: number): Page {
    return this.pages[address >> CELL_BITS] as Page;
  }

  private classOf(cellSize: number): SizeClass {
    let sizeClass = this.classes.get(cellSize);
    if (!sizeClass) {
      sizeClass = { pages: [], spare: undefined };
      this.classes.set(cellSize, sizeClass);
    }
    return sizeClass;
  }

  private pageWithRoom(cellSize: number): Page {
    const sizeClass = this.classOf(cellSize);
    const last = sizeClass.pages.at(-1);
    if (last && last.used < last.capacity) return last;
    const capacity = Math.max(MIN_CELLS_PER_PAGE, Math.floor(PAGE_BYTES / cellSize));
    const page = sizeClass.spare ?? this.addPage(cellSize, capacity);
    sizeClass.spare = undefined;
    sizeClass.pages.push(page);
    return page;
  }

  private addPage(cellSize: number, capacity: number): Page {
    const number = this.unusedNumbers.pop() ?? this.pages.length;
    assert(number < MAX_PAGES, "the tree has outgrown its address space");
    const page = new Page(number, cellSize, capacity);
    this.pages[number] = page;
    return page;
  }

  private dropPage(page: Page): void {
    this.pages[page.number] = undefined;
    this.unusedNumbers.push(page.number);
  }
}
