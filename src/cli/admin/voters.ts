/** Finds out whether servers agree on who votes. Where they do not, two quorums need not overlap. */
import { connect } from "../../client/index.ts";
import { askWord } from "../../client/srvr.ts";
import { type Address, type Membership, votersOf } from "../../contracts/membership.ts";
import { formatAddress, parseMembership } from "../../contracts/membership-text.ts";
import type { securityOptions } from "../security-flags.ts";

export type Security = Awaited<ReturnType<typeof securityOptions>>;

const PATIENCE_MS = 2000;
const MAX_CONF_LENGTH = 1024 * 1024;

export async function readConfigNode(address: Address, security: Security): Promise<string> {
  const zk = await connect(formatAddress(address), { ...security, connectTimeout: PATIENCE_MS });
  try {
    const { data } = await zk.getData("/zookeeper/config", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return data.toString();
  } finally {
    await zk.close();
  }
}

/** The voters as one server sees them. Where `conf` is not in its whitelist, asking takes a session. */
export async function askVoters(address: Address, security: Security): Promise<string> {
  const conf = await askWord(address, security.tls, "conf", MAX_CONF_LENGTH);
  const [, listed] = conf.split(/^membership: *$/m);
  return describeVoters(parseMembership(listed ?? (await readConfigNode(address, security))));
}

/** Addresses are left out, since each server may rightly know another by a name of its own. */
function describeVoters(membership: Membership): string {
  const { groups, weights } = membership;
  const ids = votersOf(membership).map(({ id }) => id);
  if (groups.size === 0) return ids.join(", ");
  const weighed = (id: number): string =>
    (weights.get(id) ?? 1) === 1 ? `${id}` : `${id} (weight ${weights.get(id)})`;
  const lists = [...groups.values()].map(
    (group) =>
      `[${group
        .toSorted((a, b) => a - b)
        .map(weighed)
        .join(", ")}]`,
  );
  return lists.sort().join(" ");
}

/** Lines that say who counts which voters, or none if all agree. An empty text stands for a standalone server. */
export function disagreement(views: readonly { readonly server: string; readonly voters?: string }[]): string[] {
  const opinions = [...new Set(views.flatMap(({ voters }) => voters ?? []))];
  if (opinions.length < 2) return [];
  return [
    "The servers disagree on who votes, so two leaders could be elected. Give them all the same server lines.",
    ...opinions.map((opinion) => {
      const holders = views.filter(({ voters }) => voters === opinion).map(({ server }) => server);
      return `  ${opinion ? `voters ${opinion}` : "standalone"}: ${holders.join(", ")}`;
    }),
  ];
}
