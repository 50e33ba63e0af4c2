import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { Ensemble } from "../../support/ensemble.ts";
import { HOST } from "../../support/ports.ts";
import { create, getChildren, reconfig, sync } from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";
import { Kdc } from "./kdc.ts";
import { Pki, STORE_PASSWORD, storeSettings } from "./pki.ts";

const folder = mkdtempSync(join(tmpdir(), "zabra-peers-"));
afterAll(() => rmSync(folder, { recursive: true }));

const JAAS = "java.security.auth.login.config";
const SASL_STEPS = ["enableSasl", "learnerRequireSasl", "serverRequireSasl"].map((key) => ({
  [`quorum.auth.${key}`]: true,
}));
/** Each server has a loopback address of its own, so that its host tells it from the others. */
const hostOf = (id) => `127.0.0.${id + 1}`;

async function threeHosts(settings = (_server) => ({})) {
  const ensemble = await Ensemble.create({ size: 3 });
  const members = ensemble.servers.map(({ id, quorumPort, electionPort }) => [
    `server.${id}`,
    `${hostOf(id)}:${quorumPort}:${electionPort}`,
  ]);
  for (const server of ensemble.servers) server.configure({ ...Object.fromEntries(members), ...settings(server) });
  return ensemble;
}

let files = 0;
function written(text) {
  const path = join(folder, `${files++}.jaas`);
  writeFileSync(path, text);
  return path;
}

async function write(server, path) {
  using wire = await Wire.open(server.port);
  await wire.ok(create(path));
}

/** Restarts the third server with other credentials, and sees that it gets nowhere while the others go on. */
async function expectKeptOut(ensemble, change, reason) {
  const [first, second, third] = ensemble.servers;
  await third.stop();
  // Warnings about strangers are rationed, so each case meets a server that has given none.
  await first.restart();
  await second.serving();
  const seen = first.log().length;
  third.configure(change);
  third.start();
  await until(() => reason.test(first.log().slice(seen)));
  await write(first, `/without-${seen}`);
  expect(await third.mode()).toBeUndefined();
}

it("forms with one certificate that names no host", async () => {
  const pki = new Pki(join(folder, "shared"));
  const stores = storeSettings("ssl.quorum.", pki.issue("zookeeper"), pki.path("ca.crt"));
  await using ensemble = await threeHosts(() => ({ sslQuorum: true, ...stores }));
  await ensemble.startAll();
  await write(ensemble.servers[2], "/formed");
});

it("turns on TLS and DIGEST-MD5 between running servers, one at a time", async () => {
  const pki = new Pki(join(folder, "pki"));
  const trust = pki.trustStore("JKS");
  const jaas = (password) =>
    written(
      `QuorumServer { org.apache.zookeeper.server.auth.DigestLoginModule required user_peer="${password}"; };
       QuorumLearner { org.apache.zookeeper.server.auth.DigestLoginModule required username="peer" password="${password}"; };`,
    );
  await using ensemble = await threeHosts(({ id }) => {
    pki.issue(`zk${id}`, { hosts: `IP:${hostOf(id)}` });
    return { ...storeSettings("ssl.quorum.", pki.toPkcs12(`zk${id}`), trust), [JAAS]: jaas("planted") };
  });
  await ensemble.startAll();

  const paths = [];
  for (const [step, tls] of [{ portUnification: true }, { sslQuorum: true }, { portUnification: false }].entries()) {
    for (const server of ensemble.servers) {
      await server.stop();
      server.configure({ ...tls, ...SASL_STEPS[step] });
      await ensemble.startAll();
      paths.push(`step-${step}-${server.id}`);
      await write(server, `/${paths.at(-1)}`);
    }
  }
  for (const server of ensemble.servers) {
    using wire = await Wire.open(server.port);
    await wire.ok(sync());
    expect(await wire.ok(getChildren("/"))).toEqual([...paths, "zookeeper"]);
  }

  await expectKeptOut(ensemble, { [JAAS]: jaas("planted-guess") }, /wrong password for peer/);
  const borrowed = { [JAAS]: jaas("planted"), "ssl.quorum.keyStore.location": pki.path("zk2.p12") };
  await expectKeptOut(ensemble, borrowed, /not entitled to speak as server 3/);
  await expectKeptOut(ensemble, { sslQuorum: false }, /does not speak TLS/);
  for (const server of ensemble.servers) expect(server.log()).not.toMatch(new RegExp(`planted|${STORE_PASSWORD}`));
});

it("lets a server with a certificate for its own host join by reconfig", async () => {
  const pki = new Pki(join(folder, "joining"));
  await using ensemble = await Ensemble.create({ size: 3, clientPortsInMembers: true });
  const line = ({ id, quorumPort, electionPort, address }) =>
    `${id === 3 ? HOST : hostOf(id)}:${quorumPort}:${electionPort};${address}`;
  const [first, second, joiner] = ensemble.servers;
  for (const server of ensemble.servers) {
    const keyStore = pki.issue(`zk${server.id}`, { hosts: `IP:${line(server).split(":")[0]}` });
    server.configure({
      ...storeSettings("ssl.quorum.", keyStore, pki.path("ca.crt")),
      sslQuorum: true,
      reconfigEnabled: true,
      skipACL: "yes",
      "server.1": line(first),
      "server.2": line(second),
      "server.3": server === joiner ? line(joiner) : undefined,
    });
  }
  for (const server of [first, second]) server.start();
  await first.serving();
  await ensemble.startAll();
  using wire = await Wire.open(first.port);
  await wire.ok(reconfig({ joining: `server.3=${line(joiner)}` }));

  // Only a voter can make a quorum with the second server.
  await first.kill();
  await until(() =>
    write(joiner, `/joined-${performance.now()}`).then(
      () => true,
      () => false,
    ),
  );
});

describe("Kerberos between servers", () => {
  let kdc: Kdc;
  beforeAll(async () => {
    kdc = await Kdc.start(join(folder, "kdc"));
    for (const principal of [1, 2, 3, 9].map((id) => `zk/${hostOf(id)}`)) kdc.add(principal);
    kdc.add("hostless");
    return () => kdc.stop();
  });
  const jaas = (server, learner = server) =>
    written(kdc.jaasSection("QuorumServer", server) + kdc.jaasSection("QuorumLearner", learner));

  it("lets in the principals of listed hosts, each as its own server (CVE-2023-44981)", async () => {
    await using ensemble = await threeHosts(({ id }) => ({
      ...Object.assign({}, ...SASL_STEPS),
      "quorum.auth.kerberos.servicePrincipal": "zk/_HOST",
      "java.security.krb5.conf": kdc.env.KRB5_CONFIG,
      [JAAS]: jaas(`zk/${hostOf(id)}`),
    }));
    for (const server of ensemble.servers) server.env = { KRB5RCACHEDIR: folder };
    await ensemble.startAll();
    await write(await ensemble.follower(), "/through-kerberos");

    const loggingInAs = (learner) => ({ [JAAS]: jaas(`zk/${hostOf(3)}`, learner) });
    await expectKeptOut(ensemble, loggingInAs("hostless"), /hostless@\S+ does not name the host of a server/);
    await expectKeptOut(ensemble, loggingInAs(`zk/${hostOf(9)}`), /does not name the host of a server/);
    await expectKeptOut(ensemble, loggingInAs(`zk/${hostOf(2)}`), /not entitled to speak as server 3/);
  });

  it("does not start with a keytab that lacks its principal", async () => {
    await using ensemble = await Ensemble.create();
    const [server] = ensemble.servers;
    const section = kdc.jaasSection("Server", "hostless").replace('"hostless@', `"zk/${HOST}@`);
    server.configure({ [JAAS]: written(section), "java.security.krb5.conf": kdc.env.KRB5_CONFIG });
    expect(await server.start().exited()).toBe(1);
    expect(server.log()).toContain(`The keytab ${kdc.keytab("hostless")} cannot serve zk/${HOST}@`);
  });
});
