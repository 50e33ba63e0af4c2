import { copyFileSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { Code } from "../../src/protocol/codes.ts";
import { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import { ServerProcess } from "../support/server-process.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";
import { lineOf, listOnly, RECONFIGURABLE, reconfigure, SUPER_USER, settled } from "./members.ts";
import { SteadyWriter } from "./steady-writer.ts";

test("reconfig is refused while it is off", async () => {
  await using ensemble = await Ensemble.start({ size: 2 });
  await using zk = await connect(ensemble.hosts);
  await expect(zk.reconfig({ leaving: [2] })).rejects.toMatchObject({ code: Code.ReconfigDisabled });
});

test("a reconfig needs permission, the right version, sense and a working quorum", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3, settings: { reconfigEnabled: true } });
  await using stranger = await connect(ensemble.hosts);
  await expect(stranger.reconfig({ leaving: [3] })).rejects.toMatchObject({ code: Code.NoAuth });

  await using zk = await connect(ensemble.hosts, SUPER_USER);
  const before = String((await zk.getConfig()).data);
  const absent = async (id: number) =>
    `server.${id}=${HOST}:${await freePort()}:${await freePort()};${await freePort()}`;
  for (const [change, code] of [
    [{ leaving: [3], fromConfig: 0x777n }, Code.BadVersion],
    [{ joining: ["server.4=nonsense"] }, Code.BadArguments],
    [{ joining: [(await absent(4)).replace(";", "|other.test:1:2;")] }, Code.BadArguments],
    [{ joining: [lineOf(ensemble.servers[0]).replace("server.1", "server.4")] }, Code.BadArguments],
    [{ leaving: [1, 2, 3] }, Code.BadArguments],
    // One voter alone needs standaloneEnabled=false.
    [{ leaving: [2, 3] }, Code.BadArguments],
    [{ joining: await Promise.all([4, 5, 6].map(absent)) }, Code.NewConfigNoQuorum],
  ]) {
    await expect(zk.reconfig(change), String(Object.values(change))).rejects.toMatchObject({ code });
  }
  expect(String((await zk.getConfig()).data)).toBe(before);
});

test("a change fires watches, reaches the files, and outlasts a crash of all servers", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  const [leader, follower] = [await ensemble.leader(), await ensemble.follower()];
  await using zk = await connect(leader.address, SUPER_USER);
  const events = [];
  const before = String((await zk.getConfig({ watch: (event) => events.push(event) })).data);
  const fromConfig = BigInt(`0x${before.split("version=")[1]}`);

  const { data, stat } = await zk.reconfig({ joining: [lineOf(follower, "observer")], fromConfig });
  const lines = ensemble.servers
    .map((one) => `${lineOf(one, one === follower ? "observer" : "participant")}\n`)
    .join("");
  const version = stat.mzxid.toString(16);
  expect(String(data)).toBe(`${lines}version=${version}`);
  await until(() => events.length > 0);
  expect(events).toMatchObject([{ type: "dataChanged", path: "/zookeeper/config" }]);

  for (const { configPath } of ensemble.servers) {
    await until(() =>
      readFileSync(configPath, "utf8").endsWith(`dynamicConfigFile=${configPath}.dynamic.${version}\n`),
    );
    expect(readFileSync(`${configPath}.dynamic.${version}`, "utf8")).toBe(lines);
  }
  await ensemble.killAll();
  // This one gets its first zoo.cfg back, as from a configuration manager: its data knows better.
  follower.configure({});
  await ensemble.startAll();
  expect(await follower.mode()).toBe("observer");
  await using after = await connect(follower.address);
  expect(String((await after.getConfig()).data)).toBe(String(data));
});

test("under load, servers move to new ports", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  await using writer = await SteadyWriter.start(ensemble.hosts);
  const [leader, follower] = [await ensemble.leader(), await ensemble.follower()];
  for (const server of [follower, leader]) {
    const old = [server.port, server.quorumPort, server.electionPort];
    Object.assign(server, { port: await freePort(), quorumPort: await freePort(), electionPort: await freePort() });
    await reconfigure(
      ensemble.servers.filter((one) => one !== server),
      { joining: [lineOf(server)] },
    );
    await server.serving();
    for (const port of old) await expect(Wire.dial(port)).rejects.toThrow("ECONNREFUSED");
    writer.zk.updateServerList(ensemble.hosts);
    await writer.progress();
  }
  // Only the two that moved are left, and they must find each other afresh.
  await ensemble.servers.find((one) => one !== leader && one !== follower).kill();
  await leader.restart();
  await writer.verify([leader, follower]);
});

test("a server that was down while the others moved comes back with a copy of the dynamic file", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  const [leader, absent] = [await ensemble.leader(), await ensemble.follower()];
  await absent.kill();
  const others = ensemble.servers.filter((one) => one !== absent);
  for (const server of others) server.electionPort = await freePort();
  await reconfigure([leader], { joining: others.map((server) => lineOf(server)) });
  const newest = () => /dynamicConfigFile=(.*)/.exec(readFileSync(leader.configPath, "utf8"))?.[1];
  await until(newest);
  const dynamicConfigFile = newest().replace(leader.configPath, absent.configPath);
  copyFileSync(newest(), dynamicConfigFile);
  listOnly(absent, []);
  absent.configure({ dynamicConfigFile });
  await absent.start().serving();
  expect(await absent.mode()).toBe("follower");
});

test("a host that a reconfig has replaced has no vote when it comes back", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  const leader = await ensemble.leader();
  const [witness, replaced] = ensemble.servers.filter((one) => one !== leader);
  await replaced.kill();
  const heir = await ServerProcess.create(replaced.kind, replaced.id, `${replaced.home}-heir`);
  ensemble.servers.push(heir);
  const [key, line] = lineOf(heir).split("=");
  heir.properties = replaced.properties;
  heir.configure({ ...replaced.settings, dataDir: heir.dataDir, [key]: line });
  await reconfigure([witness], { joining: [lineOf(heir)] });
  await heir.start().serving();
  await until(() => readFileSync(witness.configPath, "utf8").includes("dynamicConfigFile="));
  await witness.kill();
  {
    await using zk = await connect(leader.address);
    await zk.create("/acknowledged");
  }
  await ensemble.killAll();

  // Neither of these has the write, so they would lose it if they made a quorum.
  for (const server of [replaced, witness]) {
    server.start();
    await until(() => server.word("ruok"));
  }
  await sleep(1500);
  expect(await witness.mode()).toBeUndefined();
  await heir.start().serving();
  await using zk = await connect(heir.address);
  expect(await zk.exists("/acknowledged")).toBeTruthy();
});

test("under load, one server grows to three, and the first then leaves", async () => {
  await using ensemble = await Ensemble.create({ ...RECONFIGURABLE, size: 3 });
  const [first, ...joiners] = ensemble.servers;
  listOnly(first, [first]);
  await first.start().serving();
  await using writer = await SteadyWriter.start(ensemble.hosts);
  for (const joiner of joiners) {
    listOnly(joiner, [first, joiner]);
    await joiner.start().serving();
  }
  await reconfigure([first], { joining: joiners.map((joiner) => lineOf(joiner)) });
  await settled(ensemble.servers, ["leader", "follower", "follower"]);
  await writer.progress();

  await reconfigure(joiners, { leaving: [first.id] });
  await ensemble.leader(joiners);
  await first.kill();
  await writer.verify(joiners);
});

test("a removed server syncs without a vote, also after a restart, until it is added again", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  const [first, second, removed] = ensemble.servers;
  await using writer = await SteadyWriter.start(ensemble.hosts);
  await reconfigure([first], { leaving: [removed.id] });
  await removed.serving();
  await removed.stop();
  await removed.start().serving();
  await writer.progress();

  await second.kill();
  await until(async () => !(await first.mode()) && !(await removed.mode()));
  await ensemble.startAll();
  await reconfigure([first], { joining: [lineOf(removed)] });
  await second.kill();
  await writer.verify([first, removed]);
});

test("a whole reconfig brings in groups and weights", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  const [heavy, ...light] = ensemble.servers;
  await using writer = await SteadyWriter.start(ensemble.hosts);
  await reconfigure([heavy], {
    members: [...ensemble.servers.map((one) => lineOf(one)), "group.1=1:2:3", "weight.1=5"],
  });
  await until(() => readFileSync(heavy.configPath, "utf8").includes("dynamicConfigFile"));
  await ensemble.killAll();
  await heavy.start().serving();
  expect(light.some(({ running }) => running)).toBe(false);
  await writer.verify([heavy]);
});

test("with reconfig on, an edited list of servers gets a warning in place of an effect", async () => {
  await using ensemble = await Ensemble.start({ ...RECONFIGURABLE, size: 3 });
  const [edited, untouched] = ensemble.servers;
  await (await connect(edited.address)).close();
  listOnly(edited, [edited, untouched]);
  for (const server of [edited, untouched]) {
    await server.stop();
    await server.start().serving();
  }
  await until(() => /WARN .* only reconfig changes the members.*server\.3=/.test(edited.log()));
  expect(untouched.log()).not.toContain("only reconfig");
});
