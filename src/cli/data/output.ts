import { printable } from "../../base/printable.ts";
import type { Config } from "../../config/config.ts";
import { everySecond, type Progress } from "../../tree/loaded-history.ts";

export function say(...lines: readonly string[]): void {
  for (const line of lines) console.log(printable(line));
}

export function warn(warnings: readonly string[]): void {
  for (const warning of warnings) console.error(`Warning: ${printable(warning)}`);
}

export function saySetAside(folders: readonly string[]): void {
  if (folders.length > 0) say(`The data that was here is kept in ${folders.join(" and ")}.`);
}

export const progress: Progress = everySecond((line) => console.error(printable(line)));

/** After one server was given a new history. */
export function nextSteps({ replica: { membership, serverId } }: Config): string[] {
  const others = membership.members.map(({ id }) => id).filter((id) => id !== serverId);
  if (others.length === 0) return ["Start the server."];
  return [
    `The other servers (${others.join(", ")}) must start empty: run \`zabra recover --rejoin <zoo.cfg>\` on each, ` +
      "even if it has no data. Then start all of them, in any order.",
    "They serve once every voter in zoo.cfg is up, so take out any that is gone for good.",
  ];
}
