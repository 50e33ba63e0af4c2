// Each test has a real ensemble of its own, inside this process, and breaks it with one call.
import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "zabra";
import { startEnsemble } from "zabra/testing";
import { Scheduler } from "./scheduler.js";

/** Gives an ensemble, and a function that starts a scheduler with a session of its own. */
async function setUp(t, size) {
  const ensemble = await startEnsemble({ size });
  const clients = [];
  t.after(async () => {
    ensemble.heal();
    await Promise.all(clients.map((zk) => zk.close()));
    await ensemble.stop();
  });
  async function startScheduler({ sessionTimeout = 10_000, ...options } = {}) {
    const zk = await connect(ensemble.connectString, { renewSession: true, sessionTimeout });
    clients.push(zk);
    return { zk, scheduler: new Scheduler(zk, { retryDelay: 10, ...options }) };
  }
  return { ensemble, startScheduler };
}

async function until(t, condition) {
  while (!(await condition())) await sleep(10, undefined, { signal: t.signal });
}

const leaderFaults = {
  crashes: (_, leader) => leader.crash(),
  "is paused": (_, leader) => leader.pause(),
  "is partitioned off": (ensemble, leader) => ensemble.partition([leader]),
};

describe("the scheduler", { concurrency: true, timeout: 50_000 }, () => {
  for (const [name, strike] of Object.entries(leaderFaults)) {
    test(`does every job when the ensemble's leader ${name}`, async (t) => {
      const { ensemble, startScheduler } = await setUp(t, 3);
      const leader = await ensemble.leader();
      const workers = [await startScheduler({ sessionTimeout: 4000 }), await startScheduler({ sessionTimeout: 4000 })];
      for (let number = 0; number < 10; number++) await workers[0].scheduler.submit({ number });
      const done = new Set();
      for (const { scheduler } of workers) {
        scheduler.work(async ({ number }, { attempt }) => {
          if (number === 3 && attempt === 1) await strike(ensemble, leader);
          done.add(number);
        });
      }
      await until(t, async () => done.size === 10 && (await workers[0].scheduler.pending()) === 0);
      assert.notEqual(await ensemble.leader(), leader);
      leader.resume();
    });
  }

  test("stops a worker that is cut off before another gets its job", async (t) => {
    const { ensemble, startScheduler } = await setUp(t, 1);
    const [first, second] = [await startScheduler({ sessionTimeout: 2000 }), await startScheduler()];
    const events = [];
    await second.scheduler.submit("report");
    first.scheduler.work(async (_, { signal }) => {
      ensemble.isolate(first.zk.sessionId);
      events.push("first starts");
      await once(signal, "abort");
      events.push("first stops");
      await first.zk.close();
    });
    await until(t, () => events.length > 0);
    second.scheduler.work((_, { attempt }) => events.push(`second makes attempt ${attempt}`));
    await until(t, async () => (await second.scheduler.pending()) === 0);
    assert.deepEqual(events, ["first starts", "first stops", "second makes attempt 2"]);
  });

  test("runs a job once through a lost reply and a dropped connection", async (t) => {
    const { ensemble, startScheduler } = await setUp(t, 1);
    const { zk, scheduler } = await startScheduler();
    await scheduler.submit("first");
    const lost = ensemble.loseReply(zk.sessionId);
    await scheduler.submit("second");
    assert.ok(lost.happened);
    const runs = [];
    scheduler.work(async (job) => {
      runs.push(job);
      await ensemble.dropConnection(zk.sessionId);
    });
    await until(t, async () => (await scheduler.pending()) === 0);
    assert.deepEqual(runs, ["first", "second"]);
  });

  test("sets a failing job aside, and does the others", async (t) => {
    const { scheduler } = await (await setUp(t, 1)).startScheduler({ maxAttempts: 3 });
    for (const job of ["poison", "good"]) await scheduler.submit(job);
    const errors = [];
    scheduler.work(
      (job) => assert.equal(job, "good"),
      (error) => errors.push(error),
    );
    await until(t, async () => (await scheduler.pending()) === 0);
    assert.deepEqual([errors.length, JSON.parse((await scheduler.failed.take()).data)], [3, "poison"]);
  });

  test("hands a recurring job to another process when its leader's session expires", async (t) => {
    const { ensemble, startScheduler } = await setUp(t, 1);
    const [first, second] = [await startScheduler(), await startScheduler()];
    const runs = [];
    second.scheduler.work((job) => runs.push(job));
    first.scheduler.every(20, "clean-up", "from the first");
    await until(t, () => runs.length > 0);
    second.scheduler.every(20, "clean-up", "from the second");
    await until(t, async () => (await second.zk.getChildren("/scheduler/timers/clean-up")).length === 2);
    assert.ok(!runs.includes("from the second"));
    await ensemble.expireSession(first.zk.sessionId);
    await until(t, () => runs.includes("from the second"));
  });
});
