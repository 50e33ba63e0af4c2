import { execFile, execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { certify } from "../../support/certificates.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { zookeeperClasspath } from "../../support/maven.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { SMALL_JVM, settingLines } from "../../support/server-process.ts";
import { tempFolder } from "../../support/temp-folder.ts";

const CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));
const PLAYBOOK = fileURLToPath(new URL("playbook.sh", import.meta.url));
const root = mkdtempSync(join(tmpdir(), "zabra archive-"));
/** Every program of this machine but Node, npm and Java. */
const bare = join(root, "path");
const zookeeper = mkdtempSync(join(tmpdir(), "zookeeper-release-"));
let zabra: string;

beforeAll(() => {
  const archive = String(execFileSync(process.execPath, ["scripts/build-archive.js", root], { cwd: CHECKOUT })).trim();
  execFileSync("sha512sum", ["--check", `${archive}.sha512`], { cwd: root });
  execFileSync("tar", ["-xzf", archive, "-C", root]);
  zabra = join(root, basename(archive, ".tar.gz"));
  mkdirSync(bare);
  for (const name of readdirSync("/usr/bin").filter((program) => !/^(node|np[mx]|java)/.test(program))) {
    symlinkSync(join("/usr/bin", name), join(bare, name));
  }

  // Debian has ZooKeeper's own zkServer.sh and zkCli.sh, but not its zkEnv.sh.
  cpSync("/usr/share/zookeeper/bin", join(zookeeper, "bin"), { recursive: true, dereference: true });
  cpSync(join(zabra, "conf"), join(zookeeper, "conf"), { recursive: true });
  const variables = {
    JAVA: "/usr/bin/java",
    JVMFLAGS: `"${SMALL_JVM.join(" ")}"`,
    CLIENT_JVMFLAGS: "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
    CLASSPATH: zookeeperClasspath(),
    ZOOCFGDIR: `${zookeeper}/conf`,
    ZOOCFG: `${zookeeper}/conf/zoo.cfg`,
    ZOO_LOG_DIR: `${zookeeper}/logs`,
  };
  writeFileSync(join(zookeeper, "conf/java.env"), "");
  writeFileSync(join(zookeeper, "bin/zkEnv.sh"), `${settingLines(variables).join("\n")}\n. $ZOOCFGDIR/java.env\n`);
});

afterAll(() => {
  for (const folder of [root, zookeeper]) rmSync(folder, { recursive: true, force: true });
});

function run(program: string, args: string[], variables = {}, input = "") {
  const env = { PATH: bare, USER: "operator", LC_ALL: "C.UTF-8", TZ: "UTC", ...variables };
  return new Promise<{ status: unknown; out: string; err: string }>((resolve) => {
    const child = execFile(program, args, { env }, (error, out, err) =>
      resolve({ status: error?.code ?? 0, out, err }),
    );
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** A folder for `--config`, with a server that is stopped when the test ends. */
async function site(settings: object = {}, files = {}) {
  const port = await freePort();
  const all = {
    dataDir: "$DIR/data",
    clientPort: port,
    clientPortAddress: HOST,
    "admin.enableServer": false,
    ...settings,
  };
  const conf = tempFolder({ "zoo.cfg": settingLines(all).join("\r\n"), ...files });
  const zkServer = (command: string, variables = {}) =>
    run(join(zabra, "bin/zkServer.sh"), ["--config", conf, command], { ZOO_LOG_DIR: join(conf, "logs"), ...variables });
  onTestFinished(() => zkServer("stop"));
  return { conf, port, zkServer };
}

test("a script that was written for ZooKeeper sees the same of Zabra's archive, on a machine without Node", async () => {
  expect((await run("sh", ["-c", "command -v node"])).status).not.toBe(0);
  const [actual, expected] = await Promise.all(
    [zabra, zookeeper].map(async (home) => {
      const [port, data] = [String(await freePort()), tempFolder()];
      onTestFinished(() => run(join(home, "bin/zkServer.sh"), ["stop"]));
      const { out } = await run(PLAYBOOK, [home, port, data]);
      return out
        .replaceAll(data, "DATA")
        .replaceAll(port, "PORT")
        .replace(/is_running \d+/g, "is_running");
    }),
  );
  expect(actual).toBe(expected);
  expect(actual).toContain("STARTED\nexit 0\nMode: standalone\n$ is_running\nexit 0\n");
  expect(actual).toContain("\nkept\nexit 1\nexit 127\n");
  expect(actual).toContain("STOPPED\nexit 0\n$ is_running\nexit 1\n");
});

const COMMANDS = `
  create /app hello; create /app; create -s /app/job-; create -e -s /app/mine; create -c /box; create -t 600000 /lease
  create /app/größe "two words"; create /app/größe/json {"a":"b"}; create /app/empty ''; create /none/child; create
  get -s /app; get /box; get /app/empty; get /app/größe; get /app/größe/json; get -b /app; get -x /app
  set -s -v 0 /app changed; set -v 0 /app stale; set -v -1 /app any; set -b /app AAECAwQFBgcICQoLDA0ODxBh; get -x /app
  stat /; stat /none; ls -s /app; ls /box; ls -R /app; ls /none; sync /app; getEphemerals /app; getAllChildrenNumber /app
  create /app/mine0000000001/child; delete /app; delete -v 3 /box; delete /box; get /box; deleteall /none
  create /secret x digest:ann:7RJfAeIvrl4zdj6sS2fXrQHDvHM=:cdrwa; get /secret; getAcl /secret; addauth digest ann:secret
  get /secret; setAcl -s /secret auth::cdrw,world:anyone:r; getAcl -s /secret; setAcl -R /app world:anyone:cdrwa
  create /few; create /few/a 12345; setquota -N 3 /few; setquota -b 99 /few; listquota /few; create /few/b; create /few/c
  setquota -n 1 /few/a; delquota -N /few; create /few/d; listquota /few; delquota /few; delquota /few; listquota /few
  setquota -n 5 /few/a; setquota -n 9 /few; setquota -n 1 /none; ls -R /zookeeper; config; printwatches
  deleteall /app; ls /; redo 0; history; get /none; quit; create /never`
  .trim()
  .split(/; |\n\s*/);

test("zkCli.sh prints what ZooKeeper's does, to the same streams, and ends with the same status", async () => {
  const [actual, expected] = await Promise.all(
    [zabra, zookeeper].map(async (home) => {
      await using server = await Ensemble.start({ settings: { extendedTypesEnabled: true, enforceQuota: true } });
      const args = ["-server", server.hosts, "-waitforconnection"];
      const { status, out, err } = await run(join(home, "bin/zkCli.sh"), args, {}, `${COMMANDS.join("\n")}\n`);
      const lines = out
        .replace(/^(ephemeralOwner|[cm]time) = (?!0x0$|.* 1970$).*/gm, "$1")
        .split("\n")
        .filter((line) => !/^(Connecting|JLine|WATCHER|WatchedEvent|$)/.test(line));
      return { status, lines, errors: err.split("\n") };
    }),
  );
  expect(actual).toEqual(expected);
  expect(actual.errors).toContain("Quota has exceeded : /few/c");
});

test("zkCli.sh reports watches, keeps ephemerals unless it is told to quit, and spares the root", async () => {
  await using server = await Ensemble.start();
  const zkCli = (args: string[], input = "") =>
    run(join(zabra, "bin/zkCli.sh"), ["-server", server.hosts, ...args], {}, input);
  const { out } = await zkCli([], "create -e /left\nget -w /left\nstat -w /left\nset /left 1\nsync /\n");
  expect(out.match(/^WatchedEvent state:SyncConnected type:NodeDataChanged path:\/left zxid: \d+$/gm)).toHaveLength(1);
  expect(await zkCli([], "create -e /gone\ndeleteall /\nquit\n")).toMatchObject({ status: 1 });
  expect((await zkCli(["ls", "/"])).out).toMatch(/\n\[left, zookeeper\]\n$/);
});

test("status and zkCli.sh take TLS and a login from CLIENT_JVMFLAGS", async () => {
  const own = certify("server", { hosts: ["elsewhere.example"], isAuthority: true });
  const stores = { "ssl.keyStore.location": "$DIR/own.pem", "ssl.trustStore.location": "$DIR/own.pem" };
  const port = await freePort();
  const module = "org.apache.zookeeper.server.auth.DigestLoginModule required";
  const { conf, zkServer } = await site(
    {
      clientPort: undefined,
      clientPortAddress: undefined,
      secureClientPort: port,
      secureClientPortAddress: HOST,
      ...stores,
    },
    {
      "own.pem": own.pem,
      jaas: `Server { ${module} user_ann="secret"; }; Client { ${module} username="ann" password="secret"; };`,
      "zookeeper-env.sh":
        'ZOOPIDFILE=$ZOOCFGDIR/run/zk.pid\nJVMFLAGS="-Djava.security.auth.login.config=$ZOOCFGDIR/jaas"',
      "java.env":
        'SERVER_JVMFLAGS="-Dzookeeper.authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider"',
    },
  );
  expect(await zkServer("start")).toMatchObject({ status: 0 });
  expect(existsSync(join(conf, "run/zk.pid"))).toBe(true);
  const flags = settingLines({ "client.secure": true, ...stores }).map(
    (line) => `-Dzookeeper.${line.replace("$DIR", conf)}`,
  );
  expect(await zkServer("status", { CLIENT_JVMFLAGS: flags.join(" ") })).toMatchObject({ status: 1 });
  const variables = { CLIENT_JVMFLAGS: `${flags.join(" ")} -Dzookeeper.ssl.hostnameVerification=false` };
  const args = ["--config", conf, "-server", `${HOST}:${port}`, "whoami"];
  expect((await run(join(zabra, "bin/zkCli.sh"), args, variables)).out).toContain("sasl: ann");
  expect((await zkServer("status", variables)).out).toContain("Client SSL: true.\nMode: standalone\n");
});

test("stop finds a server without a pid file, and spares a program that has come by the number in one", async () => {
  const { conf, zkServer } = await site();
  await using server = new Program([join(zabra, "bin/zkServer.sh"), "start-foreground", join(conf, "zoo.cfg")]);
  await server.waitFor(/Serving as/);
  expect((await zkServer("start")).out).toContain("already running");
  await using stranger = new Program(["sh", "-c", "echo $$; exec cat"]);
  const [pid] = await stranger.waitFor(/\d+/);
  writeFileSync(join(conf, "data/zookeeper_server.pid"), pid);
  for (let round = 0; round < 2; round++) expect(await zkServer("stop")).toMatchObject({ status: 0 });
  expect(await server.finish()).toBe(0);
  await stranger.ask("still here", /still here/);
});

test("a start that fails says why, and a broken script keeps the server from starting", async () => {
  const { conf, zkServer } = await site({ tickTime: "soon" });
  const failed = await zkServer("start");
  expect(failed).toMatchObject({ status: 1, out: "Starting zookeeper ... FAILED TO START\n" });
  expect(failed.err).toContain("tickTime must be a whole number");
  writeFileSync(join(conf, "java.env"), 'JVMFLAGS="-Dzookeeper.sessionRequireClientSASLAuth=true\n');
  expect((await zkServer("start-foreground")).out).toContain("java.env cannot be read to its end");
});

test("the archive has what is loaded only when it is needed", async () => {
  const app = join(zabra, "lib/zabra");
  const { dependencies } = JSON.parse(readFileSync(join(app, "package.json"), "utf8"));
  const script = [...Object.keys(dependencies), "koffi"].map((name) => `await import("${name}");`).join("");
  writeFileSync(join(app, "load.js"), script);
  expect(await run(join(zabra, "lib/node"), [join(app, "load.js")])).toMatchObject({ status: 0 });
  expect(existsSync(join(app, "dist/console/page/index.html"))).toBe(true);
});
