import type { Acl, Identity } from "../protocol/records.ts";

/** One change, or one attempt. The client's own server reports it, and the leader those that nobody asked for. */
export interface AuditEntry {
  readonly zxid: bigint;
  readonly session: bigint;
  /** Absent for expiry and clean-up. The identities hold password hashes. */
  readonly client?: { readonly address: string; readonly identities: readonly Identity[] };
  /** The opcode of the request or, in a multi or a closeSession, of the part. */
  readonly op: number;
  readonly path: string;
  /** For a create or a setACL that succeeded. */
  readonly acl?: readonly Acl[];
  /** For an operator's act, which has no path. */
  readonly act?: { readonly name: string; readonly details: string };
  readonly code: number;
}

export type Auditor = (entry: AuditEntry) => void;
