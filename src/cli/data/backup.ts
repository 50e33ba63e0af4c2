import { createReadStream, existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { publish, writeSynced } from "../../tools/durable.ts";
import { ReadOnlyFolder } from "../../tools/open-folders.ts";
import { loadBackup } from "../../tools/zabra/load.ts";
import { describeHistory } from "../../tree/loaded-history.ts";
import { type AdminFlags, commandUrl, requestCommand } from "../admin/request.ts";
import { say, warn } from "./output.ts";

interface BackupFlags extends AdminFlags {
  readonly replace?: boolean;
  readonly keep?: number;
  readonly metricsFile?: string;
}

/** The names that `--keep` gives, and the only ones that it deletes. They sort by time. */
const KEPT_NAME = /^zabra-\d{8}T\d{9}Z\.backup$/;
const METRIC = "zabra_backup_last_success_timestamp_seconds";

export async function backup(target: string, flags: BackupFlags): Promise<void> {
  const { keep, metricsFile } = flags;
  if (metricsFile !== undefined) requireFolder(dirname(resolve(metricsFile)));
  if (keep !== undefined && target === "-") throw new Error("--keep needs a folder, not standard output");
  if (keep !== undefined) await saveInFolder(resolve(target), keep, flags);
  else if (target === "-") await sendToOutput(flags);
  else await saveAs(resolve(target), flags);
  if (metricsFile !== undefined) await recordSuccess(metricsFile);
}

function requireFolder(path: string): void {
  if (!existsSync(path)) throw new Error(`${path} does not exist`);
  if (!statSync(path).isDirectory()) throw new Error(`${path} is not a folder`);
}

async function saveAs(path: string, flags: BackupFlags): Promise<void> {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`${path} is a folder. Name a file, or add --keep <count>.`);
  }
  if (existsSync(path) && !flags.replace) throw new Error(`${path} exists. Name a new file, or add --replace.`);
  requireFolder(dirname(path));
  say(`Saved ${await fetchFromAny(path, flags)} in ${path}.`);
}

async function saveInFolder(folder: string, keep: number, flags: BackupFlags): Promise<void> {
  requireFolder(folder);
  const name = `zabra-${new Date().toISOString().replace(/[-:.]/g, "")}.backup`;
  await saveAs(join(folder, name), flags);
  // The new one stays even if the clock has gone back.
  const earlier = readdirSync(folder).filter((other) => KEPT_NAME.test(other) && other !== name);
  earlier.sort().reverse();
  for (const old of earlier.slice(keep - 1)) {
    rmSync(join(folder, old));
    say(`Deleted ${join(folder, old)}.`);
  }
}

/** It goes by way of a file, so that the reader gets a sound backup or nothing. */
async function sendToOutput(flags: BackupFlags): Promise<void> {
  if (process.stdout.isTTY) throw new Error("A backup is binary. Send standard output to a file or a pipe.");
  const folder = await mkdtemp(join(tmpdir(), "zabra-backup-"));
  try {
    const summary = await fetchFromAny(join(folder, "backup"), flags);
    await pipeline(createReadStream(join(folder, "backup")), process.stdout);
    console.error(`Wrote ${summary}.`);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Asks the servers in turn, and returns a description of the first sound backup. */
async function fetchFromAny(path: string, flags: BackupFlags): Promise<string> {
  const urls = flags.admin
    .replace(/[,\s]+$/, "")
    .split(",")
    .map((admin) => commandUrl(admin, "snapshot"));
  for (const url of urls.slice(0, -1)) {
    try {
      return await fetchFrom(url, path, flags);
    } catch (error) {
      warn([(error as Error).message]);
    }
  }
  return fetchFrom(urls[urls.length - 1], path, flags);
}

/** The file gets its name only once it has been read back whole. */
async function fetchFrom(url: URL, path: string, flags: AdminFlags): Promise<string> {
  const response = await requestCommand("GET", url, flags);
  const partial = `${path}.${process.pid}.partial`;
  try {
    await writeSynced(partial, response);
    const history = loadBackup(new ReadOnlyFolder(dirname(path)), basename(partial)).history();
    await publish(partial, path);
    return describeHistory(history);
  } catch (cause) {
    throw new Error(`No backup was made from ${url.origin}: ${(cause as Error).message}`, { cause });
  } finally {
    response.destroy();
    rmSync(partial, { force: true });
  }
}

/** In Prometheus's text format. The rename keeps a collector from reading half a file. */
async function recordSuccess(file: string): Promise<void> {
  const lines = [
    `# HELP ${METRIC} When zabra backup last succeeded.`,
    `# TYPE ${METRIC} gauge`,
    `${METRIC} ${Math.floor(Date.now() / 1000)}`,
  ];
  const partial = `${file}.${process.pid}.partial`;
  await writeFile(partial, `${lines.join("\n")}\n`);
  await rename(partial, file);
}
