import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { AddWatchMode, Code } from "../../../src/protocol/codes.ts";
import { Ensemble } from "../../support/ensemble.ts";
import * as r from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { requestFrame, type Wire } from "../../support/wire.ts";
import { MIB, open, pump, startProbed, times, withstands } from "./siege.ts";

const LARGE = Buffer.alloc(1_000_000, "x");
/** Time enough for a server without back-pressure to fill its memory. */
const SIEGE_MS = 1500;

function askWithoutReading(wire: Wire, request: r.Request, count: number): void {
  wire.socket.pause().write(Buffer.concat(times(count, (index) => requestFrame(request, index + 1))));
}

test("clients ask for values of 1 MB without reading, and one that reads again misses nothing", async () => {
  await using ensemble = await startProbed();
  const [server] = ensemble.servers;
  const late = await open(server);
  await late.ok(r.create("/large", LARGE));
  await withstands(ensemble, async () => {
    for (let n = 0; n < 30; n++) askWithoutReading(await open(server), r.getData("/large"), 20_000);
    late.socket.pause();
    const replies = times(300, async () => (await late.ok(r.getData("/large"))).data?.equals(LARGE));
    await sleep(SIEGE_MS);
    late.socket.resume();
    expect(await Promise.all(replies)).toEqual(times(300, () => true));
  });
});

test("reads of 1 MB that wait behind a write are bounded too", async () => {
  await using ensemble = await startProbed({ size: 3 });
  const follower = await ensemble.follower();
  await (await open(follower)).ok(r.create("/large", LARGE));
  const round = [r.setData("/", ""), ...times(500, () => r.getData("/large"))];
  const bytes = Buffer.concat(
    times(20, () => round)
      .flat()
      .map(requestFrame),
  );
  const scenario = async () => {
    for (let n = 0; n < 10; n++) (await open(follower)).socket.pause().write(bytes);
    await sleep(SIEGE_MS);
  };
  await withstands(ensemble, scenario, { server: follower });
});

test("one multiRead asks for gigabytes, and its parts fail past 64 MiB", async () => {
  await using ensemble = await startProbed();
  const wire = await open(ensemble.servers[0]);
  await wire.ok(r.create("/large", LARGE));
  await withstands(ensemble, async () => {
    const parts = await wire.ok(r.multiRead(times(40_000, () => r.getData("/large"))));
    const served = Math.ceil((64 * MIB) / LARGE.length);
    expect(parts.map(({ code }) => code)).toEqual(times(40_000, (n) => (n < served ? Code.Ok : Code.MarshallingError)));
  });
});

test("a client asks for a large listing again and again and never reads, before and after a restart", async () => {
  await using ensemble = await startProbed();
  const [server] = ensemble.servers;
  const wire = await open(server);
  await wire.ok(r.create("/wide"));
  await pump(wire, 100, 4, () => r.multi(times(1000, () => r.create("/wide/a-child-number-", "", { flags: 2 }))));
  const scenario = async () => {
    for (let n = 0; n < 10; n++) askWithoutReading(await open(server), r.getChildren("/wide"), 50_000);
    await sleep(SIEGE_MS);
    expect(await (await open(server)).ok(r.getChildren("/wide"))).toHaveLength(100_000);
  };
  await withstands(ensemble, scenario);
  await server.restart();
  await withstands(ensemble, scenario);
});

test("a client that keeps sending but takes no replies loses its session, and with it its lock", async () => {
  await using ensemble = await Ensemble.start({ settings: { tickTime: 200, maxSessionTimeout: 30_000 } });
  const [server] = ensemble.servers;
  const [frozen, other] = [await open(server, { timeout: 1000 }), await open(server)];
  await frozen.ok(r.create("/lock", LARGE, { flags: 1 }));
  askWithoutReading(frozen, r.getData("/lock"), 100);
  await until(async () => {
    frozen.socket.write(requestFrame(r.ping(), -2));
    return (await other.code(r.exists("/lock"))) === Code.NoNode;
  });
});

test("watchers that take no events are dropped, and one that does gets them all", async () => {
  await using ensemble = await startProbed();
  const [server] = ensemble.servers;
  const path = `/${"p".repeat(20_000)}`;
  const [writer, listener, ...deaf] = await Promise.all(times(102, () => open(server)));
  await writer.ok(r.create(path));
  for (const wire of [listener, ...deaf]) await wire.ok(r.addWatch(path, AddWatchMode.persistent));
  for (const wire of deaf) wire.socket.pause();
  const changes = Math.ceil((40 * MIB) / path.length);
  const scenario = async () => {
    let heard = 0;
    listener.onMessage = () => {
      heard += listener.takeEvents().length;
    };
    await pump(writer, changes, 16, () => r.setData(path, ""));
    await listener.ok(r.sync());
    expect(heard).toBe(changes);
  };
  // Events cannot wait, so the server holds up to 512 MiB of them.
  await withstands(ensemble, scenario, { memoryLimit: 1024 * MIB });
  for (const wire of deaf) wire.socket.resume();
  await until(() => deaf.filter((wire) => wire.socket.destroyed).length > 80);
});

test("a follower that stops reading delays no commit, and catches up later", async () => {
  await using ensemble = await startProbed({ size: 3 });
  const [leader, slow] = [await ensemble.leader(), await ensemble.follower()];
  const wire = await open(leader);
  await wire.ok(r.create("/large"));
  const scenario = async () => {
    slow.signal("SIGSTOP");
    await pump(wire, 600, 4, () => r.setData("/large", LARGE));
    slow.signal("SIGCONT");
    await until(async () => {
      const reader = await open(slow).catch(() => undefined);
      return (await reader?.send(r.exists("/large")).catch(() => undefined))?.value?.version === 600;
    });
  };
  await withstands(ensemble, scenario, { server: leader });
});
