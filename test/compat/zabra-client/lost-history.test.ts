import { test } from "vitest";
import { mirrorsOf, survivor, wipeAndOvertake } from "../../client/suites/lost-history.ts";
import { Ensemble } from "../../support/ensemble.ts";

test("caches reload when Apache ZooKeeper is wiped", async () => {
  await using ensemble = await Ensemble.start({ kind: "zookeeper" });
  const [server] = ensemble.servers;
  await using client = await survivor(server);
  await client.zk.create("/app/value", "bad", { parents: true });
  const reloaded = await mirrorsOf(client.zk);
  await client.awayDuring(() => wipeAndOvertake(server));
  await reloaded();
});
