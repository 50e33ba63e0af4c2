/** `zabra du`. */
import type { Client, Znode } from "../../client/index.ts";
import { childPath, parentPath } from "../../protocol/paths.ts";
import { warn } from "../data/output.ts";
import { type OutputFlags, printResult, showProgress } from "./output.ts";

interface Usage {
  readonly path: string;
  nodes: number;
  ephemerals: number;
  bytes: number;
}

interface UsageFlags extends OutputFlags {
  readonly sort: "bytes" | "nodes";
  readonly limit: number;
}

const emptyUsage = (path: string): Usage => ({ path, nodes: 0, ephemerals: 0, bytes: 0 });

function add(usage: Usage, { stat }: Znode): void {
  usage.nodes++;
  usage.bytes += stat.dataLength;
  if (stat.ephemeralOwner !== 0n) usage.ephemerals++;
}

export async function showUsage(zk: Client, top: string, flags: UsageFlags): Promise<void> {
  const { sort, limit } = flags;
  const largestOf = (all: Usage[]): Usage[] =>
    all
      .sort((a, b) => b[sort] - a[sort] || b.nodes - a.nodes || b.bytes - a.bytes || (a.path < b.path ? -1 : 1))
      .slice(0, limit);
  const total = emptyUsage(top);
  let children: Usage[] = [];
  let childCount = 0;
  let hidden = 0;
  // The walk gives each child, and then all that is below it.
  for await (const node of zk.walk(top, { onDenied: () => void hidden++ })) {
    add(total, node);
    if (node.path === top) continue;
    if (parentPath(node.path) === top) {
      if (children.length >= 2 * limit) children = largestOf(children);
      children.push(emptyUsage(node.path));
      childCount++;
    }
    add(children[children.length - 1], node);
    showProgress(`Counted ${total.nodes} nodes`);
  }
  children = largestOf(children);
  const omitted = childCount - children.length;
  if (hidden > 0) warn([`ACLs hide ${hidden} nodes. They, and all below them, are not counted.`]);

  const row = (...[bytes, nodes, ephemerals, path]: (string | number)[]): string =>
    `${`${bytes}`.padStart(12)} ${`${nodes}`.padStart(9)} ${`${ephemerals}`.padStart(10)}  ${path}`;
  await printResult(flags, { ...total, hidden, children, omitted }, [
    row("BYTES", "NODES", "EPHEMERALS", "PATH"),
    ...children.map(({ bytes, nodes, ephemerals, path }) => row(bytes, nodes, ephemerals, path)),
    ...(omitted > 0 ? [row("", "", "", `${childPath(top, "...")} ${omitted} more (see --limit)`)] : []),
    row(total.bytes, total.nodes, total.ephemerals, `${top} in all`),
  ]);
}
