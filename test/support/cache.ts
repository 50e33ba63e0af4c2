import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

/** A folder under node_modules/.cache that `fill` fills once for each `key`. It appears whole or not at all. */
export function cachedFolder(kind: string, key: string[], fill: (folder: string) => void): string {
  const name = createHash("sha256").update(key.join()).digest("hex").slice(0, 16);
  const folder = fileURLToPath(new URL(`../../node_modules/.cache/zabra-${kind}/${name}`, import.meta.url));
  if (existsSync(folder)) return folder;
  mkdirSync(dirname(folder), { recursive: true });
  const draft = mkdtempSync(`${folder}.`);
  try {
    fill(draft);
    renameSync(draft, folder);
  } catch (error) {
    // Another process may have finished the same folder first.
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}
