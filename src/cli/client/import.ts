import { randomUUID } from "node:crypto";
import { ignore } from "../../client/errors.ts";
import {
  ACL,
  type Client,
  InvalidACLError,
  NodeExistsError,
  NoNodeError,
  Permission,
  RequestTooLargeError,
} from "../../client/index.ts";
import { childPath, parentPath } from "../../protocol/paths.ts";
import { grantsAnyone } from "./acls.ts";
import { inBatches } from "./batches.ts";
import { type ExportedNode, readExport } from "./export-format.ts";
import { type InputFlags, openInput } from "./input.ts";
import { type OutputFlags, printResult, showProgress } from "./output.ts";

/** A setData's header, lengths and version. */
const REQUEST_OVERHEAD_BYTES = 20;

export async function importTree(
  zk: Client,
  file: string,
  target: string | undefined,
  flags: InputFlags & OutputFlags & { overwrite?: boolean },
): Promise<void> {
  const exported = await readExport(openInput(file, flags), file === "-" ? "standard input" : file);
  const moved = moveTo(exported, target ?? exported[0].path);
  const top = moved[0].path;
  // The root always exists, and is changed only on request.
  const nodes = top === "/" && !flags.overwrite ? moved.slice(1) : moved;
  await checkAcceptable(zk, nodes);
  if (!flags.overwrite)
    await checkAbsent(zk, top === "/" ? nodes.filter(({ path }) => parentPath(path) === top) : [moved[0]]);

  // A value may fit a setData and not a create, which carries the ACL too. A large one is set afterwards.
  const isLarge = ({ data }: ExportedNode): boolean => data.length > zk.link.settings.maxRequestBytes / 2;
  const parents = new Set(nodes.map(({ path }) => parentPath(path)));
  const needs = (node: ExportedNode): number =>
    (parents.has(node.path) ? Permission.create : 0) | (isLarge(node) ? Permission.write : 0);
  // Where a node's own ACL is in the way, a throwaway login is let in for the time being, rather than everyone.
  const guarded = new Set(nodes.filter((node) => !grantsAnyone(node.acl, needs(node))));
  const password = randomUUID();
  if (guarded.size > 0) await zk.addAuth("digest", `zabra-import:${password}`);

  const put = async (node: ExportedNode): Promise<void> => {
    const { path, data } = node;
    const acl = guarded.has(node) ? [...node.acl, ACL.digest("zabra-import", password)] : node.acl;
    const created = await zk
      .create(path, isLarge(node) ? "" : data, { acl })
      .catch(flags.overwrite ? ignore(NodeExistsError) : undefined);
    if (!created || isLarge(node)) await zk.setData(path, data);
    if (!created) await zk.setACL(path, acl);
  };
  if (top !== "/") await zk.ensurePath(parentPath(top));
  await inBatches(nodes, put, (done) => showProgress(`Imported ${done} of ${nodes.length} nodes`));
  await inBatches([...guarded], ({ path, acl }) => zk.setACL(path, acl));
  await printResult(flags, { path: top, imported: nodes.length }, [`Imported ${nodes.length} nodes at ${top}`]);
}

function moveTo(nodes: readonly ExportedNode[], top: string): ExportedNode[] {
  const prefix = childPath(nodes[0].path, "");
  return nodes.map((node, index) => ({
    ...node,
    path: index === 0 ? top : childPath(top, node.path.slice(prefix.length)),
  }));
}

/** Finds what the server would refuse, before anything is written. */
async function checkAcceptable(zk: Client, nodes: readonly ExportedNode[]): Promise<void> {
  const limit = zk.link.settings.maxRequestBytes;
  for (const { path, data } of nodes) {
    const size = data.length + Buffer.byteLength(zk.chroot.toServer(path)) + REQUEST_OVERHEAD_BYTES;
    if (size > limit) throw new RequestTooLargeError({ path }, `it takes ${size} bytes, and the limit is ${limit}`);
  }
  // Only the server knows its schemes. It checks an ACL before it finds that the parent is missing.
  const nowhere = `/${randomUUID()}/probe`;
  const distinct = new Map(nodes.map((node) => [JSON.stringify(node.acl), node]));
  await inBatches([...distinct.values()], ({ path, acl }) =>
    zk.create(nowhere, "", { acl }).catch((error) => {
      if (!(error instanceof NoNodeError))
        throw error instanceof InvalidACLError ? new InvalidACLError({ path }) : error;
    }),
  );
}

function checkAbsent(zk: Client, nodes: readonly ExportedNode[]): Promise<void> {
  return inBatches(nodes, async ({ path }) => {
    if (await zk.exists(path))
      throw new NodeExistsError({ path }, "it exists already. Nothing was imported; see --overwrite");
  });
}
