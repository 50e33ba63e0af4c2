import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { certify, newKey } from "../../support/certificates.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { curatorProgram } from "../stock-clients/curator.ts";
import { revive, STRIKES, strike, Witness } from "./witnesses.ts";

const UNDISTURBED = { dropped: 0, errors: 0, skipped: 0 };
const SIGNALS = Object.values(STRIKES);

/** Clients can stay on server 1 throughout, since it hands over whenever it has come to lead. */
async function ensembleWithHaven(options = {}) {
  const ensemble = await Ensemble.create({ size: 3, ...options });
  const port = await freePort();
  const [haven] = ensemble.servers;
  haven.configure({ "admin.enableServer": true, "admin.serverAddress": HOST, "admin.serverPort": port });
  const nextVictim = async () => {
    if ((await ensemble.leader()) === haven) {
      const request = { method: "POST", headers: { authorization: "ip" } };
      const response = await fetch(`http://${HOST}:${port}/commands/hand_over`, request);
      expect(response.status, await response.text()).toBe(200);
    }
    return ensemble.leader(ensemble.servers.slice(1));
  };
  return Object.assign(ensemble, { haven, nextVictim });
}

test("kazoo, the Java client and Zabra's notice nothing when the leader is killed, frozen or stopped", async () => {
  await using ensemble = await ensembleWithHaven({ observers: 1 });
  await ensemble.startAll();
  const addresses = [ensemble.haven.address, ensemble.servers[3].address];
  await using kazoo = new Witness("kazoo", addresses);
  await using java = new Witness("Java", addresses);
  await using zabra = new Witness("Zabra", addresses);
  const testimonies = () => Promise.all([kazoo, java, zabra].map((witness) => witness.testify()));
  await testimonies();
  for (const signal of SIGNALS) {
    const leader = await ensemble.nextVictim();
    await strike(ensemble, leader, signal);
    await revive(leader, signal);
    expect(await testimonies(), signal).toMatchObject([UNDISTURBED, UNDISTURBED, UNDISTURBED]);
  }
});

test("nor does a client when it and the servers use TLS", async () => {
  await using ensemble = await ensembleWithHaven();
  const ca = certify("ca", { isAuthority: true, key: newKey() });
  const own = certify("zk", { issuer: ca, hosts: [HOST] });
  const [keyStore, trustStore] = [join(ensemble.root, "own.pem"), join(ensemble.root, "ca.pem")];
  writeFileSync(keyStore, own.pem);
  writeFileSync(trustStore, ca.cert);
  const stores = (prefix) => ({
    [`${prefix}.keyStore.location`]: keyStore,
    [`${prefix}.trustStore.location`]: trustStore,
  });
  for (const server of ensemble.servers) server.configure({ sslQuorum: true, ...stores("ssl.quorum") });
  const securePort = await freePort();
  ensemble.haven.configure({ secureClientPort: securePort, secureClientPortAddress: HOST, ...stores("ssl") });
  const tls = { ca: ca.cert, key: own.key, cert: own.cert };
  await ensemble.startAll();
  await using witness = new Witness("Zabra", [`${HOST}:${securePort}`], { CLIENT_OPTIONS: JSON.stringify({ tls }) });
  await witness.testify();
  for (const signal of SIGNALS) {
    const leader = await ensemble.nextVictim();
    await strike(ensemble, leader, signal);
    await revive(leader, signal);
    expect(await witness.testify(), signal).toMatchObject(UNDISTURBED);
  }
});

test("Curator's LeaderLatch keeps its leader through twenty elections, and is never suspended", async () => {
  await using ensemble = await ensembleWithHaven();
  await ensemble.startAll();
  const source = fileURLToPath(new URL("CuratorLatch.java", import.meta.url));
  await using latch = new Program([...curatorProgram(source), ensemble.haven.address]);
  const story = async () => (await latch.ask("", /^story: (.*)$/m))[1];
  await story();
  for (let election = 0; election < 20; election++) {
    const signal = SIGNALS[election % SIGNALS.length];
    const leader = await ensemble.nextVictim();
    await strike(ensemble, leader, signal);
    await story();
    await revive(leader, signal);
  }
  expect(await story()).toBe("[first leads]");
});
