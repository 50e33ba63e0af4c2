/** Zabra's own log, batch by batch or transaction by transaction. A server may be writing to it. */

import { ownerField } from "../../apache/format.ts";
import type { Batch } from "../../contracts/batch.ts";
import type { Folder } from "../../contracts/host.ts";
import { Op } from "../../protocol/codes.ts";
import { fromByteString } from "../../protocol/paths.ts";
import { hex } from "../../protocol/zxid.ts";
import { catchDamage, DamageError, type DataFile, listFiles } from "../../storage/files.ts";
import { SegmentReader } from "../../storage/segments.ts";
import { readState } from "../../storage/state-file.ts";
import type { Change, Transaction } from "../../tree/logged-changes.ts";
import { Kind } from "../../tree/nodes.ts";
import { isCreate, isDelete, NO_ORIGIN, type Change as StoredChange, Transactions } from "../../tree/transactions.ts";
import type { ServerFolders } from "../server-folders.ts";

type Folders = Pick<ServerFolders, "dataFolder" | "logFolder">;

/** The files of the generation that counts, oldest first. Without a state file that is the latest. */
export function currentFiles({ dataFolder, logFolder }: Folders): { snapshots: DataFile[]; logs: DataFile[] } {
  const [snapshots, logs] = [listFiles(dataFolder, "snapshot"), listFiles(logFolder, "log")];
  const state = catchDamage(() => readState(dataFolder));
  const { generation } = (state instanceof DamageError ? undefined : state) ?? logs.at(-1) ?? snapshots.at(-1) ?? {};
  const isCurrent = (file: DataFile) => file.generation === generation;
  return { snapshots: snapshots.filter(isCurrent), logs: logs.filter(isCurrent) };
}

/** Throws where there is damage or a gap. */
export function* batchesIn(folder: Folder, logs: readonly DataFile[]): Generator<Batch> {
  let last = logs[0]?.zxid;
  for (const file of logs) {
    const reader = new SegmentReader(folder, file);
    const gap = (offset: number) =>
      new DamageError(folder, file.name, offset, `there is a gap after zxid ${hex(last)}`);
    try {
      if (file.zxid !== last) throw gap(0);
      for (let record = reader.nextRecord(); record; record = reader.nextRecord()) {
        if (!record.batch) continue;
        if (record.batch.previous !== last) throw gap(record.offset);
        last = record.batch.last;
        yield record.batch;
      }
      if (reader.inspectRest().vouchedFor && !hasRecordAt(folder, file, reader.offset)) {
        throw new DamageError(folder, file.name, reader.offset, "a record that had been on disk is unreadable");
      }
    } finally {
      reader.close();
    }
  }
}

/** A running server may have written one there since the first look. */
function hasRecordAt(folder: Folder, file: DataFile, offset: number): boolean {
  const reader = new SegmentReader(folder, file);
  reader.offset = offset;
  const record = reader.nextRecord();
  reader.close();
  return record !== undefined;
}

export function* transactionsOf(batch: Batch): Generator<Transaction> {
  const cursor = new Transactions(batch);
  while (cursor.next()) {
    const { type, zxid, time, session } = cursor;
    const changes: Change[] = [];
    if (type === Op.error) changes.push({ type: "error", code: cursor.refusal().code });
    if (type === Op.createSession) changes.push({ type: "createSession", timeout: cursor.sessionTerms().timeout });
    if (type === Op.closeSession) changes.push({ type: "closeSession", expired: cursor.origin === NO_ORIGIN });
    for (let change = cursor.nextChange(); change; change = cursor.nextChange())
      changes.push(changeOf(change, session));
    if (type === Op.delete && changes.length === 0) changes.push({ type: "killSession" });
    yield { zxid, time, session, multi: type === Op.multi, changes };
  }
}

function changeOf(change: StoredChange, session: bigint): Change {
  const { type, data, version } = change;
  const path = fromByteString(change.path);
  const acl = change.acl.entries;
  if (isCreate(type)) {
    const owner = ownerField(change.kind, change.kind === Kind.ttl ? BigInt(change.ttl) : session);
    return { type: "create", path, data, acl, owner, parentCounter: version };
  }
  if (isDelete(type)) return { type: "delete", path };
  if (type === Op.setACL) return { type: "setACL", path, acl, version };
  if (type === Op.check) return { type: "check", path, version };
  return { type: type === Op.reconfig ? "reconfig" : "setData", path, data, version };
}
