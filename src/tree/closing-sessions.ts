/**
 * A session with too many ephemerals for one transaction loses some of them first. From then on it must never be resumed,
 * whoever leads, or its client would believe in nodes that are gone. The mark is one more byte on its password. So it is
 * in every snapshot, it is no part of the digest, and even a server of the first release turns the client away.
 *
 * A session that an operator has killed is marked in the same way, by a delete of nothing, but with another byte. Its
 * ephemerals stay for one more timeout, since its client may not know yet.
 */
import { PASSWORD_BYTES } from "../protocol/codes.ts";
import { NO_ORIGIN, type Transactions, TxnType } from "./transactions.ts";
import type { Tree } from "./tree.ts";

const LOSING_EPHEMERALS = "\0";
const KILLED = "\x01";

/** Whether it is a delete that the leader has made unasked, ahead of a closeSession. */
export function beginsClose({ type, origin }: Transactions): boolean {
  return type === TxnType.delete && origin === NO_ORIGIN;
}

export function isClosing(password: string): boolean {
  return password.length === PASSWORD_BYTES + 1;
}

export function isKilled(password: string): boolean {
  return password[PASSWORD_BYTES] === KILLED;
}

export function markClosing({ sessions }: Tree, transaction: Transactions): void {
  const session = sessions.get(transaction.session);
  const mark = transaction.rewind().remaining === 0 ? KILLED : LOSING_EPHEMERALS;
  if (!session || session.password[PASSWORD_BYTES] === LOSING_EPHEMERALS) return;
  sessions.set(session.id, { ...session, password: session.password.slice(0, PASSWORD_BYTES) + mark });
}
