import { expect, test } from "vitest";
import { Code, CreateFlag, Op, Permission } from "../../../src/protocol/codes.ts";
import { Writer } from "../../../src/protocol/jute.ts";
import { dump, LOGIN, logIn } from "../../migrate/operator.ts";
import { logs, MixedEnsemble } from "../../support/mixed-ensemble.ts";
import * as r from "../../support/requests.ts";
import { ServerProcess } from "../../support/server-process.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";

const OWN_ACL = [{ perms: Permission.all, scheme: "auth", id: "" }];

/** Every kind of write, some of which fail. */
const script = (root: string) => [
  r.create(root),
  r.create2(`${root}/é`, null),
  r.create(`${root}/é`),
  r.create(`${root}/s-`, "1", { flags: CreateFlag.ephemeralSequential }),
  r.create(`${root}/own`, "2", { acl: OWN_ACL }),
  r.createContainer(`${root}/box`),
  r.createTTL(`${root}/ttl`, "3", 600_000),
  r.setData(`${root}/own`, "4"),
  r.setData(`${root}/own`, "5", 7),
  r.setAcl(`${root}/é`, OWN_ACL),
  r.multi([r.create(`${root}/m`), r.setData(`${root}/m`, "6"), r.check(`${root}/m`, 1), r.remove(`${root}/m`)]),
  r.multi([r.create(`${root}/n`), r.remove(`${root}/missing`), r.check(root)]),
  r.multi([]),
  r.remove(`${root}/box`),
  r.getChildren(root),
];

/** Without what differs between two runs of the script. */
function outline(replies: unknown, root: string): string {
  const text = JSON.stringify(replies, (key, value) =>
    /zxid|time|Owner/i.test(key)
      ? undefined
      : Array.isArray(value) && typeof value[0] === "string"
        ? value.toSorted()
        : value,
  );
  return text.replaceAll(root, "");
}

test("clients of a trial get ZooKeeper's own answers, and a standby follows a reconfig before it takes charge", async () => {
  await using mixed = await MixedEnsemble.start({
    size: 3,
    clientPortsInMembers: true,
    settings: { tickTime: 500, initLimit: 40, syncLimit: 20, maxSessionTimeout: 60_000, reconfigEnabled: true },
    properties: {
      "zookeeper.extendedTypesEnabled": true,
      "zookeeper.DigestAuthenticationProvider.superDigest": "alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E=",
    },
  });
  const [follower, removed, leader] = await mixed.followersFirst();
  using direct = await logIn(follower);
  const expected = await Promise.all(script("/direct").map((request) => direct.send(request)));

  const trial = await ServerProcess.create("zabra", 1, tempFolder());
  await using _ = { [Symbol.asyncDispose]: async () => void (await trial.kill()) };
  trial.configure({ ...leader.settings, dataDir: tempFolder(), clientPort: trial.port });
  trial.flags = ["--trial"];
  await Promise.all([
    logs(trial, /On trial at zxid/, () => trial.start()),
    mixed.standBy([follower, leader].map((server) => mixed.standbyOf(server))),
  ]);
  using wire = await logIn(trial);
  await direct.ok(r.sync());
  await direct.send(r.exists("/through", true));
  const replies = await Promise.all(script("/through").map((request) => wire.send(request)));
  expect(outline(replies, "/through")).toBe(outline(expected, "/direct"));
  await until(() => direct.takeEvents().length > 0);
  expect(await wire.code(r.request(Op.setData, new Writer().int(1000)))).toBe(Code.MarshallingError);
  using stranger = await Wire.open(trial.port);
  expect(await stranger.code(r.setData("/through/own", "x"))).toBe(Code.NoAuth);

  // Sessions move both ways, and a wrong password moves none.
  await direct.ok(r.sync());
  using there = await Wire.open(follower.port, wire.session);
  using here = await Wire.open(trial.port, direct.session);
  using thief = await Wire.open(trial.port, { ...wire.session, password: Buffer.alloc(16) });
  expect([there.session.id, here.session.id, thief.session.id]).toEqual([wire.session.id, direct.session.id, 0n]);
  await there.ok(r.setData("/through", "moved"));
  await here.ok(r.closeSession());
  expect(await dump(trial)).toEqual(await dump(leader));

  await there.ok(r.addAuth("digest", LOGIN));
  await there.ok(r.reconfig({ leaving: String(removed.id) }));
  await removed.kill();
  await until(() => mixed.standbyOf(leader).log().includes("The members have changed"));
  const before = await dump(leader);
  expect(await trial.word("srvr")).toMatch(/this is a trial\nDigests compared\/differed: \d\d+\/0/);
  for (const server of [follower, leader]) await mixed.changeOver(server);
  await until(async () => /leader|follower/.test((await leader.mode()) ?? ""));
  expect(await dump(leader)).toEqual(before);
  await until(async () => (await trial.word("srvr")).includes("it finds no ZooKeeper leader"));
});
