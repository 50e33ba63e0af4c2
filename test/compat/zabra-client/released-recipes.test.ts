/** The recipes of the first release and of the checkout share their nodes. */
import { afterAll, beforeAll, expect, test } from "vitest";
import * as client from "../../../src/client/index.ts";
import * as recipes from "../../../src/recipes/index.ts";
import { type Ensemble, startEnsemble } from "../../../src/testing/index.ts";
import { buildRelease } from "../../support/release.ts";
import { until } from "../../support/until.ts";

let ensemble: Ensemble;
let released: typeof recipes;
let oldZk: client.Client;
let zk: client.Client;
beforeAll(async () => {
  const release = await buildRelease();
  released = await release.load("recipes");
  ensemble = await startEnsemble({ size: 1 });
  oldZk = await (await release.load<typeof client>("client")).connect(ensemble.connectString);
  zk = await client.connect(ensemble.connectString);
}, 300_000);
afterAll(async () => {
  await Promise.all([oldZk?.close(), zk?.close()]);
  await ensemble?.stop();
});

test("an old queue's item is counted, delayed and set aside, and an old consumer gets it unchanged", async () => {
  const [old, queue] = [new released.Queue(oldZk, "/q"), new recipes.Queue(zk, "/q", { maxAttempts: 2 })];
  await old.put("job");
  const first = await queue.take();
  expect([first.id, first.attempt]).toEqual(["item-0000000000", 1]);

  // The old consumer is first in the line of idle ones, and knows no delays. The new one behind it ends the delay.
  const oldTaking = old.take();
  await until(() => oldZk.checkWatches("/q/items"));
  const giveUp = new AbortController();
  const newTaking = queue.take({ signal: giveUp.signal }).catch((error) => error.name);
  await until(async () => (await zk.getChildren("/q/consumers")).length === 2);
  const due = Date.now() + 300;
  await first.release({ delay: 300 });
  const second = await oldTaking;
  expect(Date.now()).toBeGreaterThanOrEqual(due);
  expect(`${second.data}`).toBe("job");
  await expect(first.ack()).rejects.toThrow(client.NodeExistsError);
  giveUp.abort();
  expect(await newTaking).toBe("AbortError");

  await second.release();
  await (await queue.take()).release();
  const letter = await new released.Queue(oldZk, queue.deadLetterPath).take();
  await letter.ack();
  expect([`${letter.data}`, await old.size()]).toEqual(["job", 0]);
});

test("old and new consumers do each job once, and leave nothing behind", async () => {
  const queues = [new released.Queue(oldZk, "/mixed"), new recipes.Queue(zk, "/mixed", { retryDelay: 5 })];
  const stop = new AbortController();
  const [seen, done] = [new Set<number>(), [] as number[]];
  const consume = async (queue: recipes.Queue) => {
    for (;;) {
      await using item = await queue.take({ signal: stop.signal });
      const job = Number(item.data);
      if (seen.has(job)) await item.ack().then(() => done.push(job));
      seen.add(job);
    }
  };
  const consumers = Promise.allSettled([...queues, ...queues].map(consume));
  const jobs = Array.from({ length: 60 }, (_, job) => job);
  for (const job of jobs) await queues[job % 2].put(`${job}`, { delay: job % 3 });
  await until(() => done.length >= jobs.length);
  stop.abort();
  expect(await consumers).toMatchObject(Array(4).fill({ reason: { name: "AbortError" } }));
  expect(done.sort((a, b) => a - b)).toEqual(jobs);
  for (const folder of ["items", "claims", "delays"]) expect(await zk.getChildren(`/mixed/${folder}`)).toEqual([]);
});

test("old and new locks exclude each other", async () => {
  const [old, lock] = [new released.Lock(oldZk, "/l"), new recipes.Lock(zk, "/l")];
  const first = await old.acquire();
  expect(await lock.tryAcquire()).toBeUndefined();
  await first.release();
  await using held = await lock.acquire();
  void old.acquire().catch(() => {});
  await until(() => oldZk.checkWatches(held.path));
});
