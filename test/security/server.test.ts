import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { connect as connectTls } from "node:tls";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { checkConfigs } from "../../src/cli/config-check.ts";
import { connect } from "../../src/client/index.ts";
import { askSrvr } from "../../src/client/srvr.ts";
import { TlsAcceptor } from "../../src/host/security/tls-acceptor.ts";
import { AddWatchMode, Code, CreateFlag, Permission } from "../../src/protocol/codes.ts";
import { startServer } from "../../src/server/index.ts";
import { certify, newKey } from "../support/certificates.ts";
import { freePort, HOST } from "../support/ports.ts";
import * as ask from "../support/requests.ts";
import { until } from "../support/until.ts";
import { HungUp, Wire } from "../support/wire.ts";
import { askWord } from "../support/words.ts";
import { digestSection, file, JAAS, newFolder, PROVIDERS, recorder } from "./support.ts";

const ca = certify("ca", { isAuthority: true, key: newKey() });
const issue = (name, options = {}) => certify(name, { issuer: ca, hosts: [HOST], ...options });
const stores = () => ({ "ssl.keyStore.location": file(issue("server").pem), "ssl.trustStore.location": file(ca.cert) });
const MINE = [{ perms: Permission.all, scheme: "auth", id: "" }];

async function serve(settings, options = {}) {
  const log = recorder();
  const server = await startServer({
    dataDir: newFolder(),
    clientPort: 0,
    settings: { preAllocSize: 64, ...settings },
    log,
    ...options,
  });
  onTestFinished(() => server.stop());
  return { server, log, port: Number(server.connectString.split(":")[1]) };
}

async function open(port, tls?) {
  const wire = tls
    ? new Wire(connectTls({ host: HOST, port, ca: ca.cert, key: tls.key, cert: tls.cert }))
    : await Wire.dial(port);
  onTestFinished(() => wire.close());
  await wire.handshake();
  return wire;
}

const logins = async (wire) =>
  (await wire.ok(ask.whoAmI())).flatMap(({ scheme, id }) => (scheme === "ip" ? [] : `${scheme}:${id}`));

describe("TLS for clients", () => {
  it("lets in a trusted certificate alone, and says why it refuses the others", async () => {
    const port = await freePort();
    const { log } = await serve({ ...stores(), secureClientPort: port, secureClientPortAddress: HOST });
    const ann = await open(port, issue("ann"));
    await ann.ok(ask.create("/ann", "", { acl: MINE }));
    expect((await ann.ok(ask.getAcl("/ann"))).acl).toEqual([{ perms: Permission.all, scheme: "x509", id: "CN=ann" }]);
    expect(await (await open(port, issue("bob"))).code(ask.getData("/ann"))).toBe(Code.NoAuth);

    for (const [tls, reason] of [
      [issue("ann", { expired: true }), "does not vouch for CN=ann: certificate has expired"],
      [certify("ann"), "does not vouch for CN=ann: self-signed certificate"],
      [{}, "peer did not return a certificate"],
      [undefined, "does not speak TLS"],
    ]) {
      await expect(open(port, tls)).rejects.toThrow(HungUp);
      await until(() => log.text().includes(reason), 5000);
    }
  });

  it("begins one handshake in each turn, however many clients say hello at once", async () => {
    const port = await freePort();
    await serve({ ...stores(), secureClientPort: port, secureClientPortAddress: HOST });
    const { key, cert } = issue("ann");
    const herd = await Promise.all(Array.from({ length: 20 }, () => Wire.dial(port)));
    await open(port, { key, cert });
    let turn = 0;
    let ticker = setImmediate(function tick() {
      turn++;
      ticker = setImmediate(tick);
    });
    const turns: number[] = [];
    const { accept } = TlsAcceptor.prototype;
    const spy = vi.spyOn(TlsAcceptor.prototype, "accept").mockImplementation(function (this: TlsAcceptor, socket) {
      turns.push(turn);
      return accept.call(this, socket);
    });
    onTestFinished(() => {
      clearImmediate(ticker);
      spy.mockRestore();
    });
    const wires = herd.map(({ socket }) => new Wire(connectTls({ socket, host: HOST, ca: ca.cert, key, cert })));
    await Promise.all(wires.map((wire) => wire.handshake().then(() => wire.close())));
    expect(new Set(turns).size).toBe(herd.length);
  });

  it("tells Zabra's client of a missing certificate in plain words", async () => {
    const port = await freePort();
    await serve({ ...stores(), secureClientPort: port, secureClientPortAddress: HOST });
    const tls = { ca: ca.cert };
    const problem = "TLS failed: tlsv13 alert certificate required";
    await expect(connect(`${HOST}:${port}`, { tls, connectTimeout: 1000 })).rejects.toThrow(`(${problem})`);
    expect(await askSrvr({ host: HOST, port }, tls)).toEqual({ role: "unreachable", problem });
  });

  it("shares a port with plain clients and words, and may only want a certificate", async () => {
    const { port } = await serve({ ...stores(), "client.portUnification": true, "ssl.clientAuth": "want" });
    expect(await logins(await open(port))).toEqual([]);
    expect(await logins(await open(port, {}))).toEqual([]);
    expect(await logins(await open(port, issue("ann")))).toEqual(["x509:CN=ann"]);
    await expect(open(port, certify("ann"))).rejects.toThrow(HungUp);
    expect(await askWord(port, "ruok")).toBe("imok");
    const word = connectTls({ host: HOST, port, ca: ca.cert }).end("ruok");
    expect((await word.toArray()).join("")).toBe("imok");
  });

  it("believes no certificate under clientAuth=none", async () => {
    const { port } = await serve({ ...stores(), "client.portUnification": true, "ssl.clientAuth": "NONE" });
    const wire = await open(port, issue("ann"));
    expect(await logins(wire)).toEqual([]);
    expect(await wire.code(ask.addAuth("x509", "CN=ann"))).toBe(Code.AuthFailed);
  });

  it("checks a client's host if asked, and lets a plug-in name it", async () => {
    const provider = {
      scheme: "cn",
      authenticate: () => undefined,
      identify: ({ certificate }) => (certificate ? [certificate.subject.slice(3)] : []),
    };
    const settings = {
      ...stores(),
      "client.portUnification": true,
      "ssl.clientHostnameVerification": true,
      "ssl.authProvider": "cn",
    };
    const { port } = await serve(settings, { authProviders: [provider] });
    expect(await logins(await open(port, issue("ann")))).toEqual(["cn:ann"]);
    await expect(open(port, issue("ann", { hosts: ["192.0.2.1"] }))).rejects.toThrow(HungUp);
  });

  it("takes renewed stores, and keeps the connections that are open", async () => {
    const settings = { ...stores(), "client.portUnification": true, "client.certReload": true };
    const { port } = await serve(settings);
    const before = await open(port, issue("ann"));
    const newcomer = certify("newcomer");
    writeFileSync(settings["ssl.keyStore.location"], issue("renewed").pem);
    writeFileSync(settings["ssl.trustStore.location"], newcomer.cert);
    const after = await until(() => open(port, newcomer).catch(() => undefined));
    expect(after.socket.getPeerCertificate().subject.CN).toBe("renewed");
    await expect(open(port, issue("ann"))).rejects.toThrow(HungUp);
    expect(await logins(before)).toEqual(["x509:CN=ann"]);
  });

  it("does not start with revocation checks that it cannot make", async () => {
    const settings = { ...stores(), "client.portUnification": true, "ssl.crl": true };
    await expect(serve(settings)).rejects.toThrow("holds no revocation list");
  });
});

it("config check opens the admin port's stores, as a start does", async () => {
  const printed = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => {
    printed.mockRestore();
    process.exitCode = undefined;
  });
  const stores = `ssl.quorum.keyStore.location=${file(ca.cert)}\nssl.quorum.trustStore.location=${file(ca.cert)}`;
  await checkConfigs([file(`dataDir=${newFolder()}\nclientPort=2181\nadmin.forceHttps=true\n${stores}`)], []);
  expect(printed.mock.calls.join("\n")).toMatch(/error: Cannot use the key store .*no private key/);
});

describe("logins", () => {
  it("closes the session of a client that skips a required login", async () => {
    const { port } = await serve({ "enforce.auth.enabled": true, "enforce.auth.schemes": "digest" });
    const [known, unknown] = [await open(port), await open(port)];
    await known.ok(ask.addAuth("digest", "a:b"));
    expect(await known.code(ask.exists("/"))).toBe(Code.Ok);
    expect(await unknown.code(ask.create("/x"))).toBe(Code.SessionClosedRequireSaslAuth);
    await unknown.closed;
    expect(await known.code(ask.exists("/x"))).toBe(Code.NoNode);
  });

  it("runs the example provider, and holds a client's requests until it has answered", async () => {
    vi.stubEnv("TOKEN_FILE", file(`${createHash("sha256").update("s3cret").digest("hex")}  billing\n`));
    const { port } = await serve({ "authProvider.1": "examples/token-provider.js" });
    const wire = await open(port);
    const codes = await Promise.all([
      wire.code(ask.addAuth("token", "s3cret")),
      wire.code(ask.create("/a", "", { acl: MINE })),
    ]);
    expect(codes).toEqual([Code.Ok, Code.Ok]);
    expect(await logins(wire)).toEqual(["token:billing"]);
    expect(await (await open(port)).code(ask.addAuth("token", "guess"))).toBe(Code.AuthFailed);
  });

  it("serves others while a provider hangs", async () => {
    const authenticate = vi.fn(() => new Promise(() => {}));
    const { port } = await serve({}, { authProviders: [{ scheme: "slow", authenticate }] });
    (await open(port)).send(ask.addAuth("slow", "x")).catch(() => {});
    await until(() => authenticate.mock.calls.length);
    expect(await (await open(port)).code(ask.create("/other"))).toBe(Code.Ok);
  });
});

it("audits who changed what, from where, and with what result", async () => {
  const { port, log } = await serve({ "audit.enable": true });
  const [ann, nobody] = [await open(port), await open(port)];
  await ann.ok(ask.addAuth("digest", "ann:secret"));
  await ann.ok(ask.create("/a result=success", "", { acl: MINE, flags: CreateFlag.ephemeral }));
  await nobody.send(ask.setData("/a result=success", "x"));
  await nobody.ok(ask.multi([ask.create2("/b"), ask.check("/b"), ask.remove("/b")]));
  await nobody.ok(ask.getChildren("/"));
  await ann.ok(ask.closeSession());
  const by = (wire, user) => `audit session=0x${wire.session.id.toString(16)} user=${user} ip=${HOST} operation=`;
  const lines = log.lines.filter((line) => line.startsWith("audit ")).map((line) => line.replace(/ zxid=0x\w+/, ""));
  expect(lines).toEqual([
    `${by(ann, "digest:ann")}create znode="/a result=success" acl=digest:ann:cdrwa result=success`,
    `${by(nobody, "anonymous")}setData znode="/a result=success" result=failure error=NoAuth`,
    `${by(nobody, "anonymous")}create znode=/b acl=world:anyone:cdrwa result=success`,
    `${by(nobody, "anonymous")}delete znode=/b result=success`,
    `${by(ann, "digest:ann")}delete znode="/a result=success" result=success`,
  ]);
});

describe("advisories", () => {
  it("getACL needs READ or ADMIN, and hides hashes without ADMIN (CVE-2019-0201)", async () => {
    const { port } = await serve({});
    const wire = await open(port);
    const seen = async (perms) => {
      const acl = [
        { perms, scheme: "world", id: "anyone" },
        { perms: Permission.all, scheme: "digest", id: "ann:hash" },
      ];
      await wire.ok(ask.create(`/${perms}`, "", { acl }));
      const { code, value } = await wire.send(ask.getAcl(`/${perms}`));
      return value?.acl[1].id ?? code;
    };
    expect([await seen(Permission.write), await seen(Permission.read), await seen(Permission.admin)]).toEqual([
      Code.NoAuth,
      "ann:x",
      "ann:hash",
    ]);
  });

  it("a persistent watch tells nothing of nodes that its client may not read (CVE-2024-23944)", async () => {
    const { port } = await serve({});
    const [owner, watcher] = [await open(port), await open(port)];
    await owner.ok(ask.addAuth("digest", "a:b"));
    await watcher.ok(ask.addWatch("/", AddWatchMode.recursive));
    for (const request of [
      ask.create("/hidden", "", { acl: MINE }),
      ask.setData("/hidden", "x"),
      ask.remove("/hidden"),
      ask.create("/open"),
    ]) {
      await owner.ok(request);
    }
    await watcher.ok(ask.sync());
    expect(watcher.takeEvents().map(({ path }) => path)).toEqual(["/open"]);
  });

  it("no log or status shows a secret, or a client's raw text (CVE-2026-24308)", async () => {
    const hash = createHash("sha1").update("super:planted").digest("base64");
    const { port, log, server } = await serve({
      ...stores(),
      "ssl.keyStore.password": "planted",
      "ssl.trustStore.pasword": "planted",
      "client.portUnification": true,
      "audit.enable": true,
      "DigestAuthenticationProvider.superDigest": `super:${hash}`,
      "SASLAuthenticationProvider.superPassword": "planted",
      "authProvider.1": `${PROVIDERS}SASLAuthenticationProvider`,
      [JAAS]: file(digestSection("Server", 'user_super="planted"')),
    });
    const wire = await open(port);
    for (const login of ["super:planted", "two\nlines:x"]) await wire.ok(ask.addAuth("digest", login));
    await wire.ok(ask.create("/a", "planted"));
    await wire.ok(ask.setAcl("/a", MINE));
    const words = await Promise.all(
      ["conf", "envi", "cons", "stat", "mntr", "dump"].map((word) => askWord(port, word)),
    );
    expect(words.every((text) => text.length > 20)).toBe(true);
    expect(await wire.code(ask.addAuth("\x1b[2Jforged\nline", "planted"))).toBe(Code.AuthFailed);
    await server.stop();
    const shown = [...log.lines, ...words].join("\n");
    expect(shown).toContain("forged");
    for (const secret of ["planted", hash]) expect(shown).not.toContain(secret);
    expect(log.lines.filter((line) => /\p{Cc}/u.test(line.replaceAll("\t", "")))).toEqual([]);
  });
});
