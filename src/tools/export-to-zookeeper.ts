/** Writes a folder on which Apache ZooKeeper starts with Zabra's tree. */
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { VERSION_FOLDER } from "../apache/folders.ts";
import { snapshotChunks } from "../apache/snapshot-writer.ts";
import { DataError } from "../base/data-errors.ts";
import { DEFAULT_MAX_REQUEST_BYTES } from "../protocol/codes.ts";
import { derivedPassword } from "../protocol/derived-password.ts";
import { epochOf, zxidOf } from "../protocol/zxid.ts";
import { isClosing } from "../tree/closing-sessions.ts";
import type { History, Progress } from "../tree/loaded-history.ts";
import { Field } from "../tree/nodes.ts";
import type { Session, Tree } from "../tree/tree.ts";
import { isMarkedAsCopy } from "./copy-mark.ts";
import { publish, syncFolder, writeDurably, writeSynced } from "./durable.ts";
import { EPOCH_LEAP } from "./new-history.ts";
import type { ServerFolders } from "./server-folders.ts";
import { surveyTree } from "./tree-survey.ts";
import { loadZabra } from "./zabra/load.ts";

export interface WayBackOptions {
  /** ZooKeeper's dataDir. It may be Zabra's. */
  readonly target: string;
  /** For `myid`, which a standalone server does without. */
  readonly serverId?: number;
  /** It is written in place of what the folders hold. */
  readonly backup?: History;
  /** "beside a server" is for folders that are being written to. */
  readonly dryRun?: boolean | "beside a server";
  readonly progress?: Progress;
}

/** The tree that it returns is as ZooKeeper will have it, and is fit only to be described. */
export async function writeWayBack(folders: ServerFolders, options: WayBackOptions): Promise<History> {
  const { target, serverId, backup, dryRun, progress } = options;
  if (!backup && isMarkedAsCopy(folders.dataFolder.path)) {
    throw new DataError(
      `Zabra never took charge on this server, so ${folders.dataFolder.path} may lack writes that ZooKeeper has. ` +
        "Start ZooKeeper here on its own version-2 folders, and put those back if you have moved them.",
    );
  }
  const isLive = dryRun === "beside a server";
  const warnings: string[] = [];
  // Old logs beside a new snapshot would let ZooKeeper send its followers a history with a hole in it.
  for (const dir of new Set(isSameFolder(target, folders.dataDir) ? [target, folders.dataLogDir] : [target])) {
    const folder = join(dir, VERSION_FOLDER);
    if (!existsSync(folder) || readdirSync(folder).length === 0) continue;
    if (!isLive) throw new DataError(`${folder} is not empty. Move it away, or name another folder.`);
    warnings.push(`${folder} is not empty. Move it away once the server has stopped.`);
  }
  const history = backup ? inLaterEpoch(backup) : await loadOwn(folders, isLive, progress);
  const { tree, zxid, acceptedEpoch } = history;
  warnings.push(...history.warnings, ...neededOptions(tree), ...sessionWarning(tree, backup !== undefined));
  // The clients of these could believe in locks that the tree does not have.
  disown(tree, ({ password }) => backup !== undefined || isClosing(password));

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
  return { ...history, warnings };
}

export function isSameFolder(path: string, other: string): boolean {
  const [a, b] = [path, other].map((dir) => statSync(dir, { throwIfNoEntry: false, bigint: true }));
  return a?.ino === b?.ino && a?.dev === b?.dev;
}

async function loadOwn(folders: ServerFolders, isLive: boolean, progress?: Progress): Promise<History> {
  let { history, damage } = await loadZabra(folders, progress);
  // The end of a log that grows while it is read looks like damage. Real damage is found at the same place again.
  if (damage && isLive) {
    const first = damage.message;
    ({ history, damage } = await loadZabra(folders, progress));
    if (damage?.message !== first) damage = undefined;
  }
  if (damage) throw new DataError(`${damage.message}. Use another server's data, or run \`zabra recover\` first.`);
  if (history.zxid === 0n) throw new DataError(`${folders.dataFolder.path} holds no data of Zabra's`);
  return history;
}

/** ZooKeeper turns away a client that has seen a later zxid than its own, as any client since the backup has. */
function inLaterEpoch(backup: History): History {
  const acceptedEpoch = backup.acceptedEpoch + EPOCH_LEAP;
  return { ...backup, acceptedEpoch, zxid: zxidOf(acceptedEpoch, 0) };
}

/**
 * ZooKeeper has no way to bar a session, so these get ids that no client has. Their nodes stay for one more timeout.
 * Servers that write the same zxid choose the same ids.
 */
function disown({ sessions, nodes }: Tree, isBarred: (session: Session) => boolean): void {
  let id = 0n;
  for (const session of [...sessions.values()].filter(isBarred).sort((a, b) => (a.id < b.id ? -1 : 1))) {
    do id++;
    while (sessions.has(id));
    sessions.delete(session.id);
    sessions.set(id, { ...session, id });
    for (const node of session.ephemerals) nodes.setLong(node, Field.owner, id);
  }
}

function sessionWarning({ sessions }: Tree, isBackup: boolean): string[] {
  if (isBackup) return sessions.size > 0 ? ["No client can resume a session that is in a backup."] : [];
  let lost = 0;
  for (const { id, password } of sessions.values()) {
    if (!isClosing(password) && password !== derivedPassword(id).toString("latin1")) lost++;
  }
  if (lost === 0) return [];
  return [
    `${lost} of ${sessions.size} sessions will expire, because ZooKeeper rejects their passwords. ` +
      "It accepts those that are opened while zabra.zooKeeperPasswords=true.",
  ];
}

function neededOptions(tree: Tree): string[] {
  const { ttlNodes, oversized, neededBuffer } = surveyTree(tree, DEFAULT_MAX_REQUEST_BYTES);
  const warnings: string[] = [];
  if (ttlNodes.count > 0) {
    warnings.push(
      `Start ZooKeeper with -Dzookeeper.extendedTypesEnabled=true, or it deletes TTL nodes such as ${ttlNodes.example}.`,
    );
  }
  if (oversized.count > 0) {
    warnings.push(
      `Start ZooKeeper with -Djute.maxbuffer=${neededBuffer} or more, for the value of ${oversized.example}.`,
    );
  }
  return warnings;
}
