/** The latest changes at and below a node, from as much of the log as the connected server still has. */
import { type Change, pageRequest } from "../client/feed-source.ts";
import type { Client } from "../client/index.ts";
import { Extension, FROM_NOW } from "../protocol/extensions.ts";
import { parentPath } from "../protocol/paths.ts";
import { counterOf, hex, later } from "../protocol/zxid.ts";
import { previewOf } from "./change-log.ts";
import { Refusal } from "./guards.ts";
import type { History, HistoryLine, Input } from "./messages.ts";

const MAX_LINES = 50;
const PATIENCE_MS = 10_000;
const FIRST_SPAN = 2000;
/** Deletes in a row are one line, unless this lies between them. */
const PAUSE_MS = 2000;

/** The feed only runs forward, so this reads ever longer spans of it, each before the last. */
export async function historyOf(zk: Client, { path }: Input<"history">, signal: AbortSignal): Promise<History> {
  if (!zk.extensions.includes(Extension.changes)) throw new Refusal(409, "Only Zabra's servers tell a node's history.");
  const read = (after: bigint) => zk.read(pageRequest(zk.chroot, path, after, 0), { signal });
  const deadline = performance.now() + PATIENCE_MS;
  await zk.sync();
  const { position, oldest } = await read(FROM_NOW);
  let lines: HistoryLine[] = [];
  // The oldest line of a history that is cut short may lack the first of its deletes.
  const cutShort = (): History => ({ lines: lines.slice(1).slice(-MAX_LINES).reverse(), complete: false });
  for (let end = position, span = FIRST_SPAN; end > oldest; span *= 4) {
    // Nothing tells where the epoch before this one ended.
    const start = counterOf(end) === 0 ? oldest : later(oldest, end - BigInt(Math.min(span, counterOf(end))));
    const earlier: HistoryLine[] = [];
    for (let after = start; after < end; ) {
      const page = await read(after);
      if (page.oldest > page.position || performance.now() > deadline) return cutShort();
      for (const change of page.changes) if (change.zxid <= end) append(earlier, lineOf(change));
      earlier.splice(0, earlier.length - MAX_LINES - 1);
      after = page.position;
    }
    for (const line of lines) append(earlier, line);
    lines = earlier;
    if (lines.length > MAX_LINES) return cutShort();
    end = start;
  }
  return { lines: lines.reverse(), complete: true };
}

/** What the node was given by the transaction that follows `before`. */
export async function pastValue(zk: Client, { path, before }: Input<"pastValue">): Promise<string> {
  const { changes } = await zk.read(pageRequest(zk.chroot, path, BigInt(before), 0), {});
  const change = changes.findLast((one) => one.path === path && one.zxid === BigInt(before) + 1n && one.data);
  if (!change?.data) throw new Refusal(409, "The server no longer has that value.");
  return change.data.toString("base64");
}

function lineOf({ type, path, time, zxid, data }: Change): HistoryLine {
  return { type, path, time, lastTime: time, before: hex(zxid - 1n), count: 1, preview: data && previewOf(data) };
}

function append(lines: HistoryLine[], line: HistoryLine): void {
  const last = lines.at(-1);
  if (last?.type !== "deleted" || line.type !== "deleted" || line.time - last.lastTime > PAUSE_MS) {
    lines.push(line);
    return;
  }
  let { path } = last;
  while (path !== "/" && path !== line.path && !line.path.startsWith(`${path}/`)) path = parentPath(path);
  lines[lines.length - 1] = { ...last, path, lastTime: line.lastTime, count: last.count + line.count };
}
