import type { Config } from "../../config/config.ts";
import { beginAnew, beginEmpty } from "../../tools/new-history.ts";
import { salvage } from "../../tools/salvage.ts";
import type { ServerFolders } from "../../tools/server-folders.ts";
import { requireYes } from "./confirm.ts";
import { nextSteps, say, saySetAside } from "./output.ts";
import { configOf, type DefineFlags, refuseRunning, withFolders } from "./source.ts";

interface RecoverFlags extends DefineFlags {
  readonly rejoin?: boolean;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export async function recover(file: string, flags: RecoverFlags): Promise<void> {
  const config = configOf(file, flags);
  await withFolders(config, flags.dryRun, async (folders) => {
    if (flags.dryRun) await refuseRunning(folders);
    await (flags.rejoin ? rejoin : goOnAlone)(folders, config, flags);
  });
}

async function goOnAlone(folders: ServerFolders, config: Config, flags: RecoverFlags): Promise<void> {
  const { history, findings } = await salvage(folders);
  say(
    ...findings,
    "MAY BE LOST: writes that other servers acknowledged and this one never got. If several servers are left, " +
      "recover the one with the highest zxid.",
    "Every session ends. Servers that keep the old history can never join this one again.",
  );
  if (!(await isConfirmed(flags))) return;
  const setAside = await beginAnew(folders, history);
  say("Recovered.");
  saySetAside(setAside);
  say(...nextSteps(config));
}

async function rejoin(folders: ServerFolders, config: Config, flags: RecoverFlags): Promise<void> {
  if (config.standalone) throw new Error(`${config.file} lists no other server to copy the data from`);
  say(
    `Server ${config.replica.serverId} will start empty, and have no vote until it has copied a leader's data.`,
    "MAY BE LOST: writes that no other server has. It helps found no new ensemble, so one server must keep its data.",
  );
  if (!(await isConfirmed(flags))) return;
  const setAside = await beginEmpty(folders);
  say("Emptied. Start the server.");
  saySetAside(setAside);
}

async function isConfirmed({ dryRun, yes }: RecoverFlags): Promise<boolean> {
  if (dryRun) say("Nothing was written.");
  if (dryRun || yes) return !dryRun;
  await requireYes("The present files are set aside, not deleted. Type yes to go on: ", process.stdout);
  return true;
}
