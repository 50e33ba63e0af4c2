/** What is left in a server's folders, and what going on from it would give up. */

import { DataError } from "../base/data-errors.ts";
import { epochOf, hex } from "../protocol/zxid.ts";
import { catchDamage } from "../storage/files.ts";
import { describeHistory, type History } from "../tree/loaded-history.ts";
import type { ServerFolders } from "./server-folders.ts";
import { loadZabra } from "./zabra/load.ts";
import { batchesIn, currentFiles } from "./zabra/log.ts";

export interface Salvage {
  readonly history: History;
  /** Sentences for the operator. */
  readonly findings: readonly string[];
}

export async function salvage(folders: ServerFolders): Promise<Salvage> {
  const { history, damage, found, machine } = await loadZabra(folders);
  if (history.zxid === 0n) {
    const cause = damage
      ? `${damage.message}, and nothing before that is left`
      : `${folders.dataFolder.path} holds no data`;
    throw new DataError(`${cause}. Recover another server, or restore a backup.`);
  }
  const when = machine.time === undefined ? "" : `, last written at ${new Date(machine.time).toISOString()}`;
  const findings = [...history.warnings];
  if (damage) findings.push(`${damage.message}.`);
  findings.push(`This server has ${describeHistory(history)}${when}.`);

  const reach = furthestZxid(folders, [history.zxid, found.state.committed, found.state.newestSegment]);
  if (found.damage) {
    const extent = reach > history.zxid ? ` The files show that it went on to at least ${hex(reach)}.` : "";
    findings.push(`LOST: whatever this server had logged after ${hex(history.zxid)}, acknowledged or not.${extent}`);
  }
  const acceptedEpoch = Math.max(history.acceptedEpoch, epochOf(reach));
  return { history: { ...history, acceptedEpoch }, findings };
}

function furthestZxid(folders: ServerFolders, known: bigint[]): bigint {
  const { snapshots, logs } = currentFiles(folders);
  let last = 0n;
  catchDamage(() => {
    for (const batch of batchesIn(folders.logFolder, logs.slice(-1))) last = batch.last;
  });
  const named = [...snapshots, ...logs].map(({ zxid }) => zxid);
  return [last, ...known, ...named].sort((a, b) => Number(b - a))[0];
}
