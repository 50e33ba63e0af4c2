import { expect, test } from "vitest";
import { Ensemble } from "../../support/ensemble.ts";
import { Program } from "../../support/program.ts";
import * as r from "../../support/requests.ts";
import { type ServerProcess, SMALL_JVM } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";

const properties = {
  "zookeeper.enforceQuota": true,
  "zookeeper.extendedTypesEnabled": true,
  // The password is "secret".
  "zookeeper.DigestAuthenticationProvider.superDigest": "super:lK75jTNcA+U9vtVEw5vB51mj/w4=",
};
const CONNECTED = /state:SyncConnected type:None/;

async function zkCli(hosts: string): Promise<Program> {
  const command = ["/usr/share/zookeeper/bin/zkCli.sh", "-server", hosts];
  const shell = new Program(command, { CLIENT_JVMFLAGS: SMALL_JVM.join(" ") });
  await shell.waitFor(CONNECTED);
  return shell;
}

const COMMANDS = `
  create /app hello; create /app; create -s /app/job-; create -e /app/mine; create -c /box; create -t 600000 /lease
  get -s /app; set -s -v 0 /app changed; set -v 0 /app stale; stat /app/mine; ls -s /app; ls -R /app; sync /app
  getEphemerals /app; getAllChildrenNumber /app; delete /app; delete -v 3 /box; delete /box; get /box
  create /secret x digest:ann:7RJfAeIvrl4zdj6sS2fXrQHDvHM=:cdrwa; get /secret; getAcl /secret
  addauth digest ann:secret; get /secret; setAcl /secret auth::cdrw,world:anyone:r; getAcl -s /secret
  create /few; create /few/a 12345; setquota -N 3 /few; listquota /few; create /few/b 123; create /few/c
  setquota -n 1 /few/a; delete /few/a; listquota /few; create /few/c; delquota -N /few; create /few/d; listquota /few
  create /small; setquota -B 10 /small; create /small/a 123456; set /small 12345; set /small 1234; listquota /small
  delquota /small; set /small 123456789; listquota /small
  create /soft; setquota -n 1 /soft; create /soft/a; create /soft/b; listquota /soft
  reconfig -remove 3; deleteall /app; ls /; ls -R /zookeeper`
  .trim()
  .split(/; |\n\s*/);

/** What zkCli.sh prints for the commands, without the values that depend on time, epoch and session. */
async function transcript(ensemble: Ensemble): Promise<string[]> {
  await using shell = await zkCli(ensemble.hosts);
  const start = shell.output.length;
  for (const command of COMMANDS) shell.type(command);
  await shell.finish();
  const printed = shell.output.slice(start).replace(/^([cmp]Zxid|[cm]time|ephemeralOwner) = (?!0x0$).*$/gm, "$1");
  return printed.split("\n").filter((line) => line && !/^(SLF4J| path:null)/.test(line));
}

test("zkCli.sh prints the same for both servers, quotas included", async () => {
  await using zabra = await Ensemble.start({ size: 3, properties });
  await using oracle = await Ensemble.start({ kind: "zookeeper", properties });
  const [actual, expected] = await Promise.all([transcript(zabra), transcript(oracle)]);
  expect(actual).toEqual(expected);
  expect(actual).toContain("Quota has exceeded : /few/c");
});

/**
 * Kills the leader and brings it back, and then the client's own server, with work after each step. Only a client that
 * loses its server has to reconnect. Returns the server that came back last.
 */
async function throughFailover(ensemble: Ensemble, reconnected: () => Promise<unknown>, work: () => Promise<unknown>) {
  const home = () =>
    until(async () => {
      const listings = await Promise.all(ensemble.servers.map((server) => server.word("cons")));
      return ensemble.servers.find((_, index) => listings[index].includes("sid="));
    });
  const bounce = async (server: ServerProcess) => {
    const isHome = server === (await home());
    await server.kill();
    if (isHome) await reconnected();
    await work();
    await server.start().serving();
    await work();
    return server;
  };
  await bounce(await ensemble.leader());
  return bounce(await home());
}

test("zkCli.sh keeps its session, ephemeral and watches while the leader is killed and comes back", async () => {
  await using ensemble = await Ensemble.start({ size: 3 });
  await using shell = await zkCli(ensemble.hosts);
  shell.type("addWatch -m PERSISTENT_RECURSIVE /jobs");
  await shell.ask("create /jobs", /NodeCreated path:\/jobs/);
  await shell.ask("create -e /mine here", /Created \/mine/);
  await shell.ask("get -w /mine", /^here$/m);
  const work = () => shell.ask("create -s /jobs/", /NodeCreated path:\/jobs\/\d{10}/);
  const returned = await throughFailover(ensemble, () => shell.waitFor(CONNECTED), work);

  using other = await Wire.open(returned.port);
  await other.ok(r.setData("/mine", "touched"));
  await shell.waitFor(/NodeDataChanged path:\/mine/);
  shell.type("quit");
  await until(async () => (await other.ok(r.getChildren("/"))).join() === "jobs,zookeeper");
});

test("zkCli.sh removes a member, adds it as an observer, and promotes it", async () => {
  const settings = { reconfigEnabled: true, standaloneEnabled: false };
  await using ensemble = await Ensemble.start({ size: 3, clientPortsInMembers: true, settings, properties });
  const [leader, moved] = [await ensemble.leader(), await ensemble.follower()];
  const spec = (role: string) => `127.0.0.1:${moved.quorumPort}:${moved.electionPort}:${role};${moved.address}`;
  await using shell = await zkCli(leader.address);
  const reconfig = (flags: string) => shell.ask(`reconfig ${flags}`, /configuration:\n([\s\S]*?)version=(\w+)\n/);

  const [, version] = await shell.ask("config", /^version=(\w+)\n/m);
  await shell.ask(`reconfig -remove ${moved.id}`, /Insufficient permission/);
  shell.type("addauth digest super:secret");
  await shell.ask(`reconfig -v abc -remove ${moved.id}`, /version No is not valid/);
  const [, two] = await reconfig(`-v ${version} -remove ${moved.id}`);
  expect(two.match(/^server\./gm)).toHaveLength(2);
  expect(two).not.toContain(`server.${moved.id}=`);

  for (const [role, mode] of [
    ["observer", "observer"],
    ["participant", "follower"],
  ]) {
    const [, three] = await reconfig(`-add ${moved.id}=${spec(role)}`);
    expect(three).toContain(`server.${moved.id}=${spec(role)}\n`);
    await until(async () => (await moved.mode()) === mode);
  }
  await leader.kill();
  using wire = await Wire.open((await ensemble.leader()).port);
  await wire.ok(r.create("/after"));
});

test("the C client keeps its session, ephemeral and watch while the leader is killed and comes back", async () => {
  await using ensemble = await Ensemble.start({ size: 3 });
  await using shell = new Program(["stdbuf", "-oL", "/usr/lib/zookeeper/bin/cli_mt", "-h", ensemble.hosts]);
  const [, session] = await shell.waitFor(/Got a new session id: (0x\w+)\n/);
  await shell.ask("create2 +c /jobs", /\[\/jobs\]: rc = 0/);
  await shell.ask("create +e /mine", /\[\/mine\]: rc = 0/);
  await shell.ask("set /mine hello", /version=1/);
  shell.type("wexists /mine");
  await shell.ask("exists /missing", /Error -101/);
  const work = () => shell.ask("create +s /jobs/n", /name = \/jobs\/n\d{10}/);
  const returned = await throughFailover(ensemble, () => shell.waitFor(/state = CONNECTED_STATE/), work);

  await shell.ask("ls /jobs", /(\tn000000000[0-3]\n){4}/);
  await shell.ask("delete /jobs", /rc = -111/);
  await shell.ask("get /mine", new RegExp(`hello[\\s\\S]*ephemeralOwner = ${session.slice(2)}`));
  using other = await Wire.open(returned.port);
  await other.ok(r.remove("/mine"));
  await shell.waitFor(/DELETED_EVENT.*\/mine/);
});
