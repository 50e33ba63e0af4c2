import { following, orAbort } from "../client/abort.ts";
import { copyOfValue } from "../client/arguments.ts";
import { briefly } from "../client/briefly.ts";
import { ignore } from "../client/errors.ts";
import {
  type CallOptions,
  type Client,
  ClosedError,
  NodeExistsError,
  NoNodeError,
  type Stat,
  type Value,
} from "../client/index.ts";
import { parentPath } from "../protocol/paths.ts";
import { checkPath, signalOf } from "./arguments.ts";
import { type OwnNode, removeOwn } from "./nodes.ts";
import { inSession, type Term, waitUntilGone } from "./waiting.ts";

/**
 * An ephemeral node that is made again after a deletion and, with the client's `renewSession`, in each new session.
 *
 *     await using presence = await EphemeralNode.open(zk, "/workers/host-1", "10.0.0.5:8080");
 */
export class EphemeralNode implements AsyncDisposable {
  private readonly running: AbortController;
  private created!: Promise<OwnNode>;
  /** Resolves when that node has gone. */
  private lost!: Promise<void>;

  private constructor(
    private readonly zk: Client,
    readonly path: string,
    private data: Value,
  ) {
    this.running = following(zk.signal);
  }

  /** While another session has the path, such as this process before a crash, it waits for that one to end. */
  static async open(zk: Client, path: string, data: Value = "", options: CallOptions = {}): Promise<EphemeralNode> {
    const signal = signalOf("EphemeralNode.open", options);
    const node = new EphemeralNode(zk, checkPath(path), copyOfValue(data));
    node.keep().catch((error) => node.running.abort(error));
    await orAbort(node.created, signal).catch(async (error) => {
      await briefly(zk, node.close());
      throw signal?.aborted ? error : (zk.signal.reason ?? error);
    });
    return node;
  }

  /** Aborts when the node is no longer kept: after `close`, or when the client closes or expires for good. */
  get signal(): AbortSignal {
    return this.running.signal;
  }

  /** Sets the value, now and whenever the node is made again. */
  async update(value: Value): Promise<void> {
    const { zk, signal } = this;
    const data = copyOfValue(value);
    for (;;) {
      signal.throwIfAborted();
      const { lost } = this;
      const { path, czxid, ending } = await this.created;
      const write = async (): Promise<boolean | undefined> => {
        if (ending.aborted || (await zk.exists(path, { signal }))?.czxid !== czxid) return false;
        return zk.setData(path, data, { signal }).then(() => true, ignore(NoNodeError));
      };
      if (await zk.retry(write, { signal })) break;
      await lost;
    }
    this.data = data;
  }

  /** Deletes the node. */
  async close(): Promise<void> {
    this.running.abort(new ClosedError({ path: this.path }, "the node is no longer kept"));
    const node = await this.created.catch(() => undefined);
    if (node) await removeOwn(this.zk, node, true);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private async keep(): Promise<never> {
    const { zk, signal } = this;
    for (;;) {
      this.created = inSession(zk, signal, (term) => this.createWhenFree(term));
      this.lost = this.created.then(({ path, czxid }) => waitUntilGone(zk, path, signal, czxid));
      await this.lost;
    }
  }

  /** The create is never aborted midway, so that `close` knows whether there is a node to remove. */
  private async createWhenFree({ signal, ending, sessionId }: Term): Promise<OwnNode> {
    const { zk, path } = this;
    const createOrLook = async (isRepeat: boolean): Promise<Stat | null> => {
      const created = await this.create(ending).catch(ignore(NodeExistsError));
      if (created) return created;
      const stat = await zk.exists(path, { signal: ending });
      if (stat?.ephemeralOwner === 0n || (stat?.ephemeralOwner === sessionId && !isRepeat)) {
        throw new NodeExistsError({ path }, "the path is taken, by this client or by a node that is not ephemeral");
      }
      return stat;
    };
    for (;;) {
      const stat = await zk.retry(createOrLook, { signal: ending });
      if (stat?.ephemeralOwner === sessionId) return { path, czxid: stat.czxid, ending };
      await waitUntilGone(zk, path, signal, stat?.czxid ?? 0n);
    }
  }

  private async create(signal: AbortSignal): Promise<Stat> {
    const { zk, path } = this;
    for (;;) {
      const created = await zk.create2(path, this.data, { ephemeral: true, signal }).catch(ignore(NoNodeError));
      if (created) return created.stat;
      await zk.ensurePath(parentPath(path), { signal, container: true });
    }
  }
}
