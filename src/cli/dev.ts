import type { Command } from "commander";
import { wholeNumber } from "./connection-flags.ts";
import { startLocalConsole } from "./console.ts";

export function registerDev(program: Command): void {
  program
    .command("dev")
    .description("run a throwaway ensemble on this machine")
    .option("--size <servers>", "how many voters", wholeNumber(1, 9), 3)
    .addHelpText("after", "\nExamples:\n  zabra dev\n  zabra dev --size 1")
    .action(runEnsemble);
}

async function runEnsemble({ size }: { size: number }): Promise<void> {
  const interrupted = new Promise((resolve) => process.on("SIGINT", resolve).on("SIGTERM", resolve));
  const [{ startEnsemble }, { createLog }] = await Promise.all([
    import("../testing/index.ts"),
    import("../host/log.ts"),
  ]);
  const log = createLog({ level: "warn", format: "text", write: (line) => console.error(line) });
  const settings = { "4lw.commands.whitelist": "*", "zabra.operator.local": "ip:127.0.0.1" };
  const ensemble = await startEnsemble({ size, log, settings });
  const page = await startLocalConsole(ensemble.connectString);
  console.log(`Zabra is serving on ${ensemble.connectString}. In another terminal:

  export ZABRA_SERVER=${ensemble.connectString}
  zabra status
  zabra shell

The console is at ${page.url}

Press Ctrl-C to stop. The data is deleted then.`);
  await interrupted;
  await page.close();
  await ensemble.stop();
}
