import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { printable } from "../../base/printable.ts";
import type { Stat } from "../../client/index.ts";
import { hex } from "../../protocol/zxid.ts";

export interface OutputFlags {
  readonly json?: boolean;
  readonly stat?: boolean;
}

/** Waits for a slow reader, so that long output takes no memory. */
export async function write(output: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(output)) await once(process.stdout, "drain");
}

export function printLines(lines: readonly string[]): Promise<void> {
  return write(lines.map((line) => `${printable(line)}\n`).join(""));
}

/** Zxids and session ids become hex strings, since they do not fit a JSON number. */
export function toJson(value: unknown): string {
  return printable(JSON.stringify(value, (_, item) => (typeof item === "bigint" ? hex(item) : item)));
}

export function printJson(value: unknown): Promise<void> {
  return write(`${toJson(value)}\n`);
}

/** In JSON a value is `data` if it is text, and `base64` if not. */
export function valueFields(data: Buffer): { data: string } | { base64: string } {
  const text = data.toString();
  return isUtf8(data) && !text.includes("\ufffd") ? { data: text } : { base64: data.toString("base64") };
}

/** Under zkCli's names. */
export function statLines(stat: Stat, formatTime = (time: number) => new Date(time).toISOString()): string[] {
  const fields = {
    cZxid: hex(stat.czxid),
    ctime: formatTime(stat.ctime),
    mZxid: hex(stat.mzxid),
    mtime: formatTime(stat.mtime),
    pZxid: hex(stat.pzxid),
    cversion: stat.cversion,
    dataVersion: stat.version,
    aclVersion: stat.aversion,
    ephemeralOwner: hex(stat.ephemeralOwner),
    dataLength: stat.dataLength,
    numChildren: stat.numChildren,
  };
  return Object.entries(fields).map(([name, value]) => `${name} = ${value}`);
}

/** Prints the result of a command that has lines to show, and may have been asked for JSON or for the Stat too. */
export function printResult(flags: OutputFlags, json: object, lines: readonly string[], stat?: Stat): Promise<void> {
  return flags.json ? printJson(json) : printLines(flags.stat && stat ? [...lines, ...statLines(stat)] : lines);
}

const PROGRESS_EVERY_MS = 1000;
let progressDueAt: number | undefined;

/** On standard error, at most once a second, and not at all for quick work. */
export function showProgress(line: string): void {
  const now = performance.now();
  if (progressDueAt !== undefined && now < progressDueAt) return;
  if (progressDueAt !== undefined) console.error(line);
  progressDueAt = now + PROGRESS_EVERY_MS;
}
