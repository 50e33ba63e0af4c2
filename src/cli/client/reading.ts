import { printable } from "../../base/printable.ts";
import { ignore } from "../../client/errors.ts";
import { type Client, NoAuthError, NoNodeError, type Stat } from "../../client/index.ts";
import { childPath } from "../../protocol/paths.ts";
import { warn } from "../data/output.ts";
import { type OutputFlags, printJson, printLines, printResult, statLines, valueFields, write } from "./output.ts";

const LOOK_AHEAD = 500;

export interface Visit {
  readonly path: string;
  /** For each level below the top, whether this is on the last branch there. */
  readonly isLast: readonly boolean[];
}

async function sortedNames(zk: Client, path: string): Promise<string[]> {
  const names: string[] = [];
  for await (const { name } of zk.listChildren(path)) names.push(name);
  return names.sort();
}

/** A subtree in sorted order, parents first. What the ACL hides gets a warning. */
export async function* visit(zk: Client, top: string, maxDepth = Infinity): AsyncGenerator<Visit> {
  const levelOf = (path: string, names: string[]) => ({
    paths: names.map((name) => childPath(path, name)),
    next: 0,
    leaves: new Set<string>(),
  });
  const levels = [levelOf(top, await sortedNames(zk, top))];
  yield { path: top, isLast: [] };
  for (let level = levels.at(-1); level && maxDepth > 0; level = levels.at(-1)) {
    const { paths, leaves } = level;
    if (level.next === paths.length) {
      levels.pop();
      continue;
    }
    if (level.next % LOOK_AHEAD === 0 && levels.length < maxDepth) {
      // Most nodes are leaves. Finding that out in bulk spares each of them a round trip.
      const ahead = paths.slice(level.next, level.next + LOOK_AHEAD);
      const stats = await Promise.all(ahead.map((path) => zk.exists(path).catch(ignore(NoAuthError))));
      for (const [index, stat] of stats.entries()) if (stat?.numChildren === 0) leaves.add(ahead[index]);
    }
    const path = paths[level.next++];
    yield { path, isLast: levels.map((one) => one.next === one.paths.length) };
    if (leaves.delete(path) || levels.length >= maxDepth) continue;
    const names = await sortedNames(zk, path).catch((error) => {
      if (error instanceof NoAuthError) warn([error.message]);
      return ignore(NoAuthError, NoNodeError)(error);
    });
    levels.push(levelOf(path, names ?? []));
  }
}

async function statOf(zk: Client, path: string): Promise<Stat> {
  const found = await zk.exists(path);
  if (!found) throw new NoNodeError({ path });
  return found;
}

export async function list(zk: Client, path: string, flags: OutputFlags & { recursive?: boolean }): Promise<void> {
  const names = flags.recursive ? [] : await sortedNames(zk, path);
  if (flags.recursive) for await (const node of visit(zk, path)) names.push(node.path);
  const stat = flags.stat ? await statOf(zk, path) : undefined;
  await printResult(flags, stat ? { children: names, stat } : names, names, stat);
}

export async function drawTree(zk: Client, top: string, flags: OutputFlags & { depth?: number }): Promise<void> {
  const paths: string[] = [];
  for await (const { path, isLast } of visit(zk, top, flags.depth)) {
    const trunk = isLast.slice(0, -1).map((last) => (last ? "    " : "│   "));
    const line = `${trunk.join("")}${isLast.at(-1) ? "└── " : "├── "}${path.slice(path.lastIndexOf("/") + 1)}`;
    if (flags.json) paths.push(path);
    else await printLines([path === top ? path : line]);
  }
  if (flags.json) await printJson(paths);
}

export async function get(zk: Client, path: string, flags: OutputFlags & { readsStdin: boolean }): Promise<void> {
  const { data, stat } = await zk.getData(path);
  if (flags.json) return printJson({ path, ...valueFields(data), stat });
  const isShown = process.stdout.isTTY || flags.stat || !flags.readsStdin;
  if (!isShown) return write(data);
  const text = data.toString().replace(/[^\n\t]+/g, printable);
  await write(text.endsWith("\n") ? text : `${text}\n`);
  if (flags.stat) await printLines(statLines(stat));
}

export async function stat(zk: Client, path: string, flags: OutputFlags): Promise<void> {
  const found = await statOf(zk, path);
  await printResult(flags, found, statLines(found));
}
