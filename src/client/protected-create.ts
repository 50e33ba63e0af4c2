/** Creates a sequential ephemeral node exactly once. A mark in its name, spelled as Curator does, finds it again. */
import { randomUUID } from "node:crypto";
import { childPath, parentPath } from "../protocol/paths.ts";
import type { Acl, Stat } from "../protocol/records.ts";
import { copyOfAcl, copyOfValue } from "./arguments.ts";
import { briefly } from "./briefly.ts";
import { AbortError, ignore, NoNodeError } from "./errors.ts";
import type { Operations } from "./operations.ts";
import type { CallOptions, State, Value } from "./options.ts";

/** What this file uses of a client. */
interface Creator extends Operations {
  readonly state: State;
  readonly sessionId: bigint;
  readonly sessionSignal: AbortSignal;
  retry<T>(attempt: (isRepeat: boolean) => Promise<T>, options: CallOptions): Promise<T>;
  ensurePath(path: string, options: CallOptions & { readonly container: boolean }): Promise<void>;
}

export interface ProtectedCreateOptions extends CallOptions {
  readonly acl?: readonly Acl[];
}

export interface CreatedNode {
  readonly path: string;
  readonly stat: Stat;
}

export async function createProtected(
  zk: Creator,
  path: string,
  value: Value,
  { signal, acl: givenAcl }: ProtectedCreateOptions,
): Promise<CreatedNode> {
  zk.chroot.toServer(path, true);
  // A repeat must send what the caller passed, even if the caller has reused its objects since.
  const data = copyOfValue(value);
  const acl = givenAcl && copyOfAcl(givenAcl);
  const parent = parentPath(path);
  const prefix = `_c_${randomUUID()}-${path.slice(path.lastIndexOf("/") + 1)}`;
  const create = (): Promise<CreatedNode> =>
    zk.create2(childPath(parent, prefix), data, { ephemeral: true, sequential: true, acl, signal });
  let sessionSignal = zk.sessionSignal;
  try {
    return await zk.retry(
      async (isRepeat) => {
        sessionSignal = zk.sessionSignal;
        let node = isRepeat ? await findOwn(zk, parent, prefix, signal) : undefined;
        for (;;) {
          node ??= await create().catch(ignore(NoNodeError));
          if (node) return node;
          await zk.ensurePath(parent, { signal, container: true });
        }
      },
      { signal },
    );
  } catch (error) {
    if (error instanceof AbortError) await briefly(zk, removeStray(zk, parent, prefix, sessionSignal));
    throw error;
  }
}

/** A node that an earlier session left behind does not count, since it is about to go. */
async function findOwn(
  zk: Creator,
  parent: string,
  prefix: string,
  signal: AbortSignal | undefined,
): Promise<CreatedNode | undefined> {
  const names = await zk.getChildren(parent, { consistency: "linearizable", signal }).catch(ignore(NoNodeError));
  for (const name of names?.filter((name) => name.startsWith(prefix)) ?? []) {
    const path = childPath(parent, name);
    const stat = await zk.exists(path, { signal });
    if (stat?.ephemeralOwner === zk.sessionId) return { path, stat };
  }
  return undefined;
}

function removeStray(zk: Creator, parent: string, prefix: string, signal: AbortSignal): Promise<void> {
  const remove = async (): Promise<void> => {
    const stray = await findOwn(zk, parent, prefix, signal);
    if (stray) await zk.delete(stray.path, { signal });
  };
  return zk.retry(remove, { signal });
}
