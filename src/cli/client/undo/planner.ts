/** Compares a living subtree with a past one, and says which steps put it back. It writes nothing. */
import { ignore } from "../../../client/errors.ts";
import { type Client, NoNodeError, Permission, RequestTooLargeError, type Znode } from "../../../client/index.ts";
import { fromByteString, parentPath, toByteString } from "../../../protocol/paths.ts";
import { hex } from "../../../protocol/zxid.ts";
import { Field, Kind, NO_NODE, type Nodes } from "../../../tree/nodes.ts";
import type { Tree } from "../../../tree/tree.ts";
import { grantsAnyone } from "../acls.ts";
import { showProgress } from "../output.ts";
import { type AclStep, type CreateStep, isSameAcl, type RoundLimits, type Step } from "./steps.ts";

export interface PlanOptions {
  readonly acls?: boolean;
  readonly onlyMissing?: boolean;
  readonly maxAdvance: number;
}

export interface Past {
  readonly tree: Tree;
  /** By node, the highest sequence counter that its path has had since. */
  readonly counters: ReadonlyMap<number, number>;
}

/** What has become of a past node. A blocked one cannot come back, since an ephemeral has its path or an ancestor's. */
const Fate = { missing: 0, living: 1, blocked: 2 } as const;
/** A setData's header, lengths and version. */
const SET_DATA_BYTES = 20;
const NO_BYTES = Buffer.alloc(0);

export const isSystemPath = (path: string): boolean => /^\/zookeeper(\/|$)/.test(path);

export class Planner {
  readonly counts = { create: 0, set: 0, delete: 0, acl: 0, advance: 0 };
  readonly leftAlone = { ephemerals: 0, lostEphemerals: 0, ancestors: 0, blocked: 0, acls: 0 };
  private readonly nodes: Nodes;
  private readonly fates: Uint8Array;
  /** These come last, since an ACL may shut the caller out. */
  private readonly aclSteps: AclStep[] = [];

  constructor(
    private readonly zk: Client,
    private readonly past: Past,
    private readonly limits: RoundLimits,
    private readonly options: PlanOptions,
  ) {
    this.nodes = past.tree.nodes;
    this.fates = new Uint8Array(this.nodes.slots);
  }

  /** The steps of one unit must take effect together. */
  async *units(top: string): AsyncGenerator<readonly Step[]> {
    const { nodes } = this;
    const first = this.pastNode(top);
    if (await this.zk.exists(top)) yield* this.compareLiving(top);
    else if (first !== NO_NODE) yield* this.recreateAncestors(top);
    else throw new NoNodeError({ path: top }, "it was not there at that point either");
    for (let node = first; node !== NO_NODE; node = nodes.following(node, first)) {
      if (nodes.get(node, Field.kind) === Kind.ephemeral) this.leftAlone.lostEphemerals += this.isMissing(node) ? 1 : 0;
      else if (this.fates[nodes.get(node, Field.parent)] === Fate.blocked) this.block(node);
      else if (this.isMissing(node)) yield* this.recreate(node, true);
    }
    for (const step of this.aclSteps) yield [step];
  }

  private find(path: string): number {
    return this.nodes.findPath(toByteString(path));
  }

  /** A node that was ephemeral counts as absent. */
  private pastNode(path: string): number {
    const node = this.find(path);
    return node !== NO_NODE && this.nodes.get(node, Field.kind) === Kind.ephemeral ? NO_NODE : node;
  }

  private isMissing(node: number): boolean {
    return this.fates[node] === Fate.missing;
  }

  private block(node: number): void {
    this.fates[node] = Fate.blocked;
    this.leftAlone.blocked++;
  }

  private async *compareLiving(top: string): AsyncGenerator<Step[]> {
    // The newer nodes above the one at hand. Each is deleted once the walk has left it.
    const newer: (Znode & { holdsEphemeral?: boolean })[] = [];
    const { counts, leftAlone } = this;
    function* leaveFor(path: string): Generator<Step[]> {
      for (let last = newer.at(-1); last && !path.startsWith(`${last.path}/`); last = newer.at(-1)) {
        newer.pop();
        if (last.holdsEphemeral) leftAlone.ancestors++;
        else {
          counts.delete++;
          yield [{ op: "delete", path: last.path, version: last.stat.version, czxid: hex(last.stat.czxid) }];
        }
      }
    }
    let compared = 0;
    for await (const living of this.zk.walk(top)) {
      const { path, stat } = living;
      if (isSystemPath(path)) continue;
      showProgress(`Compared ${++compared} nodes`);
      yield* leaveFor(path);
      const node = this.pastNode(path);
      if (stat.ephemeralOwner !== 0n) {
        leftAlone.ephemerals++;
        for (const ancestor of newer) ancestor.holdsEphemeral = true;
        if (node !== NO_NODE) this.block(node);
        else if (this.find(path) !== NO_NODE) this.fates[this.find(path)] = Fate.living;
      } else if (node !== NO_NODE) yield* this.compare(living, node);
      else if (!this.options.onlyMissing) newer.push(living);
    }
    yield* leaveFor("");
  }

  private async *compare({ path, data, stat }: Znode, node: number): AsyncGenerator<Step[]> {
    const { nodes } = this;
    this.fates[node] = Fate.living;
    const czxid = hex(stat.czxid);
    if (!this.options.onlyMissing && !data.equals(nodes.data(node) ?? NO_BYTES)) {
      this.counts.set++;
      yield [{ op: "set", path, value: this.valueOf(node, path), version: stat.version, czxid }];
    }
    // A cversion counts creates and deletes, and the sequence counter only creates.
    const behind = this.highestCounter(node) - ((stat.cversion + stat.numChildren) >>> 1);
    if (behind > 0) yield* this.limits.advances(path, this.countAdvance(path, behind));

    if (stat.czxid === nodes.getLong(node, Field.czxid) && stat.aversion === nodes.get(node, Field.aversion)) return;
    const acl = this.past.tree.acl(node).entries;
    const now = await this.zk.getACL(path).catch(ignore(NoNodeError));
    if (!now || isSameAcl(now.acl, acl)) return;
    if (this.options.acls) {
      this.counts.acl++;
      this.aclSteps.push({ op: "acl", path, acl, version: now.stat.aversion, czxid });
    } else this.leftAlone.acls++;
  }

  /** They come back with their own values and ACLs, and without their other children. */
  private async *recreateAncestors(top: string): AsyncGenerator<readonly Step[]> {
    const missing: number[] = [];
    let path = parentPath(top);
    for (; !(await this.zk.exists(path)); path = parentPath(path)) missing.unshift(this.find(path));
    for (const node of missing) yield* this.recreate(node, false);
  }

  private *recreate(node: number, withChildren: boolean): Generator<readonly Step[]> {
    const { nodes, limits } = this;
    const path = fromByteString(nodes.path(node));
    if (isSystemPath(path)) return;
    const kind = nodes.get(node, Field.kind);
    const acl = this.past.tree.acl(node).entries;
    const whole: CreateStep = {
      op: "create",
      path,
      value: this.valueOf(node, path),
      acl,
      container: kind === Kind.container || undefined,
      ttl: kind === Kind.ttl ? nodes.getNumber(node, Field.owner) : undefined,
    };
    this.counts.create++;
    const count = withChildren && this.gaveNoNumbers(node) ? 0 : this.countAdvance(path, this.highestCounter(node));
    const advance: Step[] = count > 0 ? [{ op: "advance", path, count }] : [];
    const forChildren = nodes.get(node, Field.numChildren) > 0 ? Permission.create : 0;
    if (limits.fitsOneMulti([whole, ...advance])) {
      const guarded = !grantsAnyone(acl, forChildren | (count > 0 ? Permission.create | Permission.delete : 0));
      if (guarded) this.aclSteps.push(this.release(whole));
      yield [guarded ? { ...whole, guarded } : whole, ...advance];
      return;
    }
    // It takes several requests. Meanwhile no client may make a child, which would get a number that has been used.
    const closed = acl.map((entry) => ({ ...entry, perms: entry.perms & ~Permission.create }));
    const isValueTooLarge = !limits.fitsOneMulti([whole]);
    yield [{ ...whole, acl: closed, guarded: true, value: isValueTooLarge ? "" : whole.value }];
    if (isValueTooLarge) yield [{ op: "set", path, value: whole.value, version: 0 }];
    yield* limits.advances(path, count);
    if (grantsAnyone(acl, forChildren)) yield [this.release(whole)];
    else this.aclSteps.push(this.release(whole));
  }

  private release({ path, acl }: CreateStep): AclStep {
    return { op: "release", path, acl, version: 0 };
  }

  private highestCounter(node: number): number {
    return Math.max(this.nodes.get(node, Field.counter) >>> 0, this.past.counters.get(node) ?? 0);
  }

  /** Whether all children that the node ever had come back, and none is sequential. They then raise its counter. */
  private gaveNoNumbers(node: number): boolean {
    const { nodes } = this;
    for (
      let child = nodes.get(node, Field.firstChild);
      child !== NO_NODE;
      child = nodes.get(child, Field.nextSibling)
    ) {
      if (nodes.get(child, Field.kind) === Kind.ephemeral || /\d{10}$/.test(nodes.name(child))) return false;
    }
    return this.highestCounter(node) === nodes.get(node, Field.numChildren);
  }

  private countAdvance(path: string, count: number): number {
    const { maxAdvance } = this.options;
    this.counts.advance += count;
    if (this.counts.advance <= maxAdvance) return count;
    throw new Error(
      `The sequence counter of ${path} must be raised by ${count}, which takes a create and a delete for each number. ` +
        `That is over the limit of ${maxAdvance} in all. Allow more with --max-advance. Nothing was changed.`,
    );
  }

  private valueOf(node: number, path: string): string | null {
    const size = this.nodes.dataSize(node) + Buffer.byteLength(path) + SET_DATA_BYTES;
    if (size <= this.limits.maxRequestBytes) return this.nodes.data(node)?.toString("base64") ?? null;
    throw new RequestTooLargeError({ path }, `it takes ${size} bytes: give --max-request-bytes. Nothing was changed.`);
  }
}
