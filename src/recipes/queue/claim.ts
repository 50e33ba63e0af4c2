import { randomUUID } from "node:crypto";
import { ignore } from "../../client/errors.ts";
import {
  AbortError,
  BadVersionError,
  type Client,
  type NodeData,
  NodeExistsError,
  NoNodeError,
  type Operation,
} from "../../client/index.ts";
import { type Held, type Hold, hold } from "../hold.ts";
import { FRESH, type OwnNode, removeOwn } from "../nodes.ts";
import type { Term } from "../waiting.ts";
import { type Layout, makeFolders } from "./layout.ts";

/** What becomes of an item when its claim ends, and the folders that those writes need. */
export interface Outcome {
  readonly writes: readonly Operation[];
  readonly folders: readonly string[];
}

/** One consumer's exclusive right to an item. */
export class Claim {
  private constructor(
    private readonly zk: Client,
    private readonly itemPath: string,
    readonly item: NodeData,
    private readonly node: OwnNode,
    private readonly hold: Hold,
  ) {}

  /** It runs to its end whatever the caller does, so that a claim is never left in doubt. */
  static async make(zk: Client, layout: Layout, name: string, term: Term): Promise<Claim | "taken" | "gone"> {
    const { ending, sessionId } = term;
    const [itemPath, path] = [layout.item(name), layout.claim(name)];
    const options = { signal: ending };
    const mark = randomUUID();
    const [claim, item] = await zk.retry(async () => {
      const parts = [
        { op: "check", path: itemPath },
        { op: "create", path, data: mark, ephemeral: true },
      ] as const;
      await zk.multi(parts, options).catch(async (error) => {
        if (error instanceof NoNodeError && error.index === 1) await makeFolders(zk, [layout.claims], ending);
        else ignore(NoNodeError, NodeExistsError)(error);
      });
      return Promise.all([path, itemPath].map((path) => zk.getData(path, options).catch(ignore(NoNodeError))));
    }, options);
    if (claim?.data.toString() === mark) {
      const node = { path, czxid: claim.stat.czxid, ending };
      const granted = await hold(zk, node, { sessionId, ending, signal: ending });
      if (granted && item) return new Claim(zk, itemPath, item, node, granted);
      await granted?.held.release();
    }
    return item ? "taken" : "gone";
  }

  get held(): Held {
    return this.hold.held;
  }

  /** Aborts when the session that made the claim ends. */
  get ending(): AbortSignal {
    return this.node.ending;
  }

  /** An item's version counts its attempts. Unlike a node of its own, that goes with the item, whoever deletes it. */
  async countAttempt(): Promise<void> {
    const { zk, item } = this;
    const { ending: signal } = this.node;
    const write = () => zk.setData(this.itemPath, item.data, { version: item.stat.version, signal });
    await zk.retry(write, { signal }).catch(ignore(BadVersionError));
  }

  /** Ends the claim together with the outcome's writes. It rejects if another has the item, and does nothing if that is gone. */
  settle(outcome: Outcome): Promise<void> {
    return this.hold.endWith(async (wasLost) => {
      for (let isInDoubt = wasLost; ; isInDoubt = true) {
        const attempt = (isRepeat: boolean) => this.trySettling(outcome, isInDoubt || isRepeat);
        if (await this.zk.retry(attempt)) return;
      }
    });
  }

  /** False asks for another try. */
  private async trySettling({ writes, folders }: Outcome, isInDoubt: boolean): Promise<boolean> {
    const { zk, itemPath } = this;
    const { path, czxid, ending } = this.node;
    const isOwn = !ending.aborted && (await zk.exists(path, isInDoubt ? FRESH : {}))?.czxid === czxid;
    // A consumer that has lost its claim makes a new one for the moment, which fails while another has the item.
    const reclaim: Operation[] = isOwn ? [] : [{ op: "create", path, ephemeral: true }];
    const parts: Operation[] = [{ op: "check", path: itemPath }, ...reclaim, { op: "delete", path }, ...writes];
    try {
      // In a later session, the claim of this name would be somebody else's.
      await zk.multi(parts, { signal: isOwn ? ending : undefined });
      return true;
    } catch (error) {
      if (error instanceof NodeExistsError && error.path === path) {
        throw new NodeExistsError({ path: itemPath }, "the item was lost, and another consumer has taken it since");
      }
      if (error instanceof NoNodeError && error.index === 0) {
        await removeOwn(zk, this.node, true);
        return true;
      }
      ignore(NoNodeError, AbortError)(error);
      await makeFolders(zk, folders, undefined);
      return false;
    }
  }
}
