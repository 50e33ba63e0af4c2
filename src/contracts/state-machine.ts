/** What the log drives. Storage and replication see the tree through this alone. */
import type { Batch } from "./batch.ts";
import type { EpochStart } from "./epochs.ts";

export interface SnapshotHead {
  readonly zxid: bigint;
  /** Empty for data that came from ZooKeeper and has not been part of an epoch of Zabra's. */
  readonly clusterId: string;
  /** The text of the last reconfig, or empty if there was none. */
  readonly membership: string;
  /** The latest epochs up to its zxid. The first release recorded none. */
  readonly epochs?: readonly EpochStart[];
}

export interface SnapshotSource {
  /** It has given up, and the chunks so far are no snapshot. */
  readonly isAbandoned?: boolean;
  /** Changes are piling up in it, so its next chunk should not wait for another turn. */
  readonly isBehind?: boolean;
  /** The next chunk, which is valid until the next call, or undefined at the end. */
  next(): Buffer | undefined;
  close(): void;
}

/** Either call throws a `MalformedError` if the chunks do not add up, and the state then stays as it was. */
export interface SnapshotSink {
  add(chunk: Buffer): void;
  /** Replaces the state. Without any chunk, the new one is empty. */
  finish(): void;
}

export interface StateMachine {
  load(head: SnapshotHead): SnapshotSink;
  /** The batch is committed. */
  apply(batch: Batch): void;
}
