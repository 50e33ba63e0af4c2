import { orAbort } from "../client/abort.ts";
import { ignore } from "../client/errors.ts";
import { BadArgumentsError, type CallOptions, NoNodeError, type Value } from "../client/index.ts";
import { childPath } from "../protocol/paths.ts";
import { signalOf } from "./arguments.ts";
import { CachedTree } from "./cache.ts";
import { EphemeralNode } from "./ephemeral-node.ts";
import { FRESH } from "./nodes.ts";
import { Recipe } from "./recipe.ts";

export interface Member extends AsyncDisposable {
  /** Aborts when the membership is over for good: after `leave`, or when the client closes or expires for good. */
  readonly signal: AbortSignal;
  update(data: Value): Promise<void>;
  leave(): Promise<void>;
}

/**
 * Who is alive, for service discovery. Each member is an ephemeral node named by its id.
 *
 *     await using me = await group.join("api-1", "10.0.0.5:8080");
 *     for await (const members of group.watch()) balancer.use([...members.values()]);
 */
export class Group extends Recipe {
  /** While another session has the id, such as this process before a crash, it waits for that one to end. */
  async join(id: string, data: Value = "", options: CallOptions = {}): Promise<Member> {
    const signal = signalOf("Group.join", options);
    if (typeof id !== "string" || id === "" || id.includes("/")) {
      throw new BadArgumentsError({}, `a member's id must be a name without a slash, not ${JSON.stringify(id)}`);
    }
    const node = await EphemeralNode.open(this.zk, childPath(this.path, id), data, { signal });
    const leave = (): Promise<void> => node.close();
    return { signal: node.signal, update: (data) => node.update(data), leave, [Symbol.asyncDispose]: leave };
  }

  /** The members' data by id. */
  async members(options: CallOptions = {}): Promise<Map<string, Buffer>> {
    const signal = signalOf("Group.members", options);
    return this.zk.retry(
      async () => {
        const members = new Map<string, Buffer>();
        try {
          for await (const { name, data } of this.zk.listChildren(this.path, { ...FRESH, data: true, signal })) {
            members.set(name, data);
          }
        } catch (error) {
          ignore(NoNodeError)(error);
        }
        return members;
      },
      { signal },
    );
  }

  /** The members now, and after changes. A slow reader skips to the latest. */
  watch(options: CallOptions = {}): AsyncGenerator<Map<string, Buffer>> {
    return this.followMembers(signalOf("Group.watch", options));
  }

  private async *followMembers(signal: AbortSignal | undefined): AsyncGenerator<Map<string, Buffer>> {
    const cache = await CachedTree.open(this.zk, this.path, { signal });
    try {
      const states = cache[Symbol.asyncIterator]();
      while (!(await orAbort(states.next(), signal)).done) {
        yield new Map([...cache.children()].map(([id, { data }]) => [id, data]));
      }
    } finally {
      await cache.close();
    }
  }
}
