import { Op } from "../../src/protocol/codes.ts";
import type { SceneTest } from "../client/scene.ts";
import { until } from "../support/until.ts";
import { ephemerals, holds, stories } from "./stories.ts";

export function survival(test: SceneTest): void {
  for (const [name, story] of Object.entries(stories)) {
    test(`${name} survives the loss of each of its replies in turn`, async (scene, expect) => {
      const other = await scene.client();
      await other.ensurePath("/");
      for (let doomed = 0; ; doomed++) {
        const { zk, faults } = await scene.faultyClient();
        const path = `/${doomed}`;
        let sent = 0;
        // getEphemerals and the barrier before it, of 17 bytes at most, are the story's own polling.
        faults.lose((op, size) => op !== Op.getEphemerals && size > 17 && sent++ === doomed);
        await story({ zk, other, path, fault: async () => {} });
        await until(async () => (await ephemerals(zk, path)).length === 0);
        await zk.close();
        if (sent > doomed) continue;
        expect(doomed).toBeGreaterThan(1);
        return;
      }
    });

    test(`${name} carries on in a renewed session`, async (scene, expect) => {
      const { zk, faults } = await scene.faultyClient({ renewSession: true });
      await story({ zk, other: await scene.client(), path: "/r", fault: () => scene.expire(zk, faults) });
      expect(await ephemerals(zk, "/r")).toEqual([]);
    });
  }
}

/** All recipes share one failover, which takes the ensemble's leader away while each is in the middle of its story. */
export function failover(test: SceneTest): void {
  test("every recipe survives a failover, and holders keep their signal", async (scene, expect) => {
    const holder = await scene.client();
    const held = await Promise.all(Object.entries(holds).map(([name, { take }]) => take(holder, `/held ${name}`)));
    const clients = [holder];
    let arrived = 0;
    const leader = await scene.ensemble.leader();
    const failedOver = until(() => arrived === Object.keys(stories).length).then(async () => {
      await leader.kill();
      await scene.ensemble.leader();
      await Promise.all(clients.map((zk) => zk.retry(() => zk.multi([]))));
    });
    const fault = () => {
      arrived++;
      return failedOver;
    };
    const tellings = Object.entries(stories).map(async ([name, story]) => {
      const [zk, other] = [await scene.client({ consistency: "local" }), await scene.client()];
      clients.push(zk, other);
      await story({ zk, other, path: `/${name}`, fault }).catch((cause) => {
        throw new Error(`${name} did not survive`, { cause });
      });
    });
    await Promise.all([failedOver, ...tellings]);
    expect(held.filter(({ signal }) => signal.aborted)).toEqual([]);
    await scene.ensemble.startAll();
  });
}
