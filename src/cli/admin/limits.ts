import { InvalidArgumentError } from "commander";
import { spellDuration } from "../../base/durations.ts";
import { askControl } from "../../client/control.ts";
import type { Client } from "../../client/index.ts";
import type { Limit } from "../../protocol/control.ts";
import { type OutputFlags, printResult } from "../client/output.ts";
import { table } from "./table.ts";

interface LimitFlags extends OutputFlags {
  readonly rate?: number;
  readonly block?: boolean;
  readonly lift?: boolean;
  readonly for?: number;
}

export async function limit(zk: Client, target: string | undefined, flags: LimitFlags): Promise<void> {
  const { block, lift, for: seconds } = flags;
  const rate = block ? 0 : flags.rate;
  if (target === undefined && rate === undefined && !lift && !seconds) return showLimits(zk, flags);
  if (target === undefined) throw new InvalidArgumentError("Name a session, an address or a login.");
  if (lift) {
    const lifted = await askControl(zk, "lift", { target });
    return printResult(flags, lifted, [`Lifted the limit on ${lifted.target}.`]);
  }
  if (rate === undefined) throw new InvalidArgumentError("Give --rate, --block or --lift.");
  const made = await askControl(zk, "limit", { target, rate, seconds });
  const effect = rate === 0 ? "is shut out" : `gets ${rate} requests a second on each server`;
  const span = seconds ? `for ${spellDuration(seconds * 1000)}` : "until you lift the limit";
  return printResult(flags, made, [`${made.target} ${effect}, ${span}.`]);
}

async function showLimits(zk: Client, flags: OutputFlags): Promise<void> {
  const limits = await askControl(zk, "limits", {});
  const rowOf = ({ target, rate, until }: Limit) => ({
    target,
    limit: rate === 0 ? "shut out" : `${rate}/s`,
    ends: until === undefined ? "when lifted" : `in ${spellDuration(until - Date.now())}`,
  });
  await printResult(flags, { limits }, limits.length > 0 ? table(limits.map(rowOf)) : ["There are no limits."]);
}
