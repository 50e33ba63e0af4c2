/** Jute is ZooKeeper's encoding: big-endian integers, and byte strings behind a length where -1 means null. */

/** Bytes that do not decode. They cost their sender an error or the connection, never the server. */
export class MalformedError extends Error {
  override readonly name = "MalformedError";
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Below this size a loop beats the two typed arrays that a native copy needs. */
const NATIVE_COPY_BYTES = 192;
const NATIVE_TEXT_BYTES = 40;

export function copyBytes(from: DataView, start: number, to: DataView, at: number, length: number): void {
  if (length >= NATIVE_COPY_BYTES) {
    const source = new Uint8Array(from.buffer, from.byteOffset + start, length);
    new Uint8Array(to.buffer, to.byteOffset + at, length).set(source);
    return;
  }
  let done = 0;
  // V8 checks both views anew in each round, so four words to a round take half the time.
  for (; done + 16 <= length; done += 16) {
    to.setInt32(at + done, from.getInt32(start + done, true), true);
    to.setInt32(at + done + 4, from.getInt32(start + done + 4, true), true);
    to.setInt32(at + done + 8, from.getInt32(start + done + 8, true), true);
    to.setInt32(at + done + 12, from.getInt32(start + done + 12, true), true);
  }
  for (; done + 4 <= length; done += 4) to.setInt32(at + done, from.getInt32(start + done, true), true);
  for (; done < length; done++) to.setUint8(at + done, from.getUint8(start + done));
}

export function sameBytes(
  one: DataView,
  oneStart: number,
  other: DataView,
  otherStart: number,
  length: number,
): boolean {
  let at = 0;
  while (at + 4 <= length && one.getInt32(oneStart + at, true) === other.getInt32(otherStart + at, true)) at += 4;
  while (at < length && one.getUint8(oneStart + at) === other.getUint8(otherStart + at)) at++;
  return at === length;
}

export class Reader {
  constructor(
    readonly bytes: Buffer,
    public offset = 0,
    public end = bytes.length,
    readonly view: DataView = viewOf(bytes),
  ) {}

  get remaining(): number {
    return this.end - this.offset;
  }

  /** Steps over `length` bytes and returns where they start. */
  skip(length: number): number {
    const start = this.offset;
    if (length < 0 || length > this.end - start) throw this.misfit(length);
    this.offset = start + length;
    return start;
  }

  byte(): number {
    return this.view.getInt8(this.skip(1));
  }

  bool(): boolean {
    return this.byte() !== 0;
  }

  int(): number {
    return this.view.getInt32(this.skip(4));
  }

  long(): bigint {
    return this.view.getBigInt64(this.skip(8));
  }

  /** A long that fits a number, such as a time. */
  safeLong(): number {
    return this.int() * 2 ** 32 + (this.int() >>> 0);
  }

  /** Steps over a byte string and returns its length, or -1 for null. It ends at the new offset. */
  span(): number {
    const length = this.int();
    if (length !== -1) this.skip(length);
    return length;
  }

  /** A view that keeps the whole input alive: copy what you store. */
  buffer(): Buffer | null {
    const length = this.span();
    return length < 0 ? null : this.bytes.subarray(this.offset - length, this.offset);
  }

  string(encoding: "utf8" | "latin1" = "utf8"): string | null {
    const length = this.span();
    return length < 0 ? null : this.bytes.toString(encoding, this.offset - length, this.offset);
  }

  /** Null reads as empty. */
  list<T>(item: (reader: Reader) => T): T[] {
    const count = this.int();
    if (count > this.remaining) throw new MalformedError(`${count} items do not fit in ${this.remaining} bytes`);
    const items: T[] = [];
    while (items.length < count) items.push(item(this));
    return items;
  }

  /** It stands apart to keep `skip` small, which V8 then inlines into every read. */
  private misfit(length: number): MalformedError {
    return new MalformedError(`a field of ${length} bytes does not fit the ${this.remaining} that remain`);
  }
}

export class Writer {
  bytes: Buffer;
  view: DataView;
  length = 0;

  constructor(capacity = 256) {
    this.bytes = Buffer.allocUnsafe(capacity);
    this.view = viewOf(this.bytes);
  }

  /** Appends `length` unset bytes and returns where they start. It may replace `bytes` and `view`. */
  reserve(length: number): number {
    const start = this.length;
    if (start + length > this.bytes.length) this.grow(start + length);
    this.length = start + length;
    return start;
  }

  byte(value: number): this {
    const at = this.reserve(1);
    this.view.setInt8(at, value);
    return this;
  }

  bool(value: boolean): this {
    return this.byte(value ? 1 : 0);
  }

  int(value: number): this {
    const at = this.reserve(4);
    this.view.setInt32(at, value);
    return this;
  }

  long(value: bigint): this {
    const at = this.reserve(8);
    this.view.setBigInt64(at, value);
    return this;
  }

  safeLong(value: number): this {
    return this.int(Math.floor(value / 2 ** 32)).int(value | 0);
  }

  raw(bytes: Uint8Array): this {
    const at = this.reserve(bytes.length);
    this.bytes.set(bytes, at);
    return this;
  }

  copy(from: DataView, start: number, length: number): this {
    const at = this.reserve(length);
    copyBytes(from, start, this.view, at, length);
    return this;
  }

  /** A byte string taken from a view; a length of -1 writes null. */
  span(from: DataView, start: number, length: number): this {
    if (length < 0) return this.int(length);
    const at = this.reserveSized(length);
    copyBytes(from, start, this.view, at, length);
    return this;
  }

  buffer(bytes: Uint8Array | null): this {
    return bytes ? this.int(bytes.length).raw(bytes) : this.int(-1);
  }

  /** A string that holds one byte in each character. */
  byteString(text: string): this {
    const { length } = text;
    const at = this.reserveSized(length);
    const { bytes } = this;
    if (length >= NATIVE_TEXT_BYTES) bytes.write(text, at, length, "latin1");
    else for (let index = 0; index < length; index++) bytes[at + index] = text.charCodeAt(index);
    return this;
  }

  string(text: string | null, encoding: "utf8" | "latin1" = "utf8"): this {
    if (text === null) return this.int(-1);
    const length = Buffer.byteLength(text, encoding);
    const at = this.reserveSized(length);
    this.bytes.write(text, at, length, encoding);
    return this;
  }

  list<T>(items: readonly T[], item: (writer: Writer, value: T) => void): this {
    this.int(items.length);
    for (const value of items) item(this, value);
    return this;
  }

  /** Leaves room for a length, which `endSized` fills in. */
  beginSized(): number {
    return this.reserve(4);
  }

  endSized(start: number): this {
    this.view.setInt32(start, this.length - start - 4);
    return this;
  }

  /** What was written, as a view of this writer's memory. */
  written(): Buffer {
    return this.bytes.subarray(0, this.length);
  }

  /** Like `reserve`, for bytes that stand behind their length. */
  private reserveSized(length: number): number {
    const start = this.reserve(4 + length);
    this.view.setInt32(start, length);
    return start + 4;
  }

  private grow(needed: number): void {
    const larger = Buffer.allocUnsafe(Math.max(needed + 256, this.bytes.length * 2));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
    this.view = viewOf(larger);
  }
}
