import { expect, test } from "vitest";
import { TcpProxy } from "../support/proxy.ts";
import { startEnsemble, throughFaults } from "./harness.ts";
import { numbersBelow, PATIENCE, startAll } from "./jvm.ts";
import { prepareForSolr, startSolr } from "./solr.ts";
import { type SolrRelease, solr9, solr10 } from "./solr-jars.ts";

const CREATE = "admin/collections?action=CREATE&collection.configName=numbers&waitForFinalState=true";

async function runSolr(release: SolrRelease, { faults, overseer }: { faults: boolean; overseer: boolean }) {
  await using ensemble = await startEnsemble();
  const zk = await prepareForSolr(ensemble.hosts);
  if (!overseer) await zk.createJSON("/clusterprops.json", { overseerEnabled: "false" });
  await using nodes = await startAll(["solr-1", "solr-2"], (name) => startSolr(name, release, ensemble.hosts));
  for (const node of nodes) await node.waitFor(/Solr has started/);
  await nodes[0].request(`${CREATE}&name=lasting&numShards=2&replicationFactor=2`);

  // Each round indexes, and changes the collection's state in the ensemble.
  let rounds = 0;
  const round = async (node = nodes[rounds % 2]) => {
    const documents = Array.from({ length: 10 }, (_, n) => ({ id: String(rounds * 10 + n) }));
    await node.request("lasting/update?commit=true", documents);
    await node.request(`admin/collections?action=MODIFYCOLLECTION&collection=lasting&property.rounds=${++rounds}`);
  };
  const state = async () => (await zk.getJSON("/collections/lasting/state.json")).value.lasting;
  const replicas = async () => Object.values((await state()).shards).flatMap((shard) => Object.values(shard.replicas));
  await round();
  if (faults) await throughFaults(ensemble, round);
  await expect.poll(replicas, { timeout: PATIENCE }).toMatchObject(Array(4).fill({ state: "active" }));

  let survivor = nodes[0];
  if (overseer) {
    const holder = async () => (await zk.getJSON("/overseer_elect/leader")).value.id;
    const [lost, heir] = (await holder()).includes(nodes[0].address) ? nodes : nodes.toReversed();
    lost.signal("SIGKILL");
    await expect.poll(holder, { timeout: PATIENCE }).toContain(heir.address);
    survivor = heir;
  }
  await round(survivor);
  await survivor.request(`${CREATE}&name=later&numShards=1`);
  await survivor.request("later/update?commit=true", [{ id: "0" }]);

  const indexed = async (collection: string) => {
    const { response } = await survivor.request(`${collection}/select?q=*:*&rows=100000`);
    const ids = response.docs.map(({ id }) => Number(id));
    return ids.sort((a, b) => a - b).join();
  };
  expect(await indexed("lasting")).toBe(numbersBelow(rounds * 10));
  expect(await indexed("later")).toBe("0");
  expect((await state())["property.rounds"]).toBe(String(rounds));
}

test("SolrCloud 9 keeps its documents through the faults and the loss of its overseer", () =>
  runSolr(solr9(), { faults: true, overseer: true }));

// The last test shows why these two are apart.
test("SolrCloud 10 keeps its documents through the faults, with its overseer switched off", () =>
  runSolr(solr10(), { faults: true, overseer: false }));

test("SolrCloud 10 keeps its documents through the loss of its overseer", () =>
  runSolr(solr10(), { faults: false, overseer: true }));

/**
 * Solr 10.0 takes every reconnect for a new session, and joins the election from two threads (SOLR-18298). If one makes
 * the leader's node as the other closes the overseer, that node stays for as long as the session (SOLR-18301).
 */
test("on ZooKeeper too, reconnects that keep the session leave Solr 10.0 without an overseer", async () => {
  const release = solr10();
  await using ensemble = await startEnsemble({ kind: "zookeeper", size: 1 });
  const zk = await prepareForSolr(ensemble.hosts);
  await using proxy = await TcpProxy.start(ensemble.servers[0].port);
  await using node = await startSolr("solr", release, proxy.address);
  await node.waitFor(/Solr has started/);
  const before = await zk.getJSON("/overseer_elect/leader");

  // It takes a race, so one reconnect may not be enough.
  let reconnects = 0;
  do {
    expect(++reconnects).toBeLessThan(200);
    proxy.reset();
    await node.waitFor(/Register node as live/);
  } while (await node.request("admin/collections?action=OVERSEERSTATUS", undefined, 30_000).catch(() => false));
  console.log(`Solr was stuck after ${reconnects} reconnects.`);

  const { value, stat } = await zk.getJSON("/overseer_elect/leader");
  expect(stat.ephemeralOwner).toBe(before.stat.ephemeralOwner);
  expect(await zk.getChildren("/overseer_elect/election")).not.toContain(value.id);
  expect(node.output).not.toContain(`Overseer (id=${value.id}) starting`);
});
