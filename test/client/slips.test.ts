import { inspect } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import * as zabra from "../../src/client/index.ts";
import { Lock } from "../../src/recipes/index.ts";
import { type Ensemble, startEnsemble } from "../../src/testing/index.ts";
import { until } from "../support/until.ts";
import { collect } from "./suites/operations.ts";

let ensemble: Ensemble;
let chroots = 0;
beforeAll(async () => {
  ensemble = await startEnsemble({ size: 1 });
});
afterAll(() => ensemble.stop());

async function client(options?: zabra.ConnectOptions): Promise<zabra.Client> {
  const zk = await zabra.connect(`${ensemble.connectString}/${chroots++}`, options);
  onTestFinished(() => zk.close());
  return zk;
}

function recordWarnings(): string[] {
  const messages: string[] = [];
  const spy = vi.spyOn(process, "emitWarning").mockImplementation((message) => void messages.push(String(message)));
  onTestFinished(() => spy.mockRestore());
  return messages;
}

test("no object shows a password, however it is printed", async () => {
  const zk = await client({ auth: [{ scheme: "digest", credentials: "ann:hunter2" }] });
  await zk.addAuth("digest", "bob:hunter2");
  const lock = new Lock(zk, "/lock");
  const objects = [zk, lock, await lock.acquire(), zk.changes("/"), await zk.watch("/"), zk.walk("/")];
  const password = Buffer.from(zk.link.ticket?.password ?? []);
  const printed = inspect(objects, { depth: null, showHidden: true, customInspect: false });
  expect(printed).toContain("Session");
  expect(printed).not.toMatch(/hunter2|password|credentials|<Buffer/);
  expect(inspect(zk).replace(/\s+/g, " ")).toContain(`Client { state: 'connected', server: '${zk.server}'`);

  const ticket = await zk.detach();
  expect(inspect(ticket)).toContain("password: '[hidden]'");
  expect({ ...ticket }.password).toEqual(password);
});

test("an unknown option is ignored, with one warning that names the likely one", async () => {
  const warnings = recordWarnings();
  const zk = await client({ ssl: true, sesionTimeout: 5, colour: undefined } as never);
  await zk.create("/a/b", "", { recursive: true, parents: true } as never);
  for (let n = 0; n < 3; n++) await zk.setData("/a", "x", { expectedVersion: 99 } as never);
  await zk.multi([{ op: "check", path: "/a", verison: 99 } as never]);
  await zk.getData("/a", { watcher: "s3cret", colour: 1 } as never);
  await (await zk.addWatch("/a", () => {}, true as never)).close();
  expect(warnings).toEqual([
    'connect ignores the unknown option "ssl". Did you mean "tls"?',
    'connect ignores the unknown option "sesionTimeout". Did you mean "sessionTimeout"?',
    'create ignores the unknown option "recursive". Did you mean "parents"?',
    'setData ignores the unknown option "expectedVersion". Did you mean "version"?',
    'A "check" part ignores the unknown option "verison". Did you mean "version"?',
    'getData ignores the unknown option "watcher". Did you mean "watch"?',
    'getData ignores the unknown option "colour". It takes signal, consistency, watch.',
    "addWatch ignores the boolean given as its options, which go in an object.",
  ]);
});

test("a listener for an event that never fires gets one warning", async () => {
  const zk = await client();
  const warnings = recordWarnings();
  for (const event of ["state", "error", "expired", "expired"]) zk.once(event as "state", () => {});
  expect(warnings).toEqual([expect.stringMatching(/^The client never emits "expired". Listen for "state"/)]);
});

test("one function is called once for an event, and held once", async () => {
  const zk = await client();
  await zk.create("/a");
  const watch = vi.fn();
  await Promise.all(Array.from({ length: 100 }, () => zk.getData("/a", { watch })));
  expect(zk.link.watches.find(zk.chroot.toServer("/a"), "any")).toHaveLength(1);
  const controller = new AbortController();
  await zk.exists("/a", { watch, signal: controller.signal });
  controller.abort();
  await zk.setData("/a", "1");
  expect(watch).toHaveBeenCalledTimes(1);

  const [first] = await Promise.all([zk.addWatch("/a", watch), zk.addWatch("/a", watch), zk.exists("/a", { watch })]);
  await zk.setData("/a", "2");
  await first.close();
  await zk.setData("/a", "3");
  zk.link.leaveServer();
  await zk.sync();
  expect(watch.mock.calls.map(([{ type }]) => type)).toEqual([...Array(3).fill("dataChanged"), "missed"]);
});

test.each([
  [{ sessionTimeout: "5000" }, 'not the string "5000"'],
  [{ auth: { scheme: "digest", credentials: "a:b" } }, "auth must be an array, not an object"],
  [{ auth: [{ scheme: "digest", auth: "a:b" }] }, "credentials must be a string or bytes, not undefined"],
  [{ session: { id: "5", password: Buffer.alloc(16) } }, "session must be what detach() gave"],
  [{ acl: zabra.ACL.world() }, "an ACL must be an array"],
  [{ signal: new AbortController() }, "signal must be an AbortSignal"],
  [null, "options go in an object"],
])("connect refuses %j", async (options, message) => {
  await expect(client(options as never)).rejects.toThrow(message);
});

test("a bad argument rejects its call, and says what is wrong", async () => {
  const zk = await client();
  const calls = {
    "options go in an object": zk.delete("/a", null as never),
    "listener must be a function, not true": zk.exists("/a", { watch: true as never }),
    "listener must be a function, not undefined": zk.addWatch("/a", undefined as never),
    "each entry of an ACL is": zk.create("/a", "", { acl: [{ permission: 31, scheme: "ip", id: "::1" } as never] }),
    "the parts must be an array": zk.multi({ op: "check", path: "/a" } as never),
    "the change must be a function": zk.update("/a", "1" as never),
    "leaving must be an array": zk.reconfig({ leaving: 3 as never }),
    "fromConfig must be a bigint": zk.reconfig({ fromConfig: 3 as never }),
    "undefined has no JSON form": zk.setJSON("/a", undefined),
    "the value has no JSON form": zk.createJSON("/a", 1n),
  };
  const errors = await Promise.all(Object.values(calls).map((call) => call.catch((error) => error)));
  for (const [index, message] of Object.keys(calls).entries()) {
    expect(errors[index]).toMatchObject({ name: "BadArgumentsError", message: expect.stringContaining(message) });
  }
});

test("an error's stack names the caller", async () => {
  const zk = await client();
  await new Lock(zk, "/held").acquire();
  const calls = [
    () => zk.getData("/none"),
    () => zk.create("no slash"),
    () => zk.multi([{ op: "create", path: "no slash" }]),
    () => zk.update("/none", () => ""),
    () => zabra.connect(ensemble.connectString, { session: { id: 1n, password: Buffer.alloc(16) } }),
    () => zk.sync("/", { signal: AbortSignal.abort() }),
    () => new Lock(zk, "/held").acquire({ signal: AbortSignal.timeout(50) }),
  ];
  async function theCaller(call: () => Promise<unknown>): Promise<void> {
    await call();
  }
  for (const call of calls) {
    const error = await theCaller(call).catch((error) => error);
    expect(error.stack).toMatch(new RegExp(`^${error.name}: .*theCaller`, "s"));
  }
});

test("failures, results and events keep their order", async () => {
  const zk = await client();
  await zk.create("/a");
  const seen: unknown[] = [];
  const note = (what: string) => () => seen.push(what);
  await zk.exists("/a", { watch: note("event") });
  const calls = [zk.getData("/a"), zk.getData("/b"), zk.sync(), zk.delete("/b"), zk.delete("/a"), zk.delete("/a")];
  await Promise.all(calls.map((call, n) => call.then(note(`ok ${n}`), note(`failed ${n}`))));
  expect(seen).toEqual(["ok 0", "failed 1", "ok 2", "failed 3", "event", "ok 4", "failed 5"]);
});

test("arguments may be changed as soon as a call has returned", async () => {
  const [first, second] = [Buffer.from("ann:pw"), Buffer.from("bob:pw")];
  const defaultAcl = [zabra.ACL.world()];
  const connecting = client({ auth: [{ scheme: "digest", credentials: first }], acl: defaultAcl });
  first.fill("x");
  defaultAcl.pop();
  const zk = await connecting;
  const adding = zk.addAuth("digest", second);
  second.fill("y");
  await adding;
  zk.link.leaveServer();
  expect((await zk.whoAmI()).map(({ id }) => id)).toEqual(expect.arrayContaining(["ann", "bob"]));

  const [data, acl] = [Buffer.from("kept"), [zabra.ACL.world()]];
  const creating = zk.create("/p/a", data, { parents: true, acl });
  data.fill(0);
  acl[0] = zabra.ACL.world(zabra.Permission.read);
  await creating;
  expect([(await zk.getText("/p/a")).text, (await zk.getACL("/p/a")).acl]).toEqual(["kept", zabra.ACL.open]);

  const [listOptions, feedOptions] = [{ data: true }, { snapshot: true }];
  const [listing, feed] = [zk.listChildren("/p", listOptions), zk.changes("/p", feedOptions)];
  listOptions.data = feedOptions.snapshot = false;
  expect(await collect(listing)).toMatchObject([{ data: Buffer.from("kept") }]);
  expect((await feed[Symbol.asyncIterator]().next()).value.type).toBe("existing");
});

test("values come and go as text and JSON", async () => {
  const zk = await client();
  await zk.createJSON("/p/json", { rate: 10 }, { parents: true });
  const { stat } = await zk.getJSON("/p/json");
  await zk.setJSON("/p/json", ["é", null], { version: stat.version });
  expect(await zk.getJSON("/p/json")).toMatchObject({ value: ["é", null], stat: { version: 1 } });
  await zk.setData("/p/json", '\ufeff{"rate": 20}\r\n');
  expect((await zk.getJSON("/p/json")).value).toEqual({ rate: 20 });
  expect(JSON.parse(JSON.stringify(zabra.statToJSON(stat)))).toEqual({
    ...stat,
    ...Object.fromEntries(["czxid", "mzxid", "pzxid"].map((name) => [name, `0x${stat.czxid.toString(16)}`])),
    ephemeralOwner: "0x0",
  });

  await expect(zk.getJSON("/p")).rejects.toThrow("the value is empty");
  await expect(zk.getText("/none", { watch() {} })).rejects.toThrow(zabra.NoNodeError);
  await zk.setData("/p", Buffer.of(0xff));
  await expect(zk.getText("/p")).rejects.toThrow(zabra.BadValueError);
  await zk.setData("/p", "hunter2");
  const watch = vi.fn();
  expect(inspect(await zk.getJSON("/p", { watch }).catch((error) => error))).toMatch(/^(?!.*hunter2).*not JSON/s);
  await zk.setJSON("/p", 1);
  await until(() => watch.mock.calls.length === 1);
  expect(await zk.checkWatches("/none")).toBe(false);
});

test("a program's own subclass of an error stays apart from its base", () => {
  class MissingConfig extends zabra.NoNodeError {}
  expect(new MissingConfig()).toBeInstanceOf(zabra.NoNodeError);
  expect(new MissingConfig().name).toBe("MissingConfig");
  expect([new zabra.NoNodeError() instanceof MissingConfig, (null as unknown) instanceof zabra.NoNodeError]).toEqual([
    false,
    false,
  ]);
});
