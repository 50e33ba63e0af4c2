import { join, resolve } from "node:path";
import { VERSION_FOLDER } from "../../apache/folders.ts";
import { checkAlone, type Finding } from "../../config/check.ts";
import type { Config } from "../../config/config.ts";
import { differencesOf } from "../../config/differences.ts";
import { holderOf } from "../../host/folder-lock.ts";
import { isSameFolder, writeWayBack } from "../../tools/export-to-zookeeper.ts";
import { checkTree } from "../../tools/preflight.ts";
import type { ServerFolders } from "../../tools/server-folders.ts";
import { takeOver } from "../../tools/takeover.ts";
import { loadBackup } from "../../tools/zabra/load.ts";
import { describeHistory, type History } from "../../tree/loaded-history.ts";
import { checkOnThisMachine, printFindings } from "../config-check.ts";
import { progress, say, saySetAside, warn } from "./output.ts";
import { configOf, type DefineFlags, openSource, withFolders } from "./source.ts";

interface MigrateFlags extends DefineFlags {
  readonly dryRun?: boolean;
  readonly replace?: boolean;
  readonly toZookeeper?: string;
  readonly backup?: string;
}

export async function migrate(file: string, flags: MigrateFlags): Promise<void> {
  const config = configOf(file, flags);
  const { toZookeeper, backup, dryRun } = flags;
  if (toZookeeper === undefined) {
    if (backup !== undefined)
      throw new Error("--backup needs --to-zookeeper. To give it to Zabra, run `zabra restore`.");
    return withFolders(config, dryRun, (folders) => moveIn(folders, config, flags));
  }
  const target = resolve(toZookeeper);
  const leavesServerAlone = dryRun || (backup !== undefined && !isSameFolder(target, config.dataDir));
  await withFolders(config, leavesServerAlone, (folders) => moveOut(folders, config, target, flags));
}

async function moveIn(folders: ServerFolders, config: Config, { dryRun, replace }: MigrateFlags): Promise<void> {
  if (!dryRun) warn(config.warnings);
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
  if (dryRun) return preflight(config, result.history);
  warn(checkTree(result.history.tree, config).flatMap(({ level, message }) => (level === "note" ? [] : message)));
  say(`Took over ${describeHistory(result.history)}. ZooKeeper's files are unchanged.`);
  saySetAside(result.setAside);
}

/** The same checks as `zabra config check` makes, on the tree that has been read already. */
async function preflight(config: Config, history: History): Promise<void> {
  const findings = [
    ...checkAlone({ name: config.file ?? "zoo.cfg", config, idKnown: true }),
    ...checkTree(history.tree, config),
    ...differencesOf(config).map((message): Finding => ({ level: "note", message })),
  ];
  await checkOnThisMachine(config, findings).catch(({ message }: Error) => findings.push({ level: "error", message }));
  const [errors] = printFindings(findings, console.error);
  say(`Would take over ${describeHistory(history)}. Nothing was written.`);
  if (errors > 0) throw new Error("Correct the errors above before you move in.");
}

async function moveOut(folders: ServerFolders, config: Config, target: string, flags: MigrateFlags): Promise<void> {
  const serverId = config.standalone ? undefined : config.replica.serverId;
  const dryRun = flags.dryRun && ((await holderOf(config.dataDir)) ? "beside a server" : true);
  const backup = flags.backup === undefined ? undefined : readBackup(flags.backup);
  const history = await writeWayBack(folders, { target, serverId, backup, dryRun, progress });
  warn(history.warnings);
  const what = `${describeHistory(history)} to ${join(target, VERSION_FOLDER)}`;
  if (dryRun) return say(`Would write ${what}. Nothing was written.`);
  say(`Wrote ${what}.`, `Start ZooKeeper with dataDir=${target}, and with no old logs under its dataLogDir.`);
}

function readBackup(file: string): History {
  const source = openSource(file, { D: [] });
  if (source.kind !== "Zabra snapshot") throw new Error(`${file} is not a backup of Zabra's`);
  return loadBackup(source.folder, source.name, progress).history();
}
