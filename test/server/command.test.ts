import { spawnSync } from "node:child_process";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import { create } from "../support/requests.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";
import { SteadyWriter } from "./steady-writer.ts";

const runServer = (...args: string[]) =>
  spawnSync(process.execPath, [ZABRA_MAIN, "server", ...args], { encoding: "utf8", timeout: 30_000 });

function breakableDisk(server, call: string) {
  const flag = join(server.home, "broken");
  server.runtimeFlags = ["--import", new URL("failing-disk.js", import.meta.url).href];
  server.env = { BROKEN_CALL: call, BROKEN_FLAG: flag };
  return { break: () => writeFileSync(flag, ""), mend: () => rmSync(flag) };
}

test("SIGTERM and SIGINT end it with status 0, and neither they nor a crash leave a lock behind", async () => {
  await using ensemble = await Ensemble.start();
  const [server] = ensemble.servers;
  await using writer = await SteadyWriter.start(server.address);
  for (const signal of ["SIGKILL", "SIGTERM", "SIGINT"]) {
    server.signal(signal);
    expect(await server.exited()).toBe(signal === "SIGKILL" ? null : 0);
    if (signal !== "SIGKILL") expect(readdirSync(server.dataDir).sort()).toEqual(["myid", "zabra"]);
    await server.start().serving();
  }
  await writer.verify([server]);
});

test("a second server on the same dataDir or dataLogDir is refused, even while the first is frozen", async () => {
  await using ensemble = await Ensemble.start({ settings: ({ home }) => ({ dataLogDir: join(home, "log") }) });
  const [first] = ensemble.servers;
  first.signal("SIGSTOP");
  for (const other of ["dataDir", "dataLogDir"]) {
    const second = runServer(`-DclientPort=${await freePort()}`, `-D${other}=${tempFolder()}`, first.configPath);
    expect(second.stderr).toContain(`is in use by process ${first.pid}`);
    expect(second.status).toBe(1);
  }
  first.signal("SIGCONT");
  await using zk = await connect(first.address);
  await zk.create("/still-serving");
});

test("a mistake in zoo.cfg is one line, in JSON on request", () => {
  const folder = tempFolder({ "zoo.cfg": "dataDir=$DIR\nclientPort=x" });
  const { status, stderr } = runServer("--log-format", "json", join(folder, "zoo.cfg"));
  expect(JSON.parse(stderr)).toMatchObject({
    level: "error",
    message: expect.stringContaining("zoo.cfg:2: clientPort"),
  });
  expect(status).toBe(1);
});

test("a standalone server opens no peer ports", async () => {
  await using ensemble = await Ensemble.start({ clientPortsInMembers: true });
  const [{ quorumPort, electionPort }] = ensemble.servers;
  for (const port of [quorumPort, electionPort]) await expect(Wire.dial(port)).rejects.toThrow("ECONNREFUSED");
});

test.each([
  ["fdatasync", "EIO"],
  ["writev", "ENOSPC"],
])("a failed %s is not acknowledged, and the server exits with the cause and starts again", async (call, cause) => {
  await using ensemble = await Ensemble.create();
  const [server] = ensemble.servers;
  const disk = breakableDisk(server, call);
  await server.start().serving();
  using wire = await Wire.open(server.port);
  await wire.ok(create("/before"));
  disk.break();
  await expect(wire.send(create("/after"))).rejects.toThrow("the connection closed");
  expect(await server.exited()).toBe(1);
  expect(server.log()).toMatch(new RegExp(`ERROR .*${cause}.*${server.dataDir}`));

  disk.mend();
  await server.start().serving();
  await using zk = await connect(server.address);
  expect(await zk.exists("/before")).not.toBeNull();
  await zk.create("/again");
});

test("a leader whose fsync fails leaves, the others carry on, and it returns with no hole", async () => {
  await using ensemble = await Ensemble.create({ size: 3 });
  const disks = new Map(ensemble.servers.map((server) => [server, breakableDisk(server, "fdatasync")]));
  await ensemble.startAll();
  await using writer = await SteadyWriter.start(ensemble.hosts);
  const leader = await ensemble.leader();
  disks.get(leader).break();
  expect(await leader.exited()).toBe(1);
  await writer.progress();
  disks.get(leader).mend();
  await leader.start().serving();
  await writer.verify(ensemble.servers);
});

// Only Linux tells a process its limit.
test.runIf(process.platform === "linux")("more connections than descriptors leave room for the log", async () => {
  await using ensemble = await Ensemble.create({ settings: { snapCount: 10, preAllocSize: 64 } });
  const [server] = ensemble.servers;
  server.launcher = ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh"];
  await server.start().serving();
  await using zk = await connect(`${HOST}:${server.port}`);
  const crowd = await Promise.allSettled(Array.from({ length: 200 }, () => Wire.open(server.port)));
  await until(() => server.log().includes("near its limit of 128 open files"));
  for (let index = 0; index < 100; index++) await zk.create(`/n${index}`, Buffer.alloc(20_000));
  for (const { value: wire } of crowd) wire?.close();
  await until(() => server.mode());
});
