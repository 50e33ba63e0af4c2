/** Harm to a server's files. */
import { catchDamage, DamageError, listFiles } from "../../src/storage/files.ts";
import { SegmentReader } from "../../src/storage/segments.ts";
import type { Disk } from "./disk.ts";
import type { Server } from "./server.ts";

const BLOCK_BYTES = 512;

export function markHarmed(server: Server, what: string): void {
  server.cluster.world.note(server.name, `HARM: ${what}`);
  server.health = "harmed";
  server.wasEverHarmed = true;
  if (server.process) server.process.hasSeenHarm = false;
}

export function emptyFolders(server: Server): void {
  server.kill();
  server.disk.medium.wipe();
  server.isForked = false;
  markHarmed(server, "its folders are emptied");
}

/**
 * How much of a file can be damaged so that the server can tell. The last records of the log, which no later one
 * vouches for, would look like a torn write.
 */
function vouchedBytes(disk: Disk, name: string, bytes: Buffer): number {
  if (!disk.medium.durableFiles(disk.pathOf(name)).get(name)?.equals(bytes)) return 0;
  const folder = disk.medium.folder(disk.logPath);
  const segment = listFiles(folder, "log").find((one) => one.name === name);
  if (!segment) return bytes.length;
  const reader = catchDamage(() => new SegmentReader(folder, segment));
  if (reader instanceof DamageError) return 0;
  let vouched = 0;
  for (let record = reader.nextRecord(); record; record = reader.nextRecord()) vouched = record.durableOffset;
  reader.close();
  return vouched;
}

/** Flips a bit, zeroes a block or loses a file whose name matches, if there is one. */
export function spoilFile(server: Server, names: RegExp, how: "flip" | "zero" | "lose"): void {
  const { cluster, disk } = server;
  const { dice } = cluster.world;
  for (const [name, bytes] of dice.shuffled([...disk.files()].filter(([name]) => names.test(name)))) {
    const limit = vouchedBytes(disk, name, bytes);
    if (limit === 0) continue;
    const start = dice.below(limit);
    if (how === "flip") bytes[start] ^= 1 << dice.below(8);
    else bytes.fill(0, start, Math.min(limit, start + BLOCK_BYTES));
    disk.medium.put(disk.pathOf(name), name, how === "lose" ? undefined : bytes);
    markHarmed(server, `${how} ${name} at ${start}`);
    return;
  }
}
