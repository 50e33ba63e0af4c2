import dns from "node:dns";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import { read } from "../../src/host/security/handshakes.ts";
import { openSecurity } from "../../src/host/security/index.ts";
import { certify, newKey } from "../support/certificates.ts";
import { HOST } from "../support/ports.ts";
import { settingLines } from "../support/server-process.ts";
import { until } from "../support/until.ts";
import { digestSection, file, JAAS, recorder } from "./support.ts";

const MEMBERS = Object.fromEntries([1, 2, 3].map((id) => [`server.${id}`, `zk${id}.test:2888:3888`]));
const ca = certify("ca", { isAuthority: true, key: newKey() });
const issue = (...hosts) => certify("peer", { issuer: ca, hosts });

const tls = (own, trusted = ca.cert) => ({
  sslQuorum: true,
  "ssl.quorum.keyStore.location": file(own.pem),
  "ssl.quorum.trustStore.location": file(trusted),
});

const sasl = (password, steps = 3) => ({
  [JAAS]: file(
    digestSection("QuorumServer", 'user_q="planted"') +
      digestSection("QuorumLearner", `username="q" password="${password}"`),
  ),
  "quorum.auth.enableSasl": steps >= 1,
  "quorum.auth.learnerRequireSasl": steps >= 2,
  "quorum.auth.serverRequireSasl": steps >= 3,
});

async function open(settings) {
  const log = recorder();
  const security = await openSecurity(
    loadConfig({ serverId: 1, defines: settingLines({ ...MEMBERS, ...settings }) }),
    log,
    {},
  );
  onTestFinished(() => security.close());
  return Object.assign(security, { log });
}

async function socketPair() {
  const listener = createServer({ allowHalfOpen: true }).listen(0, HOST);
  await once(listener, "listening");
  const near = connect({ port: listener.address().port, host: HOST, allowHalfOpen: true });
  const [[far]] = await Promise.all([once(listener, "connection"), once(near, "connect")]);
  listener.close();
  for (const socket of [near, far]) {
    socket.on("error", () => {});
    onTestFinished(() => void socket.destroy());
  }
  return { near, far };
}

/** Dials server 1 and sends a first message. Returns the ids that the dialler may claim, or why an end refused. */
async function meet(dialling, accepting) {
  const [dialler, acceptor] = await Promise.all([dialling, accepting].map((end) => (end.authority ? end : open(end))));
  const { near, far } = await socketPair();
  const dialled = dialler.dialPeer(near, undefined, "zk1.test", "quorum").then(({ socket }) => socket.write("\0hello"));
  const accepted = acceptor.acceptPeer(far, "quorum");
  try {
    const [{ socket, mayBe = () => true }] = await Promise.all([accepted, dialled]);
    expect(String(await read(socket, 6))).toBe("\0hello");
    return [1, 2, 3].filter(mayBe);
  } catch (error) {
    return error.message;
  }
}

function stubNames(addresses, reverseName = "nobody.test") {
  vi.spyOn(dns.promises, "lookup").mockImplementation(async (host) => [
    { address: addresses[host] ?? "192.0.2.1", family: 4 },
  ]);
  vi.spyOn(dns.promises, "lookupService").mockResolvedValue({ hostname: reverseName });
}
afterEach(() => {
  vi.restoreAllMocks();
});

describe("sslQuorum", () => {
  const one = tls(issue("zk1.test"));

  it("lets a certificate stand for the servers that it names", async () => {
    expect(await meet(tls(issue("zk2.test")), one)).toEqual([2]);
    expect(await meet(tls(issue("zk2.test", "zk3.test")), one)).toEqual([2, 3]);
    stubNames({ "zk3.test": HOST });
    expect(await meet(tls(issue(HOST)), one)).toEqual([3]);
  });

  it("follows the membership", async () => {
    const acceptor = await open(one);
    const address = (host) => [{ host, quorumPort: 1, electionPort: 2 }];
    acceptor.membershipChanged({ members: [1, 2, 3].map((id) => ({ id, addresses: address(`new${id}.test`) })) });
    expect(await meet(tls(issue("new3.test")), acceptor)).toEqual([3]);
  });

  it("keeps out a peer without TLS, or with a certificate that is not trusted (CVE-2018-8012)", async () => {
    expect(await meet({}, one)).toMatch("does not speak TLS");
    const forged = certify("peer", { issuer: certify("ca", { isAuthority: true }), hosts: ["zk2.test"] });
    expect(await meet(tls(forged), one)).toMatch(`${one["ssl.quorum.trustStore.location"]} does not vouch for CN=peer`);
    expect(await meet(one, tls(forged))).toMatch("does not vouch");
  });

  it("checks the host that it dialled, whatever fips-mode says", async () => {
    const impostor = tls(issue("zk3.test"));
    expect(await meet({ ...one, "fips-mode": true }, impostor)).toMatch("is for DNS:zk3.test, not for zk1.test");
    expect(await meet({ ...one, "ssl.quorum.hostnameVerification": false }, impostor)).toEqual([1]);
  });

  it("does not believe a PTR name unless told to (CVE-2026-24281)", async () => {
    stubNames({}, "ptr.test");
    const ptr = tls(issue("ptr.test"));
    const credulous = { ...one, "ssl.quorum.allowReverseDnsLookup": true };
    expect(await meet(ptr, one)).toMatch("its certificate is for DNS:ptr.test");
    expect(await meet(one, ptr)).toMatch("its certificate is for DNS:ptr.test");
    expect(await meet(ptr, credulous)).toEqual([1, 2, 3]);
  });

  it("takes an unlisted host only as a newcomer, and only with reconfig", async () => {
    stubNames({ "zk4.test": HOST });
    expect(await meet(tls(issue("zk4.test")), one)).toMatch("not for the host of a server.N line");
    expect(await meet(tls(issue("zk4.test")), { ...one, reconfigEnabled: true })).toEqual([]);
  });

  it("trusts whatever the trust store holds, as Java does", async () => {
    const middle = certify("middle", { issuer: ca, isAuthority: true, key: newKey() });
    const [first, second] = ["zk1.test", "zk2.test"].map((host) => certify(host, { issuer: middle }));
    expect(await meet(tls(second, middle.cert), tls(first, middle.cert))).toEqual([2]);
    expect(await meet(tls(second, first.cert), tls(first, second.cert))).toEqual([2]);
    // keytool gives every self-signed certificate the same name, unless it is told another.
    const [a, b] = ["zk1.test", "zk2.test"].map((host) => certify("Unknown", { hosts: [host], key: newKey() }));
    expect(await meet(tls(b, a.cert + b.cert), tls(a, a.cert + b.cert))).toEqual([2]);
  });

  it("takes one certificate that all servers share, and its renewal, but no other name", async () => {
    stubNames({});
    const [shared, renewed, other] = ["zookeeper", "zookeeper", "kafka"].map((name) =>
      tls(certify(name, { issuer: ca })),
    );
    expect(await meet(shared, shared)).toEqual([1, 2, 3]);
    expect(await meet(renewed, shared)).toEqual([1, 2, 3]);
    expect(await meet(other, shared)).toMatch("its certificate is for");
    expect(await meet(shared, one)).toMatch("its certificate is for CN=zookeeper");
    expect(await meet(one, one)).toEqual([1]);
  });

  it("warns, as config check does, of a certificate that is not for its own host", async () => {
    expect((await open(tls(issue("zk2.test")))).log.text()).toContain("is for DNS:zk2.test, not for zk1.test");
    expect((await open(one)).log.lines).toEqual([]);
  });

  it("notices at once an end that hangs up during the handshake", async () => {
    const acceptor = await open({ ...one, "ssl.quorum.handshakeDetectionTimeoutMillis": 600_000 });
    const { near, far } = await socketPair();
    near.end("\x16\x03");
    await expect(acceptor.acceptPeer(far, "election")).rejects.toThrow("hung up");
  });

  it("takes both kinds of peer under portUnification", async () => {
    const unified = { ...one, sslQuorum: false, portUnification: true };
    expect(await meet({}, unified)).toEqual([1, 2, 3]);
    expect(await meet(unified, {})).toEqual([1, 2, 3]);
    expect(await meet(tls(issue("zk2.test")), unified)).toEqual([2]);
  });

  it("loads a renewed certificate, and keeps the old one while the file is broken", async () => {
    const settings = { ...tls(issue("zk2.test")), sslQuorumReloadCertFiles: true };
    const dialler = await open(settings);
    writeFileSync(settings["ssl.quorum.keyStore.location"], "half written");
    await until(() => dialler.log.text().includes("What was loaded before stays in use"));
    expect(await meet(dialler, one)).toEqual([2]);
    writeFileSync(settings["ssl.quorum.keyStore.location"], issue("zk3.test").pem);
    await until(() => dialler.log.text().includes("Reloaded"));
    expect(await meet(dialler, one)).toEqual([3]);
  });
});

describe("quorum.auth", () => {
  it("lets in the right password alone (CVE-2018-8012)", async () => {
    expect(await meet(sasl("planted"), sasl("planted"))).toEqual([1, 2, 3]);
    expect(await meet(sasl("guess"), sasl("planted"))).toMatch("wrong password for q");
    expect(await meet({}, sasl("planted"))).toMatch("did not log in");
  });

  it("can be turned on one step at a time", async () => {
    for (const step of [1, 2, 3]) {
      expect(await meet(sasl("planted", step), sasl("planted", step - 1))).toEqual([1, 2, 3]);
      expect(await meet(sasl("planted", step - 1), sasl("planted", step))).toEqual([1, 2, 3]);
    }
  });

  it("runs inside TLS", async () => {
    const both = (host, password) => ({ ...tls(issue(host)), ...sasl(password) });
    expect(await meet(both("zk2.test", "planted"), both("zk1.test", "planted"))).toEqual([2]);
    expect(await meet(both("zk2.test", "guess"), both("zk1.test", "planted"))).toMatch("wrong password");
  });
});

describe("a handshake", () => {
  it.each([
    ["\xfeZS1\x7f\xff\xff\xff", "a SASL token of 2147483647 bytes"],
    ["\xfeZS1\0\0", "took over 100 ms"],
    ["", "took over 100 ms"],
  ])("is limited in size and time: %#", async (bytes, reason) => {
    const acceptor = await open({ ...sasl("planted"), "ssl.quorum.handshakeDetectionTimeoutMillis": 100 });
    const { near, far } = await socketPair();
    near.write(bytes, "latin1");
    await expect(acceptor.acceptPeer(far, "election")).rejects.toThrow(reason);
  });

  it("is not held up by stalled ones from the same address", async () => {
    const acceptor = await open(tls(issue("zk1.test")));
    const stalled = [];
    for (let count = 0; count < 64; count++) {
      const { near, far } = await socketPair();
      near.write("\x16\x03");
      stalled.push(acceptor.acceptPeer(far, "election").catch((error) => error.message));
    }
    expect(await meet(tls(issue("zk2.test")), acceptor)).toEqual([2]);
    expect(await stalled[0]).toMatch("over 64 handshakes");
  });
});
