import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, renameSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { StreamOutput } from "../../src/host/stream-output.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { askWord } from "../support/words.ts";
import { adminServer } from "./scene.ts";

test("other signals neither stop the server nor open a debugger, and SIGQUIT reports", async () => {
  await using ensemble = await Ensemble.start();
  const [server] = ensemble.servers;
  for (const signal of ["SIGHUP", "SIGUSR1", "SIGUSR2"]) {
    server.signal(signal);
    await until(() => server.log().includes(`Ignoring ${signal}`));
  }
  server.signal("SIGQUIT");
  await until(() => /State: server 1 is standalone, at zxid 0x.*State: .*znode_count=5/s.test(server.log()));
  expect(await server.stop()).toBe(0);
  expect(server.log()).not.toMatch(/debugger|inspector/i);
});

test("audit lines that wait for a slow reader outlast SIGTERM, and those past the limit are counted", async () => {
  const port = await freePort();
  const defines = [`dataDir=${tempFolder()}`, `clientPort=${port}`, "audit.enable=true", "preAllocSize=1024"];
  const child = spawn(process.execPath, [ZABRA_MAIN, "server", ...defines.map((define) => `-D${define}`)]);
  onTestFinished(() => void child.kill("SIGKILL"));
  const [exited, errors] = [once(child, "exit"), text(child.stderr)];
  child.stdout.on("readable", () => {});
  const ask = (word: string) => askWord(port, word).catch(() => "");
  await until(async () => (await ask("srvr")).includes("Mode"));
  const zk = await connect(`${HOST}:${port}`);
  const COUNT = 1500;
  await Promise.all(Array.from({ length: COUNT }, (_, index) => zk.create(`/${"n".repeat(4000)}${index}`)));
  await zk.close();
  const dropped = Number(/zabra_dropped_audit_lines_total\t(\d+)/.exec(await ask("mntr"))?.[1]);
  child.kill("SIGTERM");
  await until(async () => (await ask("srvr")) === "");

  const output = await text(child.stdout);
  expect(dropped).toBeGreaterThan(0);
  expect(output.match(/ AUDIT /g)?.length).toBe(COUNT - dropped);
  for (const log of [output, await errors]) expect(log).toContain(`dropped, of which ${dropped} were audit lines`);
  expect(await exited).toEqual([0, null]);
});

test.each([
  ["never reads", () => {}],
  ["has gone", (_chunk, _encoding, done) => done(new Error("EPIPE"))],
])("a reader that %s does not hold up the exit, and every line is counted", async (_, write) => {
  const dropped = { lines: 0, audit: 0 };
  const output = new StreamOutput(new Writable({ write }), dropped, () => "gap");
  for (let index = 0; index < 10; index++) output.write("line", index < 3);
  await output.drain(20, 1000);
  expect(dropped).toEqual({ lines: 10, audit: 3 });
});

test("the audit file can be rotated, and lines that it cannot take are marked", async () => {
  const folder = join(tempFolder(), "audit");
  const file = join(folder, "audit.log");
  const settings = { "audit.enable": true, "zabra.audit.file": file };
  await expect(adminServer(settings)).rejects.toThrow("Cannot write to zabra.audit.file");
  mkdirSync(folder);
  const { client, logged, server } = await adminServer(settings);
  const zk = await client();
  await zk.create("/first");
  await until(() => existsSync(file) && readFileSync(file, "utf8").includes("/first"));
  renameSync(folder, `${folder}.old`);
  await zk.create("/lost");
  await until(() => logged.join("\n").includes("1 audit lines have been dropped"));
  mkdirSync(folder);
  await zk.create("/last");
  await zk.close();
  await server.stop();
  expect(readFileSync(join(`${folder}.old`, "audit.log"), "utf8")).toMatch(/^\S+ AUDIT .* znode=\/first .*\n$/);
  expect(readFileSync(file, "utf8")).toMatch(/^\S+ ERROR 1 log lines were dropped.*\n\S+ AUDIT .* znode=\/last .*\n$/);
  expect(logged.join("\n")).not.toContain("znode=");
});

test("with preferIPv4Stack no port is open on IPv6", async () => {
  const everywhere = { clientPortAddress: "0.0.0.0", "admin.serverAddress": "0.0.0.0" };
  const { port, adminPort, logged } = await adminServer({ ...everywhere, "java.net.preferIPv4Stack": true });
  for (const taken of [port, adminPort]) {
    const probe = createServer().listen({ host: "::", port: taken, ipv6Only: true });
    const outcome = await once(probe, "listening").catch((error) => error.code);
    probe.close();
    expect(outcome).not.toBe("EADDRINUSE");
  }
  expect(logged).toContain(`Listening for clients on 0.0.0.0:${port}`);
  await expect(adminServer({ clientPortAddress: "::1", "java.net.preferIPv4Stack": true })).rejects.toThrow("no IPv4");
});
