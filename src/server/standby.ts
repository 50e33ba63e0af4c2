/** Puts a standby or a trial on Node: which of Zabra's files it may use, ZooKeeper's files, and ZooKeeper's ports. */
import { accessSync, constants, existsSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { epochFile, listFiles, readEpochs, VERSION_FOLDER } from "../apache/folders.ts";
import { readLogTail } from "../apache/log-tail.ts";
import { DataError } from "../base/data-errors.ts";
import type { Config } from "../config/config.ts";
import type { Log, Network } from "../contracts/host.ts";
import type { ReplicationParts } from "../contracts/replication.ts";
import type { Guard } from "../host/guard.ts";
import { Standby, type ZooKeeperFiles } from "../replica/standby.ts";
import type { Database } from "../state/database.ts";
import { copyMarkIn, countDifferences, isMarkedAsCopy, removeCopyMark } from "../tools/copy-mark.ts";
import { writeDurably } from "../tools/durable.ts";
import { fence, liftFence } from "../tools/fence.ts";
import { openFolders } from "../tools/open-folders.ts";
import { isUnused } from "../tools/takeover.ts";
import { fingerprintOf, readRecord, whatIsNew, writeRecord } from "../tools/takeover-record.ts";
import { hasZabraFiles } from "../tools/zabra/found.ts";

export type Beside = "standby" | "trial";

/** The folders are locked. Returns false if the move is over for this server, which then starts as any other does. */
export async function prepareCopy(config: Config, beside: Beside, log: Log): Promise<boolean> {
  const { dataFolder, logFolder } = config;
  if (config.standalone) {
    throw new DataError(`--${beside} needs an ensemble, since a standalone ZooKeeper takes no learners`);
  }
  if (!isMarkedAsCopy(dataFolder)) {
    const folders = openFolders(config, "read");
    const hasFiles = hasZabraFiles(folders);
    if (beside === "standby" && isTakenOver(config, hasFiles)) return false;
    if (hasFiles && (beside === "trial" || !isUnused(folders, false))) {
      const places = [...new Set([dataFolder, logFolder])].join(" and ");
      const remedy =
        beside === "trial" ? "Give the trial a dataDir of its own" : `To copy ZooKeeper's, move ${places} away`;
      throw new DataError(`${dataFolder} holds a history of Zabra's own. ${remedy}.`);
    }
  }
  if (beside === "standby") checkZooKeeperFolders(config);
  if (!isMarkedAsCopy(dataFolder)) await writeDurably(copyMarkIn(dataFolder), "");
  if (config.replica.linearizableReads) log.warn("zabra.linearizableReads cannot be kept to while ZooKeeper leads");
  return true;
}

function isTakenOver(config: Config, hasFiles: boolean): boolean {
  const [fingerprint, record] = [fingerprintOf(config), readRecord(config)];
  return fingerprint ? record !== undefined && !whatIsNew(fingerprint, record) : hasFiles;
}

/** A fence in the wrong folder would stop nothing, and the log of the wrong folder would vouch for nothing. */
function checkZooKeeperFolders(config: Config): void {
  const needed = [epochFile(config.dataDir, "currentEpoch"), join(config.dataLogDir, VERSION_FOLDER)];
  const missing = needed.find((path) => !existsSync(path));
  if (missing)
    throw new DataError(
      `${missing} is missing. A standby needs the dataDir and dataLogDir that this machine's ZooKeeper runs with. ` +
        "Where there is no ZooKeeper, use --trial, or no flag for a new server of an ensemble that has moved.",
    );
  // What taking charge needs must fail now, and not once ZooKeeper has lost its quorum.
  readEpochs(config.dataDir);
  accessSync(join(config.dataDir, VERSION_FOLDER), constants.W_OK);
  const newestLog = listFiles(config).logs.at(-1);
  if (newestLog) accessSync(newestLog.path, constants.R_OK);
}

export interface StandbyHost {
  readonly config: Config;
  readonly beside: Beside;
  readonly guard: Guard;
  readonly network: Network;
  /** The folders must stay locked until this work is done. */
  readonly track: (work: Promise<void>) => void;
}

export function newStandby(parts: ReplicationParts, database: Database, host: StandbyHost): Standby {
  const { config, guard, network } = host;
  const { dataDir, dataFolder } = config;
  const perform = (work: () => Promise<unknown>, done: () => void): void =>
    host.track(work().then(guard.wrap<unknown>(done), (error) => guard.fail(error)));
  let isOwnFence = false;
  let noting = Promise.resolve();
  const files: ZooKeeperFiles = {
    fence: (done) =>
      perform(async () => {
        isOwnFence = await fence(dataDir);
      }, done),
    liftFence: (done) => perform(async () => isOwnFence && liftFence(dataDir), done),
    readTail: (copied, maxBytes) => readLogTail(config, copied, maxBytes),
    leaveBehind: (done) =>
      perform(async () => {
        await writeRecord(config, fingerprintOf(config));
        // A late note would bring the mark back.
        await noting;
        await removeCopyMark(dataFolder);
      }, done),
  };
  const differences = {
    count: countDifferences(dataFolder),
    add(how: string): void {
      differences.count++;
      const line = `${new Date().toISOString()} ${how}\n`;
      noting = noting.then(() => appendFile(copyMarkIn(dataFolder), line));
      host.track(noting.catch((error) => guard.fail(error)));
    },
  };
  return new Standby(parts, database, {
    files: host.beside === "standby" ? files : undefined,
    network,
    differences,
    maxTreeBytes: config.replica.maxTreeBytes,
    emulate353TTLNodes: config.takeover.emulate353TTLNodes,
  });
}
