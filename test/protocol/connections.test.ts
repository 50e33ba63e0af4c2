import { once } from "node:events";
import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { Code, DEFAULT_MAX_REQUEST_BYTES, Op } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { Ensemble } from "../support/ensemble.ts";
import { HOST } from "../support/ports.ts";
import * as r from "../support/requests.ts";
import { until } from "../support/until.ts";
import { HungUp, requestFrame, Wire } from "../support/wire.ts";
import { eventsOf, sharedServers } from "./fixture.ts";

const { open, begin, ensemble } = sharedServers();
const REFUSAL = { id: 0n, timeout: 0, password: Buffer.alloc(16) };

describe("the handshake", () => {
  test("is answered with a read-only byte only if it had one", async () => {
    expect((await open()).session).not.toHaveProperty("readOnly");
    expect((await open({ readOnly: true })).session.readOnly).toBe(false);
  });

  test.each([{ protocolVersion: 42 }, { password: null }, { password: Buffer.alloc(0) }])("accepts %o", async (odd) => {
    const { session } = await open(odd);
    expect(session.id).not.toBe(0n);
    expect(session.password).toHaveLength(16);
  });

  test("must come within nio.sessionlessCnxnTimeout, which does not bind a session", async () => {
    await using impatient = await Ensemble.start({ settings: { "nio.sessionlessCnxnTimeout": 1500 } });
    const { port } = impatient.servers[0];
    using wire = await Wire.open(port);
    // The default of ten seconds would outlast this wait.
    await once(connect(port, HOST).resume(), "close", { signal: AbortSignal.timeout(9000) });
    await wire.ok(r.exists("/"));
  });

  test("clamps the timeout to 2..20 ticks, afresh on each resume", async () => {
    const { session } = await open({ timeout: -5 });
    expect(session.timeout).toBe(4000);
    expect((await open({ ...session, timeout: 2 ** 31 - 1 })).session).toEqual({ ...session, timeout: 40_000 });
    expect((await open({ ...session, timeout: 12_345 })).session.timeout).toBe(12_345);
  });

  test("refuses an unknown session, a closed one and a wrong password alike", async () => {
    const [live, ended] = [await open(), await open()];
    await ended.ok(r.closeSession());
    const wrong = [Buffer.alloc(16, 1), Buffer.alloc(3), null].map((password) => ({ ...live.session, password }));
    for (const attempt of [{ id: 0x123456789n }, ended.session, ...wrong]) {
      const refused = await open(attempt);
      expect(refused.session).toEqual(REFUSAL);
      await refused.closed;
    }
    expect((await open(live.session)).session.id).toBe(live.session.id);
  });

  test("is not answered when the client has seen a later zxid", async () => {
    const { wire } = await begin();
    await expect(open({ lastZxid: wire.lastZxid + 1000n })).rejects.toThrow(HungUp);
  });

  test("closes the session's older connection, whose watches and logins go with it", async () => {
    const { wire, top } = await begin();
    await wire.ok(r.addAuth("digest", "ann:secret"));
    await wire.ok(r.getData(top, true));
    const resumed = await open(wire.session);
    await wire.closed;
    await resumed.ok(r.setData(top, "x"));
    expect(await eventsOf(resumed)).toEqual([]);
    expect(await resumed.ok(r.whoAmI())).toEqual([{ scheme: "ip", id: "127.0.0.1" }]);
  });
});

describe("framing", () => {
  test("a request may arrive byte by byte", async () => {
    const { wire, top } = await begin();
    using slow = await Wire.open(ensemble().servers[0].port);
    // The reply is not awaited by the connection, which then hangs up.
    for (const byte of requestFrame(r.create(`${top}/slow`), 1)) {
      await new Promise((resolve) => slow.socket.write(Buffer.of(byte), resolve));
    }
    await until(async () => (await wire.code(r.exists(`${top}/slow`))) === Code.Ok);
  });

  test.each([
    ["an unknown opcode", r.request(77)],
    ["a check outside a multi", r.check("/")],
  ])("%s gets Unimplemented and a hang-up", async (_, request) => {
    const wire = await open();
    expect(await wire.code(request)).toBe(Code.Unimplemented);
    await wire.closed;
  });

  test("a failed login gets AuthFailed and a hang-up, and the session lives", async () => {
    const wire = await open();
    expect(await wire.send(r.addAuth("nosuch", "x"))).toMatchObject({ code: Code.AuthFailed, zxid: 0n });
    await wire.closed;
    expect((await open(wire.session)).session.id).toBe(wire.session.id);
  });

  test("a cut body gets MarshallingError at any length, and surplus bytes are ignored", async () => {
    const { wire, top } = await begin();
    const parts = [r.create(`${top}/a`), r.setData(top, "x")];
    for (const whole of [
      ...parts,
      r.multi(parts),
      r.setAcl(top, []),
      r.getData(top),
      r.setWatches(0n, { data: [top] }),
    ]) {
      const cuts = Array.from(whole.body.keys(), (length) => ({ ...whole, body: whole.body.subarray(0, length) }));
      expect(new Set(await Promise.all(cuts.map((cut) => wire.code(cut))))).toEqual(new Set([Code.MarshallingError]));
    }
    const padded = { ...parts[0], body: Buffer.concat([parts[0].body, Buffer.alloc(9, 0xff)]) };
    expect(await wire.ok(padded)).toBe(`${top}/a`);
  });

  test("a length or count that cannot be true gets MarshallingError", async () => {
    const wire = await open();
    expect(await wire.code(r.request(Op.getData, new Writer().int(2 ** 31 - 1)))).toBe(Code.MarshallingError);
    const endlessAcl = new Writer()
      .string("/a")
      .buffer(null)
      .int(2 ** 31 - 1);
    expect(await wire.code(r.request(Op.create, endlessAcl))).toBe(Code.MarshallingError);
  });

  test("the size limit is on the whole frame, and replies may exceed it", async () => {
    const { wire, top } = await begin();
    const room = DEFAULT_MAX_REQUEST_BYTES - 8 - r.setData(top, "").body.length;
    await wire.ok(r.setData(top, Buffer.alloc(room)));
    expect((await wire.ok(r.getData(top))).data).toHaveLength(room);
    await expect(wire.send(r.setData(top, Buffer.alloc(room + 1)))).rejects.toThrow(HungUp);
  });

  test("a negative frame length gets a hang-up", async () => {
    const wire = await open();
    wire.socket.write(new Writer().int(-7).written());
    await expect(wire.send(r.ping())).rejects.toThrow(HungUp);
  });
});

test("closeSession sends the session's own events, the reply, and a hang-up", async () => {
  const { wire, top } = await begin();
  await wire.ok(r.create(`${top}/mine`, "", { flags: 1 }));
  await wire.ok(r.exists(`${top}/mine`, true));
  await wire.ok(r.closeSession());
  expect(wire.takeEvents()).toMatchObject([{ type: 2, path: `${top}/mine` }]);
  await wire.closed;
});

test("writes spend one zxid each, failed ones too, and nothing else does", async () => {
  const { wire, top } = await begin();
  const spent = async (request: r.Request) => {
    const before = wire.lastZxid;
    await wire.send(request);
    return Number((await wire.send(r.exists("/"))).zxid - before);
  };
  const writes = [r.setData(top, ""), r.remove("/missing"), r.multi([]), r.multi([r.check(top), r.setData(top, "")])];
  for (const write of writes) expect(await spent(write)).toBe(1);
  const others = [r.getData(top), r.sync(), r.ping(), r.addAuth("digest", "a:b"), r.addWatch(top, 0)];
  for (const other of others) expect(await spent(other)).toBe(0);
});
