import { hex } from "../../protocol/zxid.ts";
import { catchDamage, DamageError } from "../../storage/files.ts";
import { beginAnew } from "../../tools/new-history.ts";
import { rollForward } from "../../tools/roll-forward.ts";
import { fingerprintOf } from "../../tools/takeover-record.ts";
import { hasZabraFiles } from "../../tools/zabra/found.ts";
import { describeHistory, type History } from "../../tree/loaded-history.ts";
import type { Point } from "../../tree/logged-changes.ts";
import { nextSteps, say, saySetAside } from "./output.ts";
import { configOf, type DefineFlags, openBackup, openLog, withFolders } from "./source.ts";

interface RestoreFlags extends DefineFlags {
  readonly log?: string;
  readonly to?: Point;
  readonly dryRun?: boolean;
  readonly replace?: boolean;
}

export async function restore(backup: string, file: string, flags: RestoreFlags): Promise<void> {
  if (flags.to && flags.log === undefined) throw new Error("--to needs --log: a backup alone holds one moment");
  const config = configOf(file, flags);
  await withFolders(config, flags.dryRun, async (folders) => {
    if ((hasZabraFiles(folders) || fingerprintOf(folders)) && !flags.replace && !flags.dryRun) {
      throw new Error(`${config.dataDir} holds data. Add --replace to set it aside, or restore to an empty folder.`);
    }
    const { history, summary } = rebuild(backup, flags);
    if (flags.dryRun) return say(`Would restore ${summary}. Nothing was written.`);
    const setAside = await beginAnew(folders, history);
    say(`Restored ${summary}.`);
    saySetAside(setAside);
    say(...nextSteps(config));
  });
}

function rebuild(backup: string, flags: RestoreFlags): { history: History; summary: string } {
  const machine = openBackup(backup);
  const log = flags.log === undefined ? undefined : openLog(flags.log);
  const epoch = catchDamage(() => log && rollForward(machine, log, flags.to));
  if (epoch instanceof DamageError) {
    throw new Error(`${epoch.message}. Use another server's log, or stop before that: --to ${hex(machine.zxid)}`);
  }
  const history = machine.history(epoch);
  const when = machine.time === undefined ? "" : `, as of ${new Date(machine.time).toISOString()}`;
  return { history, summary: describeHistory(history) + when };
}
