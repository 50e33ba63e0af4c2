/** Finds the files that an undo reads, and the point in them that the operator means. */
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { InvalidArgumentError } from "commander";
import { pageRequest } from "../../../client/feed-source.ts";
import type { Client } from "../../../client/index.ts";
import { askWord } from "../../../client/srvr.ts";
import { Extension, FROM_NOW, UNKNOWN_EPOCH } from "../../../protocol/extensions.ts";
import { epochOf, hex } from "../../../protocol/zxid.ts";
import { type DeleteBurst, findBursts } from "../../../tools/delete-bursts.ts";
import { openFolders } from "../../../tools/open-folders.ts";
import { aftermathOf, describeReach, transactionsAfter, treeAt, zxidAt } from "../../../tools/past.ts";
import type { ServerFolders } from "../../../tools/server-folders.ts";
import type { OfflineTree } from "../../../tools/zabra/load.ts";
import type { Point } from "../../../tree/logged-changes.ts";
import { progress, warn } from "../../data/output.ts";
import { openBackup, openLog } from "../../data/source.ts";
import { type SecurityFlags, securityOptions } from "../../security-flags.ts";
import type { Past } from "./planner.ts";

export interface HistoryFlags extends SecurityFlags {
  readonly to?: Point;
  readonly log?: string;
  readonly backup?: string;
}

export interface FoundPast extends Past {
  readonly zxid: bigint;
  /** Of the last write before the point, where that is known. */
  readonly time?: number;
  /** Without `--to`: the deletes that were taken for the mistake, and larger ones that were not. */
  readonly mistake?: DeleteBurst;
  readonly larger?: readonly DeleteBurst[];
}

export async function findPast(zk: Client, top: string, flags: HistoryFlags): Promise<FoundPast> {
  if (flags.backup !== undefined && flags.log === undefined) {
    if (flags.to) throw new InvalidArgumentError("With --backup, --to needs --log: a backup alone holds one moment.");
    const { tree, zxid } = openBackup(flags.backup);
    warn([
      "Without --log, a deleted node's sequence counter is known only as of the backup, and may have been higher.",
    ]);
    return { tree, zxid, counters: new Map() };
  }
  const folders = flags.log === undefined ? await serverFolders(zk, flags) : openLog(flags.log);
  const present = await presentOf(zk);
  const found = flags.to ? { zxid: zxidAt(folders, flags.to) } : findMistake(folders, top);
  const machine = treeAt(
    folders,
    found.zxid,
    flags.backup === undefined ? undefined : openBackup(flags.backup),
    progress,
  );
  return { ...found, tree: machine.tree, time: machine.time, counters: countersSince(machine, folders, present) };
}

function findMistake(folders: ServerFolders, top: string): Pick<FoundPast, "zxid" | "mistake" | "larger"> {
  const { likeliest: mistake, largest } = findBursts(transactionsAfter(folders, -1n), top);
  if (mistake) return { zxid: mistake.before, mistake, larger: largest.filter((one) => one.deleted > mistake.deleted) };
  throw new Error(
    `The log has no delete at or below ${top}. To undo other writes, give --to. ${describeReach(folders)}`,
  );
}

interface Present {
  readonly position: bigint;
  readonly epochId: bigint;
}

async function presentOf(zk: Client): Promise<Present> {
  if (!zk.extensions.includes(Extension.changes)) {
    throw new Error("This server is not Zabra, so Zabra's log is not its history. Use --backup alone.");
  }
  return zk.retry(() => zk.read(pageRequest(zk.chroot, "/", FROM_NOW, 0), { consistency: "linearizable" }));
}

/** The log must be this ensemble's, and current, or the plan would be another tree's and miss later counters. */
function countersSince(machine: OfflineTree, folders: ServerFolders, { position, epochId }: Present): Past["counters"] {
  const { counters, epochs, lastZxid } = aftermathOf(machine, folders);
  const where = folders.logFolder.path;
  const isSame = epochs.some(({ epoch, id }) => epoch === epochOf(position) && id === epochId);
  if (!isSame && epochId !== UNKNOWN_EPOCH) {
    throw new Error(
      `The log in ${where} is another ensemble's, or that of a server which has missed an election. ` +
        "Check --server, and give --log the files of one of its servers that is serving.",
    );
  }
  if (lastZxid < position) {
    warn([
      `The log in ${where} ends at ${hex(lastZxid)}, before ${hex(position)}. Sequence counters may have been higher.`,
    ]);
  }
  return counters;
}

/** A server that answers `conf` names its folders, which serve if they are on this machine. */
async function serverFolders(zk: Client, flags: SecurityFlags): Promise<ServerFolders> {
  const address = zk.link.connection?.server;
  const { tls } = await securityOptions(flags);
  const answer = address ? await askWord(address, tls, "conf").catch(() => "") : "";
  const [dataFolder, logFolder] = ["dataDir", "dataLogDir"].map(
    (key) => new RegExp(`^${key}=(.+)`, "m").exec(answer)?.[1],
  );
  if (dataFolder && logFolder && existsSync(logFolder)) {
    return openFolders({ dataDir: dirname(dataFolder), dataLogDir: dirname(logFolder), dataFolder, logFolder }, "read");
  }
  throw new InvalidArgumentError(
    "The old values are in a server's files. Run this on a server's machine, as its user, with --log <zoo.cfg>. " +
      "Or give --backup <file>.",
  );
}
