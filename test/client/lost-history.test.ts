import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type ChangeFeed, connect, HistoryLostError } from "../../src/client/index.ts";
import { zabra } from "../migrate/operator.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort } from "../support/ports.ts";
import { mirrorsOf, survivor, wipeAndOvertake } from "./suites/lost-history.ts";

/** What ends a feed, unless it yields a change. */
async function endOf(feed: ChangeFeed): Promise<unknown> {
  try {
    for await (const change of feed) if (change.type !== "progress") return change;
  } catch (error) {
    return error;
  }
}

describe.concurrent("a feed throws HistoryLostError, and caches reload", () => {
  test("after a restore", async () => {
    const port = await freePort();
    const settings = { "admin.enableServer": true, "admin.serverAddress": "127.0.0.1", "admin.serverPort": port };
    await using ensemble = await Ensemble.start({ settings });
    const [server] = ensemble.servers;
    const backup = join(ensemble.root, "backup");
    await using client = await survivor(server);
    const { zk } = client;
    await zk.create("/app/value", "good", { parents: true });
    const { mzxid: good } = await zk.setData("/app/value", "good");
    await zabra("backup", backup, "--admin", `http://127.0.0.1:${port}/commands`);
    const { mzxid: bad } = await zk.setData("/app/value", "bad");
    const reloaded = await mirrorsOf(zk);
    const ending = endOf(zk.changes("/app"));
    await zk.sync();

    await server.kill();
    await zabra("restore", backup, server.configPath, "--replace");
    await server.start().serving();
    await using later = await connect(server.address);
    await later.create("/app/new");
    expect(await ending).toBeInstanceOf(HistoryLostError);
    await reloaded();

    const error = (await endOf(later.changes("/app", { after: bad }))) as HistoryLostError;
    expect(error).toBeInstanceOf(HistoryLostError);
    expect(error.message).toContain("never had");
    // The backup's own zxid is part of both histories.
    for (const after of [good, error.oldestZxid]) {
      expect(await endOf(later.changes("/app", { after }))).toMatchObject({ type: "created", path: "/app/new" });
    }
    expect(await endOf(later.changes("/app", { after: later.lastZxid + 1000n }))).toBeInstanceOf(HistoryLostError);
  });

  test("after a wipe, even if the new zxids have passed the old ones", async () => {
    await using ensemble = await Ensemble.start();
    const [server] = ensemble.servers;
    await using client = await survivor(server);
    const { zk } = client;
    await zk.create("/app/value", "bad", { parents: true });
    const reloaded = await mirrorsOf(zk);
    const endings = [zk.changes("/app"), zk.changes("/app", { after: zk.lastZxid })].map(endOf);
    await zk.setData("/", "");
    await zk.sync();

    await client.awayDuring(() => wipeAndOvertake(server));
    await reloaded();
    await zk.create("/app/new");
    for (const ending of endings) expect(await ending).toBeInstanceOf(HistoryLostError);
  });
});
