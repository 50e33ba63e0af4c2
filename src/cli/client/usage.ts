/** `zabra du`. */
import type { Client } from "../../client/index.ts";
import { measureUsage, type UsageOptions } from "../../client/usage.ts";
import { childPath } from "../../protocol/paths.ts";
import { warn } from "../data/output.ts";
import { type OutputFlags, printResult, showProgress } from "./output.ts";

export async function showUsage(
  zk: Client,
  top: string,
  flags: OutputFlags & Omit<UsageOptions, "goesOn">,
): Promise<void> {
  const goesOn = (nodes: number): boolean => {
    showProgress(`Counted ${nodes} nodes`);
    return true;
  };
  const { complete, ...total } = await measureUsage(zk, top, { ...flags, goesOn });
  const { hidden, children, omitted } = total;
  if (hidden > 0) warn([`ACLs hide ${hidden} nodes. They, and all below them, are not counted.`]);

  const row = (...[bytes, nodes, ephemerals, path]: (string | number)[]): string =>
    `${`${bytes}`.padStart(12)} ${`${nodes}`.padStart(9)} ${`${ephemerals}`.padStart(10)}  ${path}`;
  await printResult(flags, total, [
    row("BYTES", "NODES", "EPHEMERALS", "PATH"),
    ...children.map(({ bytes, nodes, ephemerals, path }) => row(bytes, nodes, ephemerals, path)),
    ...(omitted > 0 ? [row("", "", "", `${childPath(top, "...")} ${omitted} more (see --limit)`)] : []),
    row(total.bytes, total.nodes, total.ephemerals, `${top} in all`),
  ]);
}
