/** What ZooKeeper's folders held when Zabra's history left them behind, so that it shows if ZooKeeper runs again. */
import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { type DataDirs, listFiles, readEpochs } from "../apache/folders.ts";
import { LogReader } from "../apache/log-reader.ts";
import { DataError } from "../base/data-errors.ts";
import { writeDurably } from "./durable.ts";

/** It lies outside Zabra's own folder, so that it outlasts the loss of that. */
const RECORD_FILE = "zabra.takeover";

/** No times are in it, so folders may be copied; and it only gets worse by gaining, so files may be deleted. */
export interface Fingerprint {
  readonly version: 1;
  readonly files: readonly string[];
  /** Logs are padded in advance, so their size says nothing. */
  readonly newestLog?: { readonly name: string; readonly end: number };
  readonly currentEpoch: number;
  readonly acceptedEpoch: number;
  readonly isFenced?: true;
}

/** Undefined if ZooKeeper has left no data. */
export function fingerprintOf(dirs: DataDirs): Fingerprint | undefined {
  const { snapshots, logs } = listFiles(dirs);
  const files = [...snapshots, ...logs].map(({ path }) => basename(path));
  if (files.length === 0) return undefined;
  const path = logs.at(-1)?.path;
  const newestLog = path === undefined ? undefined : { name: basename(path), end: new LogReader(path).usedBytes() };
  return { version: 1, files, newestLog, ...readEpochs(dirs.dataDir) };
}

/** What shows that ZooKeeper has written since, if anything. */
export function whatIsNew(now: Fingerprint, before: Fingerprint): string | undefined {
  const known = new Set(before.files);
  const added = now.files.findLast((name) => !known.has(name));
  if (added) return `${added} is new`;
  const log = now.newestLog;
  if (log && log.name === before.newestLog?.name && log.end !== before.newestLog.end) return `${log.name} has changed`;
  if (before.isFenced && !now.isFenced) return "the fence in currentEpoch has been lifted";
  const hasRisen = now.currentEpoch > before.currentEpoch || now.acceptedEpoch > before.acceptedEpoch;
  return hasRisen ? "its epoch has risen" : undefined;
}

export function readRecord({ dataDir }: DataDirs): Fingerprint | undefined {
  const path = join(dataDir, RECORD_FILE);
  if (!existsSync(path)) return undefined;
  const text = readFileSync(path, "utf8");
  try {
    const record: Fingerprint = JSON.parse(text);
    if (record.version === 1 && Array.isArray(record.files)) return record;
  } catch {}
  throw new DataError(
    `${path} is damaged, so Zabra cannot tell whether ZooKeeper has run since the takeover. If it has not, move the ` +
      "version-2 folders away. If it has, run `zabra migrate --replace`.",
  );
}

export async function writeRecord({ dataDir }: DataDirs, fingerprint: Fingerprint | undefined): Promise<void> {
  if (fingerprint) await writeDurably(join(dataDir, RECORD_FILE), `${JSON.stringify(fingerprint)}\n`);
}
