import { join, resolve } from "node:path";
import { VERSION_FOLDER } from "../../apache/folders.ts";
import type { Config } from "../../config/config.ts";
import { writeWayBack } from "../../tools/export-to-zookeeper.ts";
import type { ServerFolders } from "../../tools/server-folders.ts";
import { takeOver } from "../../tools/takeover.ts";
import { describeHistory } from "../../tree/loaded-history.ts";
import { progress, say, saySetAside, warn } from "./output.ts";
import { configOf, type DefineFlags, refuseRunning, withFolders } from "./source.ts";

interface MigrateFlags extends DefineFlags {
  readonly dryRun?: boolean;
  readonly replace?: boolean;
  readonly toZookeeper?: string;
}

export async function migrate(file: string, flags: MigrateFlags): Promise<void> {
  const config = configOf(file, flags);
  const { toZookeeper, dryRun } = flags;
  await withFolders(config, dryRun, (folders) =>
    toZookeeper === undefined ? moveIn(folders, config, flags) : moveOut(folders, config, resolve(toZookeeper), dryRun),
  );
}

async function moveIn(folders: ServerFolders, config: Config, { dryRun, replace }: MigrateFlags): Promise<void> {
  warn(config.warnings);
  const result = await takeOver(folders, {
    ...config.takeover,
    standalone: config.standalone,
    dryRun,
    replace,
    progress,
  });
  if (result.outcome === "nothing there") {
    throw new Error(`${join(config.dataDir, VERSION_FOLDER)} holds no snapshot or log of ZooKeeper's`);
  }
  if (result.outcome !== "taken") return say("ZooKeeper's data was taken over before, and has not changed since.");
  warn(result.history.warnings);
  if (dryRun) return say(`Would take over ${describeHistory(result.history)}. Nothing was written.`);
  say(`Took over ${describeHistory(result.history)}. ZooKeeper's files are unchanged.`);
  saySetAside(result.setAside);
}

async function moveOut(folders: ServerFolders, config: Config, target: string, dryRun?: boolean): Promise<void> {
  if (dryRun) await refuseRunning(folders);
  const serverId = config.standalone ? undefined : config.replica.serverId;
  const history = await writeWayBack(folders, { target, serverId, dryRun, progress });
  warn(history.warnings);
  const what = `${describeHistory(history)} to ${join(target, VERSION_FOLDER)}`;
  if (dryRun) return say(`Would write ${what}. Nothing was written.`);
  say(`Wrote ${what}.`, `Start ZooKeeper with dataDir=${target}, and with no old logs under its dataLogDir.`);
}
