import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { enforcesQuotas } from "../../src/cli/client/quota-probe.ts";
import { ACL, type Client, connect, Permission } from "../../src/client/index.ts";
import { Op } from "../../src/protocol/codes.ts";
import { hex } from "../../src/protocol/zxid.ts";
import { ReplyPlan, startReplyDropper } from "../client/reply-dropper.ts";
import { run } from "../migrate/operator.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import { Program } from "../support/program.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";

const ANN = ["--auth", "digest:ann:secret"];

let ensemble: Ensemble;
let zk: Client;
beforeAll(async () => {
  const admin = { "admin.enableServer": true, "admin.serverAddress": HOST, "admin.serverPort": await freePort() };
  ensemble = await Ensemble.start({ settings: admin, properties: { "zookeeper.enforceQuota": true } });
  zk = await connect(ensemble.hosts, { auth: [{ scheme: "digest", credentials: "ann:secret" }] });
});
afterAll(async () => {
  await zk?.close();
  await ensemble?.close();
});

const environment = () => ({ ZABRA_SERVER: ensemble.hosts, TMPDIR: ensemble.root });
const undo = (...args: string[]) => run(["undo", ...args], { env: environment() });
const startUndo = (...args: string[]) => new Program([process.execPath, ZABRA_MAIN, "undo", ...args], environment());

async function make(nodes: Record<string, string>): Promise<string> {
  for (const [path, value] of Object.entries(nodes)) await zk.create(path, value, { parents: true });
  return hex(zk.lastZxid);
}

/** Each node's value, and its ACL unless that is open. */
async function contentsOf(top: string): Promise<Record<string, string>> {
  const nodes: Promise<string[]>[] = [];
  for await (const { path, data } of zk.walk(top)) {
    const described = (acl: unknown) => (isDeepStrictEqual(acl, ACL.open) ? "" : JSON.stringify(acl));
    nodes.push(zk.getACL(path).then(({ acl }) => [path, data.toString("latin1") + described(acl)]));
  }
  return Object.fromEntries(await Promise.all(nodes));
}

describe.concurrent("zabra undo", () => {
  test("brings back an rm -r with its ACLs, keeps other writes, and gives no sequence number twice", async () => {
    await make({ "/app/config/db": "primary", "/app/queue": "", "/app/large": "x".repeat(1_048_500), "/other": "old" });
    await zk.create("/app/bob", Buffer.from([0, 255]), {
      acl: [...ACL.creator, ACL.digest("bob", "b", Permission.read)],
    });
    await zk.create("/app/bob/key", "secret", { acl: ACL.creator });
    const numbered = () => zk.create("/app/queue/job-", "", { sequential: true });
    for (const job of await Promise.all(Array.from({ length: 600 }, numbered))) void zk.delete(job);
    await zk.create("/app/gone", "");
    await zk.delete("/app/gone");
    await numbered();
    const before = await contentsOf("/app");
    await zk.create("/app/config/leader", "", { ephemeral: true });
    await zk.deleteAll("/app");
    await zk.setData("/other", "new");

    const refused = await undo("/app");
    expect(refused.out).toMatch(/^Found: session \w+ deleted 8 nodes/);
    expect([refused.status, await zk.exists("/app")]).toEqual([1, null]);
    // This login is not Ann's, and so could make nothing below her node.
    const { out, status } = await undo("/app", "--yes");
    expect(out).toContain("In all: 8 to create, 0 to set, 0 to delete");
    expect(out).toContain("only their owners can make again: 1");
    expect(status).toBe(0);
    expect(await contentsOf("/app")).toEqual(before);
    expect(await contentsOf("/other")).toEqual({ "/other": "new" });
    expect(Number((await numbered()).slice(-10))).toBeGreaterThan(600);
  });

  test("spares ephemerals, their ancestors and living ACLs, and can itself be undone", async () => {
    const point = await make({ "/live/value": "old", "/live/taken/below": "", "/live/closed": "" });
    await zk.setData("/live/value", "new");
    await zk.deleteAll("/live/taken");
    await make({ "/live/newer/leaf": "", "/live/locks": "" });
    for (const path of ["/live/taken", "/live/locks/held"]) await zk.create(path, "mine", { ephemeral: true });
    await zk.setACL("/live/closed", ACL.creator);
    const before = await contentsOf("/live");

    expect((await undo("/live", "--to", point, "--yes")).status).toBe(8);
    const { out } = await undo("/live", "--to", point, "--yes", "--json", ...ANN);
    const [{ plan }, outcome] = out.split("\n", 2).map((line) => JSON.parse(line));
    expect(plan.leftAlone).toMatchObject({ ephemerals: 2, ancestors: 1, blocked: 2, acls: 1 });
    const { "/live/newer": _, "/live/newer/leaf": __, ...spared } = before;
    expect(await contentsOf("/live")).toEqual({ ...spared, "/live/value": "old" });

    await undo("/live", "--to", outcome.before, "--yes", ...ANN);
    expect(await contentsOf("/live")).toEqual(before);
    await undo("/live", "--to", point, "--yes", "--only-missing", "--acls", ...ANN);
    expect(await contentsOf("/live")).toEqual({ ...before, "/live/closed": "" });
  });

  test("counts the sequence numbers that were given after the point", async () => {
    const point = await make({ "/counted/queue": "" });
    for (let count = 0; count < 5; count++) await zk.create("/counted/queue/", "", { sequential: true });
    await zk.deleteAll("/counted");
    await undo("/queue", "--to", point, "--yes", "--server", `${ensemble.hosts}/counted`);
    expect(await zk.create("/counted/queue/", "", { sequential: true })).toBe("/counted/queue/0000000005");
  });

  test.each([
    ["set", (path: string) => zk.setData(path, "theirs")],
    ["replaced", (path: string) => zk.delete(path).then(() => zk.create(path, "theirs", { ephemeral: true }))],
  ])("stops at a node that was %s since the plan", async (name, change) => {
    const [top, path] = [`/${name}`, `/${name}/newer`];
    const point = await make({ [top]: "" });
    await make({ [path]: "" });
    await using command = startUndo(top, "--to", point);
    await command.waitFor(/Type yes/);
    await change(path);
    await command.ask("yes", new RegExp(`${path} has changed since the plan`));
    expect([await command.finish(), await contentsOf(path)]).toEqual([7, { [path]: "theirs" }]);
  });

  test("goes on through a lost reply, and is resumed after it was killed", async () => {
    await zk.create("/wide");
    await Promise.all(Array.from({ length: 2500 }, (_, index) => zk.create(`/wide/n${index}`, `${index}`)));
    const before = await contentsOf("/wide");
    await zk.deleteAll("/wide");
    const replies = new ReplyPlan();
    const dropper = await startReplyDropper(ensemble.servers[0].port, replies);
    await using command = startUndo(
      "/wide",
      "--server",
      `${HOST}:${dropper.port}`,
      "--log",
      ensemble.servers[0].dataDir,
    );
    const isRound = (op: number, size: number) => op === Op.multi && size > 1000;
    let rounds = 0;
    replies.lose((op, size) => isRound(op, size) && ++rounds === 1);
    // The first round is sent twice. The command dies as it sends the second.
    const claims = replies.claims.bind(replies);
    replies.claims = (op, size) => {
      if (rounds > 0 && isRound(op, size) && ++rounds === 3) command.signal("SIGKILL");
      return claims(op, size);
    };
    await command.waitFor(/Type yes/);
    const [, file] = await command.ask("yes", /--resume (\S+)\n/);
    await command.finish();
    dropper.close();
    expect((await zk.exists("/wide"))?.numChildren).toBeLessThan(2500);

    writeFileSync(`${file}.cut`, readFileSync(file).subarray(0, -20));
    expect(await undo("--resume", `${file}.cut`)).toMatchObject({ status: 2 });
    expect(await undo("--resume", file)).toMatchObject({ status: 0 });
    expect(await contentsOf("/wide")).toEqual(before);
  });

  test("goes back to a backup, and refuses a path or a point that the history lacks", async () => {
    await make({ "/saved/value": "old" });
    const file = join(ensemble.root, "monday.backup");
    await run(["backup", file, "--admin", `${HOST}:${ensemble.servers[0].settings["admin.serverPort"]}`]);
    await zk.setData("/saved/value", "new");
    const [restored, misspelt, early] = await Promise.all([
      undo("/saved", "--backup", file, "--yes"),
      undo("/svaed", "--backup", file, "--yes"),
      undo("/saved", "--to", "2d", "--log", ensemble.servers[0].configPath, "--yes"),
    ]);
    expect([restored.status, misspelt.status, early.status]).toEqual([0, 4, 1]);
    expect(early.err).toContain("The history does not reach back to");
    expect(await contentsOf("/saved/value")).toEqual({ "/saved/value": "old" });
  });
});

test("the undos and a probe of the quotas leave no plan and no node of their own", async () => {
  expect(await enforcesQuotas(zk)).toBe(true);
  expect(Object.keys(await contentsOf("/zookeeper")).sort()).toEqual([
    "/zookeeper",
    "/zookeeper/config",
    "/zookeeper/quota",
  ]);
  expect(readdirSync(ensemble.root).filter((name) => name.endsWith(".plan"))).toEqual([]);
});
