/** How much a subtree holds, by child. `zabra du` and the console show it. */
import { parentPath } from "../protocol/paths.ts";
import type { Client } from "./client.ts";
import type { Znode } from "./subtree.ts";

export interface Usage {
  readonly path: string;
  nodes: number;
  ephemerals: number;
  bytes: number;
}

export interface SubtreeUsage extends Usage {
  /** The largest, in order. */
  readonly children: Usage[];
  readonly omitted: number;
  /** Nodes that an ACL hides. Neither they nor those below them are counted. */
  readonly hidden: number;
  readonly complete: boolean;
}

export interface UsageOptions {
  readonly sort: "bytes" | "nodes";
  readonly limit: number;
  /** It is asked after each node, with the count so far. */
  goesOn(nodes: number): boolean;
}

const emptyUsage = (path: string): Usage => ({ path, nodes: 0, ephemerals: 0, bytes: 0 });

function add(usage: Usage, { stat }: Znode): void {
  usage.nodes++;
  usage.bytes += stat.dataLength;
  if (stat.ephemeralOwner !== 0n) usage.ephemerals++;
}

export async function measureUsage(
  zk: Client,
  top: string,
  { sort, limit, goesOn }: UsageOptions,
): Promise<SubtreeUsage> {
  const largestOf = (all: Usage[]): Usage[] =>
    all
      .sort((a, b) => b[sort] - a[sort] || b.nodes - a.nodes || b.bytes - a.bytes || (a.path < b.path ? -1 : 1))
      .slice(0, limit);
  const total = emptyUsage(top);
  let children: Usage[] = [];
  let childCount = 0;
  let hidden = 0;
  let complete = true;
  // The walk gives each child, and then all that is below it.
  for await (const node of zk.walk(top, { onDenied: () => void hidden++ })) {
    complete = goesOn(total.nodes);
    if (!complete) break;
    add(total, node);
    if (node.path === top) continue;
    if (parentPath(node.path) === top) {
      if (children.length >= 2 * limit) children = largestOf(children);
      children.push(emptyUsage(node.path));
      childCount++;
    }
    add(children[children.length - 1], node);
  }
  children = largestOf(children);
  return { ...total, hidden, children, omitted: childCount - children.length, complete };
}
