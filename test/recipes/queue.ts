import { ACL, type Client, NodeExistsError, Permission, RequestTooLargeError } from "../../src/client/index.ts";
import { Op } from "../../src/protocol/codes.ts";
import { Queue } from "../../src/recipes/index.ts";
import type { SceneTest } from "../client/scene.ts";
import { until } from "../support/until.ts";
import { ephemerals } from "./stories.ts";

const HOUR = 3_600_000;

/** What is left in the queue's folders, once its consumers have gone. */
async function leftovers(zk: Client, path: string): Promise<string[]> {
  const names = [];
  for (const folder of ["items", "claims", "delays"]) {
    if (await zk.exists(`${path}/${folder}`)) names.push(...(await zk.getChildren(`${path}/${folder}`)));
  }
  return names;
}

export function queue(test: SceneTest): void {
  test("a stale ack rejects while another has the item, and works when nobody does", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ renewSession: true });
    const [mine, theirs] = [new Queue(zk, "/q"), new Queue(await scene.client(), "/q")];
    for (const data of ["a", "b", "c"]) await mine.put(data);
    const [a, b, c] = [await mine.take(), await mine.take(), await mine.take()];
    await scene.expire(zk, faults);
    const [again] = [await theirs.take(), await theirs.take()];
    await expect(a.ack()).rejects.toThrow("another consumer has taken it");
    await expect(a.deadLetter()).rejects.toThrow(NodeExistsError);
    await a.release({ delay: HOUR });
    expect([again.id, again.attempt, again.signal.aborted, await theirs.size()]).toEqual([a.id, 2, false, 3]);
    await c.ack();
    await b.ack({ force: true });
    expect(await theirs.size()).toBe(1);
    await again.ack();
    await a.ack();
  });

  test("an ack rejects when the claim went to another before the consumer heard of it", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const other = await scene.client();
    await new Queue(zk, "/q").put("job");
    const item = await new Queue(zk, "/q").take();
    let acking: Promise<unknown> | undefined;
    await scene.offline(zk, faults, async () => {
      await other.delete(item.path);
      await new Queue(other, "/q").take();
      acking = item.ack().catch((error) => error);
    });
    expect(await acking).toBeInstanceOf(NodeExistsError);
    await item.release();
    expect(await ephemerals(other, "/q")).toEqual([item.path]);
  });

  test("an ack after the lease has lapsed keeps the item from the next consumer", async (scene, expect) => {
    const zk = await scene.client();
    await new Queue(zk, "/q").put("job");
    const item = await new Queue(zk, "/q").take();
    zk.link.lease.end(new Error("lapsed"));
    await item.ack();
    expect(await leftovers(zk, "/q")).toEqual([]);
  });

  test("a poison job lets others pass, and becomes a dead letter with its id and data", async (scene, expect) => {
    const zk = await scene.client();
    const failed: number[] = [];
    const jobs = new Queue(zk, "/q", { maxAttempts: 3, retryDelay: (attempt) => failed.push(attempt) * 20.5 });
    await jobs.put("poison");
    const ids = new Set<string>();
    for (let attempt = 1, due = 0; attempt <= 3; attempt++) {
      await using item = await jobs.take();
      expect([`${item.data}`, item.attempt]).toEqual(["poison", attempt]);
      expect(Date.now()).toBeGreaterThanOrEqual(due);
      due = Date.now() + attempt * 20.5;
      ids.add(item.id);
      item.data.fill(0);
    }
    const letter = await new Queue(zk, jobs.deadLetterPath).take();
    expect([[letter.id], `${letter.data}`, failed, await leftovers(zk, "/q")]).toEqual([
      [...ids],
      "poison",
      [1, 2],
      [],
    ]);

    for (const data of ["slow", "next"]) await jobs.put(data);
    await (await jobs.take()).release({ delay: HOUR });
    expect([`${(await jobs.take()).data}`, await jobs.size()]).toEqual(["next", 2]);
  });

  test("a job that kills its consumers becomes a dead letter too", async (scene, expect) => {
    const options = { maxAttempts: 2, deadLetterPath: "/failed" };
    const zk = await scene.client();
    const jobs = new Queue(zk, "/q", options);
    for (const data of ["killer", "next"]) await jobs.put(data);
    for (const attempt of [1, 2]) {
      const doomed = await scene.client();
      expect((await new Queue(doomed, "/q", options).take()).attempt).toBe(attempt);
      await doomed.close();
    }
    expect([`${(await jobs.take()).data}`, `${(await new Queue(zk, "/failed").take()).data}`]).toEqual([
      "next",
      "killer",
    ]);
  });

  test("the largest item that can be put can become a dead letter", async (scene, expect) => {
    const zk = await scene.client({ maxRequestBytes: 1000 });
    const jobs = new Queue(zk, "/q", { maxAttempts: 1 });
    let size = 1000;
    while (await jobs.put("x".repeat(size)).catch((error) => error instanceof RequestTooLargeError)) size--;
    await (await jobs.take()).release();
    const letter = await new Queue(zk, jobs.deadLetterPath).take();
    expect([letter.data.length, await leftovers(zk, "/q")]).toEqual([size, []]);
  });

  test("a delayed item comes when it is due, to a consumer that was waiting before", async (scene, expect) => {
    const [zk, producer] = [await scene.client(), new Queue(await scene.client(), "/q")];
    const taking = new Queue(zk, "/q").take();
    await until(() => zk.checkWatches("/q/items"));
    await producer.put("much later", { delay: HOUR });
    const putAt = Date.now();
    await producer.put("soon", { delay: 300 });
    const item = await taking;
    expect(Date.now() - putAt).toBeGreaterThanOrEqual(300);
    expect([`${item.data}`, item.attempt, await producer.size()]).toEqual(["soon", 1, 2]);
    await until(async () => (await ephemerals(zk, "/q")).length === 1);
  });

  test("delays and dead letters take effect once, whichever write loses its reply", async (scene, expect) => {
    const other = await scene.client();
    const writes: number[] = [Op.multi, Op.setData];
    for (let doomed = 0, sent = 1; sent > doomed - 1; doomed++) {
      const { zk, faults } = await scene.faultyClient();
      sent = 0;
      faults.lose((op, size) => writes.includes(op) && size > 17 && sent++ === doomed);
      const jobs = new Queue(zk, `/${doomed}`, { maxAttempts: 2, retryDelay: 1 });
      await jobs.put("job", { delay: 1 });
      for (const attempt of [1, 2]) {
        await using item = await jobs.take();
        expect(item.attempt).toBe(attempt);
      }
      expect([await leftovers(other, jobs.path), await new Queue(other, jobs.deadLetterPath).size()]).toEqual([[], 1]);
      await zk.close();
    }
  });

  test("a consumer that may not write to items still works, unless it is to count attempts", async (scene, expect) => {
    const zk = await scene.client({ acl: [ACL.world(Permission.all & ~Permission.write)] });
    await new Queue(zk, "/q").put("job");
    await expect(new Queue(zk, "/q", { maxAttempts: 3 }).take()).rejects.toMatchObject({ name: "NoAuthError" });
    await (await new Queue(zk, "/q").take()).ack();
    expect(await leftovers(zk, "/q")).toEqual([]);
  });

  test("a bad delay or limit is refused, and loses no item", async (scene, expect) => {
    const zk = await scene.client();
    expect(() => new Queue(zk, "/q", { maxAttempts: 0 })).toThrow("maxAttempts must be");
    expect(() => new Queue(zk, "/q", { retryDelay: "5s" })).toThrow("retryDelay must be");
    expect(() => new Queue(zk, "/q", { deadLetterPath: "/q" })).toThrow("another queue's path");
    const jobs = new Queue(zk, "/q", { retryDelay: () => Number.NaN });
    await expect(jobs.put("job", { delay: -1 })).rejects.toThrow("delay must be");
    await jobs.put("job");
    await expect((await jobs.take()).release()).rejects.toThrow("delay must be");

    expect((await jobs.take()).attempt).toBe(2);
  });
}
