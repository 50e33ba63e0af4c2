/** ZooKeeper's quorum protocol on the wire. Its records have no frames: each ends where its last field does. */
import { MalformedError, Reader, Writer } from "../../protocol/jute.ts";
import { readIdentity } from "../../protocol/records.ts";

export const PacketType = {
  request: 1,
  proposal: 2,
  ack: 3,
  commit: 4,
  ping: 5,
  revalidate: 6,
  sync: 7,
  inform: 8,
  newLeader: 10,
  upToDate: 12,
  diff: 13,
  trunc: 14,
  snap: 15,
  observerInfo: 16,
  leaderInfo: 17,
  ackEpoch: 18,
  informAndActivate: 19,
} as const;

export interface Packet {
  readonly type: number;
  readonly zxid: bigint;
  readonly data: Buffer;
}

export const NO_ZXID = -1n;
const NOTHING = Buffer.alloc(0);
const KEPT_CAPACITY = 1024 * 1024;

/** The link to a leader cannot go on. */
export class LinkError extends Error {}

export function readPacket(reader: Reader): Packet {
  const [type, zxid, data] = [reader.int(), reader.long(), reader.buffer()];
  reader.list(readIdentity);
  return { type, zxid, data: data ? Buffer.from(data) : NOTHING };
}

/** `identities` is an encoded list. */
export function writePacket(out: Writer, type: number, zxid: bigint, data?: Writer, identities?: Buffer): Writer {
  out.int(type).long(zxid);
  out.buffer(data?.written() ?? NOTHING);
  return identities ? out.raw(identities) : out.int(0);
}

/** The bytes that have come and are not yet read. */
export class Inbox {
  private buffer = new Writer();
  private start = 0;

  get length(): number {
    return this.buffer.length - this.start;
  }

  push(chunk: Buffer): void {
    const { buffer, start, length } = this;
    if (start > length) {
      const rest = buffer.written().subarray(start);
      if (buffer.bytes.length > KEPT_CAPACITY) this.buffer = new Writer();
      this.buffer.length = this.start = 0;
      this.buffer.raw(rest);
    }
    this.buffer.raw(chunk);
  }

  /** Returns undefined if the record has not all come. Views of its bytes are valid until the next `push`. */
  take<T>(record: (reader: Reader) => T): T | undefined {
    if (this.length === 0) return undefined;
    const reader = new Reader(this.buffer.bytes, this.start, this.buffer.length, this.buffer.view);
    try {
      const value = record(reader);
      this.start = reader.offset;
      return value;
    } catch (error) {
      if (error instanceof MalformedError) return undefined;
      throw error;
    }
  }
}
