import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { HOST } from "../support/ports.ts";
import { until } from "../support/until.ts";
import { adminEnsemble, adminServer } from "./scene.ts";

test("only srvr is allowed by default, and an unknown word gets no answer", async () => {
  const { word } = await adminServer({ "4lw.commands.whitelist": "" });
  expect(await word("srvr")).toMatch(/^Zookeeper version: 3\.9\.\d+-zabra-[\d.]+, built on .*Mode: standalone\n/s);
  for (const name of ["ruok", "wchp", "wchc", "srst"]) {
    expect(await word(name)).toBe(`${name} is not executed because it is not in the whitelist.\n`);
  }
  expect(await word("xyzw")).toBe("");
});

test("gtmk answers 306 until stmk brings another mask", async () => {
  const { word, json } = await adminServer();
  expect([await word("gtmk"), await word("stmk"), await word("stmk\n")]).toEqual(["306", "306", "306"]);
  expect(await word("stmk\0\0\0\0\0\0\x01\x02")).toBe("258");
  expect([await word("gtmk"), (await json("gtmk")).tracemask]).toEqual(["258", 258]);
});

test("envi has ZooKeeper's keys, with no value for those of Java", async () => {
  const { word } = await adminServer();
  const lines = (await word("envi")).split("\n");
  expect(lines).toEqual(expect.arrayContaining(["java.version=<NA>", "java.home=<NA>", `user.dir=${process.cwd()}`]));
});

test("the words count what clients do, and the resets clear it", async () => {
  const { word, client } = await adminServer();
  const zk = await client();
  await zk.create("/a", "value", { ephemeral: true });
  await zk.getData("/a", { watch() {} });
  await zk.addWatch("/a", () => {});
  const session = `0x${BigInt.asUintN(64, zk.sessionId).toString(16)}`;
  expect(await word("wchc")).toBe(`${session}\n\t/a\n\n`);
  expect(await word("wchp")).toBe(`/a\n\t${session}\n\n`);
  expect(await word("dump")).toContain(`Sessions with Ephemerals (1):\n${session}:\n\t/a\n`);
  const figures = await word("mntr");
  for (const line of ["znode_count\t6", "ephemerals_count\t1", "watch_count\t2", "cnt_quorum_ack_latency\t2"]) {
    expect(figures).toContain(`zk_${line}\n`);
  }
  const digest = await word("hash");
  await zk.setData("/a", "other");
  expect((await word("hash")).split(" ")[1]).not.toBe(digest.split(" ")[1]);

  await word("srst");
  await word("crst");
  expect(await word("srvr")).toContain("Latency min/avg/max: 0/0.0/0\nReceived: 0\n");
  expect(await word("cons")).toContain(`recved=0,sent=0,sid=${session},lop=SETD`);
});

test("a path cannot start a line or move a terminal's cursor", async () => {
  const { word, client, get } = await adminServer();
  const zk = await client();
  await zk.exists("/é\u2028\u202e", { watch() {} });
  expect(await word("wchp")).toMatch(/^\/é\\u2028\\u202e\n/);
  const body = await (await get("/commands/wchp")).text();
  expect(body).not.toMatch(/[\u2028\u202e]/);
  expect(Object.keys(JSON.parse(body).path_to_session_ids)).toEqual(["/é\u2028\u202e"]);
});

test("CVE-2017-5637: clients are served in the middle of a large dump", async () => {
  const { port, client, json } = await adminServer();
  const zk = await client();
  // More than the sockets' buffers hold, so the dump is still under way while nobody reads it.
  const paths = Array.from({ length: 300 }, (_, index) => `/${index}-${"x".repeat(50_000)}`);
  await Promise.all(paths.map((path) => zk.exists(path, { watch() {} })));
  const socket = connect(port, HOST);
  socket.write("wchp");
  await until(() => socket.read(0) === null && socket.readableLength > 0);
  await zk.create(paths[299]);
  const lines = (await text(socket)).split("\n").filter((line) => line.startsWith("/"));
  // That create fired the last watch before the dump had reached it.
  expect(lines.length).toBe(299);
  expect(Object.keys((await json("wchp")).path_to_session_ids).length).toBe(299);
});

test("a server without a quorum says why, everywhere", async () => {
  const [{ word, get, json }] = (await adminEnsemble(1)).servers;
  const why = /Not serving, because it waits for a quorum .*cannot reach server 2.*cannot reach server 3.*Start the/;
  await until(async () => why.test(await word("srvr")));
  expect(await word("mntr")).toMatch(/^This ZooKeeper instance is not currently serving requests\nNot serving/);
  expect([await word("ruok"), await word("isro")]).toEqual(["imok", "null"]);
  const ready = await get("/readyz");
  expect([ready.status, await ready.text()]).toEqual([503, expect.stringMatching(why)]);
  expect((await get("/healthz")).status).toBe(200);
  expect(await (await get("/metrics")).text()).toContain("\nzabra_serving 0\n");
  expect(await json("srvr")).toEqual({
    command: "server_stats",
    error: "This ZooKeeper instance is not currently serving requests",
    reason: expect.stringMatching(why),
  });
  expect((await get("/commands/snapshot", { authorization: "ip" })).status).toBe(503);
});

test("a server whose list lacks the leader says so", async () => {
  const { members, leader } = await adminEnsemble(2);
  const { id } = await leader();
  const { [`server.${id}`]: _, ...others } = members;
  const clientPort = Number(members["server.3"].split(":").at(-1));
  const { word } = await adminServer({ ...others, clientPort }, 3);
  await until(async () => (await word("srvr")).includes("follows a leader that is not a member here"));
});
