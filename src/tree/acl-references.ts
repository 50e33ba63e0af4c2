/**
 * A setData or a delete is logged with its node's ACL, so that the feed knows who could read it. A transaction holds each
 * long ACL once, and its later changes refer back to that. Otherwise a small multi could become one very large step.
 */
import { keyOf } from "../base/text-key.ts";
import type { Writer } from "../protocol/jute.ts";
import { type EncodedAcl, encodeAcl } from "./acls.ts";

export const LONG_ACL_BYTES = 1024;
const INT_BYTES = 4;
/** To the first release a reference is an ACL that grants nothing. A real one has no bytes after its last entry. */
const PREFIX = encodeAcl([{ perms: 0, scheme: "world", id: "earlier" }]).wire;
const BLANK_REFERENCE = PREFIX + "\0".repeat(INT_BYTES);

/** Where the long ACLs lie in the transaction that is being written. */
export class AclReferences {
  /** By the ACL's object, which is quick to look up, and by its text, since equal ACLs in flight are separate objects. */
  private readonly fields = new Map<EncodedAcl | string, number>();

  constructor(private readonly areUnderstood: () => boolean) {}

  beginTransaction(): void {
    if (this.fields.size > 0) this.fields.clear();
  }

  /** Writes the ACL, or a reference in its place. */
  write(out: Writer, acl: EncodedAcl): void {
    const field = out.length;
    const first = acl.wire.length >= LONG_ACL_BYTES && this.areUnderstood() ? this.firstField(acl, field) : field;
    out.byteString(first === field ? acl.wire : BLANK_REFERENCE);
    if (first !== field) out.view.setInt32(out.length - INT_BYTES, field - first);
  }

  private firstField(acl: EncodedAcl, field: number): number {
    const { fields } = this;
    const known = fields.get(acl);
    if (known !== undefined) return known;
    const key = keyOf(acl.wire);
    const first = fields.get(key) ?? field;
    fields.set(key, first).set(acl, first);
    return first;
  }
}

/** Returns where the ACL lies that the field at this offset holds or refers to. */
export function followReference(bytes: Buffer, field: number): number {
  if (bytes.readInt32BE(field) !== BLANK_REFERENCE.length) return field;
  const distanceAt = field + INT_BYTES + PREFIX.length;
  const isReference = bytes.toString("latin1", field + INT_BYTES, distanceAt) === PREFIX;
  return isReference ? field - bytes.readInt32BE(distanceAt) : field;
}
