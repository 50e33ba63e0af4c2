import { briefly } from "../client/briefly.ts";
import { BadVersionError, ignore, NoNodeError } from "../client/errors.ts";
import type { Client } from "../client/index.ts";
import { type CallOptions, checkInteger } from "../client/options.ts";
import { childPath } from "../protocol/paths.ts";
import { signalOf } from "./arguments.ts";
import { childrenOf, createInLine, FRESH, type OwnNode, removeOnce, removeOwn } from "./nodes.ts";
import { Recipe } from "./recipe.ts";
import { inSession, type Watching, waitFor, waitUntilGone } from "./waiting.ts";

/**
 * Holds waiters back while its node exists. It outlasts the session that set it.
 *
 *     await new Barrier(zk, "/maintenance").wait();
 */
export class Barrier extends Recipe {
  async set(options: CallOptions = {}): Promise<void> {
    const signal = signalOf("Barrier.set", options);
    return this.zk.retry(
      async () => {
        await this.zk.sync("/", { signal });
        await this.zk.ensurePath(this.path, { signal });
      },
      { signal },
    );
  }

  async remove(options: CallOptions = {}): Promise<void> {
    const signal = signalOf("Barrier.remove", options);
    const czxid = await this.setAt(signal);
    if (czxid !== undefined) await removeOnce(this.zk, this.path, czxid, signal);
  }

  /** Resolves at once if the barrier is not set, and else when it is removed. */
  async wait(options: CallOptions = {}): Promise<void> {
    const signal = signalOf("Barrier.wait", options);
    const czxid = await this.setAt(signal);
    if (czxid !== undefined) await waitUntilGone(this.zk, this.path, signal, czxid);
  }

  private async setAt(signal: AbortSignal | undefined): Promise<bigint | undefined> {
    return (await this.zk.retry(() => this.zk.exists(this.path, { ...FRESH, signal }), { signal }))?.czxid;
  }
}

export interface Participation extends AsyncDisposable {
  /** Resolves when all who entered together have left, or lost their sessions. */
  leave(options?: CallOptions): Promise<void>;
}

const MEMBER = "member-";

/**
 * Lets `size` participants start together and finish together. Further arrivals make up the next round.
 *
 *     const inside = await new DoubleBarrier(zk, "/rounds/merge", 3).enter();
 *     await work();
 *     await inside.leave();
 */
export class DoubleBarrier extends Recipe {
  constructor(
    zk: Client,
    path: string,
    private readonly size: number,
  ) {
    super(zk, path);
    checkInteger("size", size, 1);
  }

  /** Whoever completes a round writes its name into each member's node, so a member watches only its own. */
  async enter(options: CallOptions = {}): Promise<Participation> {
    const signal = signalOf("DoubleBarrier.enter", options);
    const { zk } = this;
    return inSession(zk, signal, async (term) => {
      for (;;) {
        const node = await createInLine(zk, this.path, MEMBER, "", term);
        const round = await waitFor(zk, term.signal, (watching) => this.roundOf(node, watching)).catch(
          async (error) => {
            await briefly(zk, removeOwn(zk, node));
            throw error;
          },
        );
        if (round === null) continue;
        const leave = async (options: CallOptions = {}): Promise<void> =>
          this.leave(node, round, signalOf("leave", options));
        return { leave, [Symbol.asyncDispose]: () => leave() };
      }
    });
  }

  /** Null if the node has gone, and undefined while it waits. */
  private async roundOf(node: OwnNode, watching: Watching): Promise<string | null | undefined> {
    const { zk } = this;
    const { signal } = watching;
    const own = await zk.getData(node.path, watching).catch(ignore(NoNodeError));
    if (!own || own.data.length > 0) return own?.data.toString() ?? null;
    const next = (await this.members("", signal)).slice(0, this.size);
    if (next.length < this.size) return undefined;
    const data = String(next[0].czxid);
    const writes = next.map(({ path }) => ({ op: "setData", path, data, version: 0 }) as const);
    await zk.multi(writes, { signal }).catch(ignore(BadVersionError, NoNodeError));
    watching.watch();
    return undefined;
  }

  private async leave(node: OwnNode, round: string, signal: AbortSignal | undefined): Promise<void> {
    const { zk } = this;
    await briefly(zk, removeOwn(zk, node));
    const others = await zk.retry(() => this.members(round, signal), { signal });
    for (const { path } of others) await waitUntilGone(zk, path, signal);
  }

  /** Those in a round, or with "" those who wait for one, earliest first. */
  private async members(round: string, signal: AbortSignal | undefined): Promise<{ path: string; czxid: bigint }[]> {
    const names = (await childrenOf(this.zk, this.path, { signal })).filter((name) => name.includes(`-${MEMBER}`));
    const reads = names.map(async (name) => {
      const path = childPath(this.path, name);
      const node = await this.zk.getData(path, { signal }).catch(ignore(NoNodeError));
      return node?.data.toString() === round ? [{ path, czxid: node.stat.czxid }] : [];
    });
    return (await Promise.all(reads)).flat().sort((a, b) => Number(a.czxid - b.czxid));
  }
}
