import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { openFolders } from "../../src/tools/open-folders.ts";
import { imagesOf } from "../../src/tree/images.ts";
import { Kind } from "../../src/tree/nodes.ts";
import type { Tree } from "../../src/tree/tree.ts";
import { CONTAINER, ttlOwner, type ZooKeeperModel } from "./zookeeper-model.ts";

export const dirsOf = (dir: string) => ({ dataDir: dir, dataLogDir: dir });

export function siteIn(dir: string) {
  const own = join(dir, "zabra");
  mkdirSync(own, { recursive: true });
  return openFolders({ ...dirsOf(dir), dataFolder: own, logFolder: own }, "write");
}

/** Sessions and nodes in the form that `modelState` gives too. The config node is each server's own. */
export function treeState(tree: Tree) {
  const nodes = [...imagesOf(tree)].map(({ path, kind, owner, data, ...rest }) => {
    const marks = { [Kind.container]: CONTAINER, [Kind.ttl]: ttlOwner(Number(owner)) };
    return [path, { ...rest, data: data?.toString("hex"), owner: marks[kind] ?? BigInt.asUintN(64, owner) }];
  });
  const sessions = [...tree.sessions.values()].map(({ id, timeout }) => [BigInt.asUintN(64, id), timeout]);
  return { nodes: { ...Object.fromEntries(nodes), "/zookeeper/config": 0 }, sessions: Object.fromEntries(sessions) };
}

export function modelState(model: ZooKeeperModel) {
  const nodes = [...model.nodes].map(([path, node]) => [path, { ...node, data: node.data?.toString("hex") }]);
  const sessions = Object.fromEntries(model.sessions);
  return { nodes: { ...Object.fromEntries(nodes), "/zookeeper/config": 0 }, sessions };
}
