import { orAbort } from "./abort.ts";
import type { State } from "./options.ts";

const CLEAN_UP_WAIT_MS = 1000;

/** Waits for a clean-up only while that is quick. It goes on in the background, so an abort need not wait for a server. */
export async function briefly(zk: { readonly state: State }, cleanUp: Promise<unknown>): Promise<void> {
  const limit = zk.state === "connected" ? AbortSignal.timeout(CLEAN_UP_WAIT_MS) : AbortSignal.abort();
  await orAbort(cleanUp, limit).catch(() => {});
}
