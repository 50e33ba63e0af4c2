import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Change, Client, WatchEvent } from "../client/index.ts";
import { Extension } from "../protocol/extensions.ts";
import { hex } from "../protocol/zxid.ts";
import type { ChangeLine, Pulse } from "./messages.ts";

const KEPT = 1000;
const PREVIEW_BYTES = 120;
const RETRY_MS = 2000;

/** The latest changes: from Zabra's feed, or from a recursive watch on Apache ZooKeeper. */
export class ChangeLog {
  private readonly lines: ChangeLine[] = [];
  /** It tells this log's cursors from those of a console that ran earlier. */
  private readonly id = randomUUID();
  private position = 0;
  private hasFeed = true;
  private streamProblem?: string;

  /** Begins with a "missed" line if the log does not reach back to the cursor. */
  since(cursor: string): Pick<Pulse, "changes" | "cursor" | "hasFeed" | "streamProblem"> {
    const { id, lines, position, hasFeed, streamProblem } = this;
    const [cursorId, after] = cursor.split(" ");
    const unseen = cursorId === id ? position - Number(after) : Infinity;
    const changes = lines.slice(Math.max(0, lines.length - unseen));
    if (cursor && unseen > lines.length)
      changes.unshift({ type: "missed", path: "/", time: lines[0]?.time ?? Date.now() });
    return { changes, cursor: `${id} ${position}`, hasFeed, streamProblem };
  }

  /** Goes on until the client has ended. */
  async follow(zk: Client): Promise<void> {
    while (zk.state !== "closed" && zk.state !== "expired") {
      try {
        this.hasFeed = zk.extensions.includes(Extension.changes);
        const events = this.hasFeed ? zk.changes("/") : await zk.watch("/", { type: "recursive" });
        this.streamProblem = undefined;
        for await (const event of events) if (event.type !== "progress") this.add(event);
      } catch (error) {
        this.streamProblem = (error as Error).message;
      }
      this.add({ type: "missed", path: "/" });
      await sleep(RETRY_MS, undefined, { ref: false });
    }
  }

  private add(event: Change | WatchEvent): void {
    const { type, path, zxid, data, time } = { data: undefined, time: Date.now(), ...event };
    if (type === "missed" && this.lines.at(-1)?.type === type) return;
    this.lines.push({ type, path, time, zxid: zxid ? hex(zxid) : undefined, preview: data && previewOf(data) });
    if (this.lines.length > KEPT) this.lines.shift();
    this.position++;
  }
}

export function previewOf(data: Buffer): string {
  if (!isUtf8(data)) return `${data.length} bytes`;
  return data.length > PREVIEW_BYTES ? `${data.toString("utf8", 0, PREVIEW_BYTES)}…` : data.toString();
}
