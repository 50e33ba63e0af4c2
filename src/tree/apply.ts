import assert from "node:assert/strict";
import { EventType } from "../protocol/codes.ts";
import type { Writer } from "../protocol/jute.ts";
import type { Acl } from "../protocol/records.ts";
import { beginsClose, markClosing } from "./closing-sessions.ts";
import { Field, Kind, NO_NODE } from "./nodes.ts";
import { hasQuotas, recordUsage } from "./quotas.ts";
import { type Change, isCreate, isDelete, NO_ORIGIN, type Transactions, TxnType } from "./transactions.ts";
import { CONFIG_NODE, type Tree } from "./tree.ts";

/** Hears of each change as it is applied. Only a create or a delete has a `parentAcl`. */
export type ChangeObserver = (
  event: number,
  change: Change,
  transaction: Transactions,
  acl: readonly Acl[],
  parentAcl?: readonly Acl[],
) => void;

const SLASH = 0x2f;

/**
 * Applies the current transaction, and writes the body of its reply to `result` if a client waits for one. The leader
 * has checked everything, so whatever fails here is a broken invariant.
 */
export function applyTransaction(
  tree: Tree,
  transaction: Transactions,
  observer?: ChangeObserver,
  result?: Writer,
  pulse?: () => void,
): void {
  const { type } = transaction;
  if (type === TxnType.error) return;
  if (type === TxnType.createSession) {
    const { timeout, password } = transaction.sessionTerms();
    const session = transaction.origin === NO_ORIGIN ? tree.sessions.get(transaction.session) : undefined;
    if (session) tree.setSessionTimeout(session, timeout);
    else tree.openSession(transaction.session, timeout, password);
    return;
  }
  if (beginsClose(transaction)) markClosing(tree, transaction);
  for (let change = transaction.nextChange(); change; change = transaction.nextChange()) {
    pulse?.();
    const node = applyChange(tree, transaction, change, observer);
    if (!result) continue;
    if (type === TxnType.multi) {
      const partType = isCreate(change.type) && change.type !== TxnType.create ? TxnType.create2 : change.type;
      result.int(partType).bool(false).int(0);
    }
    writeResult(tree, change, node, result);
  }
  if (type === TxnType.multi) result?.int(-1).bool(true).int(-1);
  if (type === TxnType.closeSession) tree.closeSession(transaction.session);
}

function applyChange(tree: Tree, transaction: Transactions, change: Change, observer?: ChangeObserver): number {
  const { type } = change;
  if (isCreate(type)) return create(tree, transaction, change, observer);
  const node = tree.nodes.find(change.reader.view, change.pathStart, change.pathLength);
  assert(node !== NO_NODE, "a transaction names a node that does not exist");
  if (type === TxnType.setData || type === TxnType.reconfig) setData(tree, transaction, change, node, observer);
  else if (isDelete(type)) remove(tree, transaction, change, node, observer);
  else if (type === TxnType.setACL) setAcl(tree, change, node);
  // Through `satisfies`, the compiler names any type that has no branch here.
  else
    assert(
      (type satisfies typeof TxnType.check) === TxnType.check,
      "a change is of a type that this release does not know",
    );
  return node;
}

function create(tree: Tree, transaction: Transactions, change: Change, observer?: ChangeObserver): number {
  const { nodes } = tree;
  const { view } = change.reader;
  const { epoch, counter, timeHigh, timeLow } = transaction;
  const pathEnd = change.pathStart + change.pathLength;
  let nameStart = pathEnd;
  while (view.getUint8(nameStart - 1) !== SLASH) nameStart--;
  const parent = nodes.findParent(view, change.pathStart, nameStart - 1 - change.pathStart);
  assert(
    parent !== NO_NODE && nodes.child(parent, view, nameStart, pathEnd - nameStart) === NO_NODE,
    "a transaction creates a node that exists or has no parent",
  );

  const node = tree.draft(parent, view, nameStart, pathEnd - nameStart, change.aclWire, change.kind);
  nodes.stampCreation(node, epoch, counter, timeHigh, timeLow);
  nodes.set(node, Field.dataLength, change.dataLength);
  if (change.kind === Kind.ephemeral) nodes.setLong(node, Field.owner, transaction.session);
  if (change.kind === Kind.ttl) nodes.setLong(node, Field.owner, BigInt(change.ttl));

  tree.beginEdit(parent);
  tree.insert(node, view, nameStart, change.dataStart);
  nodes.set(parent, Field.counter, change.version);
  nodes.setPair(parent, Field.pzxid, epoch, counter);
  tree.endEdit(parent);
  if (hasQuotas(tree)) recordUsage(tree, change.path, 1, nodes.dataSize(node));
  observer?.(EventType.created, change, transaction, tree.acl(node).entries, tree.acl(parent).entries);
  return node;
}

function remove(tree: Tree, transaction: Transactions, change: Change, node: number, observer?: ChangeObserver): void {
  const { nodes } = tree;
  const parent = nodes.get(node, Field.parent);
  const acl = tree.acl(node).entries;
  const size = nodes.dataSize(node);
  tree.beginEdit(parent);
  tree.remove(node);
  nodes.setPair(parent, Field.pzxid, transaction.epoch, transaction.counter);
  tree.endEdit(parent);
  if (hasQuotas(tree)) recordUsage(tree, change.path, -1, -size);
  observer?.(EventType.deleted, change, transaction, acl, tree.acl(parent).entries);
}

function setData(tree: Tree, transaction: Transactions, change: Change, node: number, observer?: ChangeObserver): void {
  const { nodes } = tree;
  const oldSize = nodes.dataSize(node);
  tree.beginEdit(node);
  tree.storeData(node, change.reader.view, change.dataStart, change.dataLength);
  nodes.set(node, Field.version, change.version);
  nodes.setPair(node, Field.mzxid, transaction.epoch, transaction.counter);
  nodes.setPair(node, Field.mtime, transaction.timeHigh, transaction.timeLow);
  tree.endEdit(node);
  // The size of the config node differs between servers, so it counts towards no quota.
  if (hasQuotas(tree) && node !== CONFIG_NODE) recordUsage(tree, change.path, 0, nodes.dataSize(node) - oldSize);
  observer?.(EventType.dataChanged, change, transaction, tree.acl(node).entries);
}

function setAcl(tree: Tree, change: Change, node: number): void {
  tree.beginEdit(node);
  tree.storeAcl(node, change.aclWire);
  tree.nodes.set(node, Field.aversion, change.version);
  tree.endEdit(node);
}

function writeResult(tree: Tree, change: Change, node: number, result: Writer): void {
  const { type } = change;
  if (isCreate(type)) result.span(change.reader.view, change.pathStart, change.pathLength);
  if (type === TxnType.reconfig) tree.nodes.writeData(node, result);
  if (type !== TxnType.create && type !== TxnType.check && !isDelete(type)) tree.nodes.writeStat(node, result);
}
