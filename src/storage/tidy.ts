/** Clears away what a crash leaves behind. Whatever may be of use to an operator is set aside, not deleted. */
import type { Folder, Host } from "../contracts/host.ts";
import { type DamageError, listFilesAsync } from "./files.ts";
import { created, type Job, listed, removed, renamed, synced, written } from "./jobs.ts";
import type { Recovery } from "./recovery.ts";

const COPY_BYTES = 1024 * 1024;

export function* tidyAfterCrash(host: Host, found: Recovery): Job {
  const { dataFolder, logFolder, log } = host;
  for (const damage of found.badSnapshots) {
    log.warn(`${damage.message}. An older snapshot and the log make up for it.`, {
      event: "damage_found",
      file: damage.file,
      remedy: "older_snapshot",
    });
    yield* setAside(damage);
  }
  if (found.unfinishedSegment) yield removed(logFolder, found.unfinishedSegment.name);
  for (const name of dataFolder.list()) if (/^zabra[.-].*\.tmp$/.test(name)) yield removed(dataFolder, name);

  const newest = found.segments[found.segments.length - 1];
  if (found.tornEnd > newest.end) {
    const copyName = `${newest.file.name}.torn-at-${newest.end}`;
    log.warn(`Cut off a torn write, which no later record vouches for. A copy is in ${logFolder.path}/${copyName}.`, {
      event: "torn_write_cut",
      file: newest.file.name,
    });
    yield* copy(logFolder, newest.file.name, newest.end, found.tornEnd, copyName);
  }
  // After a failed fsync the page cache can hold what the disk does not, and only writing it again changes that.
  yield* copy(logFolder, newest.file.name, found.vouchedEnd, newest.end);
  yield synced(logFolder);
  yield synced(dataFolder);
}

export function* setAside({ folder, file }: DamageError): Job {
  if ((yield* listed(folder)).includes(file)) yield renamed(folder, file, `${file}.damaged`);
}

export function* removeGenerationsBut(host: Host, generation: number): Job {
  for (const [folder, kind] of [
    [host.logFolder, "log"],
    [host.dataFolder, "snapshot"],
  ] as const) {
    const stale = (yield* listFilesAsync(folder, kind)).filter((file) => file.generation !== generation);
    for (const { name } of stale) yield removed(folder, name);
    if (stale.length > 0) yield synced(folder);
  }
}

/** Copies a range of a file into a new file, or else onto itself. */
function* copy(folder: Folder, name: string, start: number, end: number, newName?: string): Job {
  const source = folder.open(name);
  const target = newName ? yield* created(folder, newName) : source;
  const buffer = Buffer.allocUnsafe(Math.min(COPY_BYTES, end - start));
  for (let at = start; at < end; at += buffer.length) {
    const piece = buffer.subarray(0, end - at);
    source.read(piece, at);
    yield written(target, [piece], newName ? at - start : at);
  }
  yield synced(target);
  source.close();
  if (newName) target.close();
}
