/** What `restore` and `recover` share: an ensemble goes on from a tree that its clients may have seen the future of. */
import { PASSWORD_BYTES } from "../protocol/codes.ts";
import type { History } from "../tree/loaded-history.ts";
import type { ServerFolders } from "./server-folders.ts";
import { fingerprintOf, writeRecord } from "./takeover-record.ts";
import { found, savedState } from "./zabra/found.ts";

/** The lost history may have had elections of its own. Zxids serve as fencing tokens, so they must rise past those. */
export const EPOCH_LEAP = 1000;
const CLUSTER_ID_BYTES = 8;

/** Returns the folders that the old files were moved to. */
export async function beginAnew(folders: ServerFolders, history: History): Promise<string[]> {
  const fingerprint = fingerprintOf(folders);
  const { sessions } = history.tree;
  // A client that resumed could believe in a lock that is no longer there. Its nodes stay for one more timeout.
  for (const session of sessions.values()) {
    sessions.set(session.id, { ...session, password: folders.random.bytes(PASSWORD_BYTES).toString("latin1") });
  }
  const acceptedEpoch = Math.max(history.acceptedEpoch, savedState(folders)?.acceptedEpoch ?? 0) + EPOCH_LEAP;
  const clusterId = folders.random.bytes(CLUSTER_ID_BYTES).toString("hex");
  const setAside = await found(folders, { history: { ...history, acceptedEpoch }, clusterId, keepOld: true });
  await writeRecord(folders, fingerprint);
  return setAside;
}

/** Empties a server, so that it copies its ensemble's data. Returns the folders that the old files were moved to. */
export async function beginEmpty(folders: ServerFolders): Promise<string[]> {
  const fingerprint = fingerprintOf(folders);
  const setAside = await found(folders, { clusterId: "", keepOld: true });
  await writeRecord(folders, fingerprint);
  return setAside;
}
