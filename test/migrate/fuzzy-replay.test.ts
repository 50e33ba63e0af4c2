import fc from "fast-check";
import { expect, test } from "vitest";
import { loadZooKeeper } from "../../src/apache/load.ts";
import { childPath } from "../../src/protocol/paths.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { dirsOf, modelState, treeState } from "./support.ts";
import { CONTAINER, type Release, ttlOwner, writeVersion2, ZooKeeperModel } from "./zookeeper-model.ts";

/** Few names, so that nodes are often deleted and made again while the snapshot passes them. */
function randomWriter(model: ZooKeeperModel, random: () => number) {
  const pick = <T>(items: readonly T[]) => items[random() % items.length];
  const data = () => pick([null, Buffer.alloc(0), Buffer.from(`value ${random()}`)]);
  const acl = () => pick([OPEN_ACL, [{ perms: 31, scheme: "digest", id: `user:${random()}` }]]);
  const anyPath = () => pick([...model.nodes.keys()].filter((path) => !path.startsWith("/zookeeper")));
  const change = () => {
    const path = anyPath();
    const child = childPath(path, pick(["a", "b", "é"]));
    const special = model.release === "3.4" ? [] : [CONTAINER, ttlOwner(60_000)];
    const mayHaveChildren = !model.sessions.has(model.nodes.get(path)?.owner ?? 0n);
    if (random() % 2 && mayHaveChildren && !model.nodes.has(child)) {
      return model.create(child, data(), acl(), pick([0n, 0n, model.session, ...special]));
    }
    const isLeaf = path !== "/" && model.children(path).length === 0;
    return isLeaf && random() % 4 ? model.delete(path) : model.setData(path, data());
  };
  return (mayClose: boolean) => {
    model.session = pick([...model.sessions.keys()]);
    const open = () => model.open((BigInt(pick([1, 128, 255])) << 56n) + model.zxid);
    const steps = [
      ...Array(6).fill(change),
      () => [change(), change(), change()],
      () => model.setAcl(anyPath(), acl()),
      () => model.failedMulti(),
      () => model.refuse(),
      () => (mayClose && random() % 2 ? model.close() : open()),
    ];
    model.commit(model.sessions.size === 0 ? open : pick(steps));
  };
}

// ZOOKEEPER-3125, 3249, 3145, 3144, 3127 (Stat fields, sessions, half a multi) and 3306, 4846 (ACLs).
test.each<Release>(["3.4", "3.5", "3.6", "3.9"])(
  "a snapshot that %s takes during writes, with its log, gives the live tree",
  async (release) => {
    const property = fc.asyncProperty(fc.infiniteStream(fc.noBias(fc.nat(1 << 20))), async (numbers) => {
      const random = () => numbers.next().value;
      const model = new ZooKeeperModel(release);
      const write = randomWriter(model, random);
      for (let count = 40; count > 0; count--) write(true);
      const name = `snapshot.${model.zxid.toString(16)}`;
      let budget = 80;
      // Before 3.6 the log does not list a closed session's nodes, so their parents' pzxid may be in neither file.
      const snapshot = model.snapshot(() => {
        for (let count = random() % 10; count > 0 && budget-- > 0; count--) write(release >= "3.6");
      });
      for (let count = random() % 10; count > 0; count--) write(true);
      const dir = tempFolder();
      writeVersion2(dir, { [name]: snapshot, "log.1": model.log(1n, 44n), "log.2d": model.log(45n) });

      const { tree, zxid, warnings } = await loadZooKeeper(dirsOf(dir));
      expect(treeState(tree)).toEqual(modelState(model));
      expect({ zxid, warnings }).toEqual({ zxid: model.zxid, warnings: [] });
    });
    await fc.assert(property, { seed: 7, numRuns: 25 });
  },
);
