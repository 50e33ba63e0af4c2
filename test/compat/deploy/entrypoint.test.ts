import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfig } from "../../../src/config/config.ts";
import { run as zabra } from "../../migrate/operator.ts";
import { certify } from "../../support/certificates.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { ZABRA_MAIN } from "../../support/server-process.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";
import { askWord } from "../../support/words.ts";

/** A container's folders, open to the user that the script becomes when it starts as root. */
function container(zabra: string) {
  const root = tempFolder({ "bin/zabra": `#!/bin/sh\n${zabra}\n` });
  const script = join(root, "entrypoint.sh");
  cpSync(new URL("../../../deploy/docker", import.meta.url), root, { recursive: true });
  for (const path of ["", "bin", "bin/zabra", "entrypoint.sh"]) chmodSync(join(root, path), 0o755);
  const env = {
    PATH: `${join(root, "bin")}:${process.env.PATH}`,
    ZOO_CONF_DIR: join(root, "conf"),
    ZOO_DATA_DIR: join(root, "data"),
    ZOO_DATA_LOG_DIR: join(root, "datalog"),
    BITNAMI_VOLUME_DIR: join(root, "bitnami"),
  };
  return {
    root,
    run: (more: object, ...args: string[]) => new Program([script, ...args], { ...env, ...more }),
  };
}

test("the entry script writes zoo.cfg and myid once, and never serves as root", async () => {
  const { root, run } = container('echo "$(id -u) $*"');
  const variables = {
    ZOO_MY_ID: "2",
    ZOO_TICK_TIME: "500",
    ZOO_4LW_COMMANDS_WHITELIST: "*",
    ZOO_SERVERS: "server.1=a:2888:3888;2181\nserver.2=b:2888:3888;2181",
    ZOO_CFG_EXTRA: "snapCount=9 maxCnxns=7",
  };
  const first = run(variables, "zkServer.sh", "start-foreground");
  expect(await first.finish()).toBe(0);
  expect(first.output).toBe(`${process.getuid?.() || 1000} server ${root}/conf/zoo.cfg\n`);
  const config = readFileSync(join(root, "conf/zoo.cfg"), "utf8");
  expect(config).toContain("tickTime=500\n");
  expect(config).toContain(`whitelist=*\n${variables.ZOO_SERVERS}\nsnapCount=9\nmaxCnxns=7\n`);

  const second = run({ ZOO_MY_ID: "3" }, "--log-format", "json");
  await second.finish();
  expect(second.output).toMatch(/^ZOO_MY_ID is ignored.*\n\d+ server --log-format json /);
  expect(readFileSync(join(root, "conf/zoo.cfg"), "utf8")).toBe(config);
  expect(readFileSync(join(root, "data/myid"), "utf8")).toBe("2\n");

  const other = run({}, "echo", "as given");
  await other.finish();
  expect(other.output).toBe("as given\n");
});

test("a server starts on what the script writes", async () => {
  // The script's user may not be able to read this checkout, so the server is started from here.
  const { root, run } = container("true");
  const port = await freePort();
  const line = `server.1=${HOST}:${await freePort()}:${await freePort()};${HOST}:${port}`;
  expect(await run({ ZOO_SERVERS: line, ZOO_ADMINSERVER_ENABLED: "false" }).finish()).toBe(0);
  await using server = new Program([process.execPath, ZABRA_MAIN, "server", join(root, "conf/zoo.cfg")]);
  await server.waitFor(/Listening for clients/);
  await until(async () => (await askWord(port, "srvr")).includes("Mode: standalone"));
  expect(server.output).not.toContain("WARN");
  expect(statSync(join(root, "datalog/zabra")).isDirectory()).toBe(true);
});

test("the entry script sources the scripts beside zoo.cfg, in ZooKeeper's order", async () => {
  const { root, run } = container('echo "$SERVER_JVMFLAGS|$JVMFLAGS|$*"');
  const output = async (variables = {}) => {
    const script = run(variables);
    return [await script.finish(), script.output];
  };
  await output();
  writeFileSync(join(root, "conf/zookeeper-env.sh"), 'SERVER_JVMFLAGS="$UNSET-Da=1"\nconfig=other\nfalse\n');
  writeFileSync(join(root, "conf/java.env"), 'SERVER_JVMFLAGS+=" -Db=2"\nJVMFLAGS="-Dc=$ZOOCFGDIR"\n');
  expect(await output()).toEqual([0, `-Da=1 -Db=2|-Dc=${root}/conf|server ${root}/conf/zoo.cfg\n`]);
  expect(await output({ ZABRA_SOURCE_SCRIPTS: "false" })).toEqual([0, `||server ${root}/conf/zoo.cfg\n`]);
  writeFileSync(join(root, "conf/java.env"), 'JVMFLAGS="-Dc=3\n');
  expect(await output()).toEqual([1, expect.stringContaining("java.env")]);
});

const RUNTIME_PACKAGES = JSON.parse(String(execFileSync("npm", ["query", ".prod:not(:root)"]))).map(
  ({ location }) => location,
);
const BITNAMI = { ZOO_DATA_DIR: "", ZOO_DATA_LOG_DIR: "", ZOO_SERVER_ID: "1" };

function bitnamiContainer(zabra: string) {
  const made = container(zabra);
  mkdirSync(join(made.root, "bitnami/zookeeper"), { recursive: true });
  return made;
}

test("Bitnami's variables make a member of an ensemble, on Bitnami's volume and as its user", async () => {
  const { root, run } = bitnamiContainer('echo "$(id -u) $*"');
  writeFileSync(join(root, "own.pem"), certify("server", { isAuthority: true }).pem);
  writeFileSync(join(root, "passwords"), "one,two\r\n");
  const stores = ["CLIENT", "QUORUM"].flatMap((side) =>
    ["KEY", "TRUST"].map((store) => [`ZOO_TLS_${side}_${store}STORE_FILE`, join(root, "own.pem")]),
  );
  const variables = {
    ...BITNAMI,
    ...Object.fromEntries(stores),
    ZOO_SERVER_ID: "5",
    ZOO_SERVERS: "a:2888:3888::4, 0.0.0.0:2888:3888::5 c:2888:3888::7;d:2888:3888:observer::9",
    ZOO_PORT_NUMBER: "2182",
    ZOO_LOG_LEVEL: "WARN",
    ZOO_TLS_CLIENT_ENABLE: "true",
    ZOO_TLS_QUORUM_ENABLE: "YES",
    ZOO_ENABLE_PROMETHEUS_METRICS: "yes",
    ZOO_ENABLE_QUORUM_AUTH: "yes",
    ZOO_QUORUM_LEARNER_USER: "ann",
    ZOO_QUORUM_LEARNER_PASSWORD: "one",
    ZOO_QUORUM_SERVER_USERS: "ann,bob",
    ZOO_QUORUM_SERVER_PASSWORDS_FILE: join(root, "passwords"),
    ZOO_CFG_tickTime: "500",
    ZOO_CFG_jute_maxbuffer: "2000000",
    ZOO_SERVICE_HOST: "10.0.0.1",
    ZABRA_SERVER_FLAGS: "--standby",
  };
  const script = run(variables, "/opt/bitnami/scripts/zookeeper/run.sh");
  await script.finish();
  const file = join(root, "conf/zoo.cfg");
  expect(script.output).toBe(`${process.getuid?.() || 1001} server --standby --log-level warn ${file}\n`);
  const config = loadConfig({ file });
  const data = join(root, "bitnami/zookeeper/data");
  expect(config).toMatchObject({
    dataDir: data,
    dataLogDir: data,
    client: { port: 2182 },
    replica: { serverId: 5, tickTime: 500, initLimit: 10, maxSessionTimeout: 40_000, maxRequestBytes: 2_000_000 },
    security: { sslQuorum: true, secureClient: { port: 3181 }, peerSasl: { requiresLogin: true } },
    admin: { metricsAddress: { port: 7000 } },
  });
  const members = config.replica.membership.members.map(({ id, role }) => `${id} ${role}`);
  expect(members).toEqual(["4 participant", "5 participant", "7 participant", "9 observer"]);
  expect(readFileSync(join(root, "conf/zoo_jaas.conf"), "utf8")).toContain('user_bob="two"\n');
  expect(await zabra(["config", "check", file])).toMatchObject({ status: 0 });
});

test.each([
  [{ ZOO_ENABLE_AUHT: "yes" }, "cannot honour ZOO_ENABLE_AUHT"],
  [{ JMXPORT: "9010" }, "cannot honour JMXPORT"],
  [{ ZOO_ENABLE_AUTH: "on" }, "must be yes or no"],
  [{ ALLOW_ANONYMOUS_LOGIN: "no" }, "needs ZOO_ENABLE_AUTH=yes"],
  [{ ZOO_ENABLE_AUTH: "yes", ZOO_SERVER_USERS: "ann,bob", ZOO_SERVER_PASSWORDS: "one" }, "lists of one length"],
  [{ ZOO_SERVER_PASSWORDS_FILE: "/nonexistent" }, "cannot be read"],
  [{ ZOO_SERVERS: "a:2888:3888,b:2888" }, "ZOO_SERVERS has b:2888,"],
  [{ ZOO_SERVERS: "a:2888:3888::3,b:2888:3888" }, "to every server, or to none"],
  [{ ZOO_TICK_TIME: "1\nskipACL=yes" }, "more than one line"],
  [{ ZOO_MY_ID: "2" }, "ZOO_MY_ID is meant for the official image"],
])("the entry script refuses %o, and leaves no file that would overrule the correction", async (variables, reason) => {
  const { root, run } = bitnamiContainer("echo served");
  const script = run({ ...BITNAMI, ...variables });
  expect([await script.finish(), script.output]).toEqual([1, expect.stringContaining(reason)]);
  expect(["conf/zoo.cfg", "bitnami/zookeeper/data/myid"].filter((name) => existsSync(join(root, name)))).toEqual([]);
});

test("with Bitnami's logins, the first server gives the root to its users, even if its first start is cut short", async () => {
  const { root, run } = bitnamiContainer('exec "$NODE" "$MAIN" "$@"');
  // The script's user may not be able to read this checkout.
  for (const path of ["dist", "package.json", ...RUNTIME_PACKAGES]) {
    cpSync(new URL(`../../../${path}`, import.meta.url), join(root, path), { recursive: true });
  }
  cpSync(process.execPath, join(root, "node"));
  const port = await freePort();
  const variables = {
    ...BITNAMI,
    NODE: join(root, "node"),
    MAIN: join(root, "dist/cli/main.js"),
    ZOO_PORT_NUMBER: String(port),
    ZOO_CFG_clientPortAddress: HOST,
    ZOO_ENABLE_ADMIN_SERVER: "no",
    ZOO_ENABLE_AUTH: "yes",
    ZOO_SERVER_USERS: "ann,bob",
    ZOO_SERVER_PASSWORDS: "one,two",
    ZOO_CLIENT_USER: "ann",
    ZOO_CLIENT_PASSWORD: "one",
  };
  expect(await run({ ...variables, NODE: "false" }).finish()).toBe(1);
  await using server = run(variables);
  await server.waitFor(/The ACLs of .* are set/);
  expect(server.output).not.toContain("WARN");
  const list = ["ls", "/", "--server", `${HOST}:${port}`];
  expect(await zabra(list)).toMatchObject({ status: 8 });
  expect(await zabra([...list, "--sasl-user", "bob"], { env: { ZABRA_SASL_PASSWORD: "two" } })).toMatchObject({
    status: 0,
  });
});
