/** A server that serves waits for no file on its event loop, and keeps within bounds when one lags. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readFileSync, readSync, writeFileSync } from "node:fs";
import fsPromises from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { connect as dial } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ACTIONS } from "../../src/admin/http/actions.ts";
import { REPORTS } from "../../src/admin/http/reports.ts";
import { connect } from "../../src/client/index.ts";
import { FileOutput } from "../../src/host/file-output.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { adminServer } from "./scene.ts";

const WORDS = "ruok isro gtmk srvr stat mntr conf envi dirs hash dump cons crst srst wchs wchc wchp".split(" ");

test("writes, audit lines, the log, snapshots and all reports make no blocking file call", async () => {
  const [adminPort, auditFile] = [await freePort(), join(tempFolder(), "audit.log")];
  const admin = { "admin.enableServer": true, "admin.serverPort": adminPort, "admin.serverAddress": HOST };
  const settings = { ...admin, "audit.enable": true, "zabra.audit.file": auditFile, "4lw.commands.whitelist": "*" };
  await using ensemble = await Ensemble.create({ settings });
  const [server] = ensemble.servers;
  server.runtimeFlags = ["--trace-sync-io", "--stack-trace-limit=20"];
  await server.start().serving();
  const get = async (path: string, headers = {}) =>
    (await fetch(`http://${HOST}:${adminPort}${path}`, { headers })).text();
  const report = async (count: number) => {
    server.signal("SIGQUIT");
    await until(() => server.log().split("znode_count=").length > count);
  };
  // These load modules of the program itself, once.
  await get("/healthz");
  await report(1);
  const blockingCalls = () => server.log().match(/at \w+Sync \(node:fs.*(\n +at .*)*/g) ?? [];
  const atStart = blockingCalls().length;
  expect(atStart).toBeGreaterThan(0);

  await using zk = await connect(server.address);
  await zk.create("/audited");
  for (const word of WORDS) expect(await server.word(word)).not.toBe("");
  for (const { names } of [...REPORTS, ...ACTIONS]) await get(`/commands/${names[0]}`);
  await get("/commands/snapshot", { authorization: "ip" });
  await get("/metrics");
  await report(2);
  await until(() => readFileSync(auditFile, "utf8").includes("/audited"));
  await until(() => server.log().includes("Took a snapshot"));
  expect(blockingCalls().slice(atStart)).toEqual([]);
});

test.each(["/metrics", "/commands/mntr", "/commands/stat"])(
  "%s is answered after a client has closed its half",
  async (path) => {
    const { adminPort } = await adminServer();
    for (let round = 0; round < 5; round++) {
      expect(await text(dial(adminPort, HOST).end(`GET ${path} HTTP/1.0\r\n\r\n`))).toContain("node_count");
    }
  },
);

describe("while the disk does not answer", () => {
  /** Returns the calls that hang, and the function that lets them go on. */
  function hang() {
    const disk = new EventTarget();
    const healed = once(disk, "healed");
    const calls: string[] = [];
    for (const name of ["statfs", "readdir"]) {
      const real = fsPromises[name];
      vi.spyOn(fsPromises, name).mockImplementation((path) => {
        calls.push(name);
        return healed.then(() => real(path));
      });
    }
    syncBuiltinESMExports();
    const heal = () => {
      vi.restoreAllMocks();
      syncBuiltinESMExports();
      disk.dispatchEvent(new Event("healed"));
    };
    onTestFinished(heal);
    return { calls, heal };
  }

  test("reports give the last figures that they have, and hold one thread between them", async () => {
    const { word, get, json, port } = await adminServer({ "4lw.commands.whitelist": "*" });
    const before = await until(async () => /^datadir_size: \d+\n.*\n$/.exec(await word("dirs"))?.[0]);
    const { calls, heal } = hang();
    const asNetcat = () => text(dial(port, HOST).end("mntr"));
    const answers = await Promise.all([
      word("dirs"),
      asNetcat(),
      asNetcat(),
      get("/metrics").then((one) => one.text()),
    ]);
    expect(answers[0]).toBe(before);
    for (const metrics of answers.slice(1)) {
      expect(metrics).toContain("znode_count");
      expect(metrics).not.toContain("zabra_disk_free_bytes");
    }
    expect(calls).toHaveLength(1);
    heal();
    await until(async () => /zabra_disk_free_bytes\t[1-9]/.test(await asNetcat()));

    writeFileSync(join((await json("conf")).data_dir, "stray"), Buffer.alloc(1_000_000));
    await until(async () => (await json("dirs")).datadir_size > 1_000_000);
  });

  test("a size that was never read is -1", async () => {
    const { word } = await adminServer({ "4lw.commands.whitelist": "*" });
    hang();
    expect(await word("dirs")).toBe("datadir_size: -1\nlogdir_size: -1\n");
  });
});

describe("lines for a file", () => {
  const line = (index: number) => `${index} `.padEnd(999, "é");

  /** A named pipe stands for a disk that takes only as much as `read` asks for. */
  function slowFile() {
    const path = join(tempFolder(), "pipe");
    execFileSync("mkfifo", [path]);
    const reader = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
    onTestFinished(() => closeSync(reader));
    const taken: Buffer[] = [];
    const read = () => {
      const bytes = Buffer.alloc(2 ** 20);
      try {
        taken.push(bytes.subarray(0, readSync(reader, bytes)));
      } catch (error) {
        if (error.code !== "EAGAIN") throw error;
      }
      return Buffer.concat(taken).toString();
    };
    const dropped = { lines: 0, audit: 0 };
    const output = new FileOutput(path, dropped, (gap) => `gap ${gap.lines} ${gap.audit}`);
    return { output, dropped, read };
  }

  test("wait in order up to a limit, and a mark stands where the rest would be", async () => {
    const { output, dropped, read } = slowFile();
    output.maxWaitingBytes = 400_000;
    const kept = Array.from({ length: 1000 }, (_, index) => line(index)).filter((one) => output.write(one, true));
    expect(kept.length).toBeGreaterThan(200);
    expect(kept.length).toBeLessThan(270);
    await until(() => read().includes("gap"));
    output.write("last");
    await until(() => read().endsWith("last\n"));
    const lost = 1000 - kept.length;
    expect(read().split("\n")).toEqual([...kept, `gap ${lost} ${lost}`, "last", ""]);
    expect([await output.drain(1000), dropped]).toEqual([0, { lines: lost, audit: lost }]);
  });

  test("that are not taken do not hold up the exit, and are counted by their kind", async () => {
    const { output, dropped, read } = slowFile();
    for (let index = 0; index < 500; index++) output.write(line(index), index >= 400);
    await until(() => read() !== "");
    await output.drain(200);
    expect(dropped.audit).toBe(100);
    // A write that is under way at the end counts as dropped, though it may get out.
    expect(read().split("\n").length - 1 + dropped.lines).toBeGreaterThanOrEqual(500);
    expect(dropped.lines).toBeLessThan(500);
  });

  test("go on in a new line when a full disk has cut one short", () => {
    const file = join(tempFolder(), "log");
    const script = `
      import { truncateSync } from "node:fs";
      import { FileOutput } from "${new URL("../../dist/host/file-output.js", import.meta.url)}";
      process.on("SIGXFSZ", () => {});
      const output = new FileOutput(process.argv[1], { lines: 0, audit: 0 }, (gap) => "gap " + gap.lines);
      for (const letter of "abc") output.write(letter.repeat(700));
      await output.flush(10_000);
      truncateSync(process.argv[1], 703);
      output.write("last");
      await output.drain(10_000);`;
    // The limit is in blocks of 1,024 bytes.
    const node = [process.execPath, "--input-type=module", "-e", script, file];
    execFileSync("bash", ["-c", 'ulimit -f 1; exec "$@"', "-", ...node]);
    expect(readFileSync(file, "utf8").split("\n")).toEqual(["a".repeat(700), "bb", "gap 2", "last", ""]);
  });
});

test("the audit lines of a large step are all written, and a stop waits for them", async () => {
  const file = join(tempFolder(), "audit.log");
  const settings = { "audit.enable": true, "zabra.audit.file": file, "zabra.memoryBudget": 512 * 2 ** 20 };
  const { client, server } = await adminServer(settings);
  const zk = await client();
  await zk.multi(Array.from({ length: 15_000 }, (_, index) => ({ op: "create", path: `/${index}`, ephemeral: true })));
  await zk.close();
  await server.stop();
  expect(readFileSync(file, "utf8").match(/ AUDIT /g)).toHaveLength(30_000);
});
