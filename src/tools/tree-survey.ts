/** What a tree holds that a server must be set up for. One walk finds it all. */
import { Permission } from "../protocol/codes.ts";
import type { Acl } from "../protocol/records.ts";
import { imagesOf } from "../tree/images.ts";
import { Kind } from "../tree/nodes.ts";
import { QUOTA_PATH, type Tree } from "../tree/tree.ts";

/** The headers, path and Stat that travel with a value, generously. */
const ROOM_AROUND_VALUE = 1024;
const LIMITS = /^(\/.+)\/zookeeper_limits$/;

export interface Tally {
  count: number;
  /** The path of one such node. */
  example: string;
}

export interface TreeSurvey {
  readonly ttlNodes: Tally;
  /** Values that no request may carry. The example is the largest. */
  readonly oversized: Tally;
  /** A `jute.maxbuffer` that lets the largest value through. */
  readonly neededBuffer: number;
  readonly hardQuotas: Tally;
  /** Parents that have used the last sequence number. */
  readonly exhausted: Tally;
  /** Nodes that not everyone may read. */
  readonly unreadable: Tally;
  /** The nodes whose ACL names a scheme, by that scheme. */
  readonly schemes: ReadonlyMap<string, Tally>;
}

export function surveyTree(tree: Tree, maxRequestBytes: number): TreeSurvey {
  const [ttlNodes, oversized, hardQuotas, exhausted, unreadable] = Array.from({ length: 5 }, () => ({
    count: 0,
    example: "",
  }));
  const acls = new Map<readonly Acl[], Tally>();
  let neededBuffer = 0;
  for (const { path, data, kind, acl, counter } of imagesOf(tree)) {
    if (kind === Kind.ttl) count(ttlNodes, path);
    if (counter < 0) count(exhausted, path);
    const limited = path.startsWith(QUOTA_PATH) && LIMITS.exec(path.slice(QUOTA_PATH.length));
    if (limited && /HardLimit=\d/.test(String(data))) count(hardQuotas, limited[1]);
    add(acls, acl, { count: 1, example: path });
    if (!data || data.length <= maxRequestBytes) continue;
    oversized.count++;
    const needed = data.length + Buffer.byteLength(path) + ROOM_AROUND_VALUE;
    if (needed > neededBuffer) [neededBuffer, oversized.example] = [needed, path];
  }
  const schemes = new Map<string, Tally>();
  for (const [acl, tally] of acls) {
    for (const scheme of new Set(acl.map((entry) => entry.scheme))) add(schemes, scheme, tally);
    const isOpen = acl.length === 0 || acl.some(({ scheme, perms }) => scheme === "world" && perms & Permission.read);
    if (!isOpen) count(unreadable, tally.example, tally.count);
  }
  return { ttlNodes, oversized, neededBuffer, hardQuotas, exhausted, unreadable, schemes };
}

function count(tally: Tally, path: string, nodes = 1): void {
  tally.count += nodes;
  tally.example ||= path;
}

function add<Key>(tallies: Map<Key, Tally>, key: Key, more: Tally): void {
  const tally = tallies.get(key);
  if (tally) tally.count += more.count;
  else tallies.set(key, { ...more });
}
