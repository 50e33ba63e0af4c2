import { EventEmitter } from "node:events";
import { Code, Op } from "../protocol/codes.ts";
import { type Acl, type Identity, readStat, type Stat } from "../protocol/records.ts";
import { throwIfAborted } from "./abort.ts";
import { Chroot } from "./address.ts";
import { type CallName, checkOptions } from "./arguments.ts";
import type { Request } from "./call.ts";
import { NoWatcherError, type ZooKeeperError } from "./errors.ts";
import * as keeper from "./keeper-requests.ts";
import { multi, multiRead, type Operation, type ReadOperation, type Results } from "./multi.ts";
import {
  type CallOptions,
  checkInteger,
  copyOfLogin,
  isLinearizable,
  type ReadOptions,
  type State,
  type Value,
  type VersionOptions,
} from "./options.ts";
import * as requests from "./requests.ts";
import type { Session } from "./session.ts";
import { decodeJSON, decodeText, encodeJSON, type NodeJSON, type NodeText } from "./values.ts";
import type { WatchType } from "./watch-table.ts";
import {
  callbackSink,
  checkWatches,
  checkWatchType,
  EventQueue,
  type Sink,
  Subscription,
  type Watch,
  type WatchListener,
  type WatchStream,
} from "./watches.ts";

export interface WatchedReadOptions extends ReadOptions {
  /** Called once, at the next change. Aborting `signal` removes it. */
  readonly watch?: WatchListener;
}

export interface WatchOptions extends CallOptions {
  /** Default "persistent". */
  readonly type?: WatchType;
  /** How many events may wait for the reader before one "missed" replaces them. Default 10,000. */
  readonly maxBuffered?: number;
}

const NO_CHROOT = new Chroot("");
const CONFIG_PATH = "/zookeeper/config";

/** The operations of the protocol. Each is one request, and they settle in the order made. */
export class Operations extends EventEmitter<{ state: [state: State, cause?: ZooKeeperError] }> {
  /** @internal */
  readonly link: Session;
  /** @internal */
  readonly chroot: Chroot;
  /** Nodes of the chroot to make ahead of the first create. @internal */
  missingRoots: string[] = [];

  /** @internal */
  constructor(link: Session, chroot: Chroot) {
    super();
    this.link = link;
    this.chroot = chroot;
  }

  /** Like `create`, and also gives the Stat. */
  create2(
    path: string,
    data: Value = "",
    options: requests.NodeKind & CallOptions = {},
  ): Promise<{ path: string; stat: Stat }> {
    return this.checked("create2", options, () => {
      const request = requests.create(this.chroot, path, data, options, this.link.settings.acl, Op.create2);
      const { op, write } = request;
      return this.submitCreate(
        { op, path, write, read: (reader) => ({ path: request.read(reader), stat: readStat(reader) }) },
        options,
      );
    });
  }

  delete(path: string, options: VersionOptions = {}): Promise<void> {
    return this.checked("delete", options, () =>
      this.write(requests.versioned(Op.delete, this.chroot, path, options.version), options),
    );
  }

  /** Leaves a node that exists as it is, whatever its value and kind. Apache ZooKeeper lacks this. */
  createIfNotExists(path: string, data: Value = "", options: keeper.NamedNodeKind & CallOptions = {}): Promise<void> {
    return this.checked("createIfNotExists", options, () =>
      this.submitCreate(keeper.createIfNotExists(this.chroot, path, data, options, this.link.settings.acl), options),
    );
  }

  /**
   * Deletes the node and all below it in one transaction, and gives their number, which is 0 if there is no such node.
   * Too many for `limit` or for one transaction are a `NotEmptyError`. Apache ZooKeeper lacks this: see `deleteAll`.
   */
  deleteRecursive(path: string, options: keeper.DeleteBounds & CallOptions = {}): Promise<number> {
    return this.checked("deleteRecursive", options, () =>
      this.write(keeper.deleteRecursive(this.chroot, path, options), options),
    );
  }

  setData(path: string, data: Value, options: VersionOptions = {}): Promise<Stat> {
    return this.checked("setData", options, () =>
      this.write(requests.setData(this.chroot, path, data, options.version), options),
    );
  }

  /** Null if there is no such node. A watch then waits for its creation. */
  exists(path: string, options: WatchedReadOptions = {}): Promise<Stat | null> {
    return this.checked("exists", options, () => this.watchedRead(requests.exists(this.chroot, path), "data", options));
  }

  getData(path: string, options: WatchedReadOptions = {}): Promise<requests.NodeData> {
    return this.checked("getData", options, () =>
      this.watchedRead(requests.unwatched(Op.getData, this.chroot, path, requests.readNodeData), "data", options),
    );
  }

  /** The value as text. One that is not UTF-8 is a `BadValueError`, and its watch is set all the same. */
  getText(path: string, options: WatchedReadOptions = {}): Promise<NodeText> {
    return this.checked("getText", options, () => this.decodedRead(path, decodeText, options));
  }

  /** The value, parsed. One that is not JSON is a `BadValueError`, and its watch is set all the same. `T` is not checked. */
  getJSON<T = unknown>(path: string, options: WatchedReadOptions = {}): Promise<NodeJSON<T>> {
    return this.checked("getJSON", options, () => this.decodedRead(path, decodeJSON<T>, options));
  }

  setJSON(path: string, value: unknown, options: VersionOptions = {}): Promise<Stat> {
    return this.checked("setJSON", options, () =>
      this.write(requests.setData(this.chroot, path, encodeJSON(value, path), options.version), options),
    );
  }

  /** The children's names, in no order. */
  getChildren(path: string, options: WatchedReadOptions & keeper.ChildFilter = {}): Promise<string[]> {
    return this.checked("getChildren", options, () =>
      this.watchedRead(keeper.childNames(this.chroot, path, options.only), "children", options),
    );
  }

  /** Like `getChildren`, and also gives the parent's Stat. */
  getChildren2(
    path: string,
    options: WatchedReadOptions & keeper.ChildFilter = {},
  ): Promise<{ children: string[]; stat: Stat }> {
    return this.checked("getChildren2", options, () =>
      this.watchedRead(keeper.childrenAndStat(this.chroot, path, options.only), "children", options),
    );
  }

  /** Counts all descendants. */
  getAllChildrenNumber(path: string, options: ReadOptions = {}): Promise<number> {
    return this.checked("getAllChildrenNumber", options, () =>
      this.read(
        requests.ofPath(Op.getAllChildrenNumber, this.chroot, path, (reader) => reader.int()),
        options,
      ),
    );
  }

  /** This session's ephemeral nodes whose paths start with `prefix`. */
  getEphemerals(prefix = "/", options: ReadOptions = {}): Promise<string[]> {
    return this.checked("getEphemerals", options, () =>
      this.read(requests.getEphemerals(this.chroot, prefix), options),
    );
  }

  getACL(path: string, options: ReadOptions = {}): Promise<{ acl: Acl[]; stat: Stat }> {
    return this.checked("getACL", options, () => this.read(requests.getACL(this.chroot, path), options));
  }

  /** `version` is compared with the Stat's `aversion`. */
  setACL(path: string, acl: readonly Acl[], options: VersionOptions = {}): Promise<Stat> {
    return this.checked("setACL", options, () =>
      this.write(requests.setACL(this.chroot, path, acl, options.version), options),
    );
  }

  /** Lets the connected server catch up with its leader. */
  sync(path = "/", options: CallOptions = {}): Promise<void> {
    return this.checked("sync", options, () =>
      this.link.submit(requests.ofPath(Op.sync, this.chroot, path, requests.nothing), options.signal),
    );
  }

  /**
   * Does all of the parts or none. The error of a refusal has the `index` and `path` of the part that failed.
   *
   *     const [, job] = await zk.multi([{ op: "check", path: "/a", version: 3 }, { op: "create", path: "/job" }]);
   */
  multi<const Parts extends readonly Operation[]>(parts: Parts, options: CallOptions = {}): Promise<Results<Parts>> {
    return this.checked("multi", options, () =>
      this.submitCreate(multi(this.chroot, parts, this.link.settings.acl), options),
    );
  }

  /** Reads several nodes in one request. A part that fails has its error in place of a result. */
  multiRead<const Parts extends readonly ReadOperation[]>(
    parts: Parts,
    options: ReadOptions = {},
  ): Promise<Results<Parts>> {
    return this.checked("multiRead", options, () => this.read(multiRead(this.chroot, parts), options));
  }

  /** The ensemble's membership, whatever the chroot. */
  getConfig(options: WatchedReadOptions = {}): Promise<requests.NodeData> {
    return this.checked("getConfig", options, () => {
      const request = requests.unwatched(Op.getData, NO_CHROOT, CONFIG_PATH, requests.readNodeData);
      return this.watchedRead(request, "data", options, NO_CHROOT);
    });
  }

  /** Changes the membership, and gives the new one. */
  reconfig(change: requests.Reconfiguration, options: CallOptions = {}): Promise<requests.NodeData> {
    return this.checked("reconfig", options, () => this.link.submit(requests.reconfig(change), options.signal));
  }

  /** Logs in, now and after each reconnect. */
  addAuth(scheme: string, credentials: string | Uint8Array, options: CallOptions = {}): Promise<void> {
    return this.checked("addAuth", options, () => {
      const login = copyOfLogin({ scheme, credentials });
      const remember = (): void => void this.link.dialer.logins.push(login);
      return this.link.submit({ ...requests.addAuth(login), read: remember }, options.signal);
    });
  }

  whoAmI(options: CallOptions = {}): Promise<Identity[]> {
    return this.checked("whoAmI", options, () => this.link.submit(requests.whoAmI, options.signal));
  }

  /** Calls `listener` at every change to the node and its list of children or, if `recursive`, to its subtree. */
  addWatch(
    path: string,
    listener: WatchListener,
    options: CallOptions & { readonly recursive?: boolean } = {},
  ): Promise<Watch> {
    return this.checked("addWatch", options, () => {
      const subscription = this.subscribe(
        path,
        options.recursive ? "recursive" : "persistent",
        callbackSink(listener),
        options,
      );
      return this.setLasting(subscription, path, subscription.handle, options);
    });
  }

  /**
   * A watch of any type as an async iterable. It is in place when the promise resolves.
   *
   *     for await (const event of await zk.watch("/config", { type: "recursive" })) console.log(event);
   */
  async watch(path: string, options: WatchOptions = {}): Promise<WatchStream> {
    checkOptions("watch", options);
    const { type = "persistent", maxBuffered = 10_000 } = options;
    checkWatchType(type);
    const queue = new EventQueue(path, checkInteger("maxBuffered", maxBuffered, 1));
    const subscription = this.subscribe(path, type, queue, options);
    if (type === "data" || type === "children") {
      const op = type === "data" ? Op.exists : Op.getChildren;
      const read =
        type === "data" ? requests.exists(this.chroot, path) : requests.unwatched(op, this.chroot, path, () => null);
      await this.link.submit(subscription.during(read), options.signal);
    } else {
      await this.setLasting(subscription, path, undefined, options);
    }
    return queue.stream(subscription.handle);
  }

  /** Whether this client has a watch of that type on the path. */
  checkWatches(path: string, type: WatchType | "any" = "any", options: CallOptions = {}): Promise<boolean> {
    return this.checked("checkWatches", options, () =>
      this.link.submit(checkWatches(this.link.watches, this.chroot, path, type), options.signal),
    );
  }

  /** Removes this client's watches of that type from the path. */
  async removeWatches(path: string, type: WatchType | "any" = "any", options: CallOptions = {}): Promise<void> {
    checkOptions("removeWatches", options);
    throwIfAborted(options.signal, path);
    checkWatchType(type);
    const watchers = this.link.watches.find(this.chroot.toServer(path), type);
    if (watchers.length === 0) throw new NoWatcherError({ path });
    await Promise.all(watchers.map((watcher) => this.link.watches.remove(watcher)));
  }

  /** A bad argument rejects the call, and throws nothing. The promise is the call's own. @internal */
  protected checked<T>(name: CallName, options: CallOptions, call: () => Promise<T>): Promise<T> {
    try {
      checkOptions(name, options);
      return call();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @internal */
  read<T>(request: Request<T>, options: ReadOptions): Promise<T> {
    try {
      const { signal, consistency = this.link.settings.consistency } = options;
      return this.link.submit(request, signal, isLinearizable(consistency));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @internal */
  submitCreate<T>(request: Request<T>, options: CallOptions): Promise<T> {
    for (const path of this.missingRoots) {
      const made = (): void => {
        this.missingRoots = this.missingRoots.filter((missing) => missing !== path);
      };
      const create = requests.create(NO_CHROOT, path, "", {}, this.link.settings.acl);
      // If this fails, the caller's own request says why.
      const refused = (code: number): void => (code === Code.NodeExists ? made() : undefined);
      this.link.submit({ ...create, read: made, refused }, options.signal).catch(requests.nothing);
    }
    return this.write(request, options);
  }

  private write<T>(request: Request<T>, options: CallOptions): Promise<T> {
    return this.link.submit(request, options.signal);
  }

  private watchedRead<T>(
    request: Request<T>,
    type: WatchType,
    options: WatchedReadOptions,
    chroot = this.chroot,
  ): Promise<T> {
    return this.read(this.watched(request, type, options, chroot), options);
  }

  private decodedRead<T>(
    path: string,
    decode: (node: requests.NodeData, path: string) => T,
    options: WatchedReadOptions,
  ): Promise<T> {
    const plain = requests.unwatched(Op.getData, this.chroot, path, requests.readNodeData);
    const request = this.watched(plain, "data", options, this.chroot);
    return this.read({ ...request, read: (reader) => decode(request.read(reader), path), refused: undefined }, options);
  }

  private watched<T>(request: Request<T>, type: WatchType, options: WatchedReadOptions, chroot: Chroot): Request<T> {
    if (!options.watch) return request;
    return this.subscribe(request.path ?? "", type, callbackSink(options.watch), options, chroot).during(request);
  }

  private subscribe(
    path: string,
    type: WatchType,
    sink: Sink,
    { signal }: CallOptions,
    chroot = this.chroot,
  ): Subscription {
    return new Subscription(this.link.watches, chroot, path, type, sink, signal);
  }

  private setLasting<T>(subscription: Subscription, path: string, result: T, { signal }: CallOptions): Promise<T> {
    const set = this.link.submit(subscription.addWatch(result), signal);
    if (subscription.type === "persistent" && this.link.watches.covers(subscription.serverPath, "recursive")) {
      // Before 3.9 the later kind of watch replaces the earlier, and the recursive one brings more.
      this.addWatch(path, requests.nothing, { recursive: true }).then((watch) => watch.close(), requests.nothing);
    }
    return set;
  }
}
