/** The `version-2` folders: which snapshots, logs and epochs they hold. */
import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { DataError } from "../base/data-errors.ts";

export const VERSION_FOLDER = "version-2";

/** As zoo.cfg names them. They may be the same. */
export interface DataDirs {
  readonly dataDir: string;
  readonly dataLogDir: string;
}

export interface NamedFile {
  readonly path: string;
  /** A snapshot holds everything up to it. A log starts with it. */
  readonly zxid: bigint;
}

export interface ZooKeeperFiles {
  /** Oldest first, as are the logs. */
  readonly snapshots: readonly NamedFile[];
  readonly logs: readonly NamedFile[];
}

const SNAPSHOT_NAME = /^snapshot\.([0-9a-f]{1,16})(\.gz|\.snappy)?$/;
const LOG_NAME = /^log\.([0-9a-f]{1,16})$/;

export function zooKeeperFile(path: string, name: string): NamedFile & { kind: "snapshot" | "log" | "other" } {
  const zxid = (SNAPSHOT_NAME.exec(name) ?? LOG_NAME.exec(name))?.[1];
  if (!zxid) return { path, zxid: 0n, kind: "other" };
  return { path, zxid: BigInt.asIntN(64, BigInt(`0x${zxid}`)), kind: name.startsWith("log") ? "log" : "snapshot" };
}

function filesIn(dir: string): ZooKeeperFiles {
  const folder = join(dir, VERSION_FOLDER);
  const files = (existsSync(folder) ? readdirSync(folder) : []).map((name) => zooKeeperFile(join(folder, name), name));
  files.sort((a, b) => Number(a.zxid - b.zxid));
  return {
    snapshots: files.filter(({ kind }) => kind === "snapshot"),
    logs: files.filter(({ kind }) => kind === "log"),
  };
}

export function listFiles({ dataDir, dataLogDir }: DataDirs): ZooKeeperFiles {
  const [data, log] = [filesIn(dataDir), filesIn(dataLogDir)];
  const [stray] = [...data.logs, ...log.snapshots];
  const real = (dir: string) => (existsSync(dir) ? realpathSync(dir) : dir);
  if (stray && real(dataDir) !== real(dataLogDir)) {
    throw new DataError(
      `${stray.path} lies in the wrong folder: snapshots belong under dataDir (${dataDir}) and logs under ` +
        `dataLogDir (${dataLogDir}). Use the two settings that ZooKeeper ran with.`,
    );
  }
  return { snapshots: data.snapshots, logs: log.logs };
}

/** The logs that may hold a transaction after `zxid`. */
export function logsAfter(logs: readonly NamedFile[], zxid: bigint): readonly NamedFile[] {
  const first = logs.findLastIndex((log) => log.zxid <= zxid + 1n);
  return logs.slice(Math.max(0, first));
}

export interface Epochs {
  readonly currentEpoch: number;
  readonly acceptedEpoch: number;
  /** Whether `currentEpoch` is a fence, on which ZooKeeper cannot start. */
  readonly isFenced?: true;
}

/** ZooKeeper quotes the line when it fails to read a number in it. */
export const FENCE_TEXT = "Zabra has taken over, so ZooKeeper must not start here. The epoch was ";

export function epochFile(dataDir: string, name: "currentEpoch" | "acceptedEpoch"): string {
  return join(dataDir, VERSION_FOLDER, name);
}

/** A standalone server keeps no epoch files, and then both are 0. */
export function readEpochs(dataDir: string): Epochs {
  const [current, accepted] = [epochFile(dataDir, "currentEpoch"), epochFile(dataDir, "acceptedEpoch")];
  const textOf = (path: string): string => (existsSync(path) ? readFileSync(path, "utf8").trim() : "0");
  const parse = (path: string, text: string): number => {
    if (/^\d{1,10}$/.test(text) && Number(text) < 2 ** 31) return Number(text);
    throw new DataError(`${path} is damaged: it should hold an epoch as a decimal number`);
  };
  const text = textOf(current);
  const currentEpoch = parse(current, text.replace(FENCE_TEXT, ""));
  const epochs = { currentEpoch, acceptedEpoch: parse(accepted, textOf(accepted)) };
  return text.startsWith(FENCE_TEXT) ? { ...epochs, isFenced: true } : epochs;
}
