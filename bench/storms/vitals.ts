/** What is read off the servers while a load runs. Linux only. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ServerProcess } from "../../test/support/server-process.ts";
import { epochOf } from "../contenders.ts";

const PROBE = new URL("turn-probe.js", import.meta.url).href;
const turnLog = (server: ServerProcess): string => join(server.home, "turns");

/** Has a Zabra server record its turns, from its next start on. */
export function probeTurns(server: ServerProcess): void {
  server.runtimeFlags = [...(server.runtimeFlags ?? []), "--import", PROBE];
  server.env.TURN_LOG = turnLog(server);
}

/** The most CPU time that a main thread has spent in one turn since that `Date.now()`, if any is known. */
export function longestTurnMs(servers: ServerProcess[], since: number): number | undefined {
  const turns = servers
    .map(turnLog)
    .flatMap((file) => (existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : []))
    .map((line) => line.split(" ").map(Number))
    .filter(([time]) => time >= since);
  return turns.length > 0 ? turns.reduce((longest, [, ms]) => Math.max(longest, ms), 0) : undefined;
}

/** The highest epoch in which one of them serves, or -1. */
export async function highestEpoch(servers: ServerProcess[]): Promise<number> {
  return Math.max(...(await Promise.all(servers.map(epochOf))));
}

/** How often a Zabra leader has named its successor. Each follower that was there logs it. */
export function handovers(servers: ServerProcess[]): number {
  return servers.reduce((sum, leader) => {
    const heard = servers.map((server) => server.log().split(`because server ${leader.id} handed over`).length - 1);
    return sum + Math.max(...heard);
  }, 0);
}

/** How often a Zabra server has stopped leading, for whatever reason. */
export function abdications(servers: ServerProcess[]): number {
  return servers.reduce((sum, server) => sum + server.log().split("No longer leading").length - 1, 0);
}

/** It is 0 for a process that is gone. */
export function peakMiB(server: ServerProcess): number {
  try {
    return server.running ? server.peakResidentBytes() / 2 ** 20 || 0 : 0;
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code ?? "")) return 0;
    throw error;
  }
}
