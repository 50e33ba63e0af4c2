import { subscribe, tracingChannel, unsubscribe } from "node:diagnostics_channel";
import { expect, onTestFinished, test } from "vitest";
import { ConnectionLossError, connect, NoNodeError, type RequestTrace } from "../../src/client/index.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { until } from "../support/until.ts";

test("the state event, the log, the counters and the channel tell why a connection and a session were lost", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  const server = ensemble.connectString;
  const [lines, published, states]: [string[], unknown[], string[]] = [[], [], []];
  const at = (level: string) => (message: string) => void lines.push(`${level} ${message}`);
  const onChange = (change: unknown) => void published.push(change);
  subscribe("zabra:state", onChange);
  onTestFinished(() => void unsubscribe("zabra:state", onChange));
  await using zk = await connect(server, { log: { debug: at("debug"), info: at("info"), warn: at("warn") } });
  const { sessionId } = zk;
  zk.on("state", (state, cause) => states.push(`${state}: ${cause?.message}`));

  await ensemble.servers[0].stop();
  await until(() => lines.some((line) => /^debug .*ECONNREFUSED/.test(line)));
  expect(zk.stateCause).toBeInstanceOf(ConnectionLossError);
  const waiting = zk.exists("/a", { watch() {} });
  expect(zk.counters.pending).toBe(1);
  await ensemble.servers[0].start();
  await waiting;
  expect(zk.stateCause).toBeUndefined();
  await Promise.allSettled([zk.create("/a"), zk.create("/a")]);
  await ensemble.expireSession(sessionId);
  await until(() => zk.state === "expired");

  const lost = expect.stringContaining(`connecting: the connection to ${server} ended, since `);
  expect(states).toEqual([lost, "connected: undefined", lost, "expired: the session has expired: a server said so"]);
  expect(lines[0]).toBe(
    `info Connected to ${server} with session 0x${sessionId.toString(16)} and a timeout of 30000 ms`,
  );
  expect(lines.filter((line) => /^warn Could not connect.*ECONNREFUSED/.test(line))).toHaveLength(1);
  expect(lines.at(-1)).toMatch(/^warn Session 0x\w+ is lost/);
  const counts = {
    requests: 3,
    failures: 1,
    pending: 0,
    watchEvents: 1,
    connections: 2,
    disconnections: 2,
    expiries: 1,
  };
  expect(zk.counters).toMatchObject(counts);
  expect(zk.counters.failedAttempts).toBeGreaterThan(1);
  expect(published[0]).toEqual({ state: "connected", cause: undefined, server, sessionId });
  expect(published.at(-1)).toEqual({ state: "expired", cause: zk.stateCause, server: undefined, sessionId });
});

test("each request is traced, without its value", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  await using zk = await connect(ensemble.connectString);
  const steps: string[] = [];
  const traces = new Set<RequestTrace>();
  const on = (step: string) => (trace: RequestTrace) => {
    steps.push(`${step} ${trace.operation}`);
    traces.add(trace);
  };
  const handlers = Object.fromEntries(
    ["start", "end", "error", "asyncStart", "asyncEnd"].map((step) => [step, on(step)]),
  );
  tracingChannel("zabra:request").subscribe(handlers as never);
  await zk.create("/a", "secret");
  await zk.getData("/b").catch(() => {});
  tracingChannel("zabra:request").unsubscribe(handlers as never);

  expect(steps).toEqual([
    ...["start", "end", "asyncStart", "asyncEnd"].map((step) => `${step} create`),
    ...["start", "end", "error", "asyncStart", "asyncEnd"].map((step) => `${step} getData`),
  ]);
  const { server, sessionId } = zk;
  expect([...traces]).toEqual([
    { operation: "create", path: "/a", server, sessionId },
    { operation: "getData", path: "/b", server, sessionId, error: expect.any(NoNodeError) },
  ]);
});
