/** Whether a server's settings and its machine suit the tree that it is about to take over. */
import { existsSync, statfsSync } from "node:fs";
import type { Finding } from "../config/check.ts";
import type { Config } from "../config/config.ts";
import { inMib } from "../config/memory.ts";
import type { Tree } from "../tree/tree.ts";
import { surveyTree, type Tally, type TreeSurvey } from "./tree-survey.ts";

const NEARLY_FULL = 0.8;

export function checkTree(tree: Tree, config: Config): Finding[] {
  const survey = surveyTree(tree, config.replica.maxRequestBytes);
  return [...checkNodes(survey, config), ...checkSchemes(survey, config), ...checkRoom(tree, config)];
}

function about(level: Finding["level"], { count, example }: Tally, what: string, consequence: string): Finding[] {
  const which = count === 1 ? `1 node, ${example}, has` : `${count} nodes, such as ${example}, have`;
  return count === 0 ? [] : [{ level, message: `${which} ${what}. ${consequence}` }];
}

function checkNodes(survey: TreeSurvey, { replica, security }: Config): Finding[] {
  const { ttlNodes, oversized, neededBuffer, hardQuotas, exhausted, unreadable } = survey;
  const tooLarge = `Writing it again would close the connection. Set jute.maxbuffer to ${neededBuffer} or more.`;
  const noTtl = "Such nodes will still expire, but no client can create one until extendedTypesEnabled=true is set.";
  const noQuota = "It will not be enforced until enforceQuota=true is set.";
  const noExists = "As in ZooKeeper 3.9, `exists` needs READ there. Earlier releases may have let it pass.";
  return [
    about("error", oversized, `a value over the limit of ${replica.maxRequestBytes} bytes`, tooLarge),
    replica.extendedTypesEnabled ? [] : about("error", ttlNodes, "a TTL", noTtl),
    replica.enforceQuota ? [] : about("warning", hardQuotas, "a hard quota", noQuota),
    about("warning", exhausted, "run out of sequence numbers", "Sequential creates there will get BadArguments."),
    security.skipAcl ? [] : about("note", unreadable, "an ACL that keeps some clients from reading", noExists),
  ].flat();
}

/** ZooKeeper accepted these ACLs, so it ran with a provider that this configuration lacks. */
function checkSchemes({ schemes }: TreeSurvey, { security }: Config): Finding[] {
  // Only loading a plug-in would tell its scheme.
  if (security.skipAcl || security.providerModules.length > 0) return [];
  const known = ["world", "ip", ...(security.digestEnabled ? ["digest"] : []), ...security.schemes];
  const remedy = "Those entries will grant nothing until that scheme is turned on, as by authProvider.N.";
  return [...schemes].flatMap(([scheme, tally]) =>
    known.includes(scheme) ? [] : about("warning", tally, `an ACL with the scheme ${scheme}, which is off`, remedy),
  );
}

function checkRoom({ usedBytes, heapBytes }: Tree, { replica, dataDir }: Config): Finding[] {
  const findings: Finding[] = [];
  for (const [what, used, limit, remedy] of [
    ["The tree takes", usedBytes, replica.maxTreeBytes, "zabra.memoryBudget or zabra.maxTreeBytes"],
    ["ACLs and sessions take", heapBytes, replica.limits.treeHeapBytes, "Node's --max-old-space-size"],
  ] as const) {
    if (used < NEARLY_FULL * limit) continue;
    const message = `${what} ${inMib(used)} of ${inMib(limit)}. At the limit, writes that add to it are refused. Raise ${remedy}.`;
    findings.push({ level: used >= limit ? "error" : "warning", message });
  }
  if (!existsSync(dataDir)) return findings;
  const { bavail, bsize } = statfsSync(dataDir);
  // One more snapshot is written before the oldest is purged.
  const needed = (replica.snapRetainCount + 1) * usedBytes + replica.preAllocBytes;
  if (bavail * bsize < needed) {
    const message = `${dataDir} has ${inMib(bavail * bsize)} free. Zabra's files need about ${inMib(needed)} beside ZooKeeper's.`;
    findings.push({ level: "warning", message });
  }
  return findings;
}
