import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { afterEach, describe, expect, test, vi } from "vitest";
import { ConnectionLossError, connect } from "../../src/client/index.ts";
import { ConfigError, startServer } from "../../src/server/index.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { failSyncs } from "./failing-syncs.js";

const newLog = () => ({ debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() });

afterEach(() => vi.restoreAllMocks());

describe("startServer", () => {
  test("serves on a free port, takes no signals, and keeps its data over a stop", async () => {
    const options = { dataDir: tempFolder(), clientPort: 0 };
    const listeners = () => ["SIGTERM", "SIGINT", "uncaughtException"].map((name) => process.listenerCount(name));
    const before = listeners();
    const first = await startServer(options);
    expect(first).toMatchObject({ role: "standalone", serving: true });
    expect(listeners()).toEqual(before);
    {
      await using zk = await connect(first.connectString);
      await zk.create("/kept", "value");
    }
    await Promise.all([first.stop(), first.stop()]);
    expect([first.role, await first.stopped]).toEqual(["stopped", undefined]);

    await using second = await startServer(options);
    await using zk = await connect(second.connectString);
    expect(String((await zk.getData("/kept")).data)).toBe("value");
  });

  test("rejects with the cause, and holds nothing afterwards", async () => {
    const [dataDir, otherDir] = [tempFolder(), tempFolder()];
    await using running = await startServer({ dataDir, clientPort: 0 });
    const clientPort = Number(running.connectString.split(":")[1]);
    await expect(startServer({ dataDir, clientPort: 0 })).rejects.toThrow("is in use by process");
    await expect(startServer({ dataDir: otherDir, clientPort })).rejects.toThrow("the port is in use");
    await expect(startServer({ dataDir: otherDir, settings: { tickTime: 0 } })).rejects.toThrow(ConfigError);
    await expect(startServer({})).rejects.toThrow("needs a dataDir");
    await (await startServer({ dataDir: otherDir, clientPort: 0 })).stop();
  });

  test("refuses folders whose files an edit has left in the wrong place", async () => {
    const [data, logs, both] = [tempFolder(), tempFolder(), tempFolder()];
    const log = newLog();
    const start = (dataDir, dataLogDir) => startServer({ dataDir, clientPort: 0, settings: { dataLogDir }, log });
    await (await start(data, logs)).stop();
    await (await start(both, both)).stop();
    expect(log.warn).not.toHaveBeenCalled();
    await expect(start(logs, data)).rejects.toThrow("Are dataDir and dataLogDir swapped?");
    await expect(start(both, tempFolder())).rejects.toThrow("holds log files, but dataLogDir is another folder");
    await expect(start(data, data)).rejects.toThrow("missing");
    expect(log.warn.mock.calls.join()).toContain("If dataLogDir was changed");
  });

  test("reports a failed disk, and leaves the process running", async ({ onTestFinished }) => {
    let isBroken = false;
    onTestFinished(failSyncs(() => isBroken));
    const log = newLog();
    await using server = await startServer({ dataDir: tempFolder(), clientPort: 0, log });
    await using zk = await connect(server.connectString);
    isBroken = true;
    await expect(zk.create("/lost")).rejects.toThrow(ConnectionLossError);
    expect((await server.stopped)?.message).toContain("EIO");
    expect(log.error.mock.calls.join()).toContain("EIO");
    // A program's own log gets no second argument, which `console` would print.
    expect(log.info.mock.calls).toContainEqual([expect.stringMatching(/^Serving as/)]);
  });
});

describe("startEnsemble", () => {
  test("fails over, restarts a server and expires a session", async () => {
    await using ensemble = await startEnsemble({ size: 3, observers: 1 });
    expect(ensemble.servers.map(({ role }) => role).sort()).toEqual(["follower", "follower", "leader", "observer"]);
    await using zk = await connect(ensemble.connectString);
    await zk.create("/mine", "", { ephemeral: true });

    const first = await ensemble.leader();
    await first.stop();
    expect(await ensemble.leader()).not.toBe(first);
    await first.start();
    expect(first.role).toBe("follower");
    await using other = await connect(first.connectString);
    expect(await other.exists("/mine")).not.toBeNull();

    await ensemble.expireSession(zk.sessionId);
    await until(() => zk.state === "expired");
    await other.sync();
    expect(await other.exists("/mine")).toBeNull();
    await expect(ensemble.expireSession(1n)).rejects.toThrow("There is no session 0x1");
  });

  test("starts its servers one by one after all were stopped", async () => {
    await using ensemble = await startEnsemble();
    await (await connect(ensemble.connectString)).close();
    for (const server of ensemble.servers) await server.stop();
    for (const server of ensemble.servers) await server.start();
    await using zk = await connect(ensemble.connectString);
    await zk.create("/back");
  });

  test("leaves nothing running and no file, so that the process ends by itself", () => {
    const TMPDIR = tempFolder();
    const script = `
      const { startEnsemble } = await import("zabra/testing");
      for (const size of [1, 3]) await (await startEnsemble({ size })).stop();
      process.on("beforeExit", () => console.log("idle"));`;
    const options = { env: { ...process.env, TMPDIR }, encoding: "utf8", timeout: 30_000 };
    expect(execFileSync(process.execPath, ["--input-type=module", "-e", script], options)).toBe("idle\n");
    expect(fs.readdirSync(TMPDIR)).toEqual([]);
  });

  test("refuses a size that makes no ensemble", async () => {
    await expect(startEnsemble({ size: 0 })).rejects.toThrow("1 to 32 servers");
  });
});
