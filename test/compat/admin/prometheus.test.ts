import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { zabra } from "../../admin/scene.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";

const deployed = (path: string) => fileURLToPath(new URL(`../../../deploy/${path}`, import.meta.url));

/** The figures that the alerts in ZooKeeper's monitoring guide compare with their thresholds. */
const WATCHED_ON_ZOOKEEPER = [
  ..."znode_count num_alive_connections approximate_data_size watch_count open_file_descriptor_count avg_latency".split(
    " ",
  ),
  ...["election_time_count", "fsynctime_sum", "snapshottime_sum"].map((name) => `rate(${name}[1m])`),
  'jvm_memory_bytes_used / jvm_memory_bytes_max{area="heap"}',
];

test("each alert fires on the figures that it is meant for, and on no others", () => {
  expect(String(execFileSync("promtool", ["test", "rules", deployed("prometheus/alerts.test.yaml")]))).toContain(
    "SUCCESS",
  );
});

test("a Prometheus that scrapes three servers has figures for every panel and alert", async () => {
  await using ensemble = await Ensemble.create({ kind: "zabra", size: 3 });
  const targets: string[] = [];
  for (const server of ensemble.servers) {
    const port = await freePort();
    server.configure({ "admin.enableServer": true, "admin.serverAddress": HOST, "admin.serverPort": port });
    targets.push(`${HOST}:${port}`);
  }
  await ensemble.startAll();
  const config = {
    global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
    rule_files: [deployed("prometheus/alerts.yaml")],
    scrape_configs: [{ job_name: "zabra", static_configs: [{ targets }] }],
  };
  const folder = tempFolder({ "prometheus.yaml": JSON.stringify(config) });
  const address = `${HOST}:${await freePort()}`;
  const flags = [`--config.file=${folder}/prometheus.yaml`, `--storage.tsdb.path=${folder}/data`];
  await using prometheus = new Program(["prometheus", ...flags, `--web.listen-address=${address}`]);
  const ask = async (path: string) => (await (await fetch(`http://${address}/api/v1/${path}`)).json()).data;
  const figures = async (query: string): Promise<number[]> =>
    (await ask(`query?${new URLSearchParams({ query })}`)).result
      .map(({ value }) => Number(value[1]))
      .filter(Number.isFinite);

  await using zk = await connect(ensemble.hosts);
  await zk.create("/app", "value");
  await zk.create("/zookeeper/quota/app/zookeeper_limits", "count=4,bytes=100", { parents: true });
  await zk.create("/zookeeper/quota/app/zookeeper_stats");
  await zk.getData("/app");
  const textFile = join(folder, "backup.prom");
  await zabra(["backup", folder, "--keep", "1", "--admin", targets.join(), "--metrics-file", textFile]);
  execFileSync("promtool", ["check", "metrics"], { input: readFileSync(textFile) });
  await prometheus.waitFor(/ready to receive/);
  await until(async () => (await figures("count_over_time(zabra_serving[1m]) > 2")).length === 3, 60_000);

  const { panels } = JSON.parse(readFileSync(deployed("grafana/zabra.json"), "utf8"));
  const drawn = panels
    .flatMap(({ targets = [] }) => targets)
    .map(({ expr }) => expr.replaceAll("$job", "zabra").replaceAll("$__rate_interval", "1m"));
  const { rules } = (await ask("rules")).groups[0];
  expect(rules.filter(({ health, state }) => health !== "ok" || state !== "inactive")).toEqual([]);
  // With `bool`, an alert's comparison gives 0 where it does not hold, and nothing only where a figure is missing.
  const alerts = rules
    .filter(({ query }) => !query.includes("zabra_backup_"))
    .map(({ query }) =>
      query.replace(/ (==|<|>) /, " $1 bool ").replace(/rate\(fsynctime_(\w+)\[5m\]\)/g, "fsynctime_$1"),
    );
  expect([drawn.length, alerts.length].map((count) => count > 10)).toEqual([true, true]);
  for (const query of [...drawn, ...alerts, ...WATCHED_ON_ZOOKEEPER])
    expect(await figures(query), query).not.toEqual([]);
  expect(await figures("max(quota_count_usage_per_namespace / quota_count_limit_per_namespace)")).toEqual([0.25]);
  expect(await figures("sum(snapshottime_count)")).toEqual([1]);

  const leader = await ensemble.leader();
  await leader.kill();
  const raised = async () =>
    (await ask("alerts")).alerts
      .map(({ labels }) => labels.alertname)
      .sort()
      .join();
  await until(async () => (await raised()) === "ZabraDown,ZabraVoterMissing");
  // Each server is scraped at a time of its own, so one's figures may still be from before the election.
  await expect.poll(() => figures("min(election_time_count)"), { timeout: 30_000 }).toEqual([2]);
});
