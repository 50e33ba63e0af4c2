/** Where a queue keeps what. docs/recipes.md describes the layout, which every release that shares a queue relies on. */
import { ignore } from "../../client/errors.ts";
import { type Client, NoNodeError } from "../../client/index.ts";
import { childPath } from "../../protocol/paths.ts";

/** In a dead letter's name, this follows the item's id. */
const ID_END = "~";

export class Layout {
  readonly items: string;
  /** An item is handed out only while there is no node of its name here. */
  readonly claims: string;
  readonly delays: string;
  /** The line of idle consumers. */
  readonly consumers: string;
  /** The line of idle consumers that can end a delay. */
  readonly timers: string;

  constructor(path: string) {
    this.items = childPath(path, "items");
    this.claims = childPath(path, "claims");
    this.delays = childPath(path, "delays");
    this.consumers = childPath(path, "consumers");
    this.timers = childPath(path, "timers");
  }

  item(name: string): string {
    return `${this.items}/${name}`;
  }

  claim(name: string): string {
    return `${this.claims}/${name}`;
  }

  /** Where an item of another queue goes as a dead letter. The server appends a number. */
  letter(name: string): string {
    return this.item(idOf(name) + ID_END);
  }
}

export function idOf(name: string): string {
  return name.split(ID_END)[0];
}

/** Calls `write` again after making the folders, if it fails for lack of one. */
export async function withFolders(
  zk: Client,
  folders: readonly string[],
  signal: AbortSignal | undefined,
  write: () => Promise<unknown>,
): Promise<void> {
  while (!(await write().then(() => true, ignore(NoNodeError)))) await makeFolders(zk, folders, signal);
}

export async function makeFolders(
  zk: Client,
  folders: readonly string[],
  signal: AbortSignal | undefined,
): Promise<void> {
  for (const folder of folders) await zk.retry(() => zk.ensurePath(folder, { signal }), { signal });
}
