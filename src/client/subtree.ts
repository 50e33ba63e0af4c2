import { childPath, parentPath } from "../protocol/paths.ts";
import { copyOfValue } from "./arguments.ts";
import {
  BadVersionError,
  ignore,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  UnimplementedError,
} from "./errors.ts";
import { type Child, type ListOptions, skipUnreadable, type WalkOptions } from "./listing.ts";
import type { Operations } from "./operations.ts";
import type { CallOptions, Value } from "./options.ts";
import type { NodeData } from "./requests.ts";

/** What this file uses of a client. */
interface Lister extends Operations {
  create(path: string, data: Value, options: CallOptions & { readonly container?: boolean }): Promise<string>;
  listChildren(path: string, options: ListOptions & { data: true }): AsyncGenerator<Child & NodeData>;
  listChildren(path: string, options: ListOptions): AsyncGenerator<Child>;
}

export interface Znode extends NodeData {
  readonly path: string;
}

export interface DeleteAllOptions extends CallOptions {
  /** Called now and then with the number of nodes deleted so far. */
  readonly onProgress?: (deleted: number) => void;
}

export type Updater = (current: NodeData) => Value | Promise<Value>;

const DELETES_IN_FLIGHT = 500;

export async function ensurePath(
  zk: Lister,
  path: string,
  { signal, container }: CallOptions & { container?: boolean },
): Promise<void> {
  // Looking first spares the permission to create where there is nothing to do.
  if ((await zk.exists(path, { signal, consistency: "local" }).catch(ignore(NoAuthError))) !== null) return;
  const missing = [path];
  while (missing.length > 0) {
    const next = missing[missing.length - 1];
    try {
      await zk.create(next, "", { signal, container: container && next !== "/" }).catch(ignore(NodeExistsError));
      missing.pop();
    } catch (error) {
      if (!(error instanceof NoNodeError) || next === "/") throw error;
      missing.push(parentPath(next));
    }
  }
}

/** It keeps a stack of its own, since nested generators would pass each node up through every level. */
export async function* walk(zk: Lister, path: string, options: WalkOptions): AsyncGenerator<Znode> {
  const { signal, consistency } = options;
  yield { path, ...(await zk.getData(path, { signal, consistency })) };
  const levelOf = (parent: string) => ({ parent, children: zk.listChildren(parent, { ...options, data: true }) });
  const levels = [levelOf(path)];
  for (let level = levels.at(-1); level; level = levels.at(-1)) {
    const { parent } = level;
    const next = await level.children.next().catch((error) => {
      if (error.path !== parent) throw error;
      return skipUnreadable(parent, options)(error);
    });
    if (!next || next.done) {
      levels.pop();
      continue;
    }
    const { path, data, stat } = next.value;
    yield { path, data, stat };
    if (stat.numChildren > 0) levels.push(levelOf(path));
  }
}

export async function deleteAll(zk: Lister, root: string, { signal, onProgress }: DeleteAllOptions): Promise<number> {
  // The root has to stay, which no recursive delete allows for.
  const atOnce =
    root === "/"
      ? undefined
      : await zk.deleteRecursive(root, { signal }).catch(ignore(NotEmptyError, UnimplementedError));
  if (atOnce === undefined) return deleteOneByOne(zk, root, { signal, onProgress });
  if (atOnce > 1) onProgress?.(atOnce);
  return atOnce;
}

async function deleteOneByOne(zk: Lister, root: string, { signal, onProgress }: DeleteAllOptions): Promise<number> {
  const isSystemNode = (path: string): boolean => zk.chroot.prefix + path === "/zookeeper";
  const parents: string[] = [];
  let deleted = 0;
  const deleteOrKeep = (path: string): Promise<unknown> =>
    zk.delete(path, { signal }).then(
      () => deleted++,
      (error) => (error instanceof NotEmptyError ? parents.push(path) : ignore(NoNodeError)(error)),
    );
  const deleteChildren = async (parent: string): Promise<void> => {
    let batch: string[] = [];
    const send = async (): Promise<void> => {
      await Promise.all(batch.map(deleteOrKeep));
      batch = [];
      onProgress?.(deleted);
    };
    for await (const { name } of zk.listChildren(parent, { signal, consistency: "local" })) {
      const path = childPath(parent, name);
      if (!isSystemNode(path) && batch.push(path) === DELETES_IN_FLIGHT) await send();
    }
    await send();
  };

  if (root === "/") await deleteChildren(root);
  else await deleteOrKeep(root);
  const emptied = new Set<string>();
  for (let parent = parents.at(-1); parent !== undefined; parent = parents.at(-1)) {
    if (emptied.delete(parent)) {
      parents.pop();
      await deleteOrKeep(parent);
    } else {
      emptied.add(parent);
      await deleteChildren(parent).catch(ignore(NoNodeError));
    }
  }
  return deleted;
}

export async function update(zk: Lister, path: string, change: Updater, { signal }: CallOptions): Promise<NodeData> {
  for (;;) {
    const current = await zk.getData(path, { signal, consistency: "local" });
    const value = copyOfValue(await change(current));
    const stat = await zk
      .setData(path, value, { signal, version: current.stat.version })
      .catch(ignore(BadVersionError));
    if (stat) return { data: Buffer.from(value ?? ""), stat };
  }
}
