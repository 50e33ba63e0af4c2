import { expect, test } from "vitest";
import { Code } from "../../../src/protocol/codes.ts";
import { Writer } from "../../../src/protocol/jute.ts";
import * as r from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { HungUp, handshakeFrame, type Wire } from "../../support/wire.ts";
import { dial, MIB, open, pump, startProbed, times, withstands } from "./siege.ts";

const refused = (error: unknown) => {
  if (!(error instanceof HungUp)) throw error;
};

test("thousands of connections stay idle or stop in mid-frame, and those without a session are closed", async () => {
  await using ensemble = await startProbed();
  const [server] = ensemble.servers;
  const promise = new Writer()
    .int(MIB - 1)
    .int(1)
    .written();
  const starts = [Buffer.alloc(0), Buffer.of(0, 0), handshakeFrame().subarray(0, 20), promise];
  await withstands(ensemble, async () => {
    const strangers: Wire[] = [];
    const members: Wire[] = [];
    for (let batch = 0; batch < 40; batch++) {
      strangers.push(...(await Promise.all(times(50, () => dial(server.port)))));
      members.push(...(await Promise.all(times(50, () => open(server, { timeout: 40_000 })))));
    }
    for (const [index, wire] of strangers.entries()) wire.socket.write(starts[index % starts.length]);
    // Each announces a megabyte, which the server must not set aside.
    for (const wire of members.slice(1000)) wire.socket.write(promise);
    await until(() => strangers.every((wire) => wire.socket.destroyed));
    await Promise.all(members.slice(0, 1000).map((wire) => wire.ok(r.ping())));
  });
});

test.each(["maxClientCnxns", "maxCnxns"])("%s turns the surplus away, and says so", async (key) => {
  await using ensemble = await startProbed({ settings: { [key]: 20 } });
  const [server] = ensemble.servers;
  await withstands(ensemble, async () => {
    const admitted: Wire[] = [];
    for (let n = 0; n < 200; n++) await open(server).then((wire) => admitted.push(wire), refused);
    // The polite client holds one.
    expect(admitted).toHaveLength(19);
    admitted[0].close();
    await until(() => open(server).catch(refused));
  });
  await until(() => server.log().includes(key));
  expect(server.log().split(key).length).toBeLessThan(20);
});

test("a storm of reconnects loses no session", async () => {
  await using ensemble = await startProbed({ size: 3 });
  await withstands(ensemble, async () => {
    const client = async (index: number) => {
      let wire = await open(ensemble.servers[0]);
      const path = await wire.ok(r.create("/storm-", "", { flags: 3 }));
      for (let hop = 0; hop < 20; hop++) {
        wire.close();
        wire = await open(ensemble.servers[(index + hop) % 3], wire.session);
        await wire.ok(r.setData(path, "", hop));
      }
    };
    await Promise.all(times(200, client));
  });
});

test("the connection throttle admits new connections at its rate", async () => {
  const settings = {
    connection_throttle_tokens: 30,
    connection_throttle_fill_time: 100,
    connection_throttle_fill_count: 1,
  };
  await using ensemble = await startProbed({ settings });
  const [server] = ensemble.servers;
  await withstands(ensemble, async () => {
    const began = performance.now();
    const admitted = (await Promise.all(times(400, () => open(server).catch(refused)))).filter(Boolean);
    expect(admitted.length).toBeGreaterThan(0);
    expect(admitted.length).toBeLessThanOrEqual(31 + (performance.now() - began) / 100);
    await until(() => open(server).catch(refused));
  });
  await until(() => server.log().includes("connection_throttle"));
});

test.each([
  { name: "small writes", count: 150_000, request: r.setData("/", "x"), settings: {} },
  { name: "reads", count: 300_000, request: r.getData("/"), settings: {} },
  { name: "writes of 1 MB", count: 500, request: r.setData("/", Buffer.alloc(1_000_000)), settings: {} },
  {
    name: "writes under request_throttle_max_requests",
    count: 5000,
    request: r.setData("/", "x"),
    settings: { request_throttle_max_requests: 10 },
  },
])("a greedy client on a follower sends $name all at once, and modest ones are served", async (load) => {
  await using ensemble = await startProbed({ size: 3, settings: load.settings });
  const follower = await ensemble.follower();
  const greedy = await open(follower);
  const scenario = () => pump(greedy, load.count, Math.min(load.count, 100_000), () => load.request);
  await withstands(ensemble, scenario, { server: follower });
});

test("a flood of watches is cut off at the limit, and its memory is given back", async () => {
  await using ensemble = await startProbed({ settings: { "zabra.maxWatches": 300_000 } });
  const [server] = ensemble.servers;
  const watchCount = async () => Number(/zk_watch_count\t(\d+)/.exec(await server.word("mntr"))?.[1]);
  await withstands(ensemble, async () => {
    for (let round = 0; round < 3; round++) {
      const wire = await open(server);
      const flood = (n: number) => r.setWatches(0n, { exists: times(10_000, (i) => `/none/${round}-${n}-${i}`) });
      await pump(wire, 25, 2, flood);
      expect(await watchCount()).toBe(250_000);
      await expect(pump(wire, 500, 2, (n) => flood(n + 25))).rejects.toThrow();
      wire.close();
      await until(async () => (await watchCount()) === 0);
    }
  });
  await until(() => server.log().includes("zabra.maxWatches"));
});

test("at the memory ceiling the tree stops growing, and reads and deletes go on, also after a restart", async () => {
  await using ensemble = await startProbed({ settings: { "zabra.maxTreeBytes": 32 * MIB } });
  const [server] = ensemble.servers;
  const value = Buffer.alloc(100_000);
  let wire = await open(server);
  await withstands(ensemble, async () => {
    let accepted = 0;
    for (let round = 0; round < 60; round++) {
      const codes = await Promise.all(times(100, (n) => wire.code(r.create(`/n${round * 100 + n}`, value))));
      expect(codes.filter((code) => code !== Code.Ok && code !== Code.QuotaExceeded)).toEqual([]);
      accepted += codes.filter((code) => code === Code.Ok).length;
    }
    expect(accepted * value.length).toBeGreaterThan(16 * MIB);
    expect(accepted * value.length).toBeLessThan(48 * MIB);
  });
  await until(() => server.log().includes("zabra.maxTreeBytes"));
  await server.restart();
  wire = await open(server);
  expect(await wire.code(r.create("/more", value))).toBe(Code.QuotaExceeded);
  expect((await wire.ok(r.getData("/n0"))).data).toEqual(value);
  await pump(wire, 150, 10, (n) => r.remove(`/n${n}`));
  await wire.ok(r.create("/more", value));
});
