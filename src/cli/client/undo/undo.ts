/** `zabra undo`: plans, asks, and carries the plan out or resumes it. */
import { randomBytes, randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { InvalidArgumentError } from "commander";
import { printable } from "../../../base/printable.ts";
import { Chroot } from "../../../client/address.ts";
import { Client } from "../../../client/client.ts";
import { hex } from "../../../protocol/zxid.ts";
import { requireYes } from "../../data/confirm.ts";
import { Exit } from "../../exit-codes.ts";
import { printResult } from "../output.ts";
import { findPast, type HistoryFlags } from "./history.ts";
import { openPlan, type Plan, writePlan } from "./plan-file.ts";
import { isSystemPath, Planner, type PlanOptions } from "./planner.ts";
import { type PreviewFlags, showPlan } from "./preview.ts";
import { ChangedSincePlan, Runner } from "./runner.ts";
import { RoundLimits } from "./steps.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export interface UndoFlags extends HistoryFlags, PlanOptions, PreviewFlags {
  readonly yes?: boolean;
  readonly resume?: string;
}

export async function undo(rooted: Client, path: string | undefined, flags: UndoFlags): Promise<void> {
  // The history has whole paths, and the progress node lies outside any chroot.
  const zk = new Client(rooted.link, new Chroot(""));
  const top = path === undefined ? undefined : rooted.chroot.toServer(path);
  if (flags.resume !== undefined) return resume(zk, await openPlan(resolve(flags.resume)), top, flags);
  if (top === undefined) throw new InvalidArgumentError("Give the path to put back, or --resume.");
  if (isSystemPath(top)) throw new InvalidArgumentError("The nodes under /zookeeper are the servers' own.");

  const id = randomBytes(6).toString("hex");
  const file = join(tmpdir(), `zabra-undo-${id}.plan`);
  let runner: Runner;
  let hasBegun = false;
  let plan: Plan;
  // The file holds values, so it stays only for as long as there is something to resume.
  const discard = (signal: NodeJS.Signals): void => {
    rmSync(file, { force: true });
    process.kill(process.pid, signal);
  };
  try {
    const past = await findPast(zk, top, flags);
    const limits = new RoundLimits(zk.link.settings.maxRequestBytes);
    const planner = new Planner(zk, past, limits, flags);
    await zk.retry(() => zk.sync());
    for (const signal of SIGNALS) process.once(signal, discard);
    const madeAt = flags.backup !== undefined && flags.log === undefined ? undefined : hex(zk.lastZxid);
    const head = { id, password: randomUUID(), path: top, zxid: hex(past.zxid), madeAt };
    await writePlan(file, head, limits.pack(planner.units(top)));
    plan = await openPlan(file);
    await showPlan(plan, past, planner, flags);
    if (plan.rounds === 0) return await printResult(flags, { done: true }, ["There is nothing to undo."]);
    if (flags.dryRun) return await printResult(flags, { done: false }, ["Nothing was written."]);
    if (!flags.yes) await requireYes("Type yes to go on: ", process.stderr);
    runner = new Runner(zk, plan);
    await runner.logIn();
    await runner.begin();
    hasBegun = true;
  } finally {
    for (const signal of SIGNALS) process.off(signal, discard);
    if (!hasBegun) await rm(file, { force: true });
  }
  console.error(printable(`If this is interrupted, go on with: zabra undo --resume ${file}`));
  await finish(runner, plan, 0, flags);
}

async function resume(zk: Client, plan: Plan, top: string | undefined, flags: UndoFlags): Promise<void> {
  if (top !== undefined && top !== plan.path) throw new InvalidArgumentError(`That plan is for ${plan.path}.`);
  const runner = new Runner(zk, plan);
  await runner.logIn();
  const done = await runner.roundsDone();
  if (done === undefined) throw new Error("That plan is not under way here: it has ended, or is another ensemble's.");
  await finish(runner, plan, done, flags);
}

async function finish(runner: Runner, plan: Plan, done: number, flags: UndoFlags): Promise<void> {
  try {
    await runner.runFrom(done);
  } catch (error) {
    if (error instanceof ChangedSincePlan) {
      await rm(plan.file, { force: true });
      process.exitCode = Exit.badVersion;
      throw new Error(
        `Stopped, because ${error.message}. It was left as it is, and the rounds before it stay done. ` +
          `To plan the rest, run the command again, with --to ${plan.zxid} if it reads a log.`,
      );
    }
    (error as Error).message += `. The undo is not finished. Go on with: zabra undo --resume ${plan.file}`;
    throw error;
  }
  await rm(plan.file, { force: true });
  const wayBack = plan.madeAt ? ` To take this back, undo again with --to ${plan.madeAt}.` : "";
  await printResult(flags, { done: true, before: plan.madeAt }, [
    `Put ${plan.path} back as of zxid ${plan.zxid}.${wayBack}`,
  ]);
}
