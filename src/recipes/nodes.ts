/** Writes that come out right when their reply is lost. */
import { randomUUID } from "node:crypto";
import { throwIfAborted } from "../client/abort.ts";
import { briefly } from "../client/briefly.ts";
import {
  AbortError,
  ignore,
  NodeExistsError,
  NoNodeError,
  SessionExpiredError,
  ZooKeeperError,
} from "../client/errors.ts";
import type { Client, Operation, Value } from "../client/index.ts";
import { childPath } from "../protocol/paths.ts";
import type { Term } from "./waiting.ts";

/** After a lost reply, a plain read could come before the write that it looks for. */
export const FRESH = { consistency: "linearizable" } as const;

/** An ephemeral node of this client's. */
export interface OwnNode {
  readonly path: string;
  readonly czxid: bigint;
  /** Aborts when the session that owns it ends. */
  readonly ending: AbortSignal;
}

export async function childrenOf(
  zk: Client,
  path: string,
  options: Parameters<Client["getChildren"]>[1],
): Promise<string[]> {
  return (await zk.getChildren(path, options).catch(ignore(NoNodeError))) ?? [];
}

/** Takes a place in a line of sequential nodes, within the term's session. */
export async function createInLine(
  zk: Client,
  parent: string,
  kind: string,
  data: Value,
  term: Term,
): Promise<OwnNode> {
  const { path, stat } = await zk.createProtected(childPath(parent, kind), data, { signal: term.signal });
  return { path, czxid: stat.czxid, ending: term.ending };
}

/** Deletes the node that was created at `czxid`. A repeat spares a successor of the same name. */
export function removeOnce(
  zk: Client,
  path: string,
  czxid: bigint,
  signal: AbortSignal | undefined,
  lookFirst = false,
): Promise<void> {
  return zk.retry(
    async (isRepeat) => {
      if ((isRepeat || lookFirst) && (await zk.exists(path, { ...FRESH, signal }))?.czxid !== czxid) return;
      await zk.delete(path, { signal }).catch(ignore(NoNodeError));
    },
    { signal },
  );
}

/** Keeps trying until the node is gone, which the end of its session also sees to. */
export async function removeOwn(zk: Client, { path, czxid, ending }: OwnNode, lookFirst = false): Promise<void> {
  await removeOnce(zk, path, czxid, ending, lookFirst).catch((error) => {
    if (!ending.aborted) throw error;
  });
}

/**
 * Does `writes` exactly once. They go with an ephemeral receipt below `parent`, which makes a repeat fail. If the
 * session ends or the caller aborts while a reply is outstanding, the error's outcome is "unknown".
 */
export async function writeOnce(
  zk: Client,
  parent: string,
  writes: readonly Operation[],
  signal: AbortSignal | undefined,
): Promise<void> {
  const receipt = childPath(parent, `_r_${randomUUID()}`);
  const parts = [{ op: "create", path: receipt, ephemeral: true }, ...writes] as const;
  const { path } = writes[0];
  let doubtfulIn: AbortSignal | undefined;
  const discardReceipt = (): Promise<unknown> =>
    briefly(
      zk,
      zk.retry(() => zk.delete(receipt)),
    );
  try {
    await zk.retry(
      async () => {
        if (doubtfulIn?.aborted) return Promise.reject(new AbortError());
        const ending = zk.sessionSignal;
        await zk.multi(parts, { signal }).catch((error) => {
          if (error instanceof NodeExistsError && error.index === 0) return;
          if (error instanceof ZooKeeperError && error.outcome === "unknown") doubtfulIn = ending;
          // The server has judged this very write, so no earlier copy of it took effect.
          else if (error instanceof ZooKeeperError && (error.index ?? 0) > 0) doubtfulIn = undefined;
          throw error;
        });
      },
      { signal },
    );
  } catch (cause) {
    if (!doubtfulIn) {
      throwIfAborted(signal, path);
      throw cause;
    }
    await discardReceipt();
    const details = { path, outcome: "unknown" } as const;
    if (signal?.aborted) throw new AbortError({ ...details, cause: signal.reason });
    throw doubtfulIn.aborted ? new SessionExpiredError(details, "the session ended before a reply came") : cause;
  }
  await discardReceipt();
}
