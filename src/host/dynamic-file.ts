/** Records a `reconfig` in the configuration files, in the layout that ZooKeeper uses. */
import { open, readFile, realpath, rename, stat } from "node:fs/promises";
import { dirname, sep } from "node:path";
import { isMembershipKey } from "../config/ensemble.ts";
import { pairsOf } from "../config/entries.ts";
import type { Membership } from "../contracts/membership.ts";
import { formatMembership } from "../contracts/membership-text.ts";
import { syncFolder } from "./disk.ts";

/** Writes `<zoo.cfg>.dynamic.<version>`, then points zoo.cfg at it. A crash leaves the old pair or the new. */
export async function recordMembership(configFile: string, membership: Membership, serverId: number): Promise<void> {
  const target = await realpath(configFile);
  const mode = (await stat(target)).mode & 0o777;
  const dynamicFile = `${configFile}.dynamic.${membership.version.toString(16)}`;
  await replace(dynamicFile, Buffer.from(formatMembership(membership).replace(/version=.*$/, "")), mode);

  const original = await readFile(target);
  // Latin-1 carries every byte through unchanged, whatever the file's encoding.
  const text = original.toString("latin1").replace(/^\xef\xbb\xbf/, "");
  const pairs = pairsOf(text);
  if (pairs.some(({ key }) => isMembershipKey(key))) await replace(`${configFile}.bak`, original, mode);

  const hasClientAddress = membership.members.some(({ id, client }) => id === serverId && client);
  const superseded = ({ key }: { key: string }) =>
    isMembershipKey(key) ||
    /^(dynamicConfigFile|peerType)$/i.test(key) ||
    (hasClientAddress && /^clientPort(Address)?$/i.test(key));
  const kept = pairs
    .filter(superseded)
    .reduceRight((rest, { range }) => rest.slice(0, range[0]) + rest.slice(range[3]).replace(/^\r?\n/, ""), text);

  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const pointer = `dynamicConfigFile=${dynamicFile.replaceAll(sep, "/").replace(/[\\#]/g, "\\$&")}${newline}`;
  // After a trailing backslash, it takes a blank line to keep the pointer from being swallowed.
  const body = kept.replace(/[ \t\r\n]+$/, "").replace(/\\$/, `$&${newline}`) + newline;
  await replace(target, Buffer.concat([Buffer.from(body, "latin1"), Buffer.from(pointer)]), mode);
}

async function replace(path: string, content: Buffer, mode: number): Promise<void> {
  const file = await open(`${path}.tmp`, "w", mode);
  try {
    await file.writeFile(content);
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(`${path}.tmp`, path);
  await syncFolder(dirname(path));
}
