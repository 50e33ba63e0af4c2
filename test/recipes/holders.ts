import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { AbortError, ConnectionLossError, NoNodeError, SessionExpiredError } from "../../src/client/index.ts";
import { Op } from "../../src/protocol/codes.ts";
import { LeaderElection, Lock, ReadWriteLock, Semaphore } from "../../src/recipes/index.ts";
import { type SceneTest, SHORT_TIMEOUT } from "../client/scene.ts";
import { until } from "../support/until.ts";
import { ephemerals, holds, track } from "./stories.ts";

const aborted = (signal: AbortSignal) => until(() => signal.reason);

export function holders(test: SceneTest): void {
  test("a cut-off holder is told at two thirds of the timeout, before the next one starts", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ sessionTimeout: SHORT_TIMEOUT });
    const held = await new Lock(zk, "/l").acquire();
    const other = await scene.client();
    const next = new Lock(other, "/l").acquire();
    const lastSent = performance.now();
    await zk.exists("/l");
    faults.all("freeze");
    await once(held.signal, "abort");
    expect(performance.now() - lastSent).toBeGreaterThanOrEqual((SHORT_TIMEOUT * 2) / 3);
    expect(held.signal.reason).toBeInstanceOf(ConnectionLossError);
    expect(await other.exists(held.path, { consistency: "local" })).not.toBeNull();
    expect((await next).fencingToken).toBeGreaterThan(held.fencingToken);
    await held.release();
  });

  test("a holder whose server falls silent moves to another in time", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ sessionTimeout: 4 * SHORT_TIMEOUT });
    const held = await new Lock(zk, "/l").acquire();
    const silent = zk.server;
    faults.proxies.find(({ address }) => address === silent)?.freeze();
    await until(() => zk.server && zk.server !== silent);
    expect([held.signal.aborted, await ephemerals(zk, "/l")]).toEqual([false, [held.path]]);
  });

  test("a hold that lapsed in a session that survived is given up", async (scene, expect) => {
    const zk = await scene.client({ sessionTimeout: SHORT_TIMEOUT });
    const lapsed = await new Lock(zk, "/l").acquire();
    zk.link.lease.end(new ConnectionLossError());
    const next = await new Lock(zk, "/l").acquire();
    await sleep(SHORT_TIMEOUT);
    expect([lapsed.signal.aborted, next.signal.aborted]).toEqual([true, false]);
  });

  for (const [name, { take, rival = take }] of Object.entries(holds)) {
    test(`${name}: deleting the holder's node aborts its signal`, async (scene, expect) => {
      const [zk, other] = [await scene.client(), await scene.client()];
      const held = await take(zk, "/deep/l");
      await other.setData(held.path, "a change is no loss");
      await zk.exists(held.path);
      expect(held.signal.aborted).toBe(false);
      await other.delete(held.path);
      expect(await aborted(held.signal)).toBeInstanceOf(NoNodeError);
      await held[Symbol.asyncDispose]();
    });

    test(`${name}: an expiry ends the hold and the wait (CURATOR-696)`, async (scene, expect) => {
      const { zk, faults } = await scene.faultyClient();
      const other = await scene.client();
      const held = await take(zk, "/held");
      const first = await rival(other, "/wanted");
      const waiting = take(zk, "/wanted").catch((error) => error);
      await until(async () => (await ephemerals(zk, "/wanted")).length > 0);
      await scene.expire(zk, faults, () => first.release());
      expect(held.signal.reason).toBeInstanceOf(SessionExpiredError);
      expect(await waiting).toBeInstanceOf(SessionExpiredError);
      await held.release();
    });

    test(`${name}: an aborted wait leaves no node and no watch`, async (scene, expect) => {
      const [zk, other] = [await scene.client(), await scene.client()];
      const first = await rival(other, "/l");
      for (let requests = 0; requests < 12; requests++) {
        const controller = new AbortController();
        const waiting = take(zk, "/l", controller.signal).catch((error) => error);
        for (let done = 0; done < requests; done++) await zk.exists("/");
        controller.abort("enough");
        expect(await waiting).toBeInstanceOf(AbortError);
        await until(async () => (await ephemerals(zk, "/l")).length === 0);
      }
      expect([await zk.checkWatches(first.path), await zk.checkWatches("/l/leases")]).toEqual([false, false]);
    });
  }

  test("an abort does not wait for a server, and the node goes once there is one", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    await new Lock(await scene.client(), "/l").acquire();
    const controller = new AbortController();
    const waiting = new Lock(zk, "/l").acquire({ signal: controller.signal });
    await until(async () => (await ephemerals(zk, "/l")).length > 0);
    await scene.offline(zk, faults, async () => {
      controller.abort();
      await expect(waiting).rejects.toThrow(AbortError);
    });
    await until(async () => (await ephemerals(zk, "/l")).length === 0);
  });

  for (const permits of [1, 3]) {
    test(`${permits} of many contenders work at a time`, async (scene, expect) => {
      const clients = await Promise.all([scene.client(), scene.client(), scene.client()]);
      const gate = (zk: (typeof clients)[0]) => (permits === 1 ? new Lock(zk, "/l") : new Semaphore(zk, "/l", permits));
      const tokens: bigint[] = [];
      let [inside, most] = [0, 0];
      const work = async (zk: (typeof clients)[0]) => {
        const held = await gate(zk).acquire();
        tokens.push(held.fencingToken);
        most = Math.max(most, ++inside);
        await until(() => most === permits);
        await zk.sync();
        inside--;
        await held.release();
      };
      await Promise.all([...clients, ...clients, ...clients, ...clients].map(work));
      expect(most).toBe(permits);
      expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => Number(a - b)));
    });
  }

  test("a release wakes only the next in line", async (scene, expect) => {
    const [zk, last] = [await scene.client(), await scene.faultyClient()];
    const first = await new Lock(zk, "/l").acquire();
    const second = new Lock(zk, "/l").acquire();
    await until(async () => (await ephemerals(zk, "/l")).length === 2);
    const third = new Lock(last.zk, "/l").acquire();
    const secondPath = (await ephemerals(zk, "/l")).find((path) => path !== first.path) ?? "";
    await until(() => last.zk.checkWatches(secondPath));
    last.faults.ops.length = 0;
    await first.release();
    await second;
    await last.zk.sync();
    await last.zk.sync();
    expect(last.faults.ops).toEqual([Op.sync, Op.sync]);
    await (await second).release();
    await third;
  });

  test("readers share, and do not overtake a waiting writer", async (scene, expect) => {
    const zk = await scene.client();
    const lock = new ReadWriteLock(zk, "/l");
    const readers = await Promise.all([lock.acquireRead(), lock.acquireRead()]);
    const [writer, late] = [track(lock.acquireWrite()), track(lock.acquireRead())];
    await readers[1].release();
    await until(() => zk.link.watches.find(zk.chroot.toServer(readers[0].path), "data").length === 2);
    expect([writer.settled, late.settled]).toEqual([false, false]);
    await readers[0].release();
    const writing = await writer.promise;
    expect(late.settled).toBe(false);
    await writing.release();
    await late.promise;
  });

  test("at the counter's limit, age decides and not the number (ZOOKEEPER-2944)", async (scene, expect) => {
    const zk = await scene.client();
    for (const number of ["2147483647", "-2147483648"]) {
      const path = `/l${number}`;
      const older = await zk.create(`${path}/_c_x-lock-${number}`, "", { parents: true });
      await zk.create(`${path}/nested`);
      const waiting = track(new Lock(zk, path).acquire());
      await until(() => zk.checkWatches(older));
      expect(waiting.settled).toBe(false);
      await zk.create(`${path}/_c_y-lock--000000001`);
      await zk.delete(older);
      await waiting.promise;
    }
  });

  test("a try gives up where an acquire would wait, and leaves no node", async (scene, expect) => {
    const zk = await scene.client();
    const [lock, shared, two] = [new Lock(zk, "/l"), new ReadWriteLock(zk, "/rw"), new Semaphore(zk, "/s", 2)];
    const got = async (...tries: Promise<unknown>[]) => (await Promise.all(tries)).filter(Boolean).length;
    expect(await got(lock.tryAcquire(), lock.tryAcquire(), lock.tryAcquire())).toBe(1);
    expect(await got(shared.tryAcquireRead(), shared.tryAcquireRead())).toBe(2);
    expect(await got(shared.tryAcquireWrite())).toBe(0);
    const first = await two.acquire();
    expect(await got(two.tryAcquire(), two.tryAcquire())).toBe(1);
    await until(async () => (await zk.getEphemerals()).length === 5);
    await first.release();
    expect(await got(two.tryAcquire())).toBe(1);
  });

  test("work under a lock releases it however it ends, and fails if the lock was lost", async (scene, expect) => {
    const zk = await scene.client();
    const [lock, shared] = [new Lock(zk, "/l"), new ReadWriteLock(zk, "/rw")];
    expect(await lock.withLock(async () => (await lock.tryAcquire()) ?? "alone")).toBe("alone");
    expect(await shared.withReadLock(() => shared.withReadLock(() => shared.tryAcquireWrite()))).toBeUndefined();
    expect(await shared.withWriteLock(() => shared.tryAcquireRead())).toBeUndefined();
    await expect(new Semaphore(zk, "/s", 1).withPermit(() => Promise.reject("failed"))).rejects.toBe("failed");
    const careless = lock.withLock(({ path, signal }) => zk.delete(path).then(() => aborted(signal)));
    await expect(careless).rejects.toThrow(NoNodeError);
    await until(async () => (await zk.getEphemerals()).length === 0);
  });

  test("an election lists its candidates, the leader first", async (scene, expect) => {
    const election = new LeaderElection(await scene.client(), "/e");
    expect(await election.candidates()).toEqual([]);
    await election.campaign("a");
    for (const [index, name] of ["b", "c"].entries()) {
      track(election.campaign(name));
      await until(async () => (await election.candidates()).length === index + 2);
    }
    const candidates = await election.candidates();
    expect([candidates.map(({ data }) => `${data}`), candidates[0]]).toEqual([
      ["a", "b", "c"],
      await election.leader(),
    ]);
  });

  test("an election can be followed", async (scene, expect) => {
    const election = new LeaderElection(await scene.client(), "/e");
    const observer = await scene.client();
    const leaders = new LeaderElection(observer, "/e").leaders();
    expect((await leaders.next()).value).toBeUndefined();
    const next = leaders.next();
    const a = await election.campaign("a");
    const b = election.campaign("b");
    expect((await next).value).toEqual({ data: Buffer.from("a"), fencingToken: a.fencingToken, path: a.path });
    await a.release();
    await b;
    expect(`${(await leaders.next()).value?.data}`).toBe("b");
    await observer.close();
    expect((await leaders.next()).done).toBe(true);
  });
}
