/**
 * The replies to the writes that ZooKeeper lacks. The leader logs such a request as a multi of ordinary changes, so the
 * server that was asked matches those with the request's parts again.
 */
import assert from "node:assert/strict";
import { Op } from "../../protocol/codes.ts";
import { Writer } from "../../protocol/jute.ts";
import { STAT_BYTES } from "../../protocol/records.ts";
import { type Change, isCreate, type Transactions, TxnType } from "../../tree/transactions.ts";
import type { WriteRequest } from "../../tree/write-requests.ts";

const PART_HEADER_BYTES = 9;

/** `results` has one for each change of the transaction. Returns the body of the reply, with one for each part. */
export function replyByParts(
  op: number,
  parts: readonly WriteRequest[],
  transaction: Transactions,
  results: Writer,
): Writer {
  const reply = new Writer();
  let resultEnd = 0;
  const next = (): Change => {
    const change = transaction.nextChange();
    assert(change, "a part of a request was logged as nothing");
    resultEnd += resultBytes(change);
    return change;
  };
  transaction.rewind();
  for (const part of parts) {
    const resultStart = resultEnd;
    let change = next();
    if (!part.isExtension) {
      reply.copy(results.view, resultStart, resultEnd - resultStart);
      continue;
    }
    if (op === Op.multi) reply.int(part.op).bool(false).int(0);
    if (part.step === "createIfNotExists") reply.byteString(isCreate(change.type) ? change.path : (part.path ?? ""));
    let deleted = 0;
    // The top of a subtree goes last, and has the shortest path.
    for (; change.type === TxnType.delete; change = next()) {
      deleted++;
      if (change.pathLength === part.path?.length) break;
    }
    if (part.op === Op.deleteRecursive) reply.int(deleted);
  }
  return op === Op.multi ? reply.int(-1).bool(true).int(-1) : reply;
}

function resultBytes({ type, pathLength }: Change): number {
  const hasStat = type === TxnType.setData || (isCreate(type) && type !== TxnType.create);
  return PART_HEADER_BYTES + (isCreate(type) ? 4 + pathLength : 0) + (hasStat ? STAT_BYTES : 0);
}
