/** How far a move from ZooKeeper has come, by what the servers' client ports tell. */
import type { ServerState } from "../../client/srvr.ts";

export type Row = ServerState & { readonly name: string };

const isZabra = ({ version, problem }: Row): boolean =>
  version?.includes("zabra") ?? problem?.startsWith("Not serving") ?? false;
const isZooKeeper = (row: Row): boolean => !isZabra(row) && (row.version !== undefined || row.role === "not serving");
const names = (rows: readonly Row[]): string => rows.map(({ name }) => name).join(", ");

export function zooKeeperLeader<T extends Row>(rows: readonly T[]): T | undefined {
  return rows.find((row) => isZooKeeper(row) && row.role === "leader");
}

/** `observers` is how many ZooKeeper's leader has, if it tells. There are no lines unless a move is under way. */
export function describeMove(all: readonly Row[], observers: number | undefined): string[] {
  const rows = all.filter(({ standby }) => standby?.kind !== "trial");
  const [zabras, zooKeepers] = [rows.filter(isZabra), rows.filter(isZooKeeper)];
  const copies =
    observers === undefined ? undefined : observers - zooKeepers.filter(({ role }) => role === "observer").length;
  const warnings = all.flatMap(({ name, standby }) =>
    standby?.differences
      ? `${name}: its tree has differed from ZooKeeper's ${standby.differences} time(s). See its log.`
      : [],
  );
  const leader = zooKeeperLeader(rows);
  if (zooKeepers.length === 0 || (zabras.length === 0 && !copies)) return warnings;
  const progress = `Moving to Zabra: ${zabras.length} of ${rows.length} servers have changed over`;
  if (zabras.some(({ role }) => role === "leader" || role === "follower")) {
    return [...warnings, `${progress}, and Zabra is in charge.`, `Next: stop ZooKeeper on ${names(zooKeepers)}.`];
  }
  if (!leader) {
    const next = `Next: if this lasts, read the logs of the standbys, or stop ZooKeeper on ${names(zooKeepers)} too.`;
    return [...warnings, `${progress}, and nobody is in charge.`, next];
  }
  const inStep = copies === undefined ? "" : ` Standbys and trials in step: ${copies}.`;
  const followers = zooKeepers.filter(({ role }) => role === "follower");
  // A leader that has lost its quorum keeps its clients waiting, whereas a follower without a leader lets them go at once.
  const hasSpareVoter = followers.length > (followers.length + 1 + zabras.length) / 2;
  const next =
    copies !== undefined && copies < rows.length
      ? "start `zabra server --standby` beside each ZooKeeper, and wait until it logs `Standing by`"
      : `if every standby has logged \`Standing by\`, stop ZooKeeper on ${(hasSpareVoter ? followers[0] : leader).name}`;
  return [...warnings, `${progress}, and ZooKeeper is in charge.${inStep}`, `Next: ${next}.`];
}
