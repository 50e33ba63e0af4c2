/** The waiting line under locks and elections: sequential nodes, each of which watches one ahead of it. */

import { briefly } from "../client/briefly.ts";
import { BadArgumentsError, type Client, type Value } from "../client/index.ts";
import { MAX_INT } from "../client/options.ts";
import { warnOfUnknownOptions } from "../client/warnings.ts";
import { childPath } from "../protocol/paths.ts";
import { type Held, hold } from "./hold.ts";
import { childrenOf, createInLine, type OwnNode, removeOwn } from "./nodes.ts";
import { inSession, type Term, waitUntilGone } from "./waiting.ts";

export interface LockOptions {
  /** Whose names the contenders' nodes get. Each of these libraries waits only for its own names. Default "curator". */
  readonly nodeNames?: "curator" | "kazoo";
}

export const CURATOR_NAMES = { lock: "lock-", latch: "latch-", read: "__READ__", write: "__WRIT__" };
const KAZOO_NAMES = { lock: "__lock__", latch: "__lock__", read: "__rlock__", write: "__lock__" };
export const LEASE = "lease-";

const KINDS = [...Object.values(CURATOR_NAMES), ...Object.values(KAZOO_NAMES), LEASE];
const PLACE = new RegExp(`(${KINDS.join("|")})(-?\\d{9,10})$`);
const isReader = (kind: string): boolean => kind === CURATOR_NAMES.read || kind === KAZOO_NAMES.read;

export function namesFor(recipe: string, options: LockOptions): typeof CURATOR_NAMES {
  warnOfUnknownOptions(recipe, options, ["nodeNames"]);
  const { nodeNames = "curator" } = options;
  if (nodeNames === "curator") return CURATOR_NAMES;
  if (nodeNames === "kazoo") return KAZOO_NAMES;
  throw new BadArgumentsError({}, `nodeNames must be "curator" or "kazoo", not ${JSON.stringify(nodeNames)}`);
}

export interface Place {
  readonly path: string;
  readonly kind: string;
}

/** Earliest first. Children of other shapes, such as a nested lock's folder, are no part of the line. */
export async function lineAt(zk: Client, parent: string, options: Parameters<typeof childrenOf>[2]): Promise<Place[]> {
  let places = (await childrenOf(zk, parent, options)).flatMap((name) => {
    const match = PLACE.exec(name);
    return match ? [{ path: childPath(parent, name), kind: match[1], rank: BigInt(match[2]) }] : [];
  });
  // At its limit the counter sticks or wraps, and only the zxids still tell who came first.
  if (places.some(({ rank }) => rank < 0 || rank >= MAX_INT)) {
    const stats = await Promise.all(places.map(({ path }) => zk.exists(path, { signal: options?.signal })));
    places = places.flatMap((place, index) => (stats[index] ? [{ ...place, rank: stats[index].czxid }] : []));
  }
  return places.sort((a, b) => Number(a.rank - b.rank));
}

/** Those ahead of the node. A node that has vanished has nobody ahead, and `hold` then refuses it. */
export function placesAhead(line: readonly Place[], node: OwnNode): Place[] {
  const position = line.findIndex(({ path }) => path === node.path);
  return line.slice(0, Math.max(position, 0));
}

/** Who wants a place, and where. */
export interface Contender {
  readonly parent: string;
  readonly kind: string;
  readonly data: Value;
}

/**
 * Takes a place and waits for `turn`, which gives false to give up. A place that vanishes is taken anew, and one that
 * is given up is removed.
 */
export async function stand(
  zk: Client,
  { parent, kind, data }: Contender,
  term: Term,
  turn: (node: OwnNode) => Promise<boolean>,
): Promise<Held | undefined> {
  for (;;) {
    const node = await createInLine(zk, parent, kind, data, term);
    let held: Held | undefined;
    try {
      if (!(await turn(node))) return undefined;
      held = (await hold(zk, node, term))?.held;
      if (held) return held;
    } finally {
      if (!held) await briefly(zk, removeOwn(zk, node));
    }
  }
}

/** Waits until nobody is ahead, or for a reader, until only readers are. */
export function acquire(zk: Client, contender: Contender, signal: AbortSignal | undefined): Promise<Held> {
  return contend(zk, contender, signal, true) as Promise<Held>;
}

/** Gives undefined where `acquire` would wait. */
export function tryAcquire(
  zk: Client,
  contender: Contender,
  signal: AbortSignal | undefined,
): Promise<Held | undefined> {
  return contend(zk, contender, signal, false);
}

function contend(
  zk: Client,
  contender: Contender,
  signal: AbortSignal | undefined,
  waits: boolean,
): Promise<Held | undefined> {
  const { parent, kind } = contender;
  const blocks = (other: Place): boolean => !isReader(kind) || !isReader(other.kind);
  return inSession(zk, signal, (term) =>
    stand(zk, contender, term, async (node) => {
      const options = { signal: term.signal };
      for (;;) {
        const ahead = placesAhead(await zk.retry(() => lineAt(zk, parent, options), options), node).findLast(blocks);
        if (!ahead || !waits) return !ahead;
        await waitUntilGone(zk, ahead.path, term.signal);
      }
    }),
  );
}

/** Lines up at `parent` and does `work` when first, so that only one of many waiters watches what they all wait for. */
export async function whenFirst<T>(
  zk: Client,
  parent: string,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const first = await acquire(zk, { parent, kind: CURATOR_NAMES.lock, data: "" }, signal);
  try {
    return await work();
  } finally {
    await briefly(zk, first.release());
  }
}
