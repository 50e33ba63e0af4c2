/** Writes a folder on which Apache ZooKeeper starts with Zabra's tree. */
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { VERSION_FOLDER } from "../apache/folders.ts";
import { snapshotChunks } from "../apache/snapshot-writer.ts";
import { DataError } from "../base/data-errors.ts";
import { epochOf } from "../protocol/zxid.ts";
import { imagesOf } from "../tree/images.ts";
import type { History, Progress } from "../tree/loaded-history.ts";
import { Kind } from "../tree/nodes.ts";
import { publish, syncFolder, writeDurably, writeSynced } from "./durable.ts";
import type { ServerFolders } from "./server-folders.ts";
import { loadZabra } from "./zabra/load.ts";

export interface WayBackOptions {
  /** ZooKeeper's dataDir. It may be Zabra's. */
  readonly target: string;
  /** For `myid`, which a standalone server does without. */
  readonly serverId?: number;
  readonly dryRun?: boolean;
  readonly progress?: Progress;
}

export async function writeWayBack(folders: ServerFolders, options: WayBackOptions): Promise<History> {
  const { target, serverId, dryRun, progress } = options;
  // Old logs beside a new snapshot would let ZooKeeper send its followers a history with a hole in it.
  for (const dir of isSameFolder(target, folders.dataDir) ? [target, folders.dataLogDir] : [target]) {
    const folder = join(dir, VERSION_FOLDER);
    if (!existsSync(folder) || readdirSync(folder).length === 0) continue;
    throw new DataError(`${folder} is not empty. Move it away, or name another folder.`);
  }
  const { history, damage } = await loadZabra(folders, progress);
  if (damage) throw new DataError(`${damage.message}. Use another server's data, or run \`zabra recover\` first.`);
  const { tree, zxid, acceptedEpoch } = history;
  if (zxid === 0n) throw new DataError(`${folders.dataFolder.path} holds no data of Zabra's`);

  if (!dryRun) {
    const staging = join(target, `${VERSION_FOLDER}.tmp`);
    rmSync(staging, { recursive: true, force: true });
    mkdirSync(staging, { recursive: true });
    await writeSynced(join(staging, `snapshot.${zxid.toString(16)}`), snapshotChunks(tree, progress));
    await writeSynced(join(staging, "currentEpoch"), String(epochOf(zxid)));
    await writeSynced(join(staging, "acceptedEpoch"), String(acceptedEpoch));
    await syncFolder(staging);
    const myid = join(target, "myid");
    if (serverId !== undefined && !existsSync(myid)) await writeDurably(myid, `${serverId}\n`);
    rmSync(join(target, VERSION_FOLDER), { recursive: true, force: true });
    await publish(staging, join(target, VERSION_FOLDER));
    await syncFolder(dirname(target));
  }
  return { ...history, warnings: [...history.warnings, ...ttlWarning(history)] };
}

function isSameFolder(path: string, other: string): boolean {
  const [a, b] = [path, other].map((dir) => statSync(dir, { throwIfNoEntry: false, bigint: true }));
  return a?.ino === b?.ino && a?.dev === b?.dev;
}

function ttlWarning({ tree }: History): string[] {
  for (const { kind, path } of tree.expirableCount > 0 ? imagesOf(tree) : []) {
    if (kind !== Kind.ttl) continue;
    return [`Start ZooKeeper with -Dzookeeper.extendedTypesEnabled=true, or it deletes TTL nodes such as ${path}.`];
  }
  return [];
}
