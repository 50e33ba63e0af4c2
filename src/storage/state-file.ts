import type { Folder } from "../contracts/host.ts";
import { DATA_STATES, NO_LEADER, type PersistentState } from "../contracts/journal.ts";
import { encodeHeader, FrameFile } from "./files.ts";
import { created, type Job, renamed, synced, written } from "./jobs.ts";

export const STATE_FILE = "zabra.state";

export interface SavedState extends PersistentState {
  /** Files of any other generation are left over. */
  readonly generation: number;
  /** This segment exists and the log reaches `committed`, so that a lost file or tail does not go unnoticed. */
  readonly newestSegment: bigint;
  readonly committed: bigint;
}

export const FIRST_STATE: SavedState = {
  acceptedEpoch: 0,
  acceptedLeader: NO_LEADER,
  dataState: "empty",
  mustRejoin: false,
  generation: 1,
  newestSegment: 0n,
  committed: 0n,
};

export function readState(folder: Folder): SavedState | undefined {
  if (!folder.list().includes(STATE_FILE)) return undefined;
  const file = new FrameFile(folder, STATE_FILE);
  try {
    return file.header("state", (reader) => ({
      acceptedEpoch: reader.int(),
      acceptedLeader: reader.int(),
      dataState: DATA_STATES[reader.byte()] ?? "damaged",
      generation: reader.int(),
      newestSegment: reader.long(),
      committed: reader.long(),
      mustRejoin: reader.remaining > 0 && reader.bool(),
    }));
  } finally {
    file.close();
  }
}

export function* writeState(folder: Folder, state: SavedState): Job {
  const bytes = encodeHeader("state", (out) => {
    out.int(state.acceptedEpoch).int(state.acceptedLeader).byte(DATA_STATES.indexOf(state.dataState));
    out.int(state.generation).long(state.newestSegment).long(state.committed).bool(state.mustRejoin);
  });
  const file = yield* created(folder, `${STATE_FILE}.tmp`);
  yield written(file, [bytes], 0);
  yield synced(file);
  file.close();
  yield renamed(folder, `${STATE_FILE}.tmp`, STATE_FILE);
  yield synced(folder);
}
