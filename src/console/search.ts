import { type Client, NoAuthError, NoNodeError } from "../client/index.ts";
import { MAX_MATCHES, type Matches } from "./messages.ts";

const MAX_NODES = 1_000_000;
const PATIENCE_MS = 10_000;
const IN_FLIGHT = 200;

/** Finds paths that hold the text, in any case, shallow ones first. It reads no values. */
export async function search(zk: Client, { text }: { text: string }, signal: AbortSignal): Promise<Matches> {
  const wanted = text.toLowerCase();
  const deadline = performance.now() + PATIENCE_MS;
  const paths: string[] = [];
  const queue = ["/"];
  let hidden = 0;
  const passOver = (error: unknown): void => {
    if (error instanceof NoAuthError) hidden++;
    else if (!(error instanceof NoNodeError)) throw error;
  };
  const mustStop = () => paths.length >= MAX_MATCHES || queue.length >= MAX_NODES || performance.now() > deadline;
  const visit = async (parent: string): Promise<void> => {
    if (!(await zk.exists(parent))?.numChildren) return;
    for await (const { path } of zk.listChildren(parent, { signal })) {
      if (mustStop()) return;
      if (path.toLowerCase().includes(wanted)) paths.push(path);
      queue.push(path);
    }
  };
  for (let next = 0; next < queue.length && !mustStop() && !signal.aborted; ) {
    const batch = queue.slice(next, next + IN_FLIGHT);
    next += batch.length;
    await Promise.all(batch.map((parent) => visit(parent).catch(passOver)));
  }
  return { paths: paths.sort(), complete: !mustStop(), hidden };
}
