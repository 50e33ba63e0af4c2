import { accessSync, closeSync, constants, existsSync, openSync, statSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import type { Log } from "../../contracts/host.ts";
import { formatLine, type ServerLog, sparingly } from "../log.ts";
import { describeLoss } from "../log-output.ts";

/** A named pipe that nobody reads must fail, and not hold the server up. */
const APPEND = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;
const MAX_BATCH_LINES = 256;
const NEWLINE = 0x0a;

/** `zabra.audit.file`. It is opened anew for each turn's lines, so it can be rotated by renaming, with no signal. */
export class AuditFile {
  private readonly batch: string[] = [];
  /** Lines dropped since the last mark. */
  private gap = 0;
  private endsInHalfLine = false;
  private readonly warn: (message: string) => void;

  /** It checks that the file can be written, and does not create it yet. */
  constructor(
    private readonly path: string,
    private readonly log: Log & Partial<ServerLog>,
  ) {
    this.warn = sparingly(log);
    try {
      if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`${path} is a folder`);
      accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
    } catch (cause) {
      throw new Error(`Cannot write to zabra.audit.file: ${(cause as Error).message}`, { cause });
    }
  }

  write(message: string): void {
    const count = this.batch.push(this.line("audit", message));
    if (count === 1) queueMicrotask(() => this.flush());
    else if (count === MAX_BATCH_LINES) this.flush();
  }

  private line(level: "audit" | "error", message: string): string {
    return `${formatLine(this.log.format ?? "text", level, message)}\n`;
  }

  private flush(): void {
    const lines = this.batch.splice(0);
    if (lines.length === 0) return;
    const gapMark = this.gap > 0 ? this.line("error", describeLoss({ lines: this.gap, audit: this.gap })) : "";
    const mark = Buffer.from((this.endsInHalfLine ? "\n" : "") + gapMark);
    const bytes = Buffer.concat([mark, Buffer.from(lines.join(""))]);
    let written = 0;
    let problem: Error | undefined;
    try {
      const file = openSync(this.path, APPEND, 0o600);
      try {
        while (written < bytes.length) written += writeSync(file, bytes, written);
      } finally {
        closeSync(file);
      }
    } catch (error) {
      problem = error as Error;
    }
    if (written > 0) this.endsInHalfLine = bytes[written - 1] !== NEWLINE;
    if (written >= mark.length) this.gap = 0;
    if (!problem) return;
    const lost = bytes.subarray(Math.max(written, mark.length)).filter((byte) => byte === NEWLINE).length;
    this.gap += lost;
    if (this.log.dropped) {
      this.log.dropped.lines += lost;
      this.log.dropped.audit += lost;
    }
    this.warn(`Cannot write to ${this.path}, and ${this.gap} audit lines have been dropped: ${problem.message}`);
  }
}
