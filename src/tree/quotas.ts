/** Quotas are ordinary nodes: `/zookeeper/quota/<path>/zookeeper_limits`, with the usage beside it in `zookeeper_stats`. */
import { viewOf } from "../protocol/jute.ts";
import { fromByteString } from "../protocol/paths.ts";
import { Field, NO_NODE } from "./nodes.ts";
import { CONFIG_NODE, QUOTA_NODE, QUOTA_PATH, type Tree } from "./tree.ts";

const LIMITS = viewOf(Buffer.from("zookeeper_limits"));
const STATS_NAME = "zookeeper_stats";
const STATS = viewOf(Buffer.from(STATS_NAME));

export interface Breach {
  readonly hard: boolean;
  readonly message: string;
}

export interface QuotaFigures {
  readonly path: string;
  /** The hard limit if there is one, or else the soft one, or else -1. */
  readonly countLimit: number;
  readonly bytesLimit: number;
  readonly countUsage: number;
  readonly bytesUsage: number;
}

/** Clients decide how many quotas there are, and a listing of them takes one turn. */
const MAX_LISTED_NODES = 3000;

export function* quotaFigures(tree: Tree): Generator<QuotaFigures> {
  const { nodes } = tree;
  let node = QUOTA_NODE;
  for (let seen = 0; node !== NO_NODE && seen < MAX_LISTED_NODES; seen++, node = nodes.following(node, QUOTA_NODE)) {
    const [limitsNode, stats] = [childOf(tree, node, LIMITS), childOf(tree, node, STATS)];
    if (limitsNode === NO_NODE || stats === NO_NODE) continue;
    const [limits, usage] = [readFigures(tree, limitsNode), readFigures(tree, stats)];
    const limit = (hard: string, soft: string): number => limits(limits(hard) >= 0 ? hard : soft);
    yield {
      path: nodes.path(node).slice(QUOTA_PATH.length),
      countLimit: limit("countHardLimit", "count"),
      bytesLimit: limit("byteHardLimit", "bytes"),
      countUsage: usage("count"),
      bytesUsage: usage("bytes"),
    };
  }
}

export function hasQuotas(tree: Tree): boolean {
  return tree.nodes.get(QUOTA_NODE, Field.numChildren) > 0;
}

/** Records a change of `count` nodes and `bytes` of data at `path`. */
export function recordUsage(tree: Tree, path: string, count: number, bytes: number): void {
  if (count > 0 && path.startsWith(`${QUOTA_PATH}/`) && path.endsWith(`/${STATS_NAME}`)) recount(tree, path);
  const stats = childOf(tree, governingQuota(tree, path), STATS);
  if (stats === NO_NODE) return;
  const usage = readFigures(tree, stats);
  storeUsage(tree, stats, usage("count") + count, usage("bytes") + bytes);
}

/**
 * Like ZooKeeper, it compares with the usage that has been applied, so writes in flight may overshoot. A value
 * that shrinks, but not to within the limit, is a breach too.
 */
export function quotaBreach(tree: Tree, path: string, count: number, bytes: number): Breach | undefined {
  const quota = governingQuota(tree, path);
  const stats = childOf(tree, quota, STATS);
  if (stats === NO_NODE) return undefined;
  const usage = readFigures(tree, stats);
  const limits = readFigures(tree, childOf(tree, quota, LIMITS));
  let breach: Breach | undefined;
  for (const [name, hardName, growth] of [
    ["count", "countHardLimit", count],
    ["bytes", "byteHardLimit", bytes],
  ] as const) {
    const hard = limits(hardName) >= 0;
    const limit = limits(hard ? hardName : name);
    if (growth === 0 || limit < 0 || usage(name) + growth <= limit || breach?.hard) continue;
    const subtree = fromByteString(tree.nodes.path(quota).slice(QUOTA_PATH.length));
    const message = `Quota exceeded: ${subtree} would have ${name}=${usage(name) + growth}, and its ${hard ? "hard" : "soft"} limit is ${limit}`;
    breach = { hard, message };
  }
  return breach;
}

/** Counts a subtree afresh into the `zookeeper_stats` node at `statsPath`. */
export function recount(tree: Tree, statsPath: string): void {
  const { nodes } = tree;
  const top = nodes.findPath(statsPath.slice(QUOTA_PATH.length, -STATS_NAME.length - 1));
  let count = 0;
  let bytes = 0;
  for (let node = top; node !== NO_NODE; node = nodes.following(node, top)) {
    count++;
    if (node !== CONFIG_NODE) bytes += nodes.dataSize(node);
  }
  storeUsage(tree, nodes.findPath(statsPath), count, bytes);
}

/** The node under `/zookeeper/quota` for the longest prefix of `path` that has limits. */
function governingQuota(tree: Tree, path: string): number {
  const view = viewOf(Buffer.from(path, "latin1"));
  let governing = NO_NODE;
  let node = QUOTA_NODE;
  for (let start = 1; start < path.length && node !== NO_NODE; ) {
    const slash = path.indexOf("/", start);
    const end = slash < 0 ? path.length : slash;
    node = tree.nodes.child(node, view, start, end - start);
    if (childOf(tree, node, LIMITS) !== NO_NODE) governing = node;
    start = end + 1;
  }
  return governing;
}

function childOf(tree: Tree, parent: number, name: DataView): number {
  return parent === NO_NODE ? NO_NODE : tree.nodes.child(parent, name, 0, name.byteLength);
}

/** Clients write these nodes, so whatever does not parse is -1, which means no limit. */
function readFigures(tree: Tree, node: number): (name: string) => number {
  const text = tree.nodes.data(node)?.toString("latin1", 0, 256) ?? "";
  const figures = new Map([...text.matchAll(/(\w+)=(-?\d{1,15})/g)].map(([, name, value]) => [name, Number(value)]));
  return (name) => figures.get(name) ?? -1;
}

function storeUsage(tree: Tree, stats: number, count: number, bytes: number): void {
  tree.overwrite(stats, Buffer.from(`count=${count},bytes=${bytes}`));
}
