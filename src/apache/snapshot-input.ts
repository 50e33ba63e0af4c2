/** The bytes of a snapshot, unpacked and checksummed as they are read. */
import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import snappy from "snappyjs";
import { MalformedError, Reader } from "../protocol/jute.ts";
import type { Progress } from "../tree/loaded-history.ts";
import { checksumOf, EMPTY_CHECKSUM } from "./format.ts";

const CHUNK_BYTES = 1 << 20;
const SNAPPY_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const SNAPPY_HEADER_BYTES = 16;
/** ZooKeeper writes blocks of 32 KiB. */
const MAX_SNAPPY_BLOCK_BYTES = 1 << 24;

/** The input ended within a record. */
export class CutShortError extends Error {}
/** The input is not what a snapshot holds. */
export class UnreadableError extends Error {}

export class SnapshotInput {
  private reader = new Reader(Buffer.alloc(0));
  /** The bytes before the reader's: how many, and their checksum. */
  private passed = 0;
  private passedChecksum = EMPTY_CHECKSUM;

  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  /** The suffix says how the file is packed. */
  static open(path: string, progress?: Progress): SnapshotInput {
    return new SnapshotInput(unpack(path, progress));
  }

  /** In the unpacked bytes. */
  get offset(): number {
    return this.passed + this.reader.offset;
  }

  /** Of all that was read. */
  get checksum(): number {
    return checksumOf(this.reader.bytes.subarray(0, this.reader.offset), this.passedChecksum);
  }

  /** Calls `record` until it returns false. A record that runs out of bytes is begun again, so it must read first. */
  async each(record: (reader: Reader) => boolean): Promise<void> {
    for (;;) {
      const { reader } = this;
      let start = reader.offset;
      try {
        while (record(reader)) start = reader.offset;
        return;
      } catch (error) {
        if (!(error instanceof MalformedError)) throw error;
        reader.offset = start;
      }
      await this.refill();
    }
  }

  async one<T>(record: (reader: Reader) => T): Promise<T> {
    const values: T[] = [];
    await this.each((reader) => values.push(record(reader)) === 0);
    return values[0];
  }

  async close(): Promise<void> {
    await this.chunks.return?.();
  }

  /** At least doubles what is at hand, so that a huge record is copied only a few times. */
  private async refill(): Promise<void> {
    const { bytes, offset, remaining } = this.reader;
    const pieces = [bytes.subarray(offset)];
    for (let added = 0; added <= remaining && remaining + added < 2 ** 31; ) {
      const { done, value } = await this.chunks.next();
      if (done) break;
      pieces.push(value);
      added += value.length;
    }
    if (pieces.length === 1) throw new CutShortError();
    this.passedChecksum = this.checksum;
    this.passed += offset;
    this.reader = new Reader(Buffer.concat(pieces));
  }
}

async function* unpack(path: string, progress?: Progress): AsyncGenerator<Buffer> {
  const { size } = statSync(path);
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  let chunks: AsyncIterable<Buffer> = file;
  // The pipeline hands the file's errors to its last stream, where the loop below meets them.
  if (path.endsWith(".gz")) chunks = pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  if (path.endsWith(".snappy")) chunks = snappyBlocks(new SnapshotInput(file[Symbol.asyncIterator]()));
  try {
    for await (const chunk of chunks) {
      progress?.(`Reading ${path}`, file.bytesRead, size);
      yield chunk;
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "Z_DATA_ERROR") throw new UnreadableError(`its gzip stream is broken (${message})`);
    if (code !== "Z_BUF_ERROR" && !(error instanceof CutShortError)) throw error;
  } finally {
    file.destroy();
  }
}

/** The stream format of snappy-java, which is not Snappy's own framing: a header, then blocks behind their lengths. */
async function* snappyBlocks(packed: SnapshotInput): AsyncGenerator<Buffer> {
  const header = await packed.one((reader) => reader.bytes.subarray(reader.skip(SNAPPY_HEADER_BYTES)));
  if (!header.subarray(0, SNAPPY_MAGIC.length).equals(SNAPPY_MAGIC)) throw new UnreadableError("it is not Snappy");
  for (;;) {
    const block = await packed.one((reader) => reader.buffer());
    try {
      yield snappy.uncompress(block ?? Buffer.alloc(0), MAX_SNAPPY_BLOCK_BYTES);
    } catch {
      throw new UnreadableError("a Snappy block is broken");
    }
  }
}
