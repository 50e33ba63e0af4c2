import { formatAddress } from "../protocol/membership-text.ts";
import { parentPath } from "../protocol/paths.ts";
import { Chroot, parseConnectString } from "./address.ts";
import { type ChangeFeed, type ChangesOptions, Feed } from "./changes.ts";
import { BadArgumentsError, ConnectionLossError, ignore, NoAuthError, NoNodeError } from "./errors.ts";
import { type Child, type ListOptions, listChildren, type WalkOptions } from "./listing.ts";
import { Operations } from "./operations.ts";
import {
  type CallOptions,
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

export interface CreateOptions extends requests.NodeKind, CallOptions {
  /** Make missing parents, as plain nodes or as containers. This may take several requests. */
  readonly parents?: boolean | "container";
}

/**
 * Opens a session with Zabra or Apache ZooKeeper.
 *
 *     await using zk = await connect("zk1:2181,zk2:2181,zk3:2181/myapp");
 *     await zk.create("/count", "0");
 */
export async function connect(connectString: string, options: ConnectOptions = {}): Promise<Client> {
  const { servers, chroot } = parseConnectString(connectString);
  const session = new Session(servers, settingsOf(options));
  await session.open();
  const zk = new Client(session, new Chroot(chroot));
  session.onState = (state) => zk.emit("state", state);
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

/** What `connect` gives. It emits "state" at each change of `state`. */
export class Client extends Operations implements AsyncDisposable {
  get state(): State {
    return this.link.state;
  }

  /** 0 between an expiry and the next session. */
  get sessionId(): bigint {
    return this.link.ticket?.id ?? 0n;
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
    return this.link.connection && formatAddress(this.link.connection.server);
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
  async ready({ signal }: CallOptions = {}): Promise<void> {
    return this.link.ready(signal, true);
  }

  /**
   * Calls `attempt` again after each lost connection and in each renewed session, so it must be safe to repeat.
   *
   *     const { data } = await zk.retry(() => zk.getData("/config", { signal }), { signal });
   */
  async retry<T>(attempt: (isRepeat: boolean) => Promise<T>, { signal }: CallOptions = {}): Promise<T> {
    return this.link.retry(signal, attempt);
  }

  /**
   * Creates a sequential ephemeral node exactly once, even if a reply is lost, and containers for missing parents.
   * For "/locks/lock-" the node is `/locks/_c_<uuid>-lock-<number>`. An abort leaves no node behind.
   */
  createProtected(path: string, data: Value = "", options: ProtectedCreateOptions = {}): Promise<CreatedNode> {
    return createProtected(this, path, data, options);
  }

  /** Gives the path of the new node, which for a sequential one ends in its number. */
  create(path: string, data: Value = "", options: CreateOptions = {}): Promise<string> {
    if (options.parents) return this.createWithParents(path, data, options);
    return this.submitCreate(requests.create(this.chroot, path, data, options, this.link.settings.acl), options);
  }

  /** Makes the node and its parents, where they are missing. */
  ensurePath(path: string, options: CallOptions & { readonly container?: boolean } = {}): Promise<void> {
    return ensurePath(this, path, options);
  }

  /** The children, page by page. One that exists throughout is given exactly once. */
  listChildren(path: string, options: ListOptions & { data: true }): AsyncGenerator<Child & requests.NodeData>;
  listChildren(path: string, options?: ListOptions): AsyncGenerator<Child>;
  listChildren(path: string, options: ListOptions = {}): AsyncGenerator<Child> {
    return listChildren(this, path, options);
  }

  /**
   * Every committed change to the node and below it, in order and exactly once. Apache ZooKeeper has no such feed, and
   * there the loop throws `UnimplementedError`.
   *
   *     for await (const change of zk.changes("/services", { after: savedZxid })) console.log(change);
   */
  changes(path: string, options: ChangesOptions = {}): ChangeFeed {
    return new Feed(this, path, options);
  }

  /** The node and all below it, each parent before its children. It is not a snapshot of one moment. */
  walk(path: string, options: WalkOptions = {}): AsyncGenerator<Znode> {
    return walk(this, path, options);
  }

  /** Deletes the node and all below it, and gives their number. `/` is only emptied. */
  deleteAll(path: string, options: DeleteAllOptions = {}): Promise<number> {
    return deleteAll(this, path, options);
  }

  /**
   * Compare-and-set: calls `change` again whenever somebody else wrote first.
   *
   *     await zk.update("/count", ({ data }) => String(Number(data) + 1));
   */
  update(path: string, change: Updater, options: CallOptions = {}): Promise<requests.NodeData> {
    return update(this, path, change, options);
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
    return { ...ticket, lastZxid: this.lastZxid };
  }

  /** Ends the session, after the calls already sent. It never rejects. */
  close(): Promise<void> {
    return this.link.close(true);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private async createWithParents(path: string, data: Value, { parents, ...options }: CreateOptions): Promise<string> {
    for (;;) {
      const created = await this.create(path, data, options).catch(ignore(NoNodeError));
      if (created !== undefined) return created;
      await this.ensurePath(parentPath(path), { signal: options.signal, container: parents === "container" });
    }
  }
}
