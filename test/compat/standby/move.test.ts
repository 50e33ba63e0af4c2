import { renameSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { refused, run, zabra } from "../../migrate/operator.ts";
import { certify } from "../../support/certificates.ts";
import type { EnsembleOptions } from "../../support/ensemble.ts";
import { logs, MixedEnsemble } from "../../support/mixed-ensemble.ts";
import { HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { type ServerProcess, settingLines } from "../../support/server-process.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";
import { storeSettings } from "../security/pki.ts";
import { curatorProgram } from "../stock-clients/curator.ts";
import { Ledger } from "./ledger.ts";

const SETTINGS = { tickTime: 500, initLimit: 40, syncLimit: 20, maxSessionTimeout: 120_000, preAllocSize: 1024 };
const LOCKS = fileURLToPath(new URL("CuratorLocks.java", import.meta.url));

function withTlsAndSasl(): EnsembleOptions {
  const authority = certify("authority", { isAuthority: true });
  const module = "org.apache.zookeeper.server.auth.DigestLoginModule required";
  const folder = tempFolder({
    "server.pem": certify("server", { issuer: authority, hosts: [HOST] }).pem,
    "trust.pem": authority.cert,
    jaas: `QuorumServer { ${module} user_peer="planted"; }; QuorumLearner { ${module} username="peer" password="planted"; };`,
  });
  const sasl = ["enableSasl", "learnerRequireSasl", "serverRequireSasl"].map((key) => [`quorum.auth.${key}`, true]);
  const stores = storeSettings("ssl.quorum.", join(folder, "server.pem"), join(folder, "trust.pem"));
  return {
    settings: { sslQuorum: true, ...stores, ...Object.fromEntries(sasl) },
    properties: { "java.security.auth.login.config": join(folder, "jaas"), "zookeeper.fips-mode": false },
  };
}

test.each([
  { size: 3, how: "with quorum TLS and SASL", options: withTlsAndSasl },
  { size: 5, how: "through one of ZooKeeper's elections", options: (): EnsembleOptions => ({}) },
])("$size servers move in one at a time $how, and back, under locks and writes", async ({ size, options }) => {
  const given = options();
  const defines = settingLines(given.properties ?? {}).map((line) => `-D${line}`);
  const settings = { ...SETTINGS, ...given.settings, "zabra.zooKeeperPasswords": true };
  await using mixed = await MixedEnsemble.start({ ...given, size, settings });
  const { ensemble, ports, standbys, zooKeepers } = mixed;
  await using locks = new Program([...curatorProgram(LOCKS), ensemble.hosts]);
  await using first = await Ledger.start("/first", ports);
  await using last = await Ledger.start("/last", ports.toReversed());
  const allGoOn = async () => {
    const [[report]] = await Promise.all([locks.ask("", /kept=.*\./), first.progress(), last.progress()]);
    expect(report).toBe("kept=true overlaps=0 lost=0.");
  };
  const nothingIsLost = async () => {
    await allGoOn();
    for (const port of ports) for (const ledger of [first, last]) await ledger.check(port);
  };
  const status = async () => (await run(["status", ensemble.hosts])).out;
  await mixed.standBy();
  await allGoOn();
  expect(await status()).toContain(`0 of ${size} servers have changed over, and ZooKeeper is in charge`);

  if (size === 5) {
    const leader = await ensemble.leader();
    await logs(mixed.standbyOf(leader), /Standing by at zxid/, () => mixed.changeOver(leader));
    for (const server of zooKeepers) await until(() => server.mode());
    await allGoOn();
  }
  const order = await mixed.followersFirst();
  await mixed.changeOver(order[0]);
  expect(await mixed.standbyOf(order[0]).serving()).toBe("observer");
  await nothingIsLost();
  expect(await status()).toContain(`stop ZooKeeper on ${order.at(-1).address}`);
  // The five follow that advice, and the three leave their leader for last.
  if (size === 5) order.splice(1, 0, order.pop());

  if (size === 3) {
    // Until Zabra takes charge, the way back is to stop it and start ZooKeeper.
    expect(await mixed.standbyOf(order[0]).stop()).toBe(0);
    expect(await refused("server", order[0].configPath, ...defines)).toContain("holds only a copy");
    await order[0].start().serving();
    await mixed.standBy();
    await mixed.changeOver(order[0]);
  }

  await mixed.changeOver(order[1]);
  await until(async () => (await status()).includes("servers have changed over, and Zabra is in charge"));
  await allGoOn();
  for (const zooKeeper of order.slice(2)) await mixed.changeOver(zooKeeper);
  for (const standby of standbys) await until(async () => /leader|follower/.test((await standby.mode()) ?? ""));
  await nothingIsLost();
  expect(await zabra("status", ensemble.hosts)).not.toContain("Moving");
  for (const standby of standbys) {
    expect(standby.log()).not.toMatch(/differs|does not fit/);
    // The pause does not grow with the tree, because no server is sent it again.
    expect(standby.log().match(/Taking a snapshot/g)).toHaveLength(1);
  }

  await standbys[0].stop();
  expect(await zooKeepers[0].start().exited()).toBe(1);
  expect(zooKeepers[0].log()).toContain("Zabra has taken over, so ZooKeeper must not start here");
  await standbys[0].start().serving();

  await Promise.all(standbys.map((standby) => standby.kill()));
  const goBack = async ({ dataDir, configPath }: ServerProcess) => {
    renameSync(join(dataDir, "version-2"), join(dataDir, "version-2.old"));
    await zabra("migrate", configPath, "--to-zookeeper", dataDir, ...defines);
  };
  await Promise.all(zooKeepers.map(goBack));
  await ensemble.startAll();
  await nothingIsLost();
  expect(standbys.flatMap(({ crashes }) => crashes)).toEqual([]);
});
