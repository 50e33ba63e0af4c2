import { keyOf } from "../base/text-key.ts";
import { Reader, viewOf, Writer } from "../protocol/jute.ts";
import { type Acl, type Identity, OPEN_ACL, readAcl, writeAcl } from "../protocol/records.ts";
import { hashBytes } from "./hash.ts";

/** ACL matching, which the tree is handed. */
export interface AccessRules {
  permits(acl: readonly Acl[], permission: number, identities: readonly Identity[]): boolean;
  /** The list as it is to be stored, or undefined if it is invalid. */
  resolve(acl: readonly Acl[], identities: readonly Identity[]): readonly Acl[] | undefined;
}

export interface EncodedAcl {
  readonly entries: readonly Acl[];
  /** Its Jute bytes as a byte string. The open ACL, which most nodes have, is the empty string. */
  readonly wire: string;
}

export const OPEN: EncodedAcl = { entries: OPEN_ACL, wire: "" };
export const OPEN_ACL_BYTES = Buffer.from(writeAcl(new Writer(), OPEN_ACL).written());

export function encodeAcl(entries: readonly Acl[]): EncodedAcl {
  const bytes = writeAcl(new Writer(), entries).written();
  return bytes.equals(OPEN_ACL_BYTES) ? OPEN : { entries, wire: bytes.toString("latin1") };
}

export function decodeAcl(wire: string): EncodedAcl {
  return wire === "" ? OPEN : { entries: readAcl(new Reader(Buffer.from(wire, "latin1"))), wire };
}

export interface SharedAcl extends EncodedAcl {
  readonly id: number;
  readonly hash: number;
  users: number;
}

/** Roughly what an ACL and each of its entries cost on the heap, beyond a few copies of its bytes. */
const OVERHEAD_BYTES = 256;
const ENTRY_BYTES = 80;
const heapCost = ({ entries, wire }: EncodedAcl): number =>
  OVERHEAD_BYTES + entries.length * ENTRY_BYTES + wire.length * 3;

/** Equal ACLs are stored once, for as long as a node has them. */
export class AclTable {
  heapBytes = 0;
  /** The bytes of the longest ACL that it has ever had. */
  longest = 0;
  private readonly byId: (SharedAcl | undefined)[] = [];
  private readonly byWire = new Map<string, SharedAcl>();
  private readonly unusedIds: number[] = [];

  get size(): number {
    return this.byWire.size;
  }

  get(id: number): SharedAcl {
    return this.byId[id] as SharedAcl;
  }

  has(wire: string): boolean {
    return this.byWire.has(keyOf(wire));
  }

  all(): SharedAcl[] {
    return [...this.byWire.values()];
  }

  /** The shared entry for an ACL. The caller counts itself among its users. */
  intern(wire: string): SharedAcl {
    const key = keyOf(wire);
    const known = this.byWire.get(key);
    if (known) return known;
    const hash = hashBytes(0, viewOf(Buffer.from(wire, "latin1")), 0, wire.length);
    const id = this.unusedIds.pop() ?? this.byId.length;
    const acl = { entries: decodeAcl(wire).entries, wire, id, hash, users: 0 };
    this.longest = Math.max(this.longest, wire.length);
    this.byId[id] = acl;
    this.byWire.set(key, acl);
    this.heapBytes += heapCost(acl);
    return acl;
  }

  release(acl: SharedAcl): void {
    if (--acl.users > 0) return;
    this.byId[acl.id] = undefined;
    this.byWire.delete(keyOf(acl.wire));
    this.unusedIds.push(acl.id);
    this.heapBytes -= heapCost(acl);
  }
}
