import { chmodSync, cpSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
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
  cpSync(new URL("../../../deploy/docker/entrypoint.sh", import.meta.url), script);
  for (const path of ["", "bin", "bin/zabra", "entrypoint.sh"]) chmodSync(join(root, path), 0o755);
  const env = {
    PATH: `${join(root, "bin")}:${process.env.PATH}`,
    ZOO_CONF_DIR: join(root, "conf"),
    ZOO_DATA_DIR: join(root, "data"),
    ZOO_DATA_LOG_DIR: join(root, "datalog"),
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
