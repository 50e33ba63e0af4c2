/** Picks out of the log what one reader of the feed may see. */

import type { Authority } from "../../auth/authority.ts";
import type { Batch } from "../../contracts/batch.ts";
import { Permission } from "../../protocol/codes.ts";
import { ChangeType } from "../../protocol/extensions.ts";
import type { Writer } from "../../protocol/jute.ts";
import type { EncodedAcl } from "../../tree/acls.ts";
import { Field, NO_NODE } from "../../tree/nodes.ts";
import { type Change, isCreate, isDelete, Transactions, TxnType } from "../../tree/transactions.ts";
import type { Tree } from "../../tree/tree.ts";
import type { Connection } from "../connection.ts";

export interface Interest {
  readonly connection: Connection;
  /** A byte string. */
  readonly path: string;
  readonly after: bigint;
}

function typeOf({ type }: Change): number {
  if (isCreate(type)) return ChangeType.created;
  if (isDelete(type)) return ChangeType.deleted;
  return type === TxnType.setACL ? ChangeType.aclChanged : ChangeType.dataChanged;
}

function isWithin(path: string, top: string): boolean {
  return top === "/" || (path.startsWith(top) && (path.length === top.length || path[top.length] === "/"));
}

/** Writes the changes in `batches` that the reader wants and may read, and returns their number. */
export function writeChanges(
  tree: Tree,
  authority: Authority,
  interest: Interest,
  batches: readonly Batch[],
  out: Writer,
): number {
  const mayRead = ({ wire, entries }: EncodedAcl): boolean =>
    wire === "" || authority.permits(entries, Permission.read, interest.connection.login.identities);
  const mayReadThenAndNow = (change: Change, zxid: bigint): boolean => {
    if (!mayRead(change.acl)) return false;
    const node = tree.nodes.find(change.reader.view, change.pathStart, change.pathLength);
    // A node that was created later merely has the same path.
    return node === NO_NODE || mayRead(tree.acl(node)) || tree.nodes.getLong(node, Field.czxid) > zxid;
  };
  let count = 0;
  for (const batch of batches) {
    for (const transaction = new Transactions(batch); transaction.next(); ) {
      for (let change = transaction.nextChange(); change; change = transaction.nextChange()) {
        if (change.type === TxnType.check || !isWithin(change.path, interest.path)) continue;
        const { zxid } = transaction;
        if (zxid <= interest.after || !mayReadThenAndNow(change, zxid)) continue;
        const { view } = change.reader;
        out.long(zxid).safeLong(transaction.time).int(typeOf(change));
        out.int(isCreate(change.type) ? 0 : change.version);
        out.span(view, change.pathStart, change.pathLength).span(view, change.dataStart, change.dataLength);
        count++;
      }
    }
  }
  return count;
}

export function* changedPaths(batch: Batch): Generator<string> {
  for (const transaction = new Transactions(batch); transaction.next(); ) {
    for (let change = transaction.nextChange(); change; change = transaction.nextChange()) yield change.path;
  }
}
