import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import { isQuorum } from "../../src/contracts/membership.ts";
import { formatMembership } from "../../src/contracts/membership-text.ts";
import { tempFolder } from "../support/temp-folder.ts";

const ALONE = "dataDir=$DIR\nclientPort=2181\n";
const THREE = "server.1=a.example:2888:3888\nserver.2=b.example:2888:3888\nserver.3=c.example:2888:3888\n";

function load(text: string | Buffer, { files = {}, ...sources } = {}) {
  const folder = tempFolder({ "zoo.cfg": text, myid: "2\n", ...files });
  return loadConfig({ file: join(folder, "zoo.cfg"), ...sources });
}

test("the defaults are ZooKeeper's, but for purging", () => {
  const config = load(ALONE);
  expect(config).toMatchObject({ standalone: true, forceSync: true, client: { host: "0.0.0.0", port: 2181 } });
  expect(config.dataLogDir).toBe(config.dataDir);
  expect(config.replica).toMatchObject({
    tickTime: 3000,
    minSessionTimeout: 6000,
    maxSessionTimeout: 60_000,
    maxClientCnxns: 60,
    globalOutstandingLimit: 1000,
    maxRequestBytes: 1_048_575,
    snapCount: 100_000,
    snapSizeLimitBytes: 4 * 2 ** 30,
    preAllocBytes: 64 * 2 ** 20,
    purge: true,
    heartbeatInterval: 100,
    leaderTimeout: 1000,
  });
  expect([...config.admin.words]).toEqual(["srvr"]);
  expect(config.warnings).toEqual([]);
});

test("without a file only this machine can connect", () => {
  const config = loadConfig({ defines: ["clientPort=2182"] });
  expect(config).toMatchObject({ dataDir: resolve("data"), client: { host: "127.0.0.1", port: 2182 } });
  expect(config.admin.address).toBeUndefined();
  expect(config.admin.words).toContain("wchp");
});

describe("styles", () => {
  test("the client address may stand in the server's own line", () => {
    const config = load("dataDir=$DIR\nserver.1=a:1:2;3\nserver.2=0.0.0.0:1:2;4\nserver.3=c:1:2:observer;5\n");
    expect(config).toMatchObject({ standalone: false, client: { host: "0.0.0.0", port: 4 }, replica: { serverId: 2 } });
  });

  test("one server line is standalone, unless standaloneEnabled is off", () => {
    expect(load(`${ALONE}server.2=a:1:2`).replica.membership.members).toEqual([
      { id: 2, role: "participant", addresses: [] },
    ]);
    expect(load(`${ALONE}server.2=a:1:2\nstandaloneEnabled=FALSE`).standalone).toBe(false);
  });

  test("a dynamic file takes its version from its name", () => {
    const files = { "zoo.cfg.dynamic.30000002b": "server.2=b:1:2:participant;b:3\nserver.5=e:1:2:participant;3" };
    const config = load("dataDir=$DIR\nreconfigEnabled=true\ndynamicConfigFile=$DIR/zoo.cfg.dynamic.30000002b", {
      files,
    });
    expect(formatMembership(config.replica.membership)).toBe(
      "server.2=b:1:2:participant;b:3\nserver.5=e:1:2:participant;0.0.0.0:3\nversion=30000002b",
    );
    expect(config.client).toEqual({ host: "b", port: 3 });
  });

  test("groups and weights decide quorums", () => {
    const { membership } = load(`${ALONE}${THREE}group.1=1:2:3\nweight.1=3\nweight.3=0`).replica;
    expect(isQuorum(membership, (id) => id === 1)).toBe(true);
    expect(isQuorum(membership, (id) => id !== 1)).toBe(false);
  });

  test("several addresses need their switch, in the file or as an option", () => {
    const text = `${ALONE}server.1=[2001:db8::1]:1:2|a:3:4\nserver.2=b:1:2\n`;
    expect(() => load(text)).toThrow("multiAddress.enabled=true");
    const { members } = load(text, { defines: ["zookeeper.multiAddress.enabled=true"] }).replica.membership;
    expect(members[0].addresses.map(({ host }) => host)).toEqual(["2001:db8::1", "a"]);
    expect(load(`${text}multiAddress.enabled=true`).warnings).toEqual([]);
  });

  const clean = `dataDir=/srv/zk\nclientPort=2181\nmaxClientCnxns=7\n4lw.commands.whitelist=ruok,mntr\n${THREE}`;
  test.each([
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["CR", clean.replaceAll("\n", "\r")],
    ["a byte-order mark", `\ufeff${clean}`],
    ["spaces around everything", clean.replace(/^(.+)=(.*)$/gm, "\t$1 = $2 \t").replace(/\d \t$/gm, "$&\u00a0")],
    ["colons", clean.replaceAll("=", ": ")],
    ["spaces as separators", clean.replaceAll("=", " ")],
    ["keys in capitals", clean.replace(/^[a-z][^=\n]+/gm, (key) => key.toUpperCase())],
    ["comments after numbers", clean.replace(/(\d)$/gm, "$1  # why")],
    ["a continued line", clean.replace("ruok,", "ruok, \\\r\n    ")],
    ["comments in Latin-1", Buffer.from(`! année\n# ça\n${clean}`, "latin1")],
    ["colons escaped, as Java writes them", clean.replaceAll(":", "\\:")],
  ])("the same is read with %s", (_, text) => {
    const read = (content) => ({ ...load(content, { serverId: 1 }), file: "" });
    expect(read(text)).toEqual(read(clean));
  });

  test.each(["2", "2 \r\n", "\ufeff2\r\n", "\n2\n\n"])("myid %j is 2", (myid) => {
    expect(load(ALONE + THREE, { files: { myid } }).replica.serverId).toBe(2);
  });

  test("a standalone server passes over a placeholder in myid", () => {
    expect(load(ALONE, { files: { myid: "put the id here\n" } }).replica.serverId).toBe(1);
  });

  test("escapes in a path have one reading", () => {
    expect(load("clientPort=1\ndataDir=/a\\#1\\\\b\\u00e9").dataDir).toBe(resolve("/a#1\\bé"));
  });
});

describe("values", () => {
  test.each([
    ["autopurge.purgeInterval=0", { purge: false }],
    ["autopurge.snapRetainCount=1", { snapRetainCount: 3 }],
    ["jute.maxbuffer=0x400000", { maxRequestBytes: 4 * 2 ** 20 }],
    ["request_throttle_max_requests=50", { globalOutstandingLimit: 50 }],
    ["request_throttle_max_requests=5000", { globalOutstandingLimit: 1000 }],
    ["tickTime=50\nsyncLimit=3\nzabra.leaderTimeout=900", { leaderTimeout: 150, heartbeatInterval: 50 }],
    ["connection_throttle_tokens=9", { connectionThrottle: { tokens: 9, fillTime: 1, fillCount: 1 } }],
    ["maxClientCnxns=1\nmaxclientcnxns=2", { maxClientCnxns: 2 }],
  ])("%j", (lines, expected) => {
    expect(load(ALONE + lines).replica).toMatchObject(expected);
  });

  test("zoo.cfg overrules -Dzookeeper.key, and a bare -Dkey overrules zoo.cfg", () => {
    const config = load(`${ALONE}snapCount=10\nmaxCnxns=10`, { defines: ["zookeeper.snapCount=20", "maxCnxns=20"] });
    expect(config.replica).toMatchObject({ snapCount: 10, maxCnxns: 20 });
    expect(config.warnings).toEqual([expect.stringMatching(/zoo.cfg:3: snapCount overrules another value in -D/)]);
  });

  test("the JVM's variables count, and what is meant for Java alone is passed over", () => {
    const env = {
      SERVER_JVMFLAGS: "-Djute.maxbuffer=1 -Dzookeeper.extendedTypesEnabled=true -Dzookeeper.log.dir=/x",
      JVMFLAGS: " -Xmx1g  -Djute.maxbuffer=2 -Dserver.port=8 -Dcom.sun.management.jmxremote",
    };
    const config = load(ALONE, { env });
    expect(config.replica).toMatchObject({ maxRequestBytes: 2, extendedTypesEnabled: true });
    expect(config.warnings).toEqual([]);
  });

  test("only a plain no turns syncing off", () => {
    expect(load(`${ALONE}forceSync=no`).forceSync).toBe(false);
    expect(load(`${ALONE}forceSync=false`)).toMatchObject({
      forceSync: true,
      warnings: [expect.stringContaining("no effect")],
    });
  });

  test("keys for the Java server pass without a word", () => {
    const keys =
      "serverCnxnFactory=x\nelectionAlg=3\nnio.numWorkerThreads=4\nlocalSessionsEnabled=true\nobserverMasterPort=1";
    expect(load(ALONE + keys).warnings).toEqual([]);
  });
});

test.each([
  [
    "maxClientCnxn=5",
    "zoo.cfg:3: maxClientCnxn is not a known setting, and has no effect. The nearest is maxClientCnxns.",
  ],
  ["admin.needClientAuth=true", "does not cover plain HTTP"],
  ["zookeeper.snapCount=5", "The nearest is snapCount"],
  ["snapshot.compression.method=gz", "is not supported"],
  ["4lw.commands.whitelist=rouk", 'lists "rouk"'],
  [`${THREE}peerType=observer`, "peerType is overruled by the line for server.2"],
])("%j gets a warning", (lines, message) => {
  expect(load(ALONE + lines).warnings).toEqual([expect.stringContaining(message)]);
});

test("a warning does not quote the value of an unknown key", () => {
  expect(load(`${ALONE}keyStorPassword=hunter2`).warnings).toEqual([expect.not.stringContaining("hunter2")]);
});

test.each([
  ["dataLogDir=/log # fast", 'zoo.cfg:3: dataLogDir has two readings: ZooKeeper takes "/log # fast", but "/log" may'],
  ["dataLogDir=D:\\zk\\txlog", 'ZooKeeper takes "D:zk\txlog", but "D:\\zk\\txlog" may'],
  ["dataLogDir=D:\\users", "two readings"],
  ['dataLogDir="/log"', "Remove the quotes"],
  ["tickTime=2s", 'zoo.cfg:3: tickTime must be a whole number from 1 to 2147483647, not "2s"'],
  ["tickTime=2,000", "must be a whole number"],
  ["reconfigEnabled=yes", "must be true or false"],
  ["minSessionTimeout=99999", "above the longest"],
  ["clientPortAddress=a:2181", "with no port"],
  ["admin.forceHttps=true", "admin.forceHttps needs ssl.quorum.keyStore.location"],
  ["oraclePath=/x", "changes quorums"],
  ["\nserver.1=a:2888", "zoo.cfg:4: server.1=a:2888 is not of the form"],
  [`${THREE}server4=d:1:2`, "zoo.cfg:6: "],
  ["server.1=a:1:2\nserver.3=c:1:2", /myid holds id 2, but .* lists only servers 1, 3/],
  ["server.1=a:1:2\nserver.2=b:1:2;2182", "clientPort differs from 0.0.0.0:2182"],
  ["server.1=a:1:2\nserver.2=b:1:2:observer", "standaloneEnabled=false"],
  [`${THREE}dynamicConfigFile=/x`, "server.1 belongs in /x"],
  ["dynamicConfigFile=$DIR/none", "Cannot read"],
])("%j is refused", (lines, message) => {
  expect(() => load(ALONE + lines)).toThrow(message);
});

test("files that cannot be what was meant are refused", () => {
  expect(() => load(Buffer.from(`\ufeff${ALONE}`, "utf16le"))).toThrow("Save it as UTF-8");
  expect(() => load(Buffer.from("dataDir=/année", "latin1"))).toThrow("not UTF-8");
  expect(() => load("clientPort=1")).toThrow("sets no dataDir");
  expect(() => load("dataDir=$DIR")).toThrow("sets no clientPort");
  expect(() => load(`dataDir=$DIR/new\n${THREE}`)).toThrow("myid is missing");
  expect(() => load(ALONE + THREE, { files: { myid: "two" } })).toThrow("myid: A server id must be a whole number");
});
