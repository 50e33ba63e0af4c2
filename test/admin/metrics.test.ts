import { expect, test } from "vitest";
import { Sampler } from "../../src/admin/sampler.ts";
import { Summary } from "../../src/admin/summary.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";
import { adminEnsemble, adminServer } from "./scene.ts";

async function figuresOf({ word }: { word(word: string): Promise<string> }): Promise<Record<string, string>> {
  const lines = (await word("mntr")).trim().split("\n");
  return Object.fromEntries(lines.map((line) => line.slice("zk_".length).split("\t")));
}

test("requests, watches, logins and quotas are counted, and no value changes its type", async () => {
  const server = await adminServer({ "4lw.commands.whitelist": "*", enforceQuota: true });
  const idle = await figuresOf(server);
  expect(await (await server.get("/commands/monitor")).text()).toContain('"avg_latency" : 0.0,');
  const zk = await server.client();
  await zk.create("/app", "hello");
  await zk.getData("/app", { watch() {} });
  await zk.setData("/app", "x");
  await zk.create("/zookeeper/quota/app/zookeeper_limits", "count=9,bytes=-1=;countHardLimit=1", { parents: true });
  await zk.create("/zookeeper/quota/app/zookeeper_stats");
  await expect(zk.create("/app/more")).rejects.toThrow(/quota/i);
  await expect((await server.client()).addAuth("unheard-of", "x")).rejects.toThrow();

  const busy = await figuresOf(server);
  expect(busy).toMatchObject({
    cnt_app_read_per_namespace: "1",
    sum_app_write_per_namespace: "14",
    sum_node_changed_watch_count: "1",
    watch_bytes: "32",
    auth_failed_count: "1",
    app_quota_count_limit_per_namespace: "1",
    app_quota_bytes_limit_per_namespace: "-1",
    app_quota_bytes_usage_per_namespace: "1",
    app_quota_exceeded_error_per_namespace: "1",
  });
  const typeOf = (value: string) => value.replace(/^-?\d+/, "N").replace(/\.\d+$/, ".N");
  for (const [name, value] of Object.entries(idle).slice(2)) {
    const type = /^avg_|_seconds_total$|_stall$/.test(name) ? "N.N" : "N";
    expect([name, typeOf(value), typeOf(busy[name])]).toEqual([name, type, type]);
  }

  const names = ['a "b', "é", ...Array.from({ length: 60 }, (_, index) => `n${index}`)];
  await Promise.all(names.map((name) => zk.create(`/${name}`)));
  const keys = Object.keys(await figuresOf(server));
  expect(keys.filter((key) => /^cnt_.*_write_per_namespace/.test(key))).toHaveLength(50);
  expect(keys).toContain("cnt__other_write_per_namespace");
  expect(keys.filter((key) => !/^[\w.-]+$/.test(key))).toEqual([]);
});

test("a client that vanishes is counted, and then its session's expiry", async () => {
  const server = await adminServer({ "4lw.commands.whitelist": "*", tickTime: 100 });
  (await Wire.open(server.port, { timeout: 200 }))[Symbol.dispose]();
  await until(async () => (await figuresOf(server)).stale_sessions_expired === "1");
  expect(await figuresOf(server)).toMatchObject({ connection_request_count: "1", connection_drop_count: "1" });
});

test("elections and commits are counted, and a follower that is stopped is no warning", async () => {
  const ensemble = await adminEnsemble(3, { "4lw.commands.whitelist": "*" });
  const leader = await ensemble.leader();
  const [follower, other] = ensemble.servers.filter((server) => server !== leader);
  await (await follower.client()).create("/app");
  expect(await figuresOf(leader)).toMatchObject({
    proposal_count: "2",
    commit_count: "2",
    diff_count: "2",
    pending_syncs: "0",
  });
  expect(await figuresOf(follower)).toMatchObject({
    looking_count: "1",
    cnt_election_time: "1",
    cnt_follower_sync_time: "1",
    cnt_updatelatency: "1",
    learner_commit_received_count: "2",
  });
  await other.server.stop();
  const line = await until(() => leader.logged.find((line) => line.startsWith("Lost server")));
  expect([line, leader.warned.includes(line)]).toEqual([`Lost server ${other.id}: it is stopping`, false]);
});

test("a flood is sampled a few hundred times a second, and the weights add up to it", () => {
  const sampler = new Sampler();
  for (const mostSamples of [1200, 150]) {
    let [samples, weights] = [0, 0];
    for (let event = 0; event < 1_000_000; event++) {
      if (!sampler.takes()) continue;
      samples++;
      weights += sampler.weight;
    }
    expect(samples).toBeLessThan(mostSamples);
    // The events since the last sample are not counted yet.
    expect(Math.abs(weights - 1_000_000)).toBeLessThan(65_536);
    sampler.beginSecond();
  }
});

test("quantiles forget after two periods, and totals do not", () => {
  const summary = new Summary();
  for (let value = 1; value <= 100; value++) summary.add(value);
  summary.beginPeriod();
  expect([summary.quantile(0.5), summary.quantile(0.99)].map(Math.round)).toEqual([50, 99]);
  summary.beginPeriod();
  expect([summary.quantile(0.5), summary.count, summary.sum]).toEqual([NaN, 100, 5050]);
});
