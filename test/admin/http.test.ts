import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get as getSecurely } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { startServer } from "../../src/server/index.ts";
import { certify } from "../support/certificates.ts";
import { freePort, HOST } from "../support/ports.ts";
import { settingLines } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { adminEnsemble, adminServer } from "./scene.ts";

const GUARDED = ["snapshot", "restore", "hand_over", "stat_reset", "connection_stat_reset"];
const digest = (login: string) => `${login.split(":")[0]}:${createHash("sha1").update(login).digest("base64")}`;
const SUPER = { "DigestAuthenticationProvider.superDigest": digest("super:secret") };
const asSuper = { auth: [{ scheme: "digest", credentials: "super:secret" }] };

test("every open command in the index answers in JSON, and none shows a secret", async () => {
  const { get, json } = await adminServer(SUPER);
  const names = [...(await (await get("/commands")).text()).matchAll(/href="\/commands\/(\w+)"/g)].map(
    ([, name]) => name,
  );
  expect(names).toEqual(expect.arrayContaining([...GUARDED, "monitor", "initial_configuration"]));
  for (const name of names.filter((one) => !GUARDED.includes(one))) {
    const answer = await json(name);
    const fails = name === "leader" || name === "set_trace_mask";
    expect(answer).toMatchObject({ command: name, error: fails ? expect.any(String) : null });
    expect(JSON.stringify(answer)).not.toContain(digest("super:secret"));
  }
  expect(await json("constructor")).toEqual({ command: "constructor", error: "Unknown command: constructor" });
});

test("session ids keep all their digits", async () => {
  const { get, client } = await adminServer();
  const zk = await client();
  expect(await (await get("/commands/cons")).text()).toContain(`"session_id" : ${zk.sessionId},`);
});

test("CVE-2025-58457: each partial set of permissions on the root is refused", async () => {
  const { get, client } = await adminServer(SUPER);
  const zk = await client(asSuper);
  const statuses = (headers: object) =>
    Promise.all(GUARDED.map(async (name) => (await get(`/commands/${name}?streaming=false`, headers, "POST")).status));
  const alice = { authorization: "digest alice:pass wörd" };
  const header = { authorization: Buffer.from(alice.authorization).toString("latin1") };
  expect(await statuses({})).toEqual([401, 401, 401, 401, 401]);
  for (let perms = 0; perms <= 31; perms++) {
    await zk.setACL("/", [{ perms, scheme: "digest", id: digest("alice:pass wörd") }]);
    expect(await statuses(header)).toEqual(perms < 31 ? [403, 403, 403, 403, 403] : [200, 501, 409, 200, 200]);
  }
  expect(await statuses({ authorization: "digest alice:wrong" })).toEqual([403, 403, 403, 403, 403]);
  expect(await statuses({ authorization: "Basic YTpi" })).toEqual([401, 401, 401, 401, 401]);
});

test("CVE-2024-51504: only the socket's address counts", async () => {
  const { get, client } = await adminServer(SUPER);
  const zk = await client(asSuper);
  const headers = { authorization: "ip 192.0.2.7", "x-forwarded-for": "192.0.2.7" };
  await zk.setACL("/", [{ perms: 31, scheme: "ip", id: "192.0.2.7" }]);
  expect((await get("/commands/srst", headers)).status).toBe(403);
  await zk.setACL("/", [{ perms: 31, scheme: "ip", id: HOST }]);
  expect((await get("/commands/srst", headers)).status).toBe(200);
});

test("a server that demands a login of clients demands it here", async () => {
  const { get } = await adminServer({ "enforce.auth.enabled": true, "enforce.auth.schemes": "digest" });
  expect((await get("/commands/srst", { authorization: "ip" })).status).toBe(401);
  expect((await get("/commands/srst", { authorization: "digest a:b" })).status).toBe(200);
});

test("snapshots can be spaced out, or turned off", async () => {
  const spaced = await adminServer({ "admin.rateLimiterIntervalInMS": 60_000 });
  const off = await adminServer({ "admin.snapshot.enabled": false });
  const first = await spaced.get("/commands/snapshot", { authorization: "ip" });
  expect(String((await first.arrayBuffer()).byteLength)).toBe(first.headers.get("snapshot_size"));
  expect((await spaced.get("/commands/snapshot", { authorization: "ip" })).status).toBe(429);
  expect((await off.get("/commands/snapshot", { authorization: "ip" })).status).toBe(503);
});

test("HTTPS, with and without a client certificate", async () => {
  const authority = certify("authority", { isAuthority: true });
  const own = certify("server", { issuer: authority, hosts: [HOST] });
  const folder = tempFolder({ "own.pem": own.pem, "trust.pem": authority.cert });
  const stores = {
    "ssl.quorum.keyStore.location": join(folder, "own.pem"),
    "ssl.quorum.trustStore.location": join(folder, "trust.pem"),
  };
  const status = (port: number, { key, cert }: { key?: string; cert?: string } = {}) =>
    once(
      getSecurely({ host: HOST, port, path: "/readyz", ca: authority.cert, key, cert, agent: false }),
      "response",
    ).then(
      ([response]) => response.resume().statusCode,
      () => "refused",
    );
  const both = await adminServer({ ...stores, "admin.portUnification": true });
  expect([await status(both.adminPort), (await both.get("/readyz")).status]).toEqual([200, 200]);

  const strict = await adminServer({ ...stores, "admin.forceHttps": true, "admin.needClientAuth": true });
  expect(await status(strict.adminPort, certify("operator", { issuer: authority }))).toBe(200);
  expect(await status(strict.adminPort, certify("stranger"))).toBe("refused");
  expect(await status(strict.adminPort)).toBe("refused");
  await expect(strict.get("/readyz")).rejects.toThrow();
});

test("where every client needs a certificate, an open root is not open to plain HTTP", async () => {
  const own = certify("server");
  const [adminPort, secureClientPort] = [await freePort(), await freePort()];
  const lines = settingLines({
    ...SUPER,
    dataDir: "$DIR",
    secureClientPort,
    secureClientPortAddress: HOST,
    "ssl.keyStore.location": "$DIR/own.pem",
    "ssl.trustStore.location": "$DIR/trust.pem",
    "admin.serverAddress": HOST,
    "admin.serverPort": adminPort,
  });
  const folder = tempFolder({ "own.pem": own.pem, "trust.pem": own.cert, "zoo.cfg": lines.join("\n") });
  await using _server = await startServer({ configFile: join(folder, "zoo.cfg") });
  const status = async (authorization: string) =>
    (await fetch(`http://${HOST}:${adminPort}/commands/srst`, { headers: { authorization } })).status;
  expect([await status("ip"), await status("digest a:b"), await status("digest super:secret")]).toEqual([
    403, 403, 200,
  ]);
});

test("the manual explains every metric, and the alerts use no other", async () => {
  const leader = await (await adminEnsemble()).leader();
  const metrics = await (await leader.get("/metrics")).text();
  const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const manual = read("docs/monitoring.md");
  const names = [...metrics.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  const used = read("deploy/prometheus/alerts.yaml")
    .match(/expr: .*/g)
    ?.join()
    .match(/\b(?!zabra_backup)[a-z]+_\w+/g);
  const isLinuxOnly = (name: string) => process.platform !== "linux" && name.includes("descriptor");
  expect(used?.filter((name) => !isLinuxOnly(name) && !new RegExp(`^${name}[ {]`, "m").test(metrics))).toEqual([]);
});

test("one address gets 64 connections", async () => {
  const { adminPort, get } = await adminServer();
  const sockets = Array.from({ length: 65 }, () =>
    connect(adminPort, HOST)
      .on("error", () => {})
      .resume(),
  );
  await until(() => sockets.some(({ closed }) => closed));
  expect(sockets.filter(({ closed }) => closed).length).toBe(1);
  for (const socket of sockets) socket.destroy();
  await until(() =>
    get("/healthz").then(
      ({ ok }) => ok,
      () => false,
    ),
  );
});

test("the metrics port has no commands, and works with the admin server off", async () => {
  const port = await freePort();
  const { get } = await adminServer({ "admin.enableServer": false, "metricsProvider.httpPort": port });
  const metrics = await (await fetch(`http://${HOST}:${port}/metrics`)).text();
  expect(metrics).toContain("# TYPE znode_count gauge\nznode_count 5\n");
  expect((await fetch(`http://${HOST}:${port}/commands/ruok`)).status).toBe(404);
  await expect(get("/healthz")).rejects.toThrow();
});

test("a second server on the same admin port serves all the same", async () => {
  const first = await adminServer();
  const second = await adminServer({ "admin.serverPort": first.adminPort });
  expect(second.server.serving).toBe(true);
  expect(second.logged.join("\n")).toMatch(/Cannot listen for admin requests .*the port is in use/);
});

test("garbage and silence cost only their own connection", async () => {
  const { adminPort, get, json } = await adminServer({ "admin.idleTimeout": 100, "admin.commandURL": "zk/" });
  const garbage = connect(adminPort, HOST);
  garbage.write("\0\0\0\x2dsrvr\r\n\r\n");
  expect(await text(garbage)).toMatch(/^HTTP\/1.1 400/);
  const silent = connect(adminPort, HOST).resume();
  await until(() => silent.closed);
  expect((await get("/zk/ruok", {}, "DELETE")).status).toBe(405);
  expect((await get("/zk/%")).status).toBe(200);
  await expect(json("ruok")).rejects.toThrow();
});
