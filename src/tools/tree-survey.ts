/** What a tree holds that a server must be set up for. One walk finds it all. */
import type { Acl } from "../protocol/records.ts";
import { imagesOf } from "../tree/images.ts";
import { Kind } from "../tree/nodes.ts";
import type { Tree } from "../tree/tree.ts";

/** The headers, path and Stat that travel with a value, generously. */
const ROOM_AROUND_VALUE = 1024;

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
  /** The nodes whose ACL names a scheme, by that scheme. */
  readonly schemes: ReadonlyMap<string, Tally>;
}

export function surveyTree(tree: Tree, maxRequestBytes: number): TreeSurvey {
  const ttlNodes = { count: 0, example: "" };
  const oversized = { count: 0, example: "" };
  const acls = new Map<readonly Acl[], Tally>();
  let neededBuffer = 0;
  for (const { path, data, kind, acl } of imagesOf(tree)) {
    if (kind === Kind.ttl && ttlNodes.count++ === 0) ttlNodes.example = path;
    add(acls, acl, { count: 1, example: path });
    if (!data || data.length <= maxRequestBytes) continue;
    oversized.count++;
    const needed = data.length + Buffer.byteLength(path) + ROOM_AROUND_VALUE;
    if (needed > neededBuffer) [neededBuffer, oversized.example] = [needed, path];
  }
  const schemes = new Map<string, Tally>();
  for (const [acl, tally] of acls) {
    for (const scheme of new Set(acl.map((entry) => entry.scheme))) add(schemes, scheme, tally);
  }
  return { ttlNodes, oversized, neededBuffer, schemes };
}

function add<Key>(tallies: Map<Key, Tally>, key: Key, { count, example }: Tally): void {
  const tally = tallies.get(key);
  if (tally) tally.count += count;
  else tallies.set(key, { count, example });
}
