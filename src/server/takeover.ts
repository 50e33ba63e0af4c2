import type { Config } from "../config/config.ts";
import type { Log } from "../contracts/host.ts";
import { openFolders } from "../tools/open-folders.ts";
import { takeOver } from "../tools/takeover.ts";
import { describeHistory, everySecond } from "../tree/loaded-history.ts";

/** The folders are locked, and recovery has not begun. */
export async function takeOverAtStart(config: Config, log: Log): Promise<void> {
  const progress = everySecond((line) => log.info(line));
  const options = { ...config.takeover, standalone: config.standalone, progress };
  const result = await takeOver(openFolders(config, "write"), options);
  if (result.outcome !== "taken") return;
  for (const warning of result.history.warnings) log.warn(warning);
  log.info(`Took over ${describeHistory(result.history)} from ZooKeeper, whose files stay as they are`);
}
