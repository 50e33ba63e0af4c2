import { hex } from "../protocol/zxid.ts";
import type { Tree } from "./tree.ts";

/** A server's data as read from its files, whichever server wrote them. */
export interface History {
  readonly tree: Tree;
  /** The last transaction in the tree. */
  readonly zxid: bigint;
  /** The next leader must open a later one. */
  readonly acceptedEpoch: number;
  readonly warnings: readonly string[];
}

/** Hears how far a task, such as "Reading <file>", has got. */
export type Progress = (task: string, done: number, total: number) => void;

export function describeHistory({ tree, zxid }: History): string {
  const { nodes, sessions, ephemeralCount } = tree;
  const open = sessions.size === 1 ? "1 session" : `${sessions.size} sessions`;
  return `${nodes.count} znodes (${ephemeralCount} ephemeral) and ${open} at zxid ${hex(zxid)}`;
}

/** Says which task begins, and at most once a second how far it has got. */
export function everySecond(say: (line: string) => void): Progress {
  let current = "";
  let due = 0;
  return (task, done, total) => {
    const now = performance.now();
    if (task === current && now < due) return;
    say(task === current ? `${task}: ${Math.floor((100 * done) / total)}%` : task);
    current = task;
    due = now + 1000;
  };
}
