/**
 * Turns ZooKeeper's transactions into batches of Zabra's log, with the same zxids. Each transaction is a batch of its own,
 * whose bytes follow from the history alone. So all standbys write the same log, and ZAB can later compare their logs.
 */
import { type Batch, BatchBuilder, BatchKind } from "../contracts/batch.ts";
import { COPIED_EPOCH_ID } from "../contracts/epochs.ts";
import { Code, Op } from "../protocol/codes.ts";
import { derivedPassword } from "../protocol/derived-password.ts";
import { viewOf, type Writer } from "../protocol/jute.ts";
import { fromByteString, parentPath, toByteString } from "../protocol/paths.ts";
import { counterOf, epochOf, hex, zxidOf } from "../protocol/zxid.ts";
import { encodeAcl } from "../tree/acls.ts";
import type { Change, Create } from "../tree/logged-changes.ts";
import { Kind } from "../tree/nodes.ts";
import { PendingNode, PendingTree } from "../tree/pending.ts";
import {
  beginTransaction,
  type ChangeType,
  NO_DATA,
  refuseTransaction,
  type Span,
  sessionKey,
  TxnType,
  writeChange,
} from "../tree/transactions.ts";
import { SYSTEM_PATHS, type Tree } from "../tree/tree.ts";
import { markOf } from "./format.ts";
import type { ZooKeeperTransaction } from "./transactions.ts";

/** No link of Zabra's has it, and it is not the origin of what a leader does unasked. */
const FROM_ZOOKEEPER = -1;
const builder = new BatchBuilder();

/** ZooKeeper has done something that cannot be done to this tree, so the two differ. */
export class MisfitError extends Error {}

/** Whether ZooKeeper can have logged `zxid` right after `last`. */
export function follows(zxid: bigint, last: bigint): boolean {
  return zxid === last + 1n || (counterOf(zxid) === 1 && epochOf(zxid) > epochOf(last));
}

export class Translator {
  /** The tree as it will be once the batches so far are applied, and the sessions that they open or close. */
  private readonly pending: PendingTree;
  private readonly sessions = new Map<bigint, boolean>();
  /** The nodes that they change, as byte strings. Some may be listed twice. */
  readonly touched: string[] = [];
  readonly batches: Batch[] = [];

  /** The tree is at the zxid `last`, and must not change while this is in use. */
  constructor(
    private readonly tree: Tree,
    private last: bigint,
  ) {
    this.pending = new PendingTree(tree);
  }

  /** An epoch is opened only by its first transaction, since not every standby hears of an epoch that has none. */
  add(transaction: ZooKeeperTransaction): void {
    const { zxid, changes } = transaction;
    this.reachEpoch(epochOf(zxid));
    const [first] = changes;
    if (first?.type === "reconfig") builder.begin(BatchKind.membership, String(first.data));
    else builder.begin(BatchKind.transactions);
    this.write(transaction, builder.add());
    this.close(zxid, 0n);
  }

  reachEpoch(epoch: number): void {
    if (epoch <= epochOf(this.last)) return;
    // The note names no cluster and no members.
    builder.begin(BatchKind.epoch, "\n");
    this.close(zxidOf(epoch, 0), COPIED_EPOCH_ID);
  }

  private close(zxid: bigint, commit: bigint): void {
    this.batches.push(builder.close(this.last, zxid, commit));
    this.last = zxid;
  }

  private write(transaction: ZooKeeperTransaction, out: Writer): void {
    const { session, time, multi, ops, changes } = transaction;
    const [first] = changes;
    const header = { origin: FROM_ZOOKEEPER, session: sessionKey(session), xid: 0, time };
    const start = beginTransaction(out, multi ? TxnType.multi : (ops[0] as TxnType), header);
    if (first?.type === "error") {
      refuseTransaction(out, start, first.code, ops.indexOf(Op.error), multi ? ops.length : 0);
    } else if (first?.type === "createSession" || first?.type === "closeSession") {
      const opens = first.type === "createSession";
      // ZooKeeper may open or close a session twice, and then changes nothing.
      if (opens === this.isOpen(session)) refuseTransaction(out, start, Code.SessionExpired);
      else if (opens) out.int(first.timeout).buffer(derivedPassword(session));
      else this.deleteEphemerals(transaction, out);
      this.sessions.set(session, opens);
    } else
      for (const [index, change] of changes.entries()) this.change(change, ops[index] as ChangeType, transaction, out);
    out.endSized(start);
  }

  private deleteEphemerals(transaction: ZooKeeperTransaction, out: Writer): void {
    const listed = transaction.changes.flatMap((change) => (change.type === "delete" ? toByteString(change.path) : []));
    // The order of a session's own set depends on how the tree was loaded.
    for (const path of [...listed, ...[...this.pending.ephemeralsOf(transaction.session)].sort()]) {
      if (this.pending.at(path).kind !== Kind.free) this.delete(path, TxnType.delete, transaction, out);
    }
  }

  private change(change: Change, type: ChangeType, transaction: ZooKeeperTransaction, out: Writer): void {
    if (!("path" in change)) throw misfit(transaction, `holds a ${change.type} among its parts`);
    const path = toByteString(change.path);
    if (change.type === "create") this.create(change, path, type, transaction, out);
    else if (change.type === "delete") this.delete(path, type, transaction, out);
    else {
      const node = this.existing(path, transaction);
      if (change.type === "setACL") node.acl = encodeAcl(change.acl);
      else if (change.type !== "check") node.version = change.version;
      const data = "data" in change ? spanOf(change.data) : NO_DATA;
      const isCheck = change.type === "check";
      writeChange(
        out,
        type,
        path,
        data,
        isCheck ? "" : node.acl.wire,
        isCheck ? node.version : change.version,
        node.kind,
      );
    }
  }

  private create(change: Create, path: string, type: ChangeType, transaction: ZooKeeperTransaction, out: Writer): void {
    const { owner, parentCounter } = change;
    const parent = this.existing(parentPath(path), transaction);
    const node = this.pending.at(path);
    if (node.kind !== Kind.free) throw misfit(transaction, `creates ${change.path}, which exists`);
    const mark = type === TxnType.createContainer || type === TxnType.createTTL ? markOf(owner) : undefined;
    const kind = mark?.kind ?? (owner === 0n ? Kind.persistent : Kind.ephemeral);
    if (kind === Kind.ephemeral) {
      if (!this.isOpen(owner)) throw misfit(transaction, `creates ${change.path} for a session that has ended`);
      this.pending.noteEphemeral(owner, path);
    }
    Object.assign(node, new PendingNode(), { kind, owner, acl: encodeAcl(change.acl) });
    parent.numChildren++;
    this.touched.push(path);
    writeChange(out, type, path, spanOf(change.data), node.acl.wire, parentCounter, kind, Number(mark?.ttl ?? 0));
  }

  private delete(path: string, type: ChangeType, transaction: ZooKeeperTransaction, out: Writer): void {
    const node = this.existing(path, transaction);
    if (node.numChildren > 0 || SYSTEM_PATHS.includes(path)) {
      throw misfit(transaction, `deletes ${fromByteString(path)}, which must stay`);
    }
    writeChange(out, type, path, NO_DATA, node.acl.wire, node.version, node.kind);
    node.kind = Kind.free;
    this.existing(parentPath(path), transaction).numChildren--;
  }

  private existing(path: string, transaction: ZooKeeperTransaction): PendingNode {
    const node = this.pending.at(path);
    if (node.kind === Kind.free) throw misfit(transaction, `needs ${fromByteString(path)}, which does not exist`);
    this.touched.push(path);
    return node;
  }

  private isOpen(session: bigint): boolean {
    return this.sessions.get(session) ?? this.tree.sessions.has(session);
  }
}

function misfit({ zxid }: ZooKeeperTransaction, what: string): MisfitError {
  return new MisfitError(`transaction ${hex(zxid)} ${what}`);
}

function spanOf(data: Buffer | null): Span {
  return data ? { source: viewOf(data), dataStart: 0, dataLength: data.length } : NO_DATA;
}
