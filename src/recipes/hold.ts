import { following, onAbort } from "../client/abort.ts";
import { briefly } from "../client/briefly.ts";
import { NoNodeError } from "../client/errors.ts";
import type { Client } from "../client/index.ts";
import { type OwnNode, removeOwn } from "./nodes.ts";
import { type Term, waitUntilGone } from "./waiting.ts";

/** A lock, a permit or the leadership, until it is released or lost. */
export interface Held extends AsyncDisposable {
  /**
   * Aborts when the node is deleted, when no server has answered for two thirds of the session timeout, and on
   * release. A paused process sees that too late: only the fencing token protects against it.
   */
  readonly signal: AbortSignal;
  /** Rises with each holder. Have the guarded resource refuse a token below the highest it has seen. */
  readonly fencingToken: bigint;
  /** The node that stands for it. */
  readonly path: string;
  release(): Promise<void>;
}

export interface Hold {
  readonly held: Held;
  /** Ends the hold with `remove` in place of a plain delete, for a node that must go in one write with others. */
  endWith(remove: (wasLost: boolean) => Promise<void>): Promise<void>;
}

/** Grants the hold, unless the node has gone or is another session's. */
export function hold(zk: Client, node: OwnNode, { signal, sessionId }: Term): Promise<Hold | undefined> {
  return zk.retry(
    async () => {
      for (;;) {
        const stat = await zk.exists(node.path, { signal });
        if (stat?.ephemeralOwner !== sessionId || stat.czxid !== node.czxid) return undefined;
        const holding = following(node.ending, zk.leaseSignal);
        // An answer that took most of the timeout vouches for nothing.
        if (!holding.signal.aborted) return watchOver(zk, node, holding);
      }
    },
    { signal },
  );
}

function watchOver(zk: Client, node: OwnNode, holding: AbortController): Hold {
  const { path, czxid, ending } = node;
  let removal: Promise<void> | undefined;
  let grace: NodeJS.Timeout | undefined;
  /** Tells whether the hold was over already. */
  const letGo = (): boolean => {
    const wasLost = holding.signal.aborted;
    holding.abort(new Error(`${path} was released`));
    clearTimeout(grace);
    return wasLost;
  };
  const release = (): Promise<void> => {
    const wasLost = letGo();
    removal ??= removeOwn(zk, node, wasLost);
    return wasLost ? briefly(zk, removal) : removal;
  };
  const endWith: Hold["endWith"] = async (remove) => {
    const wasLost = letGo();
    // A delete of this holder's must not overtake `remove`, which could then take a successor's node for its own.
    const removing = removal ? removal.then(() => remove(true)) : remove(wasLost);
    removal = removing.catch(() => removeOwn(zk, node, true)).catch(() => {});
    await removing;
  };
  waitUntilGone(zk, path, holding.signal, czxid).then(
    () => holding.abort(new NoNodeError({ path }, "the holder's node was deleted")),
    (error) => holding.abort(error),
  );
  onAbort(holding.signal, () => {
    // Should the session survive, the node must not block the others for good. The holder gets as long to wind down
    // as an expiry would have given it.
    if (!ending.aborted) grace = setTimeout(release, zk.sessionTimeout / 3).unref();
  });
  const held = { signal: holding.signal, fencingToken: czxid, path, release, [Symbol.asyncDispose]: release };
  return { held, endWith };
}
