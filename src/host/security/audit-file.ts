import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Log } from "../../contracts/host.ts";
import { FileOutput } from "../file-output.ts";
import { formatLine, type ServerLog, sparingly } from "../log.ts";
import { describeLoss } from "../log-output.ts";

/** With the stop itself and the wait for standard output, the waiting stays within the thirty seconds that Kubernetes allows. */
const DRAIN_LIMIT_MS = 4000;

/** `zabra.audit.file`. */
export class AuditFile {
  private readonly output: FileOutput;
  private readonly format: ServerLog["format"];
  private readonly warn: (message: string) => void;
  private isOverflowing = false;

  /** It checks that the file can be written, and does not create it yet. */
  constructor(
    private readonly path: string,
    maxWaitingBytes: number,
    private readonly log: Log & Partial<ServerLog>,
  ) {
    try {
      if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`${path} is a folder`);
      accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
    } catch (cause) {
      throw new Error(`Cannot write to zabra.audit.file: ${(cause as Error).message}`, { cause });
    }
    this.format = log.format ?? "text";
    this.warn = sparingly(log);
    this.output = new FileOutput(
      path,
      log.dropped ?? { lines: 0, audit: 0 },
      (gap) => formatLine(this.format, "error", describeLoss(gap)),
      ({ message }, lost) =>
        this.warn(`Cannot write to ${path}, and ${lost} audit lines have been dropped: ${message}`),
    );
    this.output.maxWaitingBytes = maxWaitingBytes;
  }

  write(message: string): void {
    const wasOverflowing = this.isOverflowing;
    this.isOverflowing = !this.output.write(formatLine(this.format, "audit", message), true);
    if (this.isOverflowing && !wasOverflowing) this.warn(`${this.path} does not keep up, so audit lines are dropped`);
  }

  async close(): Promise<void> {
    const lost = await this.output.drain(DRAIN_LIMIT_MS);
    if (lost > 0) this.log.warn(`The last ${lost} audit lines may be missing from ${this.path}`);
  }
}
