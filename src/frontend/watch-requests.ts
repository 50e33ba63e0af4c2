import { AddWatchMode, Code, EventType, Permission, WatcherType } from "../protocol/codes.ts";
import { MalformedError, type Reader } from "../protocol/jute.ts";
import { Field, NO_NODE } from "../tree/nodes.ts";
import type { Call } from "./call.ts";
import type { Handlers } from "./responder.ts";
import { WATCH_KINDS, type WatchKind } from "./watch-table.ts";
import type { Watches } from "./watches.ts";

/** An event that makes up for a missed one has -1 in both halves of its zxid. */
const NO_ZXID = -1;

function readPath(body: Reader): string {
  const path = body.string("latin1");
  if (path === null) throw new MalformedError("the path is null");
  return path;
}

function addWatch(call: Call, watches: Watches): number {
  const path = readPath(call.body);
  const mode = call.body.int();
  if (mode !== AddWatchMode.persistent && mode !== AddWatchMode.recursive) return Code.MarshallingError;
  watches.add(mode === AddWatchMode.recursive ? "recursive" : "persistent", call.connection, path);
  call.reply().int(Code.Ok);
  return Code.Ok;
}

/** Restores watches after a reconnect. A one-shot watch whose change came meanwhile fires instead, if it may read. */
function setWatches(call: Call, watches: Watches, withPersistent: boolean): number {
  const { body, connection } = call;
  const { nodes } = call.tree;
  const seen = body.long();
  const lists = Array.from({ length: withPersistent ? 5 : 3 }, () => body.list(readPath));
  const [data, exists, children, persistent = [], recursive = []] = lists;

  const restore = (kind: WatchKind, paths: string[], missedEvent: (node: number) => number | false): void => {
    for (const path of paths) {
      call.pulse();
      const node = nodes.findPath(path);
      const event = missedEvent(node);
      if (!event) watches.add(kind, connection, path);
      else if (node === NO_NODE || call.permits(node, Permission.read)) {
        connection.output.event(event, path, NO_ZXID, NO_ZXID);
      }
    }
  };
  const changeSince = (field: number, event: number) => (node: number) =>
    node === NO_NODE ? EventType.deleted : nodes.getLong(node, field) > seen && event;
  restore("data", data, changeSince(Field.mzxid, EventType.dataChanged));
  restore("data", exists, (node) => node !== NO_NODE && EventType.created);
  restore("children", children, changeSince(Field.pzxid, EventType.childrenChanged));
  restore("persistent", persistent, () => false);
  restore("recursive", recursive, () => false);
  return Code.Ok;
}

function checkOrRemove(call: Call, watches: Watches, remove: boolean): number {
  const { body, connection } = call;
  const path = readPath(body);
  const byType: Record<number, readonly WatchKind[] | undefined> = {
    [WatcherType.children]: ["children"],
    [WatcherType.data]: ["data"],
    [WatcherType.any]: WATCH_KINDS,
    [WatcherType.persistent]: ["persistent"],
    [WatcherType.recursive]: ["recursive"],
  };
  const found = byType[body.int()]?.filter((kind) => watches.has(kind, connection, path));
  if (!found) return Code.MarshallingError;
  if (remove) for (const kind of found) watches.remove(kind, connection, path);
  return found.length > 0 ? Code.Ok : Code.NoWatcher;
}

export function watchHandlers(watches: Watches) {
  return {
    addWatch: (call) => addWatch(call, watches),
    setWatches: (call) => setWatches(call, watches, false),
    setWatches2: (call) => setWatches(call, watches, true),
    checkWatches: (call) => checkOrRemove(call, watches, false),
    removeWatches: (call) => checkOrRemove(call, watches, true),
  } satisfies Partial<Handlers>;
}
