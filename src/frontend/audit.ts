import type { AuditEntry } from "../contracts/audit.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError } from "../protocol/jute.ts";
import { fromByteString } from "../protocol/paths.ts";
import { isCreate, type Transactions, TxnType } from "../tree/transactions.ts";
import { CONFIG_PATH } from "../tree/tree.ts";
import { readMulti, WriteRequest } from "../tree/write-requests.ts";
import type { Request } from "./request.ts";

export function* auditEntries(transaction: Transactions, request: Request | undefined): Generator<AuditEntry> {
  const { zxid, session } = transaction;
  const connection = request?.connection;
  const client = connection && { address: connection.link.address, identities: connection.login.identities };
  if (transaction.type === TxnType.error) {
    const { code, culprit } = transaction.refusal();
    if (request) yield { zxid, session, client, code, ...attempted(request, culprit) };
    return;
  }
  transaction.rewind();
  for (let change = transaction.nextChange(); change; change = transaction.nextChange()) {
    if (change.type === TxnType.check) continue;
    const acl = isCreate(change.type) || change.type === TxnType.setACL ? change.acl.entries : undefined;
    yield { zxid, session, client, op: change.type, path: fromByteString(change.path), acl, code: Code.Ok };
  }
}

function attempted(request: Request, culprit: number): { op: number; path: string } {
  const { op } = request;
  if (op === Op.reconfig) return { op, path: CONFIG_PATH };
  try {
    const part = op === Op.multi ? readMulti(request.body())[culprit] : new WriteRequest(op, request.body());
    return { op: part?.type ?? op, path: fromByteString(part?.path ?? "") };
  } catch (error) {
    if (error instanceof MalformedError) return { op, path: "" };
    throw error;
  }
}
