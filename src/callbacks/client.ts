import type { Request } from "../client/call.ts";
import { ignore, NodeExistsError, NoNodeError } from "../client/errors.ts";
import * as requests from "../client/requests.ts";
import type { WatchEvent } from "../client/watch-table.ts";
import { callbackSink, Subscription, type WatchListener } from "../client/watches.ts";
import { Op } from "../protocol/codes.ts";
import type { Reader } from "../protocol/jute.ts";
import { childPath } from "../protocol/paths.ts";
import { readAcl } from "../protocol/records.ts";
import {
  aclOf,
  type Callback,
  checkCallback,
  checkPath,
  creating,
  type Ending,
  givingStat,
  type NodeDetail,
  removing,
  settingData,
  split,
  versionOf,
  type Watcher,
} from "./arguments.ts";
import { Connection, type Option } from "./connection.ts";
import { exceptionOf } from "./exception.ts";
import { ACL, Event, Id, readStat, type Stat } from "./records.ts";
import { Transaction } from "./transaction.ts";

export type { Option };

type Created = Callback<[path: string]>;

const EVENT_NAMES = {
  created: "NODE_CREATED",
  deleted: "NODE_DELETED",
  dataChanged: "NODE_DATA_CHANGED",
  childrenChanged: "NODE_CHILDREN_CHANGED",
} as const;

/**
 * Makes a client, which does nothing until its `connect` is called.
 *
 *     const client = createClient("zk1:2181,zk2:2181", { tls: true });
 *     client.once("connected", () => client.getData("/a", (error, data) => console.log(error ?? data)));
 *     client.connect();
 */
export function createClient(connectString: string, options?: Option): Client {
  return new Client(connectString, options ?? {});
}

/** What a callback throws is an uncaught exception, and not a rejection. */
function answer<T, Results extends unknown[]>(
  reply: Promise<T>,
  callback: Callback<Results>,
  resultsOf: (value: T) => Results,
): void {
  reply
    .then(
      (value) => callback(null, ...resultsOf(value)),
      (error) => (callback as unknown as Callback)(exceptionOf(error)),
    )
    .catch((thrown) =>
      process.nextTick(() => {
        throw thrown;
      }),
    );
}

const none = (): [] => [];
const one = <T>(value: T): [T] => [value];
const all = <Results>(results: Results): Results => results;

/** A node without a value gives `undefined`, although the type says otherwise, as these programs have it. */
function readNode(reader: Reader): [Buffer, Stat] {
  const value = reader.buffer();
  return [(value ? Buffer.from(value) : undefined) as Buffer, readStat(reader)];
}

const readChildren = (reader: Reader): [string[], Stat] => [requests.readNames(reader), readStat(reader)];

export class Client extends Connection {
  /** One for each type of watch, so that a watcher which is set again is known as the same. */
  private readonly listenersByType = {
    data: new WeakMap<Watcher, WatchListener>(),
    children: new WeakMap<Watcher, WatchListener>(),
  };

  create(path: string, callback: Created): void;
  create(path: string, data: NodeDetail, callback: Created): void;
  create(path: string, data: NodeDetail, acls: NodeDetail, callback: Created): void;
  create(path: string, data: NodeDetail, acls: NodeDetail, mode: NodeDetail, callback: Created): void;
  create(path: string, ...rest: unknown[]): void {
    const [requestFor, callback] = this.splitCreate(path, rest);
    answer(this.send(requestFor(path)), callback, one);
  }

  /** Each missing node on the way gets the same value, ACL and mode. */
  mkdirp(path: string, callback: Created): void;
  mkdirp(path: string, data: NodeDetail, callback: Created): void;
  mkdirp(path: string, data: NodeDetail, acls: NodeDetail, callback: Created): void;
  mkdirp(path: string, data: NodeDetail, acls: NodeDetail, mode: NodeDetail, callback: Created): void;
  mkdirp(path: string, ...rest: unknown[]): void {
    const [requestFor, callback] = this.splitCreate(path, rest);
    const makeAll = async (): Promise<string> => {
      let made = "";
      for (const name of path.split("/").slice(1)) {
        made += `/${name}`;
        await this.send(requestFor(made)).catch(ignore(NodeExistsError));
      }
      return made;
    };
    answer(makeAll(), callback, one);
  }

  remove(path: string, callback: Callback): void;
  remove(path: string, version: number | null | undefined, callback: Callback): void;
  remove(path: string, ...rest: Ending<number, []>): void {
    const [version, callback] = split(path, rest);
    const request = removing(this.chroot, path, version);
    answer(this.send(request), callback, none);
  }

  /** The version applies to every node. */
  removeRecursive(path: string, callback: Callback): void;
  removeRecursive(path: string, version: number | null | undefined, callback: Callback): void;
  removeRecursive(path: string, ...rest: Ending<number, []>): void {
    const [given, callback] = split(path, rest);
    const version = versionOf(given);
    const removeAll = async (): Promise<void> => {
      for (const node of (await this.subtree(path)).reverse()) {
        await this.send(removing(this.chroot, node, version)).catch(ignore(NoNodeError));
      }
    };
    answer(removeAll(), callback, none);
  }

  setData(path: string, data: Buffer | null, callback: Callback<[stat: Stat]>): void;
  setData(
    path: string,
    data: Buffer | null,
    version: number | null | undefined,
    callback: Callback<[stat: Stat]>,
  ): void;
  setData(path: string, data: Buffer | null, ...rest: Ending<number, [stat: Stat]>): void {
    const [version, callback] = split(path, rest);
    const request = settingData(this.chroot, path, data, version);
    answer(this.send(request), callback, one);
  }

  /** The data is `undefined` for a node that was made without any. */
  getData(path: string, callback: Callback<[data: Buffer, stat: Stat]>): void;
  getData(path: string, watcher: Watcher | null | undefined, callback: Callback<[data: Buffer, stat: Stat]>): void;
  getData(path: string, ...rest: Ending<Watcher, [data: Buffer, stat: Stat]>): void {
    const [watcher, callback] = split(path, rest);
    answer(this.read(requests.unwatched(Op.getData, this.chroot, path, readNode), "data", watcher), callback, all);
  }

  /** The Stat is `null` if there is no such node. */
  exists(path: string, callback: Callback<[stat: Stat]>): void;
  exists(path: string, watcher: Watcher | null | undefined, callback: Callback<[stat: Stat]>): void;
  exists(path: string, ...rest: Ending<Watcher, [stat: Stat]>): void {
    const [watcher, callback] = split(path, rest);
    const request = givingStat(requests.exists(this.chroot, path));
    answer(this.read(request, "data", watcher), callback, one);
  }

  getChildren(path: string, callback: Callback<[children: string[], stat: Stat]>): void;
  getChildren(
    path: string,
    watcher: Watcher | null | undefined,
    callback: Callback<[children: string[], stat: Stat]>,
  ): void;
  getChildren(path: string, ...rest: Ending<Watcher, [children: string[], stat: Stat]>): void {
    const [watcher, callback] = split(path, rest);
    answer(this.children(path, watcher), callback, all);
  }

  /** The node's path and those of all below it, level by level. */
  listSubTreeBFS(path: string, callback: Callback<[paths: string[]]>): void {
    split(path, [callback]);
    answer(this.subtree(path), callback, one);
  }

  getACL(path: string, callback: Callback<[acls: ACL[], stat: Stat]>): void {
    split(path, [callback]);
    const request = requests.ofPath(Op.getACL, this.chroot, path, (reader): [ACL[], Stat] => [
      readAcl(reader).map(({ perms, scheme, id }) => new ACL(perms, new Id(scheme, id))),
      readStat(reader),
    ]);
    answer(this.send(request), callback, all);
  }

  setACL(path: string, acls: ACL[], callback: Callback<[stat: Stat]>): void;
  setACL(path: string, acls: ACL[], version: number | null | undefined, callback: Callback<[stat: Stat]>): void;
  setACL(path: string, acls: ACL[], ...rest: Ending<number, [stat: Stat]>): void {
    const [version, callback] = split(path, rest);
    const request = givingStat(requests.setACL(this.chroot, path, aclOf(acls), versionOf(version)));
    answer(this.send(request), callback, one);
  }

  /** A transaction is never repeated, whatever `retries` says. */
  transaction(): Transaction {
    return new Transaction(this.chroot, (request, callback) => answer(this.session.submit(request), callback, one));
  }

  private splitCreate(path: string, rest: unknown[]): [(path: string) => Request<string>, Created] {
    checkPath(path);
    const callback = checkCallback(rest.findLast((argument) => typeof argument === "function"));
    return [creating(this.chroot, rest), callback as Created];
  }

  private children(path: string, watcher?: Watcher): Promise<[string[], Stat]> {
    return this.read(requests.unwatched(Op.getChildren2, this.chroot, path, readChildren), "children", watcher);
  }

  private async subtree(root: string): Promise<string[]> {
    const paths = [root];
    for (const parent of paths) {
      const [names] = await this.children(parent);
      for (const name of names) paths.push(childPath(parent, name));
    }
    return paths;
  }

  private read<T>(request: Request<T>, type: "data" | "children", watcher: Watcher | undefined): Promise<T> {
    if (typeof watcher !== "function") return this.send(request);
    const listener =
      this.listenersByType[type].get(watcher) ??
      (({ type, path }: WatchEvent): void => {
        if (type !== "missed") watcher(new Event(Event[EVENT_NAMES[type]], EVENT_NAMES[type], path));
      });
    this.listenersByType[type].set(watcher, listener);
    const { watches } = this.session;
    return this.sendAnew(() =>
      new Subscription(watches, this.chroot, request.path ?? "", type, callbackSink(listener), undefined).during(
        request,
      ),
    );
  }
}
