import { readFileSync, statSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";

/** A fault in the security set-up. Its message is for the operator: it names the file and the cause, and no secret. */
export class SecurityError extends Error {
  override readonly name = "SecurityError";
}

export const MAX_FILE_BYTES = 16 << 20;

function checkSize({ size }: { size: number }): void {
  if (size > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES >> 20} MiB`);
}

function unreadable(path: string, what: string, error: unknown): SecurityError {
  return new SecurityError(`Cannot read the ${what} ${path}: ${(error as Error).message}`);
}

function asText(bytes: Buffer, path: string, what: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new SecurityError(`The ${what} ${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** This blocks, so it is only for a start. */
export function readBytes(path: string, what: string): Buffer {
  try {
    checkSize(statSync(path));
    return readFileSync(path);
  } catch (error) {
    throw unreadable(path, what, error);
  }
}

/** A server that is running reads files with this, so that a slow disk holds up no heartbeat. */
export async function loadBytes(path: string, what: string): Promise<Buffer> {
  try {
    checkSize(await stat(path));
    return await readFile(path);
  } catch (error) {
    throw unreadable(path, what, error);
  }
}

export function readText(path: string, what: string): string {
  return asText(readBytes(path, what), path, what);
}

/** The line end that `echo` and editors add is no part of the password. */
export async function loadPassword(path: string): Promise<string> {
  const what = "password file";
  return asText(await loadBytes(path, what), path, what).replace(/[\r\n]+$/, "");
}
