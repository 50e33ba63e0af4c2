import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { snapshotChunks } from "../../src/apache/snapshot-writer.ts";
import { checkConfigs } from "../../src/cli/config-check.ts";
import { migrate } from "../../src/cli/data/migrate.ts";
import { addImage, imagesOf, type NodeImage } from "../../src/tree/images.ts";
import { Kind } from "../../src/tree/nodes.ts";
import { Tree } from "../../src/tree/tree.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { writeVersion2 } from "./zookeeper-model.ts";

const MEMBERS = "server.1=a.example:2888:3888\nserver.2=b.example:2888:3888\nserver.3=c.example:2888:3888\n";

afterEach(() => {
  vi.restoreAllMocks();
  process.exitCode = undefined;
});

function stoppedZooKeeper(settings: string): string {
  const tree = Tree.fresh();
  const [root] = imagesOf(tree);
  const nodes: Record<string, Partial<NodeImage>> = {
    "/large": { data: Buffer.alloc(1_500_000) },
    "/largest": { data: Buffer.alloc(2_000_000) },
    "/lease": { kind: Kind.ttl, owner: 60_000n },
    "/kafka": { acl: [{ perms: 31, scheme: "sasl", id: "kafka" }] },
    "/queue": { counter: -(2 ** 31) },
    "/zookeeper/quota/queue": {},
    "/zookeeper/quota/queue/zookeeper_limits": { data: Buffer.from("count=-1,bytes=-1=;countHardLimit=5") },
  };
  for (const [path, fields] of Object.entries(nodes)) addImage(tree, { ...root, path, ...fields });
  const dir = tempFolder({ "zoo.cfg": `dataDir=$DIR\nclientPort=2181\ntickTime=2000\n${settings}`, myid: "1" });
  writeVersion2(dir, { "snapshot.0": Buffer.concat(Array.from(snapshotChunks(tree), (chunk) => Buffer.from(chunk))) });
  return join(dir, "zoo.cfg");
}

async function printedBy(command: () => Promise<void>): Promise<string> {
  const lines: string[] = [];
  for (const method of ["log", "error"] as const)
    vi.spyOn(console, method).mockImplementation((line) => lines.push(line));
  await command().catch(() => {
    process.exitCode = 1;
  });
  return lines.join("\n");
}

const COMMANDS = [
  ["config check", (file: string) => printedBy(() => checkConfigs([file], []))],
  ["migrate --dry-run", (file: string) => printedBy(() => migrate(file, { D: [], dryRun: true }))],
] as const;

test.each(COMMANDS)("%s names what the data needs, and what will differ with this file", async (_, check) => {
  const file = stoppedZooKeeper(`${MEMBERS}localSessionsEnabled=true\nzabra.maxTreeBytes=3000000`);
  const output = await check(file);
  for (const finding of [
    /^error: 2 nodes, such as \/largest, have a value over .* jute.maxbuffer to 2001032/m,
    /^error: 1 node, \/lease, has a TTL/m,
    /^error: The tree takes \d+ MiB of 3 MiB/m,
    /^warning: 1 node, \/kafka, has an ACL with the scheme sasl, which is off/m,
    /^warning: 1 node, \/queue, has a hard quota/m,
    /^warning: 1 node, \/queue, has run out of sequence numbers/m,
    /^note: 1 node, \/kafka, has an ACL that keeps some clients from reading/m,
    /^note: A silent leader is given up after 1000 ms, where ZooKeeper waits 10000 ms/m,
    /^note: The admin port, 0.0.0.0:8080, also answers/m,
    /^note: All but the last 3 snapshots are purged/m,
    /^note: There are no local sessions/m,
  ]) {
    expect(output).toMatch(finding);
  }
  expect(process.exitCode).toBe(1);
  expect(existsSync(join(file, "../zabra"))).toBe(false);
});

test.each(COMMANDS)("%s passes once the settings are there, and leaves out what does not apply", async (_, check) => {
  const settings = [
    "jute.maxbuffer=2001032 extendedTypesEnabled=true enforceQuota=true admin.enableServer=false",
    "autopurge.purgeInterval=0 zabra.leaderTimeout=10000 localSessionsEnabled=false",
    "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
  ];
  const output = await check(stoppedZooKeeper(MEMBERS + settings.join(" ").replaceAll(" ", "\n")));
  expect(output).toContain("These have no effect: localSessionsEnabled.");
  expect(output).not.toMatch(/error:|scheme|hard quota|silent leader|admin port|purged|no local sessions/);
  expect(process.exitCode).toBeUndefined();
});

test("config check leaves ZooKeeper's data alone if it is told to, or if the move is over", async () => {
  const file = stoppedZooKeeper("");
  expect(await printedBy(() => checkConfigs([file], [], false))).toContain("Errors: 0.");
  mkdirSync(join(file, "../zabra"));
  expect(await printedBy(() => checkConfigs([file], []))).not.toMatch(/^(note|error):/m);
});
