import { createReadStream } from "node:fs";
import { link, mkdir, open, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

type Content = string | Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** After a crash the file is as it was, or whole. Only its owner may read it. */
export async function writeDurably(path: string, content: Content): Promise<void> {
  await writeSynced(`${path}.tmp`, content);
  await publish(`${path}.tmp`, path);
}

export async function writeSynced(path: string, content: Content): Promise<void> {
  const file = await open(path, "w", 0o600);
  try {
    await writeFile(file, content);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** Renames a file or a folder for good. */
export async function publish(from: string, to: string): Promise<void> {
  await rename(from, to);
  await syncFolder(dirname(to));
}

/** Gives files a second, lasting name in a subfolder. That takes no space, unless the file system lacks hard links. */
export async function duplicateInto(folder: string, subfolder: string, names: readonly string[]): Promise<void> {
  await mkdir(join(folder, subfolder), { recursive: true });
  for (const name of names) {
    const [from, to] = [join(folder, name), join(folder, subfolder, name)];
    await link(from, to).catch(() => writeDurably(to, createReadStream(from)));
  }
  await syncFolder(join(folder, subfolder));
  await syncFolder(folder);
}

export async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const folder = await open(path, "r");
  await folder.sync().finally(() => folder.close());
}
