/** Who holds a lock or leads an election, and who waits, as the names of a node's children tell it. */
import { ignore } from "../client/errors.ts";
import { type Client, NoAuthError, NoNodeError } from "../client/index.ts";
import { childPath } from "../protocol/paths.ts";
import { hex } from "../protocol/zxid.ts";
import { previewOf } from "./change-log.ts";
import type { LockLine, Place } from "./messages.ts";

/** The names that Curator and Zabra, kazoo, and Solr give to a place in line. */
const PLACE = /(lock-|latch-|__READ__|__WRIT__|__lock__|__rlock__|-n_)(-?\d{9,10})$/;
const READERS = ["__READ__", "__rlock__"];
const MAX_CHILDREN = 10_000;
const SHOWN = 50;

/** Undefined if no child is named like a place in line. */
export async function lockLine(zk: Client, parent: string, numChildren: number): Promise<LockLine | undefined> {
  if (numChildren === 0 || numChildren > MAX_CHILDREN) return undefined;
  const names = (await zk.getChildren(parent).catch(ignore(NoAuthError, NoNodeError))) ?? [];
  const line = names
    .flatMap((name) => {
      const [, kind, number] = PLACE.exec(name) ?? [];
      return kind ? { path: childPath(parent, name), isReader: READERS.includes(kind), number: Number(number) } : [];
    })
    .sort((a, b) => a.number - b.number);
  if (line.length === 0) return undefined;
  const firstWriter = line.findIndex(({ isReader }) => !isReader);
  const holders = firstWriter < 0 ? line.length : Math.max(1, firstWriter);
  const places = line.slice(0, SHOWN).map(async ({ path, isReader }, index): Promise<Place> => {
    const node = await zk.getData(path).catch(ignore(NoAuthError, NoNodeError));
    const owner = node && {
      session: hex(node.stat.ephemeralOwner),
      since: node.stat.ctime,
      value: previewOf(node.data),
    };
    return { path, isReader, holds: index < holders, owner };
  });
  return { places: await Promise.all(places), holders, waiters: line.length - holders };
}
