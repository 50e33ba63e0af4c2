/** How a caller shows that it can read the data folder, and so could copy the snapshots in it anyway. */
import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Address } from "../contracts/membership.ts";

/** A refusal names the folder in this header, percent-encoded. */
export const FOLDER_HEADER = "zabra-data-folder";
const FOLDER_SCHEME = "zabra-data-folder";
const KEY_FILE = "admin.key";
const KEY_BYTES = 32;

/** An `Authorization` header. It holds for one address and port, so whoever else listens there cannot pass it on. */
export function folderProof(key: Buffer, { host, port }: Address): string {
  const listener = `${host.replace(/^::ffff:/, "")} ${port}`;
  return `${FOLDER_SCHEME} ${createHmac("sha256", key).update(listener).digest("hex")}`;
}

/** Undefined for a caller on another machine, or of another user. */
export function readFolderKey(folder: string): Promise<Buffer | undefined> {
  return readFile(join(folder, KEY_FILE)).catch(() => undefined);
}

/** The server's side. The key is made at the first refusal, and dies with the server. */
export class FolderKey {
  private key?: Buffer;
  private publishing?: Promise<void>;
  private readonly path: string;

  constructor(private readonly folder: string) {
    this.path = join(folder, KEY_FILE);
  }

  /** Rejects if the folder cannot be written. All who ask meanwhile share one write. */
  publish(): Promise<void> {
    this.publishing ??= this.write().finally(() => {
      this.publishing = undefined;
    });
    return this.publishing;
  }

  accepts(header: string | undefined, listener: Address): boolean {
    if (!this.key || header === undefined) return false;
    const [given, wanted] = [header, folderProof(this.key, listener)].map((proof) => Buffer.from(proof));
    return given.length === wanted.length && timingSafeEqual(given, wanted);
  }

  async withdraw(): Promise<void> {
    await this.publishing?.catch(() => {});
    if (this.key) await rm(this.path, { force: true });
    this.key = undefined;
  }

  private async write(): Promise<void> {
    if (this.key && (await readFolderKey(this.folder))?.equals(this.key)) return;
    const key = randomBytes(KEY_BYTES);
    // A file that a crash left behind would keep its mode.
    await rm(this.path, { force: true });
    await writeFile(this.path, key, { mode: 0o600, flag: "wx" });
    this.key = key;
  }
}
