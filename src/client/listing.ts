import { posix } from "node:path";
import { Op } from "../protocol/codes.ts";
import { Extension, NO_CURSOR } from "../protocol/extensions.ts";
import { childPath } from "../protocol/paths.ts";
import type { Request } from "./call.ts";
import type { Connection } from "./connection.ts";
import {
  BadArgumentsError,
  ConnectionLossError,
  ignore,
  NoAuthError,
  NoNodeError,
  UnimplementedError,
} from "./errors.ts";
import type { Operations } from "./operations.ts";
import type { ReadOptions } from "./options.ts";
import { type NodeData, nothing, readName, readNodeData } from "./requests.ts";

/** What this file uses of a client. */
interface Lister extends Operations {
  readonly extensions: readonly string[];
}

export interface Child {
  readonly name: string;
  readonly path: string;
}

export interface WalkOptions extends ReadOptions {
  /** Called for each node that the ACL hides, which is then left out. Without it such a node is an error. */
  readonly onDenied?: (path: string) => void;
}

export interface ListOptions extends WalkOptions {
  /** Also give each child's value and Stat. */
  readonly data?: boolean;
}

/** At the default limit on a value, one page of replies takes at most 100 MiB. */
const READS_PER_PAGE = 100;
const NAMES_PER_PAGE = 1000;

/** For `catch`: passes over a node that is gone or, if the caller allows it, hidden. */
export function skipUnreadable(path: string, { onDenied }: WalkOptions): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof NoAuthError && onDenied)) return ignore(NoNodeError)(error);
    onDenied(path);
    return undefined;
  };
}

type Entry = Child & Partial<NodeData>;

/** Pages end with true when the listing is complete, and with false when it has to start over. */
type Pages = AsyncGenerator<Entry[], boolean>;

/** A listing that loses its connection starts over, and passes over the children that it has given already. */
export async function* listChildren(zk: Lister, path: string, options: ListOptions): AsyncGenerator<Entry> {
  const given: string[] = [];
  for (let isComplete = false; !isComplete; ) {
    const earlier = new Set(given);
    const isNew = (name: string): boolean => !earlier.has(name) && given.push(name) > 0;
    const onDenied = options.onDenied && ((path: string) => isNew(posix.basename(path)) && options.onDenied?.(path));
    const pagesOf = zk.extensions.includes(Extension.listChildren) ? serverPages : plainPages;
    const pages = pagesOf(zk, path, { ...options, onDenied });
    try {
      let page = await pages.next();
      for (; !page.done; page = await pages.next()) yield* page.value.filter(({ name }) => isNew(name));
      isComplete = page.value;
    } catch (error) {
      const wasCutOff = error instanceof ConnectionLossError && error.outcome === "unknown";
      if (!wasCutOff && !(error instanceof UnimplementedError && pagesOf === serverPages)) throw error;
    } finally {
      await pages.return(true);
    }
  }
}

/** For a server without the extension, which sends all names in one reply. */
async function* plainPages(zk: Lister, path: string, options: ListOptions): Pages {
  const { signal, consistency } = options;
  const names = await zk.getChildren(path, { signal, consistency });
  const withData = async (child: Child): Promise<Entry[]> => {
    const node = await zk
      .getData(child.path, { signal, consistency: "local" })
      .catch(skipUnreadable(child.path, options));
    return node ? [{ ...child, ...node }] : [];
  };
  for (let start = 0; start < names.length; start += READS_PER_PAGE) {
    const page = names.slice(start, start + READS_PER_PAGE).map((name) => ({ name, path: childPath(path, name) }));
    if (!options.data) {
      yield page;
      continue;
    }
    // All are awaited, so that no child is reported as denied after the listing has started over.
    const reads = page.map(withData);
    await Promise.allSettled(reads);
    yield (await Promise.all(reads)).flat();
  }
  return true;
}

async function* serverPages(zk: Lister, path: string, options: ListOptions): Pages {
  const { signal, data = false } = options;
  let cursor = NO_CURSOR;
  let connection: Connection | undefined;
  const request = (limit: number): Request<Entry[]> => ({
    op: Op.listChildren,
    extension: Extension.listChildren,
    path,
    write: (writer) => writer.string(zk.chroot.toServer(path)).int(cursor).int(limit).bool(data),
    read(reader) {
      const entries = reader.list(() => {
        const name = readName(reader);
        const child = { name, path: childPath(path, name) };
        return data && reader.bool() ? { ...child, ...readNodeData(reader) } : child;
      });
      cursor = reader.int();
      connection = zk.link.connection;
      return entries;
    },
  });
  const isReadable = (entry: Entry): boolean =>
    !data || Boolean(entry.stat ?? skipUnreadable(entry.path, options)(new NoAuthError({ path: entry.path })));
  // A cursor means nothing on another connection.
  const hasCursor = (): boolean =>
    cursor !== NO_CURSOR && connection !== undefined && connection === zk.link.connection;
  try {
    yield (await zk.read(request(NAMES_PER_PAGE), options)).filter(isReadable);
    while (hasCursor()) {
      const page = await zk.link.submit(request(NAMES_PER_PAGE), signal).catch(ignore(BadArgumentsError));
      // The server has dropped the cursor, to make room for others.
      if (!page) return false;
      yield page.filter(isReadable);
    }
    return cursor === NO_CURSOR;
  } finally {
    if (hasCursor()) zk.link.submit(request(0)).catch(nothing);
  }
}
