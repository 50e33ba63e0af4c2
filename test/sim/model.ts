/**
 * A plain model of the tree, which shares no code with the real one. It is given the clients' requests in the order in
 * which they committed, decides for itself what each does, and remembers every past state.
 */
import { CreateFlag, EventType } from "../../src/protocol/codes.ts";
import type { Stat } from "../../src/protocol/records.ts";
import { aclOf, aclText, type Edit, type Read, statText, TTL_MS } from "./operations.ts";

export interface ModelNode extends Stat {
  readonly data: string;
  readonly acl: number;
  readonly flags: number;
  readonly children: readonly string[];
  readonly sequence: number;
}

/** A change of ACL, which no watch reports. */
export const ACL_CHANGED = 0;
export const CONFIG_PATH = "/zookeeper/config";

export interface ModelChange {
  readonly zxid: bigint;
  readonly event: number;
  readonly path: string;
  readonly node: ModelNode;
}

export interface Cause {
  readonly zxid: bigint;
  readonly time: number;
  readonly session: bigint;
}

class Refusal {
  constructor(readonly code: string) {}
}

const BLANK: ModelNode = {
  ...{ data: "", acl: 0, flags: 0, children: [], sequence: 0, czxid: 0n, mzxid: 0n, pzxid: 0n, ctime: 0, mtime: 0 },
  ...{ version: 0, cversion: 0, aversion: 0, ephemeralOwner: 0n, dataLength: 0, numChildren: 0 },
};

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/")) || "/";
}

export function isWithin(path: string, top: string): boolean {
  return top === "/" || path === top || path.startsWith(`${top}/`);
}

export class Model {
  readonly changes: ModelChange[] = [];
  private readonly versions = new Map<string, { readonly zxid: bigint; readonly node: ModelNode | undefined }[]>([
    ["/", [{ zxid: 0n, node: { ...BLANK, children: ["zookeeper"], numChildren: 1, cversion: -1 } }]],
  ]);
  /** What the transaction under way has done so far. */
  private readonly draft = new Map<string, ModelNode | undefined>();

  /** Without a zxid, the latest. */
  node(path: string, zxid?: bigint): ModelNode | undefined {
    if (this.draft.has(path)) return this.draft.get(path);
    return this.versions.get(path)?.findLast((version) => zxid === undefined || version.zxid <= zxid)?.node;
  }

  nodes(zxid?: bigint): [string, ModelNode][] {
    const all = [...this.versions.keys()].map((path) => [path, this.node(path, zxid)]);
    return all.filter(([, node]) => node) as [string, ModelNode][];
  }

  /** The index of the first change after `zxid`. */
  changesAfter(zxid: bigint): number {
    return this.changes.findLastIndex((change) => change.zxid <= zxid) + 1;
  }

  read(operation: Read, zxid: bigint): string {
    if (!("path" in operation) || operation.type === "addWatch") return "Ok";
    const node = this.node(operation.path, zxid);
    if (!node) return "NoNode";
    if (operation.type === "getData") return `${node.data} ${statText(node)}`;
    if (operation.type === "getChildren2") return `${node.children.toSorted()} ${statText(node)}`;
    return operation.type === "getACL" ? `${aclText(aclOf(node.acl))} ${statText(node)}` : statText(node);
  }

  /** All of the edits or none. Returns the reply to each. */
  write(edits: readonly Edit[], cause: Cause): string[] {
    const firstChange = this.changes.length;
    let replies: string[] = [];
    try {
      for (const edit of edits) replies.push(this.edit(edit, cause));
      for (const [path, node] of this.draft) {
        if (!this.versions.has(path)) this.versions.set(path, []);
        this.versions.get(path)?.push({ zxid: cause.zxid, node });
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const culprit = replies.length;
      this.changes.length = firstChange;
      replies = edits.map((_, at) => (at < culprit ? "Ok" : at === culprit ? error.code : "RuntimeInconsistency"));
    }
    this.draft.clear();
    return replies;
  }

  /** Only watches and the feed see this: no client reads the node. */
  reconfigured(zxid: bigint): void {
    this.changes.push({ zxid, event: EventType.dataChanged, path: CONFIG_PATH, node: BLANK });
  }

  /** Whether the leader may clean the node away. */
  isSpent(path: string, time: number): boolean {
    const node = this.node(path);
    if (!node || node.numChildren > 0) return false;
    if (node.flags === CreateFlag.ttl) return time - node.mtime > TTL_MS;
    return node.flags === CreateFlag.container && node.sequence > 0;
  }

  private edit(edit: Edit, cause: Cause): string {
    if (edit.type === "create") return this.create(edit, cause);
    const { path } = edit;
    if (edit.type === "createIfNotExists") return this.node(path) ? path : this.create(edit, cause).split(" ")[0];
    if (edit.type === "removeRecursive") return this.removeRecursive(path, edit.limit, cause);
    if (edit.type === "checkNotExists") {
      const version = this.node(path)?.version;
      return version !== undefined && version === (edit.version ?? version) ? refuse("NodeExists") : "Ok";
    }
    const { zxid, time } = cause;
    const node = this.node(path) ?? refuse("NoNode");
    if ("version" in edit && edit.version !== undefined && edit.version !== node.version) refuse("BadVersion");
    if (edit.type === "setData") {
      const { data } = edit;
      const next = { ...node, data, dataLength: data.length, version: node.version + 1, mzxid: zxid, mtime: time };
      return this.put(zxid, EventType.dataChanged, path, next);
    }
    if (edit.type === "setACL") {
      return this.put(zxid, ACL_CHANGED, path, { ...node, acl: edit.acl, aversion: node.aversion + 1 });
    }
    if (edit.type === "delete") {
      if (node.numChildren > 0) refuse("NotEmpty");
      this.put(zxid, EventType.deleted, path, node);
      this.relist(zxid, path, false);
    }
    return "Ok";
  }

  private removeRecursive(top: string, limit: number, cause: Cause): string {
    const below = (path: string): string[] => {
      const children = this.node(path)?.children;
      return children ? [...children.flatMap((name) => below(`${path}/${name}`)), path] : [];
    };
    const paths = below(top);
    if (paths.length > limit) refuse("NotEmpty");
    for (const path of paths) this.edit({ type: "delete", path }, cause);
    return "Ok";
  }

  private create(edit: Edit & { type: "create" | "createIfNotExists" }, { zxid, time, session }: Cause): string {
    const { data, flags = 0, acl = 0 } = edit;
    const parent = this.node(parentOf(edit.path)) ?? refuse("NoNode");
    const isSequential = flags === CreateFlag.persistentSequential || flags === CreateFlag.ephemeralSequential;
    const isEphemeral = flags === CreateFlag.ephemeral || flags === CreateFlag.ephemeralSequential;
    const path = isSequential ? edit.path + String(parent.sequence).padStart(10, "0") : edit.path;
    if (this.node(path)) refuse("NodeExists");
    if (parent.ephemeralOwner !== 0n) refuse("NoChildrenForEphemerals");
    const born = { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: time, mtime: time };
    const ephemeralOwner = isEphemeral ? session : 0n;
    const node = { ...BLANK, ...born, data, dataLength: data.length, flags, acl, ephemeralOwner };
    const stat = this.put(zxid, EventType.created, path, node);
    this.relist(zxid, path, true);
    return `${path} ${stat}`;
  }

  private relist(zxid: bigint, path: string, isAdded: boolean): void {
    const parent = this.node(parentOf(path)) as ModelNode;
    const name = path.slice(path.lastIndexOf("/") + 1);
    const children = isAdded ? [...parent.children, name] : parent.children.filter((child) => child !== name);
    const counts = { numChildren: children.length, cversion: parent.cversion + 1 };
    const sequence = parent.sequence + Number(isAdded);
    this.draft.set(parentOf(path), { ...parent, ...counts, children, sequence, pzxid: zxid });
  }

  private put(zxid: bigint, event: number, path: string, node: ModelNode): string {
    this.draft.set(path, event === EventType.deleted ? undefined : node);
    this.changes.push({ zxid, event, path, node });
    return statText(node);
  }
}

function refuse(code: string): never {
  throw new Refusal(code);
}
