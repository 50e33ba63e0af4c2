import { EventType, Op, WatcherType, Xid } from "../protocol/codes.ts";
import { parentPath } from "../protocol/paths.ts";
import type { Chroot } from "./address.ts";
import type { Request } from "./call.ts";
import type { Connection } from "./connection.ts";
import { nothing } from "./requests.ts";

/** "data" and "children" fire once. "persistent" covers both for good, and "recursive" a whole subtree. */
export type WatchType = "data" | "children" | "persistent" | "recursive";

export interface WatchEvent {
  /** "missed" says that changes may have gone unreported: read again what you depend on. */
  readonly type: "created" | "deleted" | "dataChanged" | "childrenChanged" | "missed";
  readonly path: string;
  /** Of the change, where the server says it. */
  readonly zxid?: bigint;
}

/** The lists of a setWatches2 request, in their order. */
const LISTS = ["data", "exists", "children", "persistent", "recursive"] as const;
type List = (typeof LISTS)[number];
const RESTORE_BYTES = 128 * 1024;
const EVENT_NAMES = new Map(
  Object.entries(EventType).map(([name, type]) => [type as number, name as WatchEvent["type"]]),
);

export interface Watcher {
  readonly type: WatchType;
  readonly serverPath: string;
  readonly chroot: Chroot;
  /** Set by the reply to the request that asked for it. Earlier events are not its business. */
  armed?: List;
  /** The function or the queue that is told. It is told of each event once, however many watchers it has. */
  readonly recipient: object;
  readonly signal: AbortSignal | undefined;
  notify(event: WatchEvent): void;
  /** It has left the table. */
  ended(error?: Error): void;
}

/**
 * Before 3.9, ZooKeeper keeps one kind of watch per path and connection, and cannot remove a lasting one by its type.
 * So the server keeps its lasting watches on a path until the last watcher there has left, and one-shot watchers live
 * off them.
 */
interface Entry {
  readonly watchers: Set<Watcher>;
  persistent: boolean;
  recursive: boolean;
  /** Each recipient's latest one-shot watcher of that type. */
  data?: Map<object, Watcher>;
  children?: Map<object, Watcher>;
}

const isLasting = (type: WatchType): type is "persistent" | "recursive" =>
  type === "persistent" || type === "recursive";

function concerns(type: WatchType, event: WatchEvent["type"]): boolean {
  if (type === "children") return event === "childrenChanged" || event === "deleted";
  return type === "persistent" || event !== "childrenChanged";
}

/** Who waits for which events, by path on the server. */
export class WatchTable {
  private readonly entries = new Map<string, Entry>();
  /** Set until a server has taken the watches over: what its other replies showed says nothing about them. */
  private unwatchedSince: bigint | undefined;

  constructor(private readonly askIfConnected: (request: Request<void>) => Promise<void> | undefined) {}

  add(watcher: Watcher): void {
    const entry = this.entries.get(watcher.serverPath) ?? { watchers: new Set(), persistent: false, recursive: false };
    this.entries.set(watcher.serverPath, entry);
    entry.watchers.add(watcher);
    if (isLasting(watcher.type)) entry[watcher.type] = true;
  }

  /** A one-shot watcher takes the place of its twin, so that polling with one function holds no more and more memory. */
  arm(watcher: Watcher, list: List): void {
    watcher.armed = list;
    const { type, recipient } = watcher;
    const entry = this.entries.get(watcher.serverPath);
    if (isLasting(type) || !entry?.watchers.has(watcher)) return;
    entry[type] ??= new Map();
    const twin = entry[type].get(recipient);
    entry[type].set(recipient, watcher);
    if (twin && twin.signal === watcher.signal) void this.remove(twin);
  }

  /** Whether a lasting watch on the server already brings the events that a watcher of this type needs. */
  covers(serverPath: string, type: WatchType): boolean {
    const entry = this.entries.get(serverPath);
    if (!entry) return false;
    return type === "recursive" ? entry.recursive : entry.persistent || (entry.recursive && type === "data");
  }

  find(serverPath: string, type: WatchType | "any"): Watcher[] {
    const watchers = [...(this.entries.get(serverPath)?.watchers ?? [])];
    return watchers.filter((watcher) => type === "any" || watcher.type === type);
  }

  /** Settles once the server has dropped what nobody needs any more. `spent` means that it has done so by itself. */
  async remove(watcher: Watcher, spent = false): Promise<void> {
    const { serverPath, type, recipient } = watcher;
    const entry = this.entries.get(serverPath);
    if (!entry?.watchers.delete(watcher)) return;
    if (!isLasting(type) && entry[type]?.get(recipient) === watcher) entry[type].delete(recipient);
    watcher.ended();
    if (entry.watchers.size > 0) return;
    this.entries.delete(serverPath);
    if (spent && !entry.persistent && !entry.recursive) return;
    const write: Request<void>["write"] = (writer) => writer.string(serverPath).int(WatcherType.any);
    // Watches go with their connection, so a failure leaves nothing behind.
    await this.askIfConnected({ op: Op.removeWatches, write, read: nothing })?.catch(nothing);
  }

  dispatch(code: number, serverPath: string, zxid: bigint): void {
    const type = EVENT_NAMES.get(code);
    if (!type) return;
    const told = new Set<object>();
    for (let at = serverPath; ; at = parentPath(at)) {
      for (const watcher of this.entries.get(at)?.watchers ?? []) {
        if (!watcher.armed || !concerns(watcher.type, type)) continue;
        if (at !== serverPath && watcher.type !== "recursive") continue;
        const path = watcher.chroot.toClient(serverPath);
        if (!told.has(watcher.recipient)) watcher.notify(zxid > 0n ? { type, path, zxid } : { type, path });
        told.add(watcher.recipient);
        if (!isLasting(watcher.type)) void this.remove(watcher, true);
      }
      if (at === "/") return;
    }
  }

  /** Sets every watch on a new connection. The server fires the one-shot watches whose nodes changed after `zxid`. */
  restore(connection: Connection, zxid: bigint, maxRequestBytes: number): void {
    const since = this.unwatchedSince ?? zxid;
    const lasting: Watcher[] = [];
    const replies: Promise<void>[] = [];
    let batch: [List, string][] = [];
    let bytes = 0;
    const send = (): void => {
      if (batch.length > 0) replies.push(connection.ask(setWatches(since, batch)));
      batch = [];
      bytes = 0;
    };
    for (const [path, entry] of this.entries) {
      const armed = [...entry.watchers].filter((watcher) => watcher.armed);
      const byRecipient = new Map(armed.filter(({ type }) => isLasting(type)).map((one) => [one.recipient, one]));
      for (const watcher of byRecipient.values()) lasting.push(watcher);
      for (const list of LISTS) {
        const isNeeded =
          list === "persistent" || list === "recursive" ? entry[list] : armed.some((w) => w.armed === list);
        if (!isNeeded) continue;
        const size = 4 + Buffer.byteLength(path);
        if (bytes + size > Math.min(RESTORE_BYTES, maxRequestBytes / 2)) send();
        batch.push([list, path]);
        bytes += size;
      }
    }
    send();
    this.unwatchedSince = since;
    Promise.all(replies).then(
      () => (this.unwatchedSince = undefined),
      () => connection.close("it did not take the watches over"),
    );
    // Whatever they read in response is sent after the watches.
    for (const watcher of lasting)
      watcher.notify({ type: "missed", path: watcher.chroot.toClient(watcher.serverPath) });
  }

  endAll(error?: Error): void {
    const entries = [...this.entries.values()];
    this.entries.clear();
    for (const { watchers } of entries) for (const watcher of watchers) watcher.ended(error);
  }
}

/** The older request serves while there is no lasting watch, for servers before 3.6. */
function setWatches(zxid: bigint, batch: readonly [List, string][]): Request<void> {
  const isOld = batch.every(([list]) => list !== "persistent" && list !== "recursive");
  return {
    op: isOld ? Op.setWatches : Op.setWatches2,
    xid: Xid.setWatches,
    write(writer) {
      writer.long(zxid);
      for (const wanted of isOld ? LISTS.slice(0, 3) : LISTS) {
        const items = batch.filter(([list]) => list === wanted);
        writer.list(items, (_, [, path]) => writer.string(path));
      }
    },
    read: nothing,
  };
}
