import { InvalidArgumentError } from "commander";
import { ignore } from "../../client/errors.ts";
import { type Acl, type Client, NoNodeError, Permission } from "../../client/index.ts";
import { inBatches } from "./batches.ts";
import { type OutputFlags, printResult, showProgress } from "./output.ts";
import { visit } from "./reading.ts";

const LETTERS = {
  c: Permission.create,
  d: Permission.delete,
  r: Permission.read,
  w: Permission.write,
  a: Permission.admin,
};

/** zkCli's syntax. An x509 name may hold commas, so an entry ends only at a comma that follows permissions. */
export function parseAcl(text: string): Acl[] {
  return text
    .trim()
    .split(/(?<=:[cdrwa]*),\s*/)
    .map((entry) => {
      const [, scheme, id, letters] = /^([^:]+):(.*):([cdrwa]*)$/s.exec(entry) ?? [];
      if (!scheme)
        throw new InvalidArgumentError(
          "An ACL entry is scheme:id:permissions, with letters from cdrwa, as in world:anyone:r.",
        );
      const granted = Object.entries(LETTERS).filter(([letter]) => letters.includes(letter));
      return { scheme, id, perms: granted.reduce((perms, [, bit]) => perms | bit, 0) };
    });
}

export function grantsAnyone(acl: readonly Acl[], needed: number): boolean {
  return needed === 0 || acl.some(({ scheme, perms }) => scheme === "world" && (perms & needed) === needed);
}

export function lettersOf(perms: number): string {
  const letters = Object.entries(LETTERS).flatMap(([letter, bit]) => (perms & bit ? letter : []));
  return letters.join("");
}

function formatEntry({ scheme, id, perms }: Acl): string {
  return `${scheme}:${id}:${lettersOf(perms)}`;
}

export async function showOrSetAcl(
  zk: Client,
  path: string,
  text: string | undefined,
  flags: OutputFlags & { recursive?: boolean; version?: number },
): Promise<void> {
  if (text === undefined) {
    if (flags.recursive || flags.version !== undefined) throw new InvalidArgumentError("Give the ACL to set.");
    const { acl, stat } = await zk.getACL(path);
    return printResult(flags, { path, acl, stat }, acl.map(formatEntry), stat);
  }
  const acl = parseAcl(text);
  const below: string[] = [];
  // The whole subtree is listed first, since the new ACL may forbid that.
  if (flags.recursive) for await (const node of visit(zk, path)) if (node.path !== path) below.push(node.path);
  const stat = await zk.setACL(path, acl, { version: flags.version });
  const setOne = (one: string) => zk.setACL(one, acl).catch(ignore(NoNodeError));
  await inBatches(below, setOne, (done) => showProgress(`Changed ${done} of ${below.length} nodes`));
  await printResult(flags, { path, stat }, [], stat);
}
