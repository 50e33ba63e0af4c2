/** Whatever a server accepts can be logged, applied, read back from the log and from a snapshot, and written to zoo.cfg. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import type { Membership } from "../../src/contracts/membership.ts";
import { formatMembership, parseMembership } from "../../src/contracts/membership-text.ts";
import { recordMembership } from "../../src/host/dynamic-file.ts";
import { Code, MAX_TTL_MS } from "../../src/protocol/codes.ts";
import { Reader, Writer } from "../../src/protocol/jute.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { requestedMembership } from "../../src/sequencer/reconfig.ts";
import { TreeCapture, TreeLoader } from "../../src/tree/capture.ts";
import type { Tree } from "../../src/tree/tree.ts";
import { treeState } from "../migrate/support.ts";
import { EFFORT } from "../support/effort.ts";
import { EDGE_INTS } from "../support/garble.ts";
import * as requests from "../support/requests.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { framed, InMemoryEnsemble } from "./in-memory.ts";

const SETTINGS = ["reconfigEnabled=true", "multiAddress.enabled=true", "extendedTypesEnabled=true", "skipACL=yes"];
const PRESENT = [1, 2, 3].map((id) => `server.${id}=127.0.0.1:${id}1:${id}2`);

const runs = (count: number) => ({ seed: 11, numRuns: count * EFFORT });
const mostly = <T>(usual: fc.Arbitrary<T>, odd: fc.Arbitrary<T>, weight = 8) =>
  fc.oneof({ arbitrary: usual, weight }, odd);
const textOf = (units: Iterable<string>, maxLength = 5) =>
  fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength });
const anyText = fc.string({ unit: "binary", maxLength: 6 });

const host = mostly(
  fc.oneof(
    textOf("aZ09_.-é中𝐀İ²"),
    textOf("af0:.%-_").map((text) => `[${text}]`),
  ),
  fc.oneof(anyText, textOf("a[]:;|=#\\ \r\n\u2028"), fc.constantFrom("h".repeat(255), "h".repeat(70_000))),
);
const number = (min: number, max: number) =>
  mostly(
    fc.integer({ min, max }).map(String),
    fc.constantFrom("0", "007", "255", "256", "65535", "65536", "2147483647", "2147483648", "-1", "1e3", ""),
    20,
  );
const port = number(1000, 9000);
const address = fc.tuple(host, port, port).map((parts) => parts.join(":"));
const serverLine = fc
  .tuple(
    number(3, 9),
    fc.array(address, { minLength: 1, maxLength: 2 }),
    fc.constantFrom("", ":observer", ":observer", ": OBSERVER ", ":participant"),
    mostly(
      fc.oneof(
        port,
        fc.tuple(host, port).map((parts) => parts.join(":")),
      ),
      fc.constant(""),
    ),
  )
  .map(([id, addresses, role, client]) => `server.${id}=${addresses.join("|")}${role};${client}`);
const groupLines = fc
  .tuple(number(0, 3), fc.constantFrom("1:2:3", "3: 2:01", "1:2", "1:2:3:4"), number(1, 5), number(0, 3))
  .map(([group, ids, id, weight]) => [`group.${group}=${ids}`, `weight.${id}=${weight}`]);
const otherLines = fc.oneof(fc.constantFrom([], ["version=ffffffffffffffff"], ["VERSION = 0"]), groupLines);
const reconfig = fc
  .oneof(
    fc.record({ joining: serverLine, leaving: fc.oneof(fc.constant(""), number(4, 9)) }),
    fc.tuple(serverLine, otherLines).map(([line, rest]) => ({ members: [...PRESENT, line, ...rest].join(",") })),
  )
  .map(requests.reconfig);

const { replica: settings } = loadConfig({ defines: [...SETTINGS, ...PRESENT], serverId: 1 });

function granted({ body }: requests.Request, current = settings.membership): Membership | undefined {
  const next = requestedMembership(new Reader(body), [current], settings);
  return "code" in next ? undefined : { ...next, version: 0x100000007n };
}

test("a membership that a reconfig is granted reads back from its text", () => {
  let count = 0;
  const readsBack = (request: requests.Request) => {
    const membership = granted(request);
    if (!membership) return;
    count++;
    const text = Buffer.from(formatMembership(membership)).toString();
    const read = parseMembership(text);
    expect([read.members, formatMembership(read)]).toEqual([membership.members, text]);
  };
  fc.assert(fc.property(reconfig, readsBack), runs(1000));
  expect(count).toBeGreaterThan(200);
});

test("a server starts from the files that a granted reconfig leaves", async () => {
  const folder = tempFolder();
  const file = join(folder, "zoo.cfg");
  const startsAgain = async (membership: Membership) => {
    writeFileSync(file, [`dataDir=${folder}`, "clientPort=2181", ...SETTINGS, ...PRESENT].join("\n"));
    const serverId = membership.members.at(-1).id;
    await recordMembership(file, membership, serverId);
    expect(formatMembership(loadConfig({ file, serverId }).replica.membership)).toBe(formatMembership(membership));
  };
  const memberships = reconfig.map((request) => granted(request)).filter(Boolean);
  await fc.assert(fc.asyncProperty(memberships, startsAgain), runs(20));
});

test.each([
  ["a host that is longer than any name", `${"h".repeat(70_000)}:1:2;3`],
  ["thousands of addresses", `${Array.from({ length: 3000 }, (_, index) => `h${index}:1:2`).join("|")};3`],
  ["a client port that is the server's own quorum port", "h:1:2;1"],
])("a reconfig is refused that names %s", (_, line) => {
  expect(granted(requests.reconfig({ joining: "server.4=h:1:2;3" }))).toBeDefined();
  expect(granted(requests.reconfig({ joining: `server.4=${line}` }))).toBeUndefined();
});

test("one reconfig after another cannot grow the membership past what a client may read", () => {
  let membership = settings.membership;
  for (let id = 4; id <= 255; id++) {
    const addresses = Array.from({ length: 16 }, (_, index) => `${"é".repeat(200)}${id}.${index}:1:2`);
    const next = granted(requests.reconfig({ joining: `server.${id}=${addresses.join("|")};3` }), membership);
    if (!next) break;
    membership = next;
  }
  expect(membership.members.length).toBeGreaterThan(10);
  expect(Buffer.byteLength(formatMembership(membership))).toBeLessThan(settings.maxRequestBytes);
});

const segment = mostly(
  fc.constantFrom("a", "a", "zookeeper_limits", "zookeeper_stats", "é", "...", " "),
  fc.oneof(anyText, fc.constantFrom("", ".", "n".repeat(70_000))),
);
const path = fc
  .tuple(
    fc.constantFrom("", "", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"),
    fc.array(segment, { maxLength: 2 }),
  )
  .map(([top, names]) => [top, ...names].join("/") || "/");
const data = fc.constantFrom(null, "", "count=1,bytes=-9", "count=999999999999999999", "v".repeat(70_000));
const entry = fc.record({
  perms: fc.constantFrom(31, ...EDGE_INTS),
  scheme: mostly(fc.constantFrom("digest", "sasl", "x509", "ip", "world", "auth"), fc.option(anyText)),
  id: fc.oneof(
    fc.constantFrom("anyone", "10.0.0.0/8", "::1/0", "CN=é", "", null, `${"u".repeat(70_000)}:p`),
    anyText.map((user) => `${user}:hash`),
  ),
});
const acl = fc.oneof(fc.constant(OPEN_ACL), fc.array(entry, { maxLength: 2 }));
const ttl = fc.constantFrom(1, 100, 2 ** 31, 2 ** 32, MAX_TTL_MS, MAX_TTL_MS + 1, 0, -1, Number.MAX_SAFE_INTEGER);
const options = fc.record({ acl, flags: fc.integer({ min: 0, max: 6 }) }, { requiredKeys: [] });
const part = fc.oneof(
  ...[requests.create, requests.create2, requests.createContainer].map((create) =>
    fc.tuple(path, data, options).map((args) => create(...args)),
  ),
  fc.tuple(path, data, ttl, options).map((args) => requests.createTTL(...args)),
  fc.tuple(path, data).map((args) => requests.setData(...args)),
  path.map((at) => requests.remove(at)),
);
const write = fc.oneof(
  { arbitrary: part, weight: 5 },
  fc.array(part, { maxLength: 3 }).map(requests.multi),
  fc.tuple(path, acl).map((args) => requests.setAcl(...args)),
  reconfig,
);

function copyBySnapshot(tree: Tree): Tree {
  const [capture, loader] = [new TreeCapture(tree), new TreeLoader()];
  for (let chunk = capture.next(); chunk; chunk = capture.next()) loader.add(chunk);
  capture.close();
  return loader.finish();
}

test.each([
  ["the log", "snapCount=1000000"],
  ["a snapshot", "snapCount=10"],
])("every accepted write is applied alike on all servers, and comes back from %s", (_, snapCount) => {
  let accepted = 0;
  const survives = (timeout: number, writes: requests.Request[]) => {
    const limits = ["minSessionTimeout=30000", "maxSessionTimeout=2147483647", "znode.container.checkIntervalMs=100"];
    const ensemble = new InMemoryEnsemble(3, ...SETTINGS, ...limits, snapCount);
    const trees = () => ensemble.replicas.map(({ database }) => database.tree);
    const hello = new Writer().int(0).long(0n).int(timeout).long(0n).buffer(Buffer.alloc(16)).written();
    const client = ensemble.call(ensemble.replicas[0], "client").send(framed(hello));
    ensemble.settle();
    assert(client.input.next(), "no session was granted");
    for (const request of writes) {
      const code = ensemble.awaitService().ask(client, request);
      if (code === Code.Ok) accepted++;
    }
    // Containers and TTL nodes are swept, and the session must not expire.
    ensemble.advance(1000).awaitService();
    const before = treeState(trees()[0]);
    expect(Object.keys(before.sessions)).toHaveLength(1);
    assert.deepEqual(treeState(copyBySnapshot(trees()[0])), before);
    for (const tree of trees()) assert.deepEqual(treeState(tree), before);
    ensemble.restart();
    for (const tree of trees()) assert.deepEqual(treeState(tree), before);
  };
  const writes = fc.array(write, { minLength: 80, maxLength: 80 });
  fc.assert(fc.property(fc.constantFrom(...EDGE_INTS), writes, survives), { ...runs(6), endOnFailure: true });
  expect(accepted).toBeGreaterThan(60);
});
