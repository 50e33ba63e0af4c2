import { existsSync, rmSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { publish, writeSynced } from "../../tools/durable.ts";
import { ReadOnlyFolder } from "../../tools/open-folders.ts";
import { loadBackup } from "../../tools/zabra/load.ts";
import { describeHistory } from "../../tree/loaded-history.ts";
import { type AdminFlags, commandUrl, requestCommand } from "../admin/request.ts";
import { say } from "./output.ts";

/** The file gets its name only once it has been read back whole. */
export async function backup(file: string, flags: AdminFlags & { readonly replace?: boolean }): Promise<void> {
  const path = resolve(file);
  if (existsSync(path) && !flags.replace) throw new Error(`${path} exists. Name a new file, or add --replace.`);
  if (!existsSync(dirname(path))) throw new Error(`${dirname(path)} does not exist`);
  const url = commandUrl(flags.admin, "snapshot");
  const response = await requestCommand("GET", url, flags);
  const partial = `${path}.${process.pid}.partial`;
  try {
    await writeSynced(partial, response);
    const history = loadBackup(new ReadOnlyFolder(dirname(path)), basename(partial)).history();
    await publish(partial, path);
    say(`Saved ${describeHistory(history)} in ${path}.`);
  } catch (cause) {
    throw new Error(`No backup was made from ${url.origin}: ${(cause as Error).message}`, { cause });
  } finally {
    response.destroy();
    rmSync(partial, { force: true });
  }
}
