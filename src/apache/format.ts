/** What ZooKeeper's snapshots and logs have in common. */
import adler from "adler-32";
import { MAX_TTL_MS } from "../protocol/codes.ts";
import type { Reader, Writer } from "../protocol/jute.ts";
import { Kind } from "../tree/nodes.ts";

export const SNAPSHOT_MAGIC = 0x5a4b534e; // ZKSN
export const LOG_MAGIC = 0x5a4b4c47; // ZKLG
export const FORMAT_VERSION = 2;
/** Magic, version and an unused database id. */
export const HEADER_BYTES = 16;
/** The only kind of tree digest that was ever released. */
export const DIGEST_VERSION = 2;
/** The id that stands for the open ACL, which no table lists. */
export const OPEN_ACL_ID = -1;
export const EMPTY_CHECKSUM = 1;

/** Containers and TTL nodes are marked in the owner field. */
export const CONTAINER_OWNER = -(2n ** 63n);
export const TTL_OWNER = -(2n ** 56n);

/** `value` is the session of an ephemeral, or the TTL of a TTL node. */
export function ownerField(kind: number, value: bigint): bigint {
  if (kind === Kind.container) return CONTAINER_OWNER;
  if (kind === Kind.ttl) return TTL_OWNER | value;
  return kind === Kind.ephemeral ? value : 0n;
}

/** What an owner field marks, unless it is a session. 3.5.3 marked a TTL with the container's bit. */
export function markOf(owner: bigint): { kind: number; ttl: bigint } | undefined {
  if (owner === CONTAINER_OWNER) return { kind: Kind.container, ttl: 0n };
  const ttl = owner & BigInt(MAX_TTL_MS);
  return [TTL_OWNER, CONTAINER_OWNER].includes(owner - ttl) ? { kind: Kind.ttl, ttl } : undefined;
}

export function checksumOf(bytes: Uint8Array, before = EMPTY_CHECKSUM): number {
  return adler.buf(bytes, before) >>> 0;
}

/** A Stat as it is stored. */
export interface StoredStat {
  czxid: bigint;
  mzxid: bigint;
  ctime: number;
  mtime: number;
  version: number;
  /** Children ever created: the next sequence number. */
  counter: number;
  aversion: number;
  owner: bigint;
  pzxid: bigint;
}

export function readStoredStat(reader: Reader): StoredStat {
  return {
    czxid: reader.long(),
    mzxid: reader.long(),
    ctime: reader.safeLong(),
    mtime: reader.safeLong(),
    version: reader.int(),
    counter: reader.int(),
    aversion: reader.int(),
    owner: reader.long(),
    pzxid: reader.long(),
  };
}

export function writeStoredStat(writer: Writer, stat: StoredStat): Writer {
  writer.long(stat.czxid).long(stat.mzxid).safeLong(stat.ctime).safeLong(stat.mtime);
  return writer.int(stat.version).int(stat.counter).int(stat.aversion).long(stat.owner).long(stat.pzxid);
}
