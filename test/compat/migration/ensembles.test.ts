import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import { namesAt, zabra } from "../../migrate/operator.ts";
import { writeVersion2, ZooKeeperModel } from "../../migrate/zookeeper-model.ts";
import { certify } from "../../support/certificates.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { create, setAcl } from "../../support/requests.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";

test("imported servers agree on the longest log, and one whose files are refused copies theirs", async () => {
  await using ensemble = await Ensemble.create({ size: 3 });
  const [longest, shorter, damaged] = ensemble.servers;
  const model = new ZooKeeperModel();
  const files = { "snapshot.0": model.snapshot() };
  model.add("/a", "/b", "/c");
  writeVersion2(longest.dataDir, { ...files, "log.1": model.log() });
  writeVersion2(shorter.dataDir, { ...files, "log.1": model.log(1n, 1n), acceptedEpoch: "9" });
  writeVersion2(damaged.dataDir, { ...files, "log.1": model.log().fill(7, 50, 51) });

  for (const server of ensemble.servers) server.start();
  expect(await damaged.exited()).toBe(1);
  expect(damaged.log()).toContain("log.1 is damaged at offset 16");
  await longest.serving();
  await zabra("recover", "--rejoin", "--yes", damaged.configPath);
  await ensemble.startAll();
  for (const server of ensemble.servers) expect(await namesAt(server)).toEqual(["a", "b", "c"]);
  using wire = await Wire.open(damaged.port);
  expect((await wire.send(create("/d"))).zxid >> 32n).toBeGreaterThan(9n);
});

test("the survivor of a lost quorum goes on, and an old member joins it only once it is emptied", async () => {
  await using ensemble = await Ensemble.start({ size: 3 });
  const [survivor, second, third] = ensemble.servers;
  using wire = await Wire.open(survivor.port);
  await wire.ok(create("/before"));
  await survivor.kill();
  await until(async () => {
    using later = await Wire.open(second.port).catch(() => undefined);
    return (await later?.send(create("/lost")).catch(() => undefined)) !== undefined;
  });
  await ensemble.killAll();

  expect(await zabra("recover", survivor.configPath, "--yes")).toContain("MAY BE LOST");
  for (const server of [survivor, second]) server.configure({ [`server.${third.id}`]: undefined });
  for (const server of [survivor, second]) server.start();
  await until(() => survivor.log().includes(`server ${second.id} has the data of another cluster`));
  expect([await survivor.mode(), await second.mode()]).toEqual([undefined, undefined]);

  await second.stop();
  await zabra("recover", second.configPath, "--rejoin", "--yes");
  await second.start().serving();
  for (const server of [survivor, second]) expect(await namesAt(server)).toEqual(["before"]);
});

test("a backup over HTTPS needs a certificate that has every permission on the root", async () => {
  const authority = certify("authority", { isAuthority: true });
  const folder = tempFolder({
    "server.pem": certify("server", { issuer: authority, hosts: [HOST] }).pem,
    "operator.pem": certify("operator", { issuer: authority }).pem,
    "trust.pem": authority.cert,
  });
  const at = (name: string) => join(folder, name);
  const port = await freePort();
  await using ensemble = await Ensemble.start({
    settings: {
      "admin.enableServer": true,
      "admin.serverAddress": HOST,
      "admin.serverPort": port,
      "admin.forceHttps": true,
      "admin.needClientAuth": true,
      "authProvider.x509": "org.apache.zookeeper.server.auth.X509AuthenticationProvider",
      "ssl.quorum.keyStore.location": at("server.pem"),
      "ssl.quorum.trustStore.location": at("trust.pem"),
      "ssl.trustStore.location": at("trust.pem"),
    },
  });
  using wire = await Wire.open(ensemble.servers[0].port);
  await wire.ok(setAcl("/", [{ perms: 31, scheme: "x509", id: "CN=operator" }]));

  const backup = ["backup", at("backup"), "--admin", `https://${HOST}:${port}`, "--trust-store", at("trust.pem")];
  expect(await zabra(...backup, "--key-store", at("operator.pem"))).toContain("Saved 4 znodes");
  // The command would go on to read the data folder, so the certificates alone are tried without it.
  const statusWith = async (name: string) => {
    const [ca, pem] = [readFileSync(at("trust.pem")), readFileSync(at(name))];
    const options = { ca, key: pem, cert: pem, headers: { authorization: "ip" }, agent: false };
    const [response] = await once(get(`https://${HOST}:${port}/commands/snapshot`, options), "response");
    return response.resume().statusCode;
  };
  expect([await statusWith("server.pem"), await statusWith("operator.pem")]).toEqual([403, 200]);
});
