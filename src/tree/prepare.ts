import type { Meter } from "../contracts/meter.ts";
import { ANY_VERSION, Code, CreateFlag, MAX_TTL_MS, Op, Permission } from "../protocol/codes.ts";
import { MalformedError, type Reader, viewOf, type Writer } from "../protocol/jute.ts";
import { fromByteString, parentPath, pathFault } from "../protocol/paths.ts";
import { type Acl, type Identity, OPEN_ACL } from "../protocol/records.ts";
import { AclReferences } from "./acl-references.ts";
import { type AccessRules, type EncodedAcl, encodeAcl, OPEN } from "./acls.ts";
import { CONTROLS_PATH, isControlsAcl } from "./controls.ts";
import { DoomedSubtrees } from "./doomed-subtree.ts";
import { Field, Kind } from "./nodes.ts";
import { type PendingNode, PendingTree } from "./pending.ts";
import { hasQuotas, quotaBreach } from "./quotas.ts";
import {
  beginChange,
  beginTransaction,
  type ChangeType,
  NO_DATA,
  refuseTransaction,
  retypeTransaction,
  type TransactionHeader,
  TxnType,
  writeChange,
} from "./transactions.ts";
import { CONFIG_PATH, SYSTEM_PATHS, type Tree } from "./tree.ts";
import { readMulti, WriteRequest } from "./write-requests.ts";

export interface PrepareSettings {
  readonly extendedTypesEnabled: boolean;
  readonly enforceQuota: boolean;
  readonly quotaAllowsShrinking?: boolean;
  /** At this size the tree refuses to grow. */
  readonly maxTreeBytes: number;
  readonly maxRequestBytes: number;
  /** ACLs make a transaction larger than its request, so a multi stops at this size. */
  readonly limits: {
    readonly transactionBytes: number;
    readonly treeHeapBytes: number;
    readonly stepHeapBytes: number;
  };
}

export interface Requester extends TransactionHeader {
  readonly identities: readonly Identity[];
  /** The zxid that its present request gets. */
  readonly zxid: bigint;
}

/** They go in one step, and at this number it holds the ensemble up for seconds. */
const MAX_EPHEMERALS_PER_SESSION = 2 ** 20;
/** When sessions end, every server has to log the paths and ACLs of their ephemerals. */
export const MAX_EPHEMERAL_BYTES = 512 * 1024 * 1024;
const SEQUENCE_DIGITS = 10;

/**
 * Turns requests into transactions, on the leader. The order of the checks decides which error a client sees, and is
 * ZooKeeper's. Each step returns a code, and writes its change only if that is Ok.
 */
export class Preparer {
  readonly pending: PendingTree;
  /** How many changes it has decided on so far. */
  changeCount = 0;
  /** Where the transaction of the present request starts, and what its recursive deletes have taken so far. */
  private start = 0;
  private doomed: DoomedSubtrees | undefined = undefined;

  constructor(
    private readonly tree: Tree,
    private readonly rules: AccessRules,
    private readonly settings: PrepareSettings,
    private readonly warn: (topic: string, message: string) => void,
    private readonly pulse: () => void = () => {},
    private readonly meter?: Meter,
    private readonly references = new AclReferences(() => true),
  ) {
    this.pending = new PendingTree(tree);
  }

  /** Writes exactly one transaction: a refusal is ordered like any other write. */
  request(op: number, body: Reader, by: Requester, out: Writer): void {
    const start = beginTransaction(out, TxnType.multi, by);
    this.start = start;
    this.doomed = undefined;
    this.references.beginTransaction();
    try {
      if (op === Op.multi) this.multi(readMulti(body), by, out, start);
      else {
        const request = new WriteRequest(op, body);
        if (!request.isExtension) retypeTransaction(out, start, request.type);
        const code = this.change(request, by, out);
        if (code !== Code.Ok) refuseTransaction(out, start, code);
      }
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      refuseTransaction(out, start, Code.MarshallingError);
    }
    out.endSized(start);
  }

  /** The path of a container or TTL node whose time has come, given its slot. */
  expiredPath(node: number, time: number): string | undefined {
    const { nodes } = this.tree;
    const kind = nodes.get(node, Field.kind);
    if ((kind !== Kind.container && kind !== Kind.ttl) || nodes.get(node, Field.numChildren) > 0) return undefined;
    if (kind === Kind.ttl && time - nodes.getNumber(node, Field.mtime) <= nodes.getNumber(node, Field.owner)) {
      return undefined;
    }
    const path = nodes.path(node);
    const latest = this.pending.at(path);
    const used = latest.kind === Kind.container && latest.counter !== 0;
    const stale = latest.kind === Kind.ttl && time - latest.mtime > latest.ttl;
    return latest.numChildren === 0 && (used || stale) ? path : undefined;
  }

  /** One transaction of `type` that deletes childless nodes, unchecked. */
  deleteAll(
    type: typeof TxnType.delete | typeof TxnType.deleteContainer | typeof TxnType.closeSession,
    paths: Iterable<string>,
    by: TransactionHeader,
    out: Writer,
  ): void {
    const start = beginTransaction(out, type, by);
    this.references.beginTransaction();
    for (const path of paths) {
      this.countChange();
      this.unlink(type === TxnType.closeSession ? TxnType.delete : type, path, out);
    }
    out.endSized(start);
  }

  mayReconfigure(by: Requester): boolean {
    return this.permits(this.pending.at(CONFIG_PATH), Permission.write, by);
  }

  reconfig(text: string, by: TransactionHeader, out: Writer): void {
    const node = this.pending.at(CONFIG_PATH);
    const data = Buffer.from(text);
    const start = beginTransaction(out, TxnType.reconfig, by);
    node.version = ANY_VERSION;
    const span = { source: viewOf(data), dataStart: 0, dataLength: data.length };
    writeChange(out, TxnType.reconfig, CONFIG_PATH, span, node.acl.wire, node.version, node.kind);
    out.endSized(start);
  }

  private multi(parts: readonly WriteRequest[], by: Requester, out: Writer, start: number): void {
    this.pending.atomically(() =>
      parts.every((part, index) => {
        const code =
          out.length - start > this.settings.limits.transactionBytes ? Code.BadArguments : this.change(part, by, out);
        if (code !== Code.Ok) refuseTransaction(out, start, code, index, parts.length);
        return code === Code.Ok;
      }),
    );
  }

  private change(request: WriteRequest, by: Requester, out: Writer): number {
    const { step, path } = request;
    this.countChange();
    if (step === "create" || step === "createIfNotExists") return this.create(request, by, out);
    if (step === "delete") return path === null ? Code.MarshallingError : this.delete(request, path, by, out);
    if (!path) return Code.BadArguments;
    const node = this.pending.at(path);
    // Only well-formed paths exist, so the rules need checking only for a node that is missing.
    if (node.kind === Kind.free && isMalformed(path)) return Code.BadArguments;
    switch (step) {
      case "checkNotExists":
        return this.checkNotExists(request, path, node, by, out);
      case "deleteRecursive":
        return this.deleteRecursive(request, path, node, by, out);
      case "setAcl":
        return this.setAcl(request, path, node, by, out);
      case "setData":
        return node.kind === Kind.free ? Code.NoNode : this.setData(request, path, node, by, out);
      case "check":
        return node.kind === Kind.free ? Code.NoNode : this.check(request, path, node, by, out);
    }
  }

  private countChange(): void {
    this.changeCount++;
    this.pulse();
  }

  private check(request: WriteRequest, path: string, node: PendingNode, by: Requester, out: Writer): number {
    if (!this.permits(node, Permission.read, by)) return Code.NoAuth;
    if (!matches(request.version, node.version)) return Code.BadVersion;
    writeChange(out, TxnType.check, path, NO_DATA, "", node.version, node.kind);
    return Code.Ok;
  }

  /** As in Keeper, a version narrows it: the node may exist at any other. */
  private checkNotExists(request: WriteRequest, path: string, node: PendingNode, by: Requester, out: Writer): number {
    const exists = node.kind !== Kind.free;
    const parent = this.pending.at(parentPath(path));
    if (parent.kind !== Kind.free && !this.permits(parent, Permission.read, by)) return Code.NoAuth;
    if (exists && request.version !== ANY_VERSION && !this.permits(node, Permission.read, by)) return Code.NoAuth;
    return exists && matches(request.version, node.version) ? Code.NodeExists : this.changeNothing(out);
  }

  /** A check of the root is the one change that every release can always apply. */
  private changeNothing(out: Writer): number {
    const { version, kind } = this.pending.peek("/");
    writeChange(out, TxnType.check, "/", NO_DATA, "", version, kind);
    return Code.Ok;
  }

  private create(request: WriteRequest, by: Requester, out: Writer): number {
    const { flags } = request;
    const modeCode = this.checkCreateMode(request);
    if (modeCode !== Code.Ok) return modeCode;
    let { path } = request;
    if (path === null) return Code.MarshallingError;
    if (hasNoParent(path)) return Code.BadArguments;
    const acl = this.resolve(request.acl, by);
    if (!acl) return Code.InvalidACL;
    const parent = this.pending.at(parentPath(path));
    if (parent.kind === Kind.free) return Code.NoNode;
    if (!this.permits(parent, Permission.create, by) || path === CONTROLS_PATH) return Code.NoAuth;
    if (isSequential(flags)) {
      // A wrapped counter would sort before its elders, and give a lock two holders.
      if (parent.counter < 0)
        return this.refuse(
          Code.BadArguments,
          "sequence",
          `no sequence numbers are left for ${fromByteString(path)}: recreate its parent`,
        );
      path += String(parent.counter).padStart(SEQUENCE_DIGITS, "0");
    }
    if (isMalformed(path)) return Code.BadArguments;
    const node = this.pending.at(path);
    if (node.kind !== Kind.free) return request.step === "create" ? Code.NodeExists : this.changeNothing(out);
    if (parent.kind === Kind.ephemeral) return Code.NoChildrenForEphemerals;
    const kind = kindOf(request);
    const dataSize = Math.max(0, request.dataLength);
    const roomCode = this.checkRoom(path, 1, dataSize, kind);
    if (roomCode !== Code.Ok) return roomCode;
    if (kind === Kind.ephemeral) {
      if ((this.tree.sessions.get(by.session.id)?.ephemerals.size ?? 0) >= MAX_EPHEMERALS_PER_SESSION) {
        return this.refuse(Code.QuotaExceeded, "ephemerals", `a session may own ${MAX_EPHEMERALS_PER_SESSION} nodes`);
      }
      this.pending.noteEphemeral(by.session.id, path);
    }

    parent.counter = (parent.counter + 1) | 0;
    parent.numChildren++;
    this.pending.noteCreate(path);
    node.czxid = by.zxid;
    node.kind = kind;
    node.acl = acl;
    node.version = node.aversion = node.counter = node.numChildren = 0;
    node.dataSize = dataSize;
    node.owner = kind === Kind.ephemeral ? by.session.id : undefined;
    if (kind === Kind.ttl) {
      node.ttl = request.ttl;
      node.mtime = by.time;
    }
    writeChange(out, request.type, path, request, acl.wire, parent.counter, kind, request.ttl);
    return Code.Ok;
  }

  private checkCreateMode({ type, flags, ttl }: WriteRequest): number {
    if (flags < 0 || flags > CreateFlag.ttlSequential) return Code.BadArguments;
    if (flags < CreateFlag.ttl) return type === TxnType.createTTL || ttl >= 0 ? Code.BadArguments : Code.Ok;
    if (!this.settings.extendedTypesEnabled) return Code.Unimplemented;
    return ttl > 0 && ttl <= MAX_TTL_MS ? Code.Ok : Code.BadArguments;
  }

  private delete(request: WriteRequest, path: string, by: Requester, out: Writer): number {
    if (hasNoParent(path) || SYSTEM_PATHS.includes(path)) return Code.BadArguments;
    const parent = this.pending.at(parentPath(path));
    if (parent.kind === Kind.free) return Code.NoNode;
    if (!this.permits(parent, Permission.delete, by)) return Code.NoAuth;
    const node = this.pending.at(path);
    if (node.kind === Kind.free) return Code.NoNode;
    if (isControlsAcl(node.acl)) return Code.NoAuth;
    if (!matches(request.version, node.version)) return Code.BadVersion;
    if (node.numChildren > 0) return Code.NotEmpty;
    this.unlink(TxnType.delete, path, out);
    return Code.Ok;
  }

  private deleteRecursive(request: WriteRequest, path: string, top: PendingNode, by: Requester, out: Writer): number {
    if (SYSTEM_PATHS.includes(path)) return Code.BadArguments;
    const parent = this.pending.at(parentPath(path));
    if (parent.kind !== Kind.free && !this.permits(parent, Permission.delete, by)) return Code.NoAuth;
    if (top.kind === Kind.free) return this.changeNothing(out);
    if (isControlsAcl(top.acl)) return Code.NoAuth;
    const { stepHeapBytes, transactionBytes } = this.settings.limits;
    const permits = (node: PendingNode, permission: number): boolean => this.permits(node, permission, by);
    this.doomed ??= new DoomedSubtrees(this.pending, stepHeapBytes, permits, () => this.countChange());
    const paths = this.doomed.collect(path, request, transactionBytes - (out.length - this.start));
    if (typeof paths === "number") return paths;
    for (const doomed of paths) {
      this.pulse();
      this.unlink(TxnType.delete, doomed, out);
    }
    return Code.Ok;
  }

  private unlink(type: ChangeType, path: string, out: Writer): void {
    const node = this.pending.at(path);
    this.references.write(beginChange(out, type, path, NO_DATA, node.version, node.kind), node.acl);
    node.kind = Kind.free;
    this.pending.at(parentPath(path)).numChildren--;
  }

  private setData(request: WriteRequest, path: string, node: PendingNode, by: Requester, out: Writer): number {
    if (!this.permits(node, Permission.write, by)) return Code.NoAuth;
    const dataSize = Math.max(0, request.dataLength);
    const growth = dataSize - node.dataSize;
    const roomCode = growth > 0 ? this.checkRoom(path, 0, growth) : this.checkQuota(path, 0, growth);
    if (roomCode !== Code.Ok) return roomCode;
    if (!matches(request.version, node.version)) return Code.BadVersion;
    node.version = nextVersion(node.version);
    node.dataSize = dataSize;
    if (node.kind === Kind.ttl) node.mtime = by.time;
    this.references.write(beginChange(out, TxnType.setData, path, request, node.version, node.kind), node.acl);
    return Code.Ok;
  }

  private setAcl(request: WriteRequest, path: string, node: PendingNode, by: Requester, out: Writer): number {
    const acl = this.resolve(request.acl, by);
    if (!acl) return Code.InvalidACL;
    if (node.kind === Kind.free) return Code.NoNode;
    if (!this.permits(node, Permission.admin, by)) return Code.NoAuth;
    if (!matches(request.version, node.aversion)) return Code.BadVersion;
    const roomCode = this.checkRoomForAcl(path, node, acl);
    if (roomCode !== Code.Ok) return roomCode;
    node.aversion = nextVersion(node.aversion);
    node.acl = acl;
    writeChange(out, TxnType.setACL, path, NO_DATA, acl.wire, node.aversion, node.kind);
    return Code.Ok;
  }

  /** Even an ACL that is no longer than the old one takes heap, unless another node has it already. */
  private checkRoomForAcl(path: string, node: PendingNode, { wire }: EncodedAcl): number {
    if (wire.length > node.acl.wire.length) return this.checkRoom(path, 0, 0, node.kind);
    return this.tree.acls.has(wire) ? Code.Ok : this.checkHeap();
  }

  /** Whether the tree may grow at `path`. `kind` is that of a node which is new or gets a longer ACL. */
  private checkRoom(path: string, count: number, bytes: number, kind?: number): number {
    const { tree, settings } = this;
    if (kind === Kind.ephemeral && tree.ephemeralBytes >= MAX_EPHEMERAL_BYTES) {
      const message = `the paths and ACLs of all ephemerals may take ${MAX_EPHEMERAL_BYTES} bytes`;
      return this.refuse(Code.QuotaExceeded, "ephemerals", message);
    }
    if (tree.isFull(settings.maxTreeBytes)) {
      const message = `the tree is full at ${tree.usedBytes} bytes: delete nodes, or raise zabra.memoryBudget or zabra.maxTreeBytes on every voter`;
      return this.refuse(Code.QuotaExceeded, "full", message);
    }
    return this.checkHeap() || this.checkQuota(path, count, bytes);
  }

  private checkHeap(): number {
    const { heapBytes } = this.tree;
    if (heapBytes < this.settings.limits.treeHeapBytes) return Code.Ok;
    const remedy = "use fewer, or raise Node's --max-old-space-size on every voter";
    return this.refuse(
      Code.QuotaExceeded,
      "heap",
      `ACLs, sessions and ephemerals fill ${heapBytes} bytes of the heap: ${remedy}`,
    );
  }

  private checkQuota(path: string, count: number, bytes: number): number {
    const { tree, settings } = this;
    if (bytes < 0 && settings.quotaAllowsShrinking) return Code.Ok;
    const breach = settings.enforceQuota && hasQuotas(tree) ? quotaBreach(tree, path, count, bytes) : undefined;
    if (breach) this.warn("quota", breach.message);
    if (breach?.hard) this.meter?.quotaExceeded(path);
    return breach?.hard ? Code.QuotaExceeded : Code.Ok;
  }

  private refuse(code: number, topic: string, reason: string): number {
    this.warn(topic, `Refused a write, because ${reason}`);
    return code;
  }

  private resolve(requested: readonly Acl[], by: Requester): EncodedAcl | undefined {
    if (requested === OPEN_ACL) return OPEN;
    const entries = this.rules.resolve(requested, by.identities);
    if (!entries) return undefined;
    // Expanding `auth` entries must not make a list that no request could have carried.
    const size = entries.reduce((sum, { scheme, id }) => sum + scheme.length + id.length, 0);
    return size > this.settings.maxRequestBytes ? undefined : encodeAcl(entries);
  }

  private permits(node: PendingNode, permission: number, by: Requester): boolean {
    if (node.acl.entries === OPEN_ACL) return true;
    // Not even the super user writes the operators' limits in this way, which would pass by the audit.
    if (isControlsAcl(node.acl)) return permission === Permission.read;
    return this.rules.permits(node.acl.entries, permission, by.identities);
  }
}

function hasNoParent(path: string): boolean {
  return !path.includes("/") || path.includes("\0");
}

function isMalformed(path: string): boolean {
  return pathFault(fromByteString(path)) !== undefined;
}

function matches(expected: number, version: number): boolean {
  return expected === ANY_VERSION || expected === version;
}

/** Skips -1, which a client could not name without meaning "any". */
function nextVersion(version: number): number {
  return version === -2 ? 0 : (version + 1) | 0;
}

function isSequential(flags: number): boolean {
  const { persistentSequential, ephemeralSequential, ttlSequential } = CreateFlag;
  return flags === persistentSequential || flags === ephemeralSequential || flags === ttlSequential;
}

function kindOf({ type, flags }: WriteRequest): number {
  if (type === TxnType.createContainer) return Kind.container;
  if (type === TxnType.createTTL) return Kind.ttl;
  return flags === CreateFlag.ephemeral || flags === CreateFlag.ephemeralSequential ? Kind.ephemeral : Kind.persistent;
}
