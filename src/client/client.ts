import { inspect } from "node:util";
import { parentPath } from "../protocol/paths.ts";
import { Chroot, parseConnectString } from "./address.ts";
import { checkFunction, checkOptions, copyOfAcl, copyOfOptions, copyOfValue } from "./arguments.ts";
import { type ChangeFeed, type ChangesOptions, Feed } from "./changes.ts";
import type { Counters } from "./diagnostics.ts";
import {
  BadArgumentsError,
  ConnectionLossError,
  ignore,
  NoAuthError,
  NoNodeError,
  type ZooKeeperError,
} from "./errors.ts";
import { type Child, type ListOptions, listChildren, type WalkOptions } from "./listing.ts";
import { Operations } from "./operations.ts";
import {
  type CallOptions,
  CONNECT_OPTIONS,
  type ConnectOptions,
  type SessionTicket,
  type State,
  settingsOf,
  type Value,
} from "./options.ts";
import { type CreatedNode, createProtected, type ProtectedCreateOptions } from "./protected-create.ts";
import * as requests from "./requests.ts";
import { Session } from "./session.ts";
import { type DeleteAllOptions, deleteAll, ensurePath, type Updater, update, walk, type Znode } from "./subtree.ts";
import { encodeJSON } from "./values.ts";
import { warnOfUnknownEvents, warnOfUnknownOptions } from "./warnings.ts";

export interface CreateOptions extends requests.NodeKind, CallOptions {
  /** Make missing parents, as plain nodes or as containers. This may take several requests. */
  readonly parents?: boolean | "container";
}

/**
 * Opens a session with Zabra or Apache ZooKeeper.
 *
 *     await using zk = await connect("zk1:2181,zk2:2181,zk3:2181/myapp");
 *     await zk.ensurePath("/count");
 */
export async function connect(connectString: string, options: ConnectOptions = {}): Promise<Client> {
  const { servers, chroot } = parseConnectString(connectString);
  warnOfUnknownOptions("connect", options, CONNECT_OPTIONS);
  const session = new Session(servers, settingsOf(options));
  await session.open();
  const zk = new Client(session, new Chroot(chroot));
  session.onState = (state, cause) => (cause ? zk.emit("state", state, cause) : zk.emit("state", state));
  const advice = 'Listen for "state", which brings "connecting", "connected", "read-only", "expired" or "closed".';
  warnOfUnknownEvents("The client", zk, ["state"], advice);
  try {
    // When in doubt it counts as missing: making it again does no harm.
    if (chroot && !(await zk.exists("/", { consistency: "local" }).catch(ignore(NoAuthError, ConnectionLossError)))) {
      for (let path = chroot; path !== "/"; path = parentPath(path)) zk.missingRoots.unshift(path);
    }
  } catch (error) {
    await zk.close();
    throw error;
  }
  return zk;
}

/** What `connect` gives. It emits "state" at each change of `state`, with the cause if something was lost. */
export class Client extends Operations implements AsyncDisposable {
  get state(): State {
    return this.link.state;
  }

  /** Why the connection or the session was lost, while the state is "connecting" or "expired". */
  get stateCause(): ZooKeeperError | undefined {
    return this.link.cause;
  }

  /** A copy, as of now. */
  get counters(): Counters {
    return this.link.diagnostics.counters;
  }

  /** 0 between an expiry and the next session. */
  get sessionId(): bigint {
    return this.link.id;
  }

  /** As the server granted it, in milliseconds. */
  get sessionTimeout(): number {
    return this.link.timeout;
  }

  /** The latest zxid that a reply has carried. */
  get lastZxid(): bigint {
    return this.link.lastZxid;
  }

  /** The `host:port` that the client is connected to. */
  get server(): string | undefined {
    return this.link.server;
  }

  /** The names of that server's extensions. Apache ZooKeeper has none. */
  get extensions(): string[] {
    return [...this.link.extensions];
  }

  /** Aborts when the client will make no more calls: it was closed, or its session expired for good. */
  get signal(): AbortSignal {
    return this.link.finished.signal;
  }

  /** Aborts when the present session ends. A call that carries it is never sent in a later session. */
  get sessionSignal(): AbortSignal {
    return this.link.ending.signal;
  }

  /**
   * Aborts when no server has answered for two thirds of the session timeout, which is before the session can expire.
   * A later answer starts a new lease with a new signal, so read this right after the reply that proves what you hold.
   */
  get leaseSignal(): AbortSignal {
    return this.link.lease.signal;
  }

  /** Waits for a connection that takes writes. It rejects once there will be none. */
  async ready(options: CallOptions = {}): Promise<void> {
    checkOptions("ready", options);
    return this.link.ready(options.signal, true);
  }

  /**
   * Calls `attempt` again after each lost connection and in each renewed session, so it must be safe to repeat.
   *
   *     const { data } = await zk.retry(() => zk.getData("/config", { signal }), { signal });
   */
  async retry<T>(attempt: (isRepeat: boolean) => Promise<T>, options: CallOptions = {}): Promise<T> {
    checkOptions("retry", options);
    checkFunction("the attempt", attempt);
    return this.link.retry(options.signal, attempt);
  }

  /**
   * Creates a sequential ephemeral node exactly once, even if a reply is lost, and containers for missing parents.
   * For "/locks/lock-" the node is `/locks/_c_<uuid>-lock-<number>`. An abort leaves no node behind.
   */
  createProtected(path: string, data: Value = "", options: ProtectedCreateOptions = {}): Promise<CreatedNode> {
    return this.checked("createProtected", options, () => createProtected(this, path, data, options));
  }

  /** Gives the path of the new node, which for a sequential one ends in its number. */
  create(path: string, data: Value = "", options: CreateOptions = {}): Promise<string> {
    return this.checked("create", options, () => this.createNode(path, data, options));
  }

  /** Like `create`, with the value written as JSON. */
  createJSON(path: string, value: unknown, options: CreateOptions = {}): Promise<string> {
    return this.checked("createJSON", options, () => this.createNode(path, encodeJSON(value, path), options));
  }

  /** Makes the node and its parents, where they are missing. */
  ensurePath(path: string, options: CallOptions & { readonly container?: boolean } = {}): Promise<void> {
    return this.checked("ensurePath", options, () => ensurePath(this, path, options));
  }

  /** The children, page by page. One that exists throughout is given exactly once. */
  listChildren(path: string, options: ListOptions & { data: true }): AsyncGenerator<Child & requests.NodeData>;
  listChildren(path: string, options?: ListOptions): AsyncGenerator<Child>;
  listChildren(path: string, options: ListOptions = {}): AsyncGenerator<Child> {
    checkOptions("listChildren", options);
    return listChildren(this, path, copyOfOptions(options));
  }

  /**
   * Every committed change to the node and below it, in order and exactly once. Apache ZooKeeper has no such feed, and
   * there the loop throws `UnimplementedError`.
   *
   *     for await (const change of zk.changes("/services", { after: savedZxid })) console.log(change);
   */
  changes(path: string, options: ChangesOptions = {}): ChangeFeed {
    checkOptions("changes", options);
    return new Feed(this, path, copyOfOptions(options));
  }

  /** The node and all below it, each parent before its children. It is not a snapshot of one moment. */
  walk(path: string, options: WalkOptions = {}): AsyncGenerator<Znode> {
    checkOptions("walk", options);
    return walk(this, path, copyOfOptions(options));
  }

  /**
   * Deletes the node and all below it, and gives their number. That is one transaction where `deleteRecursive` can do it,
   * and otherwise goes node by node. `/` is only emptied.
   */
  deleteAll(path: string, options: DeleteAllOptions = {}): Promise<number> {
    return this.checked("deleteAll", options, () => {
      checkFunction("onProgress", options.onProgress ?? requests.nothing);
      return deleteAll(this, path, options);
    });
  }

  /**
   * Compare-and-set: calls `change` again whenever somebody else wrote first.
   *
   *     await zk.update("/count", ({ data }) => String(Number(data) + 1));
   */
  update(path: string, change: Updater, options: CallOptions = {}): Promise<requests.NodeData> {
    return this.checked("update", options, () => {
      checkFunction("the change", change);
      return update(this, path, change, options);
    });
  }

  /** Replaces the list of servers. If the present one is not on it, the session moves. */
  updateServerList(connectString: string): void {
    const { servers, chroot } = parseConnectString(connectString);
    if (chroot && chroot !== this.chroot.prefix) throw new BadArgumentsError({}, "the chroot cannot change");
    this.link.setServers(servers);
  }

  /** Closes the client and leaves its session alive, for `connect(servers, { session })` within the timeout. */
  async detach(): Promise<SessionTicket> {
    const { ticket, finished } = this.link;
    finished.signal.throwIfAborted();
    if (!ticket) throw new ConnectionLossError({}, "there is no session at the moment");
    await this.link.close(false);
    const handed = { ...ticket, lastZxid: this.lastZxid };
    return Object.defineProperty(handed, inspect.custom, { value: () => ({ ...handed, password: "[hidden]" }) });
  }

  /** Ends the session, after the calls already sent. It never rejects. */
  close(): Promise<void> {
    return this.link.close(true);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  [inspect.custom](): string {
    const { state, server, sessionTimeout } = this;
    return `Client ${inspect({ state, server, sessionId: this.sessionId, sessionTimeout })}`;
  }

  private createNode(path: string, data: Value, options: CreateOptions): Promise<string> {
    if (options.parents) return this.createWithParents(path, copyOfValue(data), options);
    return this.submitCreate(requests.create(this.chroot, path, data, options, this.link.settings.acl), options);
  }

  private async createWithParents(
    path: string,
    data: Value,
    { parents, acl, ...rest }: CreateOptions,
  ): Promise<string> {
    const options = { ...rest, acl: acl && copyOfAcl(acl) };
    for (;;) {
      const created = await this.createNode(path, data, options).catch(ignore(NoNodeError));
      if (created !== undefined) return created;
      await this.ensurePath(parentPath(path), { signal: options.signal, container: parents === "container" });
    }
  }
}
