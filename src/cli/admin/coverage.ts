import type { Coverage } from "../../protocol/control.ts";

export function gapsIn({ missing }: Coverage): string[] {
  if (missing.length === 0) return [];
  return [
    `${missing.length === 1 ? "Server" : "Servers"} ${missing.join(", ")} did not answer, so this may be incomplete.`,
  ];
}
