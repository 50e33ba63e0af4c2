/** `zabra config set`, `unset` and `show`. */
import { askControl } from "../../client/control.ts";
import type { Client } from "../../client/index.ts";
import type { LiveSettings } from "../../protocol/control.ts";
import { type OutputFlags, printResult } from "../client/output.ts";
import { warn } from "../data/output.ts";
import { gapsIn } from "./coverage.ts";
import { table } from "./table.ts";

const NAMES = ["logLevel", "maxClientCnxns", "maxCnxns", "enforceQuota"] satisfies (keyof LiveSettings)[];

export async function setSetting(zk: Client, name: string, value: string, flags: OutputFlags): Promise<void> {
  const set = await askControl(zk, "set", { name, value });
  const [[known, parsed]] = Object.entries(set);
  const line = `${known} is ${parsed} on every server, also after restarts, until \`zabra config unset ${known}\`.`;
  await printResult(flags, set, [line]);
}

export async function unsetSetting(zk: Client, name: string, flags: OutputFlags): Promise<void> {
  const set = await askControl(zk, "set", { name });
  await printResult(flags, set, [`Each server has its configured ${Object.keys(set)} again.`]);
}

export async function showSettings(zk: Client, flags: OutputFlags): Promise<void> {
  const settings = await askControl(zk, "settings", {});
  const rows = NAMES.map((name) => ({
    setting: name,
    ...Object.fromEntries(settings.servers.map((server) => [`server ${server.id}`, server[name]])),
    from: settings.overrides[name] === undefined ? "configuration" : "zabra config set",
  }));
  warn(gapsIn(settings));
  await printResult(flags, settings, table(rows));
}
