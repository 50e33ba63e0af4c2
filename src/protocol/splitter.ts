import { MalformedError, Reader } from "./jute.ts";

const NOTHING = new Reader(Buffer.alloc(0));
/** Pieces are joined at this count, so that a frame sent byte by byte costs no more memory than its size. */
const MAX_PIECES = 1024;

/** Cuts a byte stream into length-prefixed frames. It copies only a frame that arrives in pieces. */
export class Splitter {
  private reader = NOTHING;
  private position = 0;
  private pieces: Buffer[] = [];
  private piecesLength = 0;

  constructor(public maxLength: number) {}

  get buffered(): number {
    return this.reader.bytes.length - this.position + this.piecesLength;
  }

  /** What is buffered keeps this much in memory. */
  get retained(): number {
    return this.buffered > 0 ? this.reader.bytes.length + this.piecesLength : 0;
  }

  push(chunk: Buffer): void {
    this.pieces.push(chunk);
    this.piecesLength += chunk.length;
    if (this.pieces.length >= MAX_PIECES) this.pieces = [Buffer.concat(this.pieces)];
  }

  /** The next four bytes as an integer, unchecked, if they have arrived. */
  peekLength(): number | undefined {
    return this.gather(4) ? this.reader.view.getInt32(this.position) : undefined;
  }

  /** The eight bytes behind those four, if they have arrived. */
  peekArgument(): bigint | undefined {
    return this.gather(12) ? this.reader.view.getBigInt64(this.position + 4) : undefined;
  }

  /**
   * The next whole frame, without its length, and without consuming it. The reader is reused by the next call; its
   * bytes never change.
   */
  peek(): Reader | undefined {
    const length = this.peekLength();
    if (length === undefined) return undefined;
    if (length < 0 || length > this.maxLength) {
      throw new MalformedError(`a frame of ${length} bytes is outside the limit of ${this.maxLength}`);
    }
    if (!this.gather(4 + length)) return undefined;
    this.reader.offset = this.position + 4;
    this.reader.end = this.position + 4 + length;
    return this.reader;
  }

  /** Consumes the frame that `peek` returned. */
  advance(): void {
    this.position += 4 + this.reader.view.getInt32(this.position);
  }

  next(): Reader | undefined {
    const frame = this.peek();
    if (frame) this.advance();
    return frame;
  }

  /** Makes `length` bytes contiguous at the position, if that many have arrived. */
  private gather(length: number): boolean {
    const held = this.reader.bytes.length - this.position;
    if (held >= length) return true;
    if (held === 0) {
      // An idle connection must not keep its last frame alive.
      this.reader = NOTHING;
      this.position = 0;
    }
    if (held + this.piecesLength < length) return false;
    const parts = held > 0 ? [this.reader.bytes.subarray(this.position)] : [];
    let missing = length - held;
    let used = 0;
    while (missing > 0) {
      const piece = this.pieces[used];
      // A piece that is joined to others gives only what the frame needs.
      const taken = parts.length > 0 && piece.length > missing ? piece.subarray(0, missing) : piece;
      if (taken === piece) used++;
      else this.pieces[used] = piece.subarray(missing);
      parts.push(taken);
      missing -= taken.length;
      this.piecesLength -= taken.length;
    }
    this.pieces.splice(0, used);
    this.reader = new Reader(parts.length === 1 ? parts[0] : Buffer.concat(parts));
    this.position = 0;
    return true;
  }
}
