/** The work that bin/zkServer.sh and bin/zkCli.sh leave to Node. Only those scripts call it. */
import { printable } from "../../base/printable.ts";
import { messageOf } from "../../client/errors.ts";
import { FULL_VERSION } from "../../protocol/version.ts";

// Node would open its debugger, through which any user of this machine could run code as this one.
process.on("SIGUSR1", () => {});

const [task, ...args] = process.argv.slice(2);
try {
  if (task === "version") console.log(`Zabra, version ${FULL_VERSION}`);
  else if (task === "locate") await (await import("./server-state.ts")).locate(args[0]);
  else if (task === "status") await (await import("./server-state.ts")).printMode(args[0]);
  else await (await import("./zkcli.ts")).zkCli(args);
} catch (error) {
  console.error(printable(messageOf(error)));
  process.exitCode = 1;
}
