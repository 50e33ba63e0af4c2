import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { zabra } from "../../admin/scene.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { mavenClasspath, zookeeperClasspath } from "../../support/maven.ts";
import { freePort, HOST } from "../../support/ports.ts";
import type { Kind } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";

/** The newest provider for 3.9 that could be fetched. The metrics themselves are the server's. */
const PROVIDER = "org.apache.zookeeper:zookeeper-prometheus-metrics:3.9.4";
const OWN = /zabra_|^ensemble_features$|^fsync_threshold_exceed_count$/;
/** ZooKeeper measures one acknowledgement in a thousand, and only Zabra answers the client's read of its extensions. */
const BESIDES = /^process_|^p\d+_fsynctime|_1_ack_latency|zookeeper_read_per/;

/** A provider changes the names in `mntr`, so one server of two has it, and the other has not. */
async function start(kind: Kind) {
  const ensemble = await Ensemble.create({ kind, size: 2 });
  const port = await freePort();
  for (const server of ensemble.servers) server.classPath = `${zookeeperClasspath()}:${mavenClasspath(PROVIDER)}`;
  ensemble.servers[0].configure({
    "metricsProvider.className": "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider",
    "metricsProvider.httpHost": HOST,
    "metricsProvider.httpPort": port,
  });
  await ensemble.startAll();
  await using zk = await connect(ensemble.servers[1].address);
  await zk.create("/app", "hello");
  await zk.getData("/app", { watch() {} });
  await zk.setData("/app", "x");
  await zk.create("/zookeeper/quota/app/zookeeper_limits", "count=5,bytes=100", { parents: true });
  await zk.create("/zookeeper/quota/app/zookeeper_stats", "count=0,bytes=0");
  const lines = (await ensemble.servers[1].word("mntr", 20_000)).trim().split("\n");
  const mntr: Record<string, string> = Object.fromEntries(lines.map((line) => line.slice(3).split("\t")));
  const metrics = await (await fetch(`http://${HOST}:${port}/metrics`)).text();
  const types = Object.fromEntries(
    [...metrics.matchAll(/^# TYPE (\w+) (\w+)/gm)].map(([, name, type]) => [name, type]),
  );
  return { ensemble, mntr, types, [Symbol.asyncDispose]: () => ensemble.close() };
}

test("the metrics have the names and types of ZooKeeper 3.9's, and a server beside its peers says so", async () => {
  await using real = await start("zookeeper");
  await using mine = await start("zabra");
  const shared = (names: object) => Object.keys(names).filter((name) => !OWN.test(name));
  expect(shared(mine.types).filter((name) => mine.types[name] !== real.types[name])).toEqual([]);

  expect([mine.mntr.server_state, real.mntr.server_state]).toEqual(["leader", "leader"]);
  const hasPoint = (value = "") => /^\d+\.\d+$/.test(value);
  const differs = (name: string) => !(name in real.mntr) || hasPoint(mine.mntr[name]) !== hasPoint(real.mntr[name]);
  expect(shared(mine.mntr).filter((name) => !BESIDES.test(name) && differs(name))).toEqual([]);
  const same =
    /^(app_quota_|(cnt|sum)_app_write|cnt_app_read|sum_node_|watch_bytes|looking_count|pending_syncs|connection_request)/;
  const counts = ({ mntr }: typeof real) =>
    Object.fromEntries(Object.entries(mntr).filter(([name]) => same.test(name)));
  expect(counts(mine)).toEqual(counts(real));

  // Java servers dial those with lower ids, and take the calls of those with higher ones.
  for (const server of real.ensemble.servers) {
    await server.kill();
    server.kind = "zabra";
    server.start();
    await until(async () => (await server.word("srvr")).includes("is an Apache ZooKeeper server"));
    const { output } = await zabra(["status", server.address]);
    expect([output.includes("cannot share an ensemble"), output.includes("zabra recover")]).toEqual([true, false]);
    await server.kill();
    // The other one's turn needs a Java peer, with no trace of Zabra's.
    server.kind = "zookeeper";
    rmSync(server.dataDir, { recursive: true });
    mkdirSync(server.dataDir);
    writeFileSync(join(server.dataDir, "myid"), `${server.id}\n`);
    if (server.id === 1) server.start();
  }
});
