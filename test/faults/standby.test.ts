import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Ledger } from "../compat/standby/ledger.ts";
import { MixedEnsemble } from "../support/mixed-ensemble.ts";
import { Random } from "../support/random.ts";
import type { ServerProcess } from "../support/server-process.ts";
import { until } from "../support/until.ts";

const SETTINGS = { tickTime: 500, initLimit: 40, syncLimit: 20, maxSessionTimeout: 120_000, preAllocSize: 1024 };
/** `STANDBY_SEEDS=50` tries more. A seed fixes the steps, though not where each kill lands. */
const SEEDS = Array.from({ length: Number(process.env.STANDBY_SEEDS ?? 2) }, (_, index) => index + 1);

test.each(SEEDS)("kills at random points of a move lose no acknowledged write (seed %i)", async (seed) => {
  const random = new Random(seed);
  await using mixed = await MixedEnsemble.start({ size: 3, settings: SETTINGS });
  const { ports, standbys, zooKeepers } = mixed;
  await mixed.standBy();
  await using first = await Ledger.start("/first", ports);
  await using last = await Ledger.start("/last", ports.toReversed());
  const progress = () => Promise.all([first.progress(), last.progress()]);
  const aMoment = () => sleep(random.below(150));
  const count = (server: ServerProcess, text: string) => server.log().split(text).length;
  /** Whichever of the two gets the ports first runs, unless ZooKeeper is fenced. */
  const reboot = async (zooKeeper: ServerProcess) => {
    const standby = mixed.standbyOf(zooKeeper);
    await Promise.all([zooKeeper.kill(), standby.kill()]);
    zooKeeper.start();
    await until(async () => !zooKeeper.running || (await zooKeeper.word("srvr")), 60_000);
    standby.start();
  };
  await progress();

  await aMoment();
  await reboot(random.pick(zooKeepers));
  await progress();

  // With odd seeds every copy falls behind, so that the latest writes are in ZooKeeper's logs alone.
  if (seed % 2 === 1) {
    for (const server of zooKeepers) await server.serving();
    await Promise.all(standbys.map((standby) => standby.kill()));
    await progress();
  }
  const [one, other] = random.shuffled(zooKeepers);
  const victim = mixed.standbyOf(random.pick([one, other]));
  const changesOver = count(victim, "Zabra has its ports");
  for (const zooKeeper of [one, other]) await zooKeeper.kill().then(aMoment);
  for (const zooKeeper of [one, other]) if (!mixed.standbyOf(zooKeeper).running) mixed.standbyOf(zooKeeper).start();
  await until(() => count(victim, "Zabra has its ports") > changesOver, 60_000);
  await aMoment();
  await reboot(zooKeepers[victim.id - 1]);
  for (const standby of standbys) if (!standby.running) standby.start();
  // Either ZooKeeper has a quorum again, or Zabra has one.
  await progress();

  for (const zooKeeper of random.shuffled(zooKeepers)) await zooKeeper.kill().then(aMoment);
  const unlucky = random.pick(standbys);
  await unlucky.kill().then(() => unlucky.start());
  for (const standby of standbys) await until(async () => /leader|follower/.test((await standby.mode()) ?? ""), 60_000);
  await progress();
  for (const port of ports) for (const ledger of [first, last]) await ledger.check(port);
  expect(standbys.map((standby) => standby.log()).join()).not.toMatch(/differs|Assertion/);
});
