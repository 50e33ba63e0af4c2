/**
 * A session with too many ephemerals for one transaction loses some of them first. From then on it must never be resumed,
 * whoever leads, or its client would believe in nodes that are gone. The mark is one more byte on its password. So it is
 * in every snapshot, it is no part of the digest, and even a server of the first release turns the client away.
 */
import { PASSWORD_BYTES } from "../protocol/codes.ts";
import { NO_ORIGIN, type Transactions, TxnType } from "./transactions.ts";
import type { Tree } from "./tree.ts";

/** Whether it is a delete that the leader has made unasked, ahead of a closeSession. */
export function beginsClose({ type, origin }: Transactions): boolean {
  return type === TxnType.delete && origin === NO_ORIGIN;
}

export function isClosing(password: string): boolean {
  return password.length === PASSWORD_BYTES + 1;
}

export function markClosing({ sessions }: Tree, id: bigint): void {
  const session = sessions.get(id);
  if (session && !isClosing(session.password)) sessions.set(id, { ...session, password: `${session.password}\0` });
}
