import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ACL, type Client, connect, Permission } from "../../src/client/index.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort } from "../support/ports.ts";
import { Program } from "../support/program.ts";
import { type Kind, ZABRA_MAIN } from "../support/server-process.ts";
import { until } from "../support/until.ts";

const BINARY = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const ANN = ["--auth", "digest:ann:secret"];

/** The client commands, as processes, against one kind of server. */
export function commandLineSuite(kind: Kind, manyChildren: number): void {
  let ensemble: Ensemble;
  let zk: Client;
  beforeAll(async () => {
    ensemble = await Ensemble.start({ kind });
    zk = await connect(ensemble.hosts, { auth: [{ scheme: "digest", credentials: "ann:secret" }] });
  });
  afterAll(async () => {
    await zk?.close();
    await ensemble?.close();
  });

  const environment = () => ({ ZABRA_SERVER: ensemble.hosts, HOME: ensemble.root });
  const start = (...args: string[]) => new Program([process.execPath, ZABRA_MAIN, ...args], environment());
  const zabra = (args: string[], input: string | Buffer = "") =>
    new Promise<{ status: unknown; bytes: Buffer; out: string; err: string }>((resolve) => {
      const options = { env: { ...process.env, ...environment() }, encoding: "buffer" as const, maxBuffer: 1 << 26 };
      const child = execFile(process.execPath, [ZABRA_MAIN, ...args], options, (error, bytes, err) =>
        resolve({ status: error?.code ?? 0, bytes, out: bytes.toString(), err: err.toString() }),
      );
      child.stdin?.on("error", () => {}).end(input);
    });

  describe.concurrent(`the command line on ${kind}`, () => {
    test("values go in from an argument, a file or a pipe, and come out byte for byte", async () => {
      const file = join(ensemble.root, "value");
      writeFileSync(file, "from a file\n");
      expect(await zabra(["create", "-p", "/values/piped"], BINARY)).toMatchObject({
        status: 0,
        out: "/values/piped\n",
      });
      expect((await zabra(["get", "/values/piped"])).bytes).toEqual(BINARY);
      expect((await zabra(["create", "-s", "/values/", "-f", file])).out).toBe("/values/0000000001\n");
      expect((await zk.getData("/values/0000000001")).data.toString()).toBe("from a file\n");
      await zabra(["set", "/values", "héllo", "-v", "0"]);
      const { data, stat } = JSON.parse((await zabra(["--json", "--server", ensemble.hosts, "get", "/values"])).out);
      expect([data, stat.version, stat.numChildren]).toEqual(["héllo", 1, 2]);
    });

    test("ls and tree are sorted, and escape what could reorder a terminal's text", async () => {
      for (const path of ["/list/b/y", "/list/b/x", "/list/a\u202e"]) await zk.create(path, "", { parents: true });
      expect((await zabra(["ls", "/list"])).out).toBe("a\\u202e\nb\n");
      expect((await zabra(["tree", "/list"])).out).toBe("/list\n├── a\\u202e\n└── b\n    ├── x\n    └── y\n");
      expect(JSON.parse((await zabra(["ls", "-R", "/list/b", "--json"])).out)).toEqual([
        "/list/b",
        "/list/b/x",
        "/list/b/y",
      ]);
    });

    test("du counts by child, largest first, and says what it leaves out", async () => {
      await zk.create("/used/large", "x".repeat(100), { parents: true });
      for (const name of "abc") await zk.create(`/used/many/${name}`, "xy", { parents: true, ephemeral: name === "c" });
      await zk.create("/used/secret", "unseen", { acl: ACL.creator });
      const { out, err } = await zabra(["du", "/used"]);
      expect(out.replace(/ +/g, " ")).toBe(
        " BYTES NODES EPHEMERALS PATH\n 100 1 0 /used/large\n 6 4 1 /used/many\n 106 6 1 /used in all\n",
      );
      expect(err).toContain("ACLs hide 1 nodes");
      const byNodes = await zabra(["du", "/used", "--sort", "nodes", "--limit", "1", "--json", ...ANN]);
      expect(JSON.parse(byNodes.out)).toMatchObject({ bytes: 112, children: [{ path: "/used/many" }], omitted: 2 });
    });

    test("each kind of failure has its own exit status, and nothing on standard output", async () => {
      await zk.create("/failing/secret", "", { parents: true, acl: ACL.creator });
      const cases: [number, string[]][] = [
        [2, ["get", "no-slash"]],
        [2, ["ls", "//"]],
        [3, ["ls", "--server", `127.0.0.1:${await freePort()}`, "--connect-timeout", "200"]],
        [4, ["rm", "-r", "/failing/missing"]],
        [5, ["create", "/failing", ""]],
        [6, ["rm", "/failing"]],
        [7, ["set", "/failing", "x", "-v", "5"]],
        [8, ["get", "/failing/secret"]],
      ];
      for (const [status, args] of cases) {
        expect(await zabra(args), args.join(" ")).toMatchObject({ status, out: "", err: expect.stringMatching(/\w/) });
      }
    });

    test("acl sets a whole subtree, and shows it in the same syntax", async () => {
      await zk.create("/guarded/inner", "", { parents: true });
      expect((await zabra([...ANN, "acl", "-R", "/guarded", "auth::cdrwa,ip:10.0.0.0/8:r"])).status).toBe(0);
      const { id } = ACL.digest("ann", "secret");
      expect((await zabra(["acl", "/guarded/inner", ...ANN])).out).toBe(`digest:${id}:cdrwa\nip:10.0.0.0/8:r\n`);
    });

    test("export and import carry binary values and ACLs, and leave ephemerals out", async () => {
      const locked = [ACL.digest("ann", "secret"), ACL.world(Permission.read)];
      const largest = Buffer.alloc(1048575 - 20 - "/source/large".length, 7);
      await zk.create("/source", "top", { acl: locked });
      await zk.create("/source/binary", BINARY, { acl: ACL.readOnly });
      await zk.create("/source/large", "", { acl: locked });
      await zk.setData("/source/large", largest);
      await zk.create("/source/fleeting", "", { ephemeral: true });
      expect(await zabra(["export", "/source"])).toMatchObject({ status: 8, err: expect.stringContaining("ADMIN") });

      const file = join(ensemble.root, "source.jsonl");
      expect((await zabra(["export", "/source", "-o", file, ...ANN])).err).toContain("1 ephemeral");
      const asNotepadSavesIt = `\ufeff${readFileSync(file, "utf8").replaceAll("\n", "\r\n")}\r\n`;
      expect(await zabra(["import", "-", "/target"], asNotepadSavesIt)).toMatchObject({ status: 0, err: "" });
      expect((await zk.getChildren("/target")).sort()).toEqual(["binary", "large"]);
      for (const name of ["", "/binary", "/large"]) {
        expect((await zk.getData(`/target${name}`)).data.equals((await zk.getData(`/source${name}`)).data)).toBe(true);
        expect((await zk.getACL(`/target${name}`)).acl).toEqual((await zk.getACL(`/source${name}`)).acl);
      }
      expect((await zabra(["import", file, "/target"])).status).toBe(5);
    });

    test("a bad export is refused before anything is written", async () => {
      const node = (path: string, scheme = "world") =>
        JSON.stringify({ path, data: "", acl: [{ perms: 31, scheme, id: "anyone" }] });
      const start = ['{"zabraExport":1}', node("/bad")];
      const end = '{"end":true,"nodes":2}';
      for (const [lines, fault] of [
        [[...start, node("/bad/a")], "cut short"],
        [["[", node("/bad"), "]"], "line 1: an export starts with"],
        [[...start, node("/bad/a/b"), end], "line 3: the parent"],
        [[...start, node("/bad/a", "unknown"), end], '"/bad/a": the ACL is invalid'],
      ] as const) {
        expect(await zabra(["import", "-"], lines.join("\n"))).toMatchObject({
          status: 2,
          err: expect.stringContaining(fault),
        });
      }
      expect(await zk.exists("/bad")).toBeNull();
    });

    test(`rm -r deletes ${manyChildren} children`, async () => {
      await zk.create("/many");
      for (let start = 0; start < manyChildren; start += 1000) {
        await zk.multi(
          Array.from({ length: 1000 }, (_, index) => ({ op: "create", path: `/many/child-${start + index}` })),
        );
      }
      expect(JSON.parse((await zabra(["rm", "-r", "/many", "--json"])).out).deleted).toBe(manyChildren + 1);
      expect(await zk.exists("/many")).toBeNull();
    });

    test("watch prints changes below a node, and on Zabra replays them", async () => {
      await zk.create("/watched");
      const { czxid } = (await zk.getData("/watched")).stat;
      await using watcher = start("watch", "/watched", "--count", "2");
      await watcher.waitFor(/Watching/);
      await zk.create("/watched/a", "one");
      await zk.delete("/watched/a");
      await watcher.waitFor(/created \/watched\/a.*\n.*deleted \/watched\/a/);
      expect(await watcher.finish()).toBe(0);
      const replay = await zabra(["watch", "/watched", "--after", `0x${czxid.toString(16)}`, "--count", "1", "--json"]);
      if (kind === "zabra")
        expect(JSON.parse(replay.out)).toMatchObject({ type: "created", path: "/watched/a", data: "one" });
      else expect(replay).toMatchObject({ status: 1, out: "" });
    });

    test("lock excludes, passes the exit status on, and ends a command whose lock is lost", async () => {
      await using holder = start(
        "lock",
        "/locks/job",
        "--",
        "sh",
        "-c",
        "sleep 60 & echo $ZABRA_FENCING_TOKEN $!; wait",
      );
      const [, token, sleeper] = await holder.waitFor(/(\d+) (\d+)\n/);
      expect((await zabra(["lock", "/locks/job", "-w", "1", "--", "true"])).status).toBe(75);
      await zk.delete(`/locks/job/${(await zk.getChildren("/locks/job"))[0]}`);
      await holder.waitFor(/lost the lock/);
      expect(await holder.finish()).toBe(75);
      const state = () =>
        new Promise<string>((resolve) => execFile("ps", ["-o", "state=", "-p", sleeper], (_, out) => resolve(out)));
      await until(async () => /^Z?\s*$/.test(await state()));

      const next = await zabra(["lock", "/locks/job", "--", "sh", "-c", "echo $ZABRA_FENCING_TOKEN; exit 42"]);
      expect(next.status).toBe(42);
      expect(BigInt(next.out)).toBeGreaterThan(BigInt(token));
      expect(await zk.getChildren("/locks/job").catch(() => [])).toEqual([]);
    });

    test.for(["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const)("lock passes %s on, and waits", async (name) => {
      const script = `process.on("${name}", () => process.exit(42)); console.log("up"); setTimeout(() => {}, 30_000)`;
      await using holder = start("lock", `/locks/${name}`, "--", process.execPath, "-e", script);
      await holder.waitFor(/up/);
      holder.signal(name);
      expect(await holder.finish()).toBe(42);
    });

    test("the shell takes zkCli's commands, and goes on after an error", async () => {
      const script = `create /shell 'two words'
        create -e -s /shell/e- {"a":1}
        get -w /shell
        set /shell "new\u001b[2J"
        get /shell
        get /shell/missing
        getEphemerals
        addauth digest bob:pw
        setAcl /shell auth::cdrwa
        getAllChildrenNumber /shell
        setquota -n 5 /shell
        listquota /shell
        deleteall /shell
        quit
        create /never`;
      const { status, out, err } = await zabra(["shell"], script);
      expect(out.split("\n")).toEqual([
        "/shell",
        "/shell/e-0000000000",
        "two words",
        "Watch: dataChanged /shell",
        "new\\u001b[2J",
        "/shell/e-0000000000",
        "1",
        "Limits: count=5,bytes=-1=;byteHardLimit=-1;countHardLimit=-1",
        "Usage: count=2,bytes=14",
        "",
      ]);
      expect(status).toBe(4);
      expect(err.split("\n")).toEqual([
        '"/shell/missing": the node or its parent does not exist',
        expect.stringContaining("The quota is saved, but nothing enforces it."),
        "",
      ]);
      expect([await zk.exists("/shell"), await zk.exists("/never")]).toEqual([null, null]);
    });

    test("bench reports its figures, and cleans up", async () => {
      await zk.create("/benched");
      const { out } = await zabra([
        "bench",
        "--under",
        "/benched",
        "--seconds",
        "1",
        "--clients",
        "2",
        "--depth",
        "1",
        "--nodes",
        "5",
        "--json",
      ]);
      const { requests, latencyMs } = JSON.parse(out);
      expect(requests).toBeGreaterThan(0);
      expect(latencyMs.max).toBeGreaterThanOrEqual(latencyMs.p50);
      expect((await zk.getData("/benched")).stat).toMatchObject({ cversion: 2, numChildren: 0 });
    });
  });
}
