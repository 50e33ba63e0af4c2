/** A plan as the operator sees it before anything is written. It shows no values. */
import { hex } from "../../../protocol/zxid.ts";
import type { DeleteBurst } from "../../../tools/delete-bursts.ts";
import { printJson, printLines } from "../output.ts";
import type { FoundPast } from "./history.ts";
import { type Plan, roundsOf } from "./plan-file.ts";
import type { Planner } from "./planner.ts";

/** Of each kind, so that many creates cannot hide a delete. */
const STEPS_SHOWN = 8;

export interface PreviewFlags {
  readonly json?: boolean;
  readonly dryRun?: boolean;
}

type Tally = Pick<Planner, "counts" | "leftAlone">;

const timeOf = (time: number): string => new Date(time).toISOString();
const burstFields = ({ session, before, time, deleted }: DeleteBurst) => ({ session, before, time, deleted });
const describeBurst = ({ session, time, deleted }: DeleteBurst): string =>
  `session ${hex(session)} deleted ${deleted} nodes at ${timeOf(time)}`;

/** A dry run lists every step. */
export async function showPlan(plan: Plan, past: FoundPast, tally: Tally, flags: PreviewFlags): Promise<void> {
  const { zxid, time, mistake, larger = [] } = past;
  if (!flags.json) {
    await printLines([
      ...(mistake ? [`Found: ${describeBurst(mistake)}.`] : []),
      ...larger.map((burst) => `  Or did you mean --to ${hex(burst.before)}? There, ${describeBurst(burst)}.`),
      `Plan: put ${plan.path} back as it was at zxid ${hex(zxid)}${time === undefined ? "" : `, ${timeOf(time)}`}.`,
    ]);
  }
  const shown = new Map<string, number>();
  const firstSteps: { step: string; path: string }[] = [];
  for await (const { steps } of roundsOf(plan)) {
    for (const step of steps) {
      // The rest are means to an end.
      if (step.op !== "create" && !("czxid" in step)) continue;
      const { op, path } = step;
      const count = (shown.get(op) ?? 0) + 1;
      shown.set(op, count);
      if (count > STEPS_SHOWN && !flags.dryRun) continue;
      if (!flags.json) await printLines([`  ${op.padEnd(6)} ${path}`]);
      else if (flags.dryRun) await printJson({ step: op, path });
      else firstSteps.push({ step: op, path });
    }
  }
  const { counts, leftAlone } = tally;
  if (flags.json) {
    const bursts = mistake && { mistake: burstFields(mistake), larger: larger.map(burstFields) };
    return printJson({
      plan: { path: plan.path, zxid, time, ...bursts, counts, leftAlone, steps: flags.dryRun ? undefined : firstSteps },
    });
  }
  const isCut = !flags.dryRun && Math.max(...shown.values()) > STEPS_SHOWN;
  await printLines([...(isCut ? ["  ... (--dry-run lists all)"] : []), ...summaryOf(tally)]);
}

function summaryOf({ counts, leftAlone }: Tally): string[] {
  const notes: [number, string][] = [
    [counts.set + counts.delete, "Later writes that are undone (--only-missing keeps them)"],
    [counts.advance, "Sequence numbers skipped, so that none is given twice"],
    [leftAlone.acls, "Living nodes that keep another ACL than they had (--acls puts it back)"],
    [leftAlone.ephemerals, "Ephemerals left alone"],
    [leftAlone.ancestors, "Newer nodes that stay, because an ephemeral is below them"],
    [leftAlone.blocked, "Nodes that stay missing, because an ephemeral is in their place"],
    [leftAlone.lostEphemerals, "Ephemerals that are gone, and that only their owners can make again"],
  ];
  return [
    `In all: ${counts.create} to create, ${counts.set} to set, ${counts.delete} to delete, ${counts.acl} ACLs to set.`,
    ...notes.flatMap(([count, note]) => (count > 0 ? `${note}: ${count}` : [])),
  ];
}
