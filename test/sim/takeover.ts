/** Folders as a takeover from ZooKeeper leaves them: no cluster id, and histories that end at different points. */
import type { Membership } from "../../src/contracts/membership.ts";
import { counterOf, hex, zxidOf } from "../../src/protocol/zxid.ts";
import { dataFile } from "../../src/storage/files.ts";
import { type Job, runJob, synced } from "../../src/storage/jobs.ts";
import { LogFiles } from "../../src/storage/log-files.ts";
import { SnapshotWriter } from "../../src/storage/snapshot-files.ts";
import { FIRST_STATE, writeState } from "../../src/storage/state-file.ts";
import { TreeCapture } from "../../src/tree/capture.ts";
import { addImage } from "../../src/tree/images.ts";
import { Kind } from "../../src/tree/nodes.ts";
import { Tree } from "../../src/tree/tree.ts";
import type { Cluster } from "./cluster.ts";
import { isMajority } from "./ledger.ts";
import { Model } from "./model.ts";
import { aclOf } from "./operations.ts";
import type { Server } from "./server.ts";
import { Violation } from "./world.ts";

const OLD_EPOCH = 3;

/** Gives the model ZooKeeper's history, as far as `count` transactions. */
function replayOld(model: Model, count: number): Model {
  for (let counter = 1; counter <= count; counter++) {
    const cause = { zxid: zxidOf(OLD_EPOCH, counter), time: counter, session: 1n };
    model.write([{ type: "create", path: `/old${counter}`, data: "old" }], cause);
  }
  return model;
}

function* found({ cluster, disk }: Server, count: number): Job {
  const [dataFolder, logFolder] = [disk.medium.folder(disk.dataPath), disk.medium.folder(disk.logPath)];
  const zxid = zxidOf(OLD_EPOCH, count);
  const tree = Tree.fresh();
  for (const [path, node] of replayOld(new Model(), count).nodes()) {
    const rest = {
      data: Buffer.from(node.data),
      acl: aclOf(),
      kind: Kind.persistent,
      owner: 0n,
      counter: node.sequence,
    };
    addImage(tree, { ...node, ...rest, path });
  }
  const writer = new SnapshotWriter(dataFolder, dataFile("snapshot", 1, zxid).name, {
    zxid,
    clusterId: "",
    membership: "",
  });
  const capture = new TreeCapture(tree);
  for (let chunk = capture.next(); chunk; chunk = capture.next()) writer.write(chunk);
  yield* writer.finish();
  yield synced(dataFolder);
  yield* new LogFiles(logFolder, cluster.world.dice, 0).startSegment(1, zxid);
  const persistent = { dataState: "intact", acceptedEpoch: OLD_EPOCH } as const;
  yield* writeState(dataFolder, { ...FIRST_STATE, ...persistent, newestSegment: zxid, committed: zxid });
}

/** Whatever a quorum had logged may have been acknowledged, and must survive. The rest may or may not. */
export function takeOver(cluster: Cluster, membership: Membership): void {
  const { ledger, servers, world } = cluster;
  const counts = servers.map(() => 1 + world.dice.below(3));
  const holders = (count: number) => servers.filter((_, at) => counts[at] >= count).map(({ id }) => id);
  const acknowledged = Math.max(...counts.filter((count) => isMajority(membership, holders(count))));
  let left = servers.length;
  for (const [at, server] of servers.entries()) runJob(found(server, counts[at]), () => left--);
  world.run(Infinity, () => left === 0);
  world.note("plan", `taken over from ZooKeeper, with ${counts} of its transactions`);
  world.count("takeover");
  ledger.inherit = (zxid) => {
    if (zxid < zxidOf(OLD_EPOCH, acknowledged)) throw new Violation(`the takeover kept only up to zxid ${hex(zxid)}`);
    replayOld(ledger.model, counterOf(zxid));
  };
}
