/** What the operator named: a server's configuration, one of its folders, or a single file. */
import { closeSync, existsSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { VERSION_FOLDER, zooKeeperFile } from "../../apache/folders.ts";
import { type Config, loadConfig } from "../../config/config.ts";
import type { Folder } from "../../contracts/host.ts";
import { holderOf } from "../../host/folder-lock.ts";
import { lockAndMakeFolders } from "../../host/folders.ts";
import { type DataFile, listFiles } from "../../storage/files.ts";
import { openFolders, ReadOnlyFolder } from "../../tools/open-folders.ts";
import type { ServerFolders } from "../../tools/server-folders.ts";
import { loadBackup, type OfflineTree } from "../../tools/zabra/load.ts";
import { progress, warn } from "./output.ts";

export interface DefineFlags {
  readonly D: string[];
}

export type Source =
  | { readonly kind: "server"; readonly folders: ServerFolders; readonly config?: Config }
  | { readonly kind: "ZooKeeper log" | "ZooKeeper snapshot"; readonly path: string; readonly zxid: bigint }
  | { readonly kind: "Zabra log" | "Zabra snapshot"; readonly folder: Folder; readonly name: string };

export function configOf(file: string, flags: DefineFlags): Config {
  if (statSync(file, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`${file} is a folder. Name the server's zoo.cfg, which says where all of its data is.`);
  }
  return loadConfig({ file, defines: flags.D, env: process.env });
}

export function openSource(typed: string, flags: DefineFlags): Source {
  const path = resolve(typed);
  if (!existsSync(path)) throw new Error(`${path} does not exist`);
  if (statSync(path).isDirectory()) return { kind: "server", folders: siteAround(path) };
  const name = basename(path);
  const { kind, zxid } = zooKeeperFile(path, name);
  if (kind !== "other") return { kind: `ZooKeeper ${kind}`, path, zxid };
  const start = firstBytes(path);
  if (start === "") throw new Error(`${path} is empty`);
  const folder = new ReadOnlyFolder(dirname(path));
  if (start.includes("\0\0\0\x09zabra log")) return { kind: "Zabra log", folder, name };
  // No configuration starts with a zero, as a damaged snapshot still may.
  if (start.startsWith("\0\0") || start.includes("\x0ezabra snapshot")) {
    return { kind: "Zabra snapshot", folder, name };
  }
  if (start.startsWith("ZKSN")) return { kind: "ZooKeeper snapshot", path, zxid: 0n };
  const config = configOf(path, flags);
  return { kind: "server", folders: openFolders(config, "read"), config };
}

export function openBackup(typed: string): OfflineTree {
  const source = openSource(typed, { D: [] });
  if (source.kind === "Zabra snapshot") return loadBackup(source.folder, source.name, progress);
  const hint = source.kind === "server" ? "" : " Put ZooKeeper's files in version-2, and run `zabra migrate`.";
  throw new Error(`${typed} is not a backup of Zabra's.${hint}`);
}

/** What `--log` names. */
export function openLog(typed: string): ServerFolders {
  const source = openSource(typed, { D: [] });
  if (source.kind !== "server") throw new Error("--log takes a zoo.cfg or a folder, not a single file");
  return source.folders;
}

/** The folder is a dataDir or a dataLogDir, or one of those in them that hold the files. */
function siteAround(path: string): ServerFolders {
  const holdsZabraFiles = readdirSync(path).some((name) => name.startsWith("zabra-"));
  const dir = basename(path) === VERSION_FOLDER ? dirname(path) : path;
  const own = holdsZabraFiles ? path : join(path, "zabra");
  return openFolders({ dataDir: dir, dataLogDir: dir, dataFolder: own, logFolder: own }, "read");
}

function firstBytes(path: string): string {
  const bytes = Buffer.alloc(32);
  const descriptor = openSync(path, "r");
  const length = readSync(descriptor, bytes);
  closeSync(descriptor);
  return bytes.toString("latin1", 0, length);
}

export async function refuseRunning({ dataDir, dataFolder }: ServerFolders, remedy = "Stop it first."): Promise<void> {
  for (const dir of new Set([dataDir, dirname(dataFolder.path)])) {
    const holder = await holderOf(dir);
    if (holder) throw new Error(`A server runs on ${dir}, as process ${holder}. ${remedy}`);
  }
}

/** Runs `work` while no server can start on the folders. A dry run neither locks nor makes them. */
export async function withFolders(
  config: Config,
  dryRun: boolean | undefined,
  work: (folders: ServerFolders) => Promise<void>,
): Promise<void> {
  const folders = openFolders(config, dryRun ? "read" : "write");
  if (dryRun) return work(folders);
  await refuseRunning(folders);
  const owner = [config.dataFolder, config.dataDir]
    .map((dir) => statSync(dir, { throwIfNoEntry: false }))
    .find(Boolean);
  if (process.getuid?.() === 0 && owner?.uid) {
    throw new Error(
      `Run this as user ${owner.uid}, who owns ${config.dataDir}: the server could not read root's files.`,
    );
  }
  const unlock = await lockAndMakeFolders(config, (message) => warn([message]));
  await work(folders).finally(unlock);
}

/** A segment's name says where it starts. */
export function zabraLog({ folder, name }: { folder: Folder; name: string }): DataFile {
  const file = listFiles(folder, "log").find((log) => log.name === name);
  if (!file) throw new Error(`${name} needs the name that it had in its data folder`);
  return file;
}
