/** The process in which the console's undo runs. Its flags come by message, so that `ps` shows no login. */
import { once } from "node:events";
import { type ConnectionFlags, connectWith } from "../../connection-flags.ts";
import { type UndoFlags, undo } from "./undo.ts";

export interface Order {
  readonly path: string;
  readonly flags: ConnectionFlags & UndoFlags;
}

const [{ path, flags }] = (await once(process, "message")) as [Order];
process.disconnect();
try {
  const zk = await connectWith(flags, true);
  await undo(zk, path, flags).finally(() => zk.close());
} catch (error) {
  console.log(JSON.stringify({ problem: (error as Error).message }));
}
