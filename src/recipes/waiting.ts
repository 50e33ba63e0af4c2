import { following, onAbort, orAbort, throwIfAborted } from "../client/abort.ts";
import type { Client, WatchEvent } from "../client/index.ts";

/** A session as one piece of work sees it. */
export interface Term {
  readonly sessionId: bigint;
  /** Aborts when the session ends. */
  readonly ending: AbortSignal;
  /** Aborts then too, or when the caller gives up. A call that carries it is never sent in a later session. */
  readonly signal: AbortSignal;
}

/** Runs `work` within one session. If that expires and the client opens another, the work starts over. */
export async function inSession<T>(
  zk: Client,
  signal: AbortSignal | undefined,
  work: (term: Term) => Promise<T>,
): Promise<T> {
  for (;;) {
    await zk.ready({ signal });
    if (zk.state !== "connected") continue;
    const ending = zk.sessionSignal;
    const scope = following(signal, ending);
    try {
      return await work({ sessionId: zk.sessionId, ending, signal: scope.signal });
    } catch (error) {
      if (!ending.aborted) throw error;
    } finally {
      scope.abort();
    }
  }
}

/** Options for a read that sets a watch. Calling `watch` by hand asks for another look at once. */
export interface Watching {
  readonly watch: (event?: WatchEvent) => void;
  readonly signal: AbortSignal;
}

/** Calls `look` until it gives a result, each time after a watch that it set has fired. It leaves no watch behind. */
export async function waitFor<T>(
  zk: Client,
  signal: AbortSignal | undefined,
  look: (watching: Watching, event: WatchEvent | undefined) => Promise<T | undefined>,
): Promise<T> {
  const finished = zk.signal;
  for (let event: WatchEvent | undefined; ; ) {
    const scope = following(signal, finished);
    try {
      let watch: Watching["watch"] = () => {};
      const fired = new Promise<WatchEvent | undefined>((resolve) => {
        watch = resolve;
      });
      // The next session may find a restored or wiped server, whose older nodes fire no watch.
      const stopListening = onAbort(zk.sessionSignal, () => watch());
      onAbort(scope.signal, stopListening);
      const result = await zk.retry(() => look({ watch, signal: scope.signal }, event), { signal: scope.signal });
      if (result !== undefined) return result;
      event = await orAbort(fired, scope.signal);
    } catch (error) {
      throwIfAborted(signal);
      throw finished.reason ?? error;
    } finally {
      scope.abort();
    }
  }
}

/** Waits until there is no node at `path`, or not the one that was created at `czxid`. */
export async function waitUntilGone(
  zk: Client,
  path: string,
  signal: AbortSignal | undefined,
  czxid?: bigint,
): Promise<void> {
  await waitFor(zk, signal, async (watching, event) => {
    if (event?.type === "deleted") return true;
    const stat = await zk.exists(path, watching);
    czxid ??= stat?.czxid;
    return stat && stat.czxid === czxid ? undefined : true;
  });
}
