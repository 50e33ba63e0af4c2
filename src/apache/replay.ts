/**
 * Rebuilds ZooKeeper's tree from a fuzzy snapshot and the log. ZooKeeper snapshots while it writes, so each node is as
 * it was at some moment after the snapshot began, and the log from that beginning is played over it.
 */

import { MAX_TTL_MS } from "../protocol/codes.ts";
import { derivedPassword } from "../protocol/derived-password.ts";
import { viewOf } from "../protocol/jute.ts";
import { fromByteString, parentPath, toByteString } from "../protocol/paths.ts";
import type { Acl } from "../protocol/records.ts";
import { hex } from "../protocol/zxid.ts";
import { encodeAcl } from "../tree/acls.ts";
import { addImage } from "../tree/images.ts";
import type { Change, Create, Transaction } from "../tree/logged-changes.ts";
import { Field, Kind, NO_NODE } from "../tree/nodes.ts";
import { recount } from "../tree/quotas.ts";
import { CONFIG_NODE, QUOTA_NODE, Tree } from "../tree/tree.ts";
import { markOf, type StoredStat } from "./format.ts";
import type { SnapshotSink } from "./snapshot-reader.ts";

/** For a node whose ACL is lost. Only a super user can use it, and give it a new one. */
const LOCKED_ACL: readonly Acl[] = [{ perms: 0, scheme: "world", id: "anyone" }];
const PATHS_IN_A_WARNING = 10;

/** Until `finish`, every node is persistent and carries ZooKeeper's owner field, since sessions come and go. */
export class Replay implements SnapshotSink {
  readonly tree = Tree.fresh();
  private readonly timeouts = new Map<bigint, number>();
  private readonly owned = new Map<bigint, Set<number>>();
  private readonly withoutAcl = new Set<number>();

  constructor(private readonly emulate353TTLNodes = false) {}

  addSession(id: bigint, timeout: number): void {
    this.timeouts.set(id, timeout);
  }

  addNode(path: string, data: Buffer | null, acl: readonly Acl[] | undefined, stat: StoredStat): boolean {
    const node = addImage(this.tree, { path, data, acl: acl ?? LOCKED_ACL, kind: Kind.persistent, ...stat });
    if (node === NO_NODE) return false;
    if (!acl) this.withoutAcl.add(node);
    if (stat.owner !== 0n && node > CONFIG_NODE) {
      this.owned.set(stat.owner, (this.owned.get(stat.owner) ?? new Set<number>()).add(node));
    }
    return true;
  }

  apply(transaction: Transaction): void {
    for (const change of transaction.changes) this.change(change, transaction);
  }

  /** Opens the sessions, gives nodes their kinds and counts quotas. It returns warnings. */
  finish(zxid: bigint): string[] {
    const { tree } = this;
    for (const [id, timeout] of this.timeouts) tree.openSession(id, timeout, derivedPassword(id).toString("latin1"));
    const orphans: number[] = [];
    for (const [owner, nodes] of this.owned) {
      const meaning = this.meaningOf(owner);
      for (const node of nodes) {
        if (meaning) tree.setKind(node, meaning.kind, meaning.value);
        else orphans.push(node);
      }
    }
    const warnings = [
      ...this.warning(orphans, `had outlived their sessions, and were deleted as of ${hex(zxid)}`),
      ...this.warning(
        [...this.withoutAcl],
        "cite an ACL that ZooKeeper lost. They now grant nothing to anyone: set their ACLs as a super user",
      ),
    ];
    for (const path of orphans.map((node) => this.pathOf(node))) this.delete(path, zxid);
    for (let node = QUOTA_NODE; node !== NO_NODE; node = tree.nodes.following(node, QUOTA_NODE)) {
      if (tree.nodes.name(node) === "zookeeper_stats") recount(tree, tree.nodes.path(node));
    }
    return warnings;
  }

  /** A session is looked for first, because the ids of servers 128 and 255 can look like the marks. */
  private meaningOf(owner: bigint): { kind: number; value: bigint } | undefined {
    if (this.timeouts.has(owner)) return { kind: Kind.ephemeral, value: owner };
    const mark = markOf(owner);
    if (mark) return { kind: mark.kind, value: mark.ttl };
    // 3.5.3 allowed TTLs beyond the 34 years of later releases.
    return this.emulate353TTLNodes && owner < 0n ? { kind: Kind.ttl, value: BigInt(MAX_TTL_MS) } : undefined;
  }

  private change(change: Change, { zxid, time, session }: Transaction): void {
    const { tree } = this;
    switch (change.type) {
      case "create":
        this.create(change, zxid, time);
        break;
      case "delete":
        this.delete(change.path, zxid);
        break;
      case "setData":
      case "reconfig":
        this.edit(change.path, (node) => {
          tree.storeData(node, viewOf(change.data ?? Buffer.alloc(0)), 0, change.data?.length ?? -1);
          tree.nodes.set(node, Field.version, change.version);
          tree.nodes.setLong(node, Field.mzxid, zxid);
          tree.nodes.setLong(node, Field.mtime, BigInt(time));
        });
        break;
      case "setACL":
        this.edit(change.path, (node) => {
          tree.storeAcl(node, encodeAcl(change.acl).wire);
          tree.nodes.set(node, Field.aversion, change.version);
          this.withoutAcl.delete(node);
        });
        break;
      case "createSession":
        this.addSession(session, change.timeout);
        break;
      case "closeSession":
        this.timeouts.delete(session);
        for (const node of this.owned.get(session) ?? []) this.delete(this.pathOf(node), zxid);
        break;
    }
  }

  /** A node that is already there came early. The log holds all that was done to it since, and to its children. */
  private create({ path, data, acl, owner, parentCounter }: Create, zxid: bigint, time: number): void {
    const { nodes } = this.tree;
    this.prune(this.find(path));
    const stat = { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: time, mtime: time, version: 0, aversion: 0 };
    this.addNode(path, data, acl, { ...stat, counter: 0, owner });
    this.edit(parentPath(path), (parent) => {
      if (parentCounter <= nodes.get(parent, Field.counter)) return;
      nodes.set(parent, Field.counter, parentCounter);
      nodes.setLong(parent, Field.pzxid, zxid);
    });
  }

  /** The parent may have been written before the delete, and the node missed after it. */
  private delete(path: string, zxid: bigint): void {
    const { nodes } = this.tree;
    this.prune(this.find(path));
    this.edit(parentPath(path), (parent) => {
      if (zxid > nodes.getLong(parent, Field.pzxid)) nodes.setLong(parent, Field.pzxid, zxid);
    });
  }

  private prune(top: number): void {
    if (top <= CONFIG_NODE) return;
    const { nodes } = this.tree;
    const subtree: number[] = [];
    for (let node = top; node !== NO_NODE; node = nodes.following(node, top)) subtree.push(node);
    for (const node of subtree.reverse()) {
      const owner = nodes.getLong(node, Field.owner);
      const siblings = this.owned.get(owner);
      if (siblings?.delete(node) && siblings.size === 0) this.owned.delete(owner);
      this.withoutAcl.delete(node);
      const parent = nodes.get(node, Field.parent);
      this.tree.beginEdit(parent);
      this.tree.remove(node);
      this.tree.endEdit(parent);
    }
  }

  /** A node that is missing was deleted before the snapshot came to it, as the log goes on to say. */
  private edit(path: string, change: (node: number) => void): void {
    const node = this.find(path);
    if (node === NO_NODE) return;
    this.tree.beginEdit(node);
    change(node);
    this.tree.endEdit(node);
  }

  private find(path: string): number {
    return this.tree.nodes.findPath(toByteString(path));
  }

  private pathOf(node: number): string {
    return fromByteString(this.tree.nodes.path(node));
  }

  private warning(nodes: readonly number[], what: string): string[] {
    if (nodes.length === 0) return [];
    const paths = nodes.slice(0, PATHS_IN_A_WARNING).map((node) => this.pathOf(node));
    if (nodes.length > paths.length) paths.push(`and ${nodes.length - paths.length} more`);
    return [`These nodes ${what}: ${paths.join(", ")}`];
  }
}
