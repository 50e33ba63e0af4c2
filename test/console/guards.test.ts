import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ACL, type Client, connect } from "../../src/client/index.ts";
import { type RunningConsole, startConsole } from "../../src/console/index.ts";
import { type Ensemble, startEnsemble } from "../../src/testing/index.ts";
import { until } from "../support/until.ts";

let ensemble: Ensemble;
let zk: Client;
let page: RunningConsole;

const open = (options = {}) =>
  startConsole({
    servers: ensemble.connectString,
    connect: () => connect(ensemble.connectString),
    port: 0,
    ...options,
  });

async function send(path, { to = page, body = undefined, headers = {} } = {}) {
  const authorization = `Bearer ${new URL(to.url).searchParams.get("token")}`;
  const options = { method: body === undefined ? "GET" : "POST", headers: { authorization, ...headers } };
  const [response] = await once(request(new URL(path, to.url), options).end(body), "response");
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

async function call(name, input, options = {}) {
  const response = await send(`/api/${name}`, { body: JSON.stringify(input), ...options });
  return { ...response, json: JSON.parse(response.text) };
}

const creation = (path) => ({ path, base64: "", sequential: false, inheritAcl: false });
const whole = { id: "1", countedAt: "0x0", withNewcomers: true };
const seen = async (path) => ({ path, ...(await call("node", { path })).json.stat });

beforeAll(async () => {
  ensemble = await startEnsemble({ size: 1, settings: { "4lw.commands.whitelist": "srvr" } });
  zk = await connect(ensemble.connectString);
  page = await open({ allowedHosts: ["Console.test"] });
});

afterAll(async () => {
  await page.close();
  await zk.close();
  await ensemble.stop();
});

test("it listens on loopback, and its files hold no token and may load nothing from elsewhere", async () => {
  expect(page).toMatchObject({
    isLocal: true,
    url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/\?token=.{32}$/),
  });
  for (const path of ["/", "/main.js", "/style.css", "/icon.svg"]) {
    const file = await send(path, { headers: { authorization: "" } });
    expect(file.status).toBe(200);
    expect(file.text).not.toContain(page.url.slice(-32));
    expect(file.headers["content-security-policy"]).toMatch(/^default-src 'self';.*require-trusted-types-for/);
  }
  expect((await send("/..%2findex.js")).status).toBe(404);
});

test.each([
  [401, { authorization: "" }],
  [401, { authorization: `Bearer ${"x".repeat(32)}` }],
  [403, { origin: "http://other.test" }],
  [403, { origin: "http://127.0.0.1:1" }],
  [403, { origin: "null" }],
  [403, { host: "other.test" }],
  [403, { host: "localhost.other.test", origin: "http://localhost.other.test" }],
])("it answers %i to %o", async (status, headers) => {
  expect((await call("create", creation("/refused"), { headers })).status).toBe(status);
  expect((await call("children", { path: "/" }, { headers })).status).toBe(status);
  expect(await zk.exists("/refused")).toBeNull();
});

test.each(["localhost:9", "[::1]:9", "console.test"])("it answers to its own name %s", async (host) => {
  expect((await call("children", { path: "/" }, { headers: { host, origin: `http://${host}` } })).status).toBe(200);
});

test("a read-only console reads, and refuses every write", async () => {
  const to = await open({ readOnly: true });
  onTestFinished(() => to.close());
  await zk.create("/kept", "old");
  const input = { ...creation("/kept"), ...(await seen("/kept")), ...whole, acl: ACL.readOnly };
  for (const name of ["create", "save", "setAcl", "remove", "removeSubtree", "kill", "limit", "lift"])
    expect((await call(name, input, { to })).status).toBe(403);
  expect((await call("node", { path: "/kept" }, { to })).json.base64).toBe(btoa("old"));
});

test("writes need the version and the very node that was seen, and a subtree must be asked for", async () => {
  await zk.create("/v");
  const first = await seen("/v");
  await zk.delete("/v");
  await zk.create("/v/child", "", { parents: true });
  const second = await seen("/v");
  expect((await call("save", { ...first, base64: "" })).json.name).toBe("BadVersionError");
  expect((await call("save", { ...second, base64: "AP8=" })).json.version).toBe(1);
  expect((await call("save", { ...second, base64: "" })).json.name).toBe("BadVersionError");
  expect((await call("removeSubtree", { ...second, ...whole })).json.name).toBe("BadVersionError");
  expect((await zk.getData("/v")).data).toEqual(Buffer.of(0, 255));
  expect((await call("remove", await seen("/v"))).json.name).toBe("NotEmptyError");
  expect((await call("removeSubtree", { ...(await seen("/")), ...whole })).status).toBe(409);
  expect((await call("removeSubtree", { ...(await seen("/v")), ...whole })).json).toEqual({ deleted: 2, inDoubt: 0 });
});

test("ACLs apply", async () => {
  await zk.create("/secret", "hidden", { acl: [ACL.digest("ann", "pw")] });
  for (const name of ["node", "children"])
    expect((await call(name, { path: "/secret" })).json.name).toBe("NoAuthError");
});

test("bad requests are refused", async () => {
  for (const body of ["{", "null", "{}", '{"path":7}']) expect((await send("/api/node", { body })).status).toBe(400);
  expect((await call("create", { ...creation("/x"), base64: "not base64" })).status).toBe(400);
  expect((await call("node", { path: "x" })).json.name).toBe("BadArgumentsError");
  expect((await call("constructor", {})).status).toBe(404);
});

test("names and values travel as JSON, and the page has no way to parse them as markup", async () => {
  const name = '<img src=x onerror="alert(1)">';
  await zk.create(`/${name}`, "<script>");
  const found = await call("search", { text: "<IMG" });
  expect(found.json).toEqual({ paths: [`/${name}`], complete: true, hidden: 1 });
  expect(found.headers).toMatchObject({
    "content-type": "application/json; charset=utf-8",
    "x-content-type-options": "nosniff",
  });
  await until(async () =>
    (await call("pulse", { after: "" })).json.changes.some((line) => line.preview === "<script>"),
  );
  const folder = new URL("../../src/console/page/", import.meta.url);
  for (const file of readdirSync(folder, { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
    const source = readFileSync(new URL(file, folder), "utf8");
    expect(source).not.toMatch(/innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser/i);
  }
});

test("the page is told of a chroot, which the paths from dump begin with", async () => {
  const to = await open({ connect: () => connect(`${ensemble.connectString}/zookeeper`) });
  onTestFinished(() => to.close());
  expect((await call("children", { path: "/" }, { to })).json).toContain("config");
  expect((await call("sessions", {}, { to })).json.chroot).toBe("/zookeeper");
});

test("words that the whitelist lacks are named", async () => {
  expect((await call("sessions", {})).json.refusedWords).toEqual(["cons", "dump"]);
});

test("the usual port gives way to a free one when it is taken, and a named port does not", async () => {
  const holder = createServer().listen(0, "127.0.0.1");
  await once(holder, "listening");
  onTestFinished(() => void holder.close());
  await expect(open({ port: holder.address().port })).rejects.toThrow(/EADDRINUSE.*--port/);
  const both = [await open({ port: undefined }), await open({ port: undefined })];
  expect(new URL(both[0].url).port).not.toBe(new URL(both[1].url).port);
  for (const one of both) await one.close();
});
