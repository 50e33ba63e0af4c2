/** A reconfig moves a server's ports when that server commits it, and the others may know that earlier or later. */
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { formatMember, parseMember } from "../../src/contracts/membership-text.ts";
import { LineSource, linesToDial } from "../../src/zab/peer-lines.ts";
import { PeerLink } from "../../src/zab/peer-link.ts";
import { memberOf, membershipOf } from "./cluster.ts";
import { replicaOf, Stage } from "./stage.ts";

const QUORUM_PORT = { quorumPort: 2889 };
const BOTH_PORTS = { ...QUORUM_PORT, electionPort: 3889 };

const hasLogged = (server) => replicaOf(server).replication.history.memberships.length > 1;
const hasMoved = ({ ownLine }) => ownLine.addresses[0].quorumPort === QUORUM_PORT.quorumPort;

function begin(ports) {
  const stage = new Stage(3, { reconfigEnabled: true });
  const client = stage.clientOn(stage.leader);
  stage.settle();
  const lineOf = ({ id }) => {
    const member = memberOf(id);
    return `server.${id}=${formatMember({ ...member, addresses: [{ ...member.addresses[0], ...ports }] })}`;
  };
  const move = (...servers) => client.send({ type: "reconfig", joining: servers.map(lineOf).join() });
  return { stage, move };
}

/** The leader dies when both followers have logged a move of these servers, and nobody has committed it. */
function strandMove(ports, ids) {
  const { stage, move } = begin(ports);
  const [leader, ...others] = stage.cast;
  for (const { id } of others) stage.network.cut(id, leader.id);
  move(...ids.map((id) => ({ id })));
  stage.until("the reconfig in both logs", () => others.every(hasLogged));
  leader.kill();
  return { stage, others };
}

describe.each([
  ["both peer ports", BOTH_PORTS],
  ["only the quorum port", QUORUM_PORT],
])("a reconfig that moves %s", (_, ports) => {
  test("is finished by the followers when the leader dies before the commit", () => {
    const { stage, others } = strandMove(ports, [1, 2, 3]);
    stage.until("the move", () => others.every(hasMoved));
    stage.create(others[0], "/after");
  });

  test("is finished by a follower that has committed it and one that has never heard of it", () => {
    const { stage, move } = begin(ports);
    const [leader, ahead, behind] = stage.cast;
    stage.network.cut(leader.id, behind.id);
    move(...stage.servers);
    stage.until("the move", () => hasMoved(ahead));
    leader.kill();
    stage.until("the other's move", () => hasMoved(behind));
    stage.create(behind, "/after");
  });

  test.each([
    ["the leader", [0]],
    ["both others", [0, 1]],
    ["the leader and that server", [0, 2]],
  ])("reaches a server that was down while it moved %s", (_, parts) => {
    const { stage, move } = begin(ports);
    const { cast } = stage;
    cast[2].kill();
    move(...parts.map((part) => cast[part]));
    stage.until("the move", () => hasMoved(cast[0]));
    stage.world.run(300);
    cast[2].start();
    stage.settle();
    stage.create(cast[2], "/after");
  });
});

test("a server that does not say where it listens, as in an earlier release, is found before and after its move", () => {
  const { send } = PeerLink.prototype;
  const spy = vi.spyOn(PeerLink.prototype, "send").mockImplementation(function (message) {
    send.call(this, message.type === "hello" ? { ...message, lineSource: LineSource.unknown } : message);
  });
  onTestFinished(() => spy.mockRestore());
  const { stage, others } = strandMove(BOTH_PORTS, [2]);
  const [behind, heir] = others;
  stage.world.run(5000, () => hasMoved(heir));
  expect([hasMoved(heir), hasLogged(behind)]).toEqual([true, true]);
  replicaOf(behind).replication.role.end({ cause: "leader_silent", reason: "the test says so" });
  stage.create(behind, "/after");
  // One that could not rejoin it at its new quorum port would have had to lead in its place.
  expect(stage.leader.id).toBe(heir.id);
});

test.each([
  ["behind NAT, before any reconfig", "192.168.0.2", LineSource.file, 0x100000000n, ["10.0.0.2"]],
  ["by a wildcard", "0.0.0.0", LineSource.file, 0x100000005n, ["10.0.0.2"]],
  ["in an earlier release", "10.9.9.2", LineSource.unknown, 0x100000005n, ["10.0.0.2"]],
  ["after a reconfig that we have missed", "10.9.9.2", LineSource.reconfig, 0x100000000n, ["10.9.9.2", "10.0.0.2"]],
  ["before a reconfig that it has missed", "10.9.9.2", LineSource.file, 0x100000005n, ["10.9.9.2", "10.0.0.2"]],
])("where a server is dialled that names itself %s", (_, host, source, version, hosts) => {
  const claims = [{ line: parseMember(2, `${host}:2888:3888`), source }];
  const lines = linesToDial({ memberships: [{ ...membershipOf(3), version }], claims, outsiders: [], hearsay: [] });
  expect(lines.get(2).map(({ addresses }) => addresses[0].host)).toEqual(hosts);
});
