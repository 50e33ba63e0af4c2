import type { Command } from "commander";
import type { RunningConsole } from "../console/index.ts";
import { addConnectionFlags, type ConnectionFlags, connectWith, serverOf, wholeNumber } from "./connection-flags.ts";
import { Exit, exitCodeOf } from "./exit-codes.ts";
import { securityOptions } from "./security-flags.ts";

interface ConsoleFlags extends ConnectionFlags {
  readonly host?: string;
  readonly port?: number;
  readonly allowHost?: string[];
  readonly readOnly?: boolean;
  readonly log?: string;
}

export function registerConsole(program: Command): void {
  const command = program
    .command("console")
    .description("serve a web page that shows the tree and the ensemble")
    .helpGroup("Client:")
    .option("--port <port>", "where to listen (2180, or a free port if that is taken)", wholeNumber(0, 65_535))
    .option("--host <address>", "the address to listen on (127.0.0.1)")
    .option("--allow-host <names...>", "further names that browsers may use for the console")
    .option("--read-only", "refuse every change")
    .option("--log <source>", "a server's zoo.cfg or data folder, from whose files the page can undo changes")
    .addHelpText("after", "\nExamples:\n  zabra console\n  zabra console --server zk1:2181,zk2:2181 --read-only")
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.usage));
  addConnectionFlags(command).action(() =>
    serveConsole(command.optsWithGlobals()).catch((error) => {
      process.exitCode = exitCodeOf(error);
      throw error;
    }),
  );
}

/** For a server that this process runs. */
export function startLocalConsole(server: string): Promise<RunningConsole> {
  return start({ server }, true);
}

/** Undo reads values past their ACLs, so the console of a real ensemble has it only on request. */
async function start(flags: ConsoleFlags, canUndo = flags.log !== undefined): Promise<RunningConsole> {
  const { startConsole } = await import("../console/index.ts");
  const { host, port, allowHost: allowedHosts, readOnly } = flags;
  const { tls } = await securityOptions(flags);
  const connect = () => connectWith({ ...flags, isOperatorTool: true }, true);
  const undoer = canUndo
    ? new (await import("./console-undo.ts")).UndoProcess({ ...flags, isOperatorTool: true })
    : undefined;
  return startConsole({ undoer, servers: serverOf(flags), connect, tls, host, port, allowedHosts, readOnly });
}

async function serveConsole(flags: ConsoleFlags): Promise<void> {
  const [{ ConnectError }, { printable }] = await Promise.all([
    import("../client/index.ts"),
    import("../base/printable.ts"),
  ]);
  if (flags.log !== undefined) (await import("./data/source.ts")).openLog(flags.log);
  try {
    await (await connectWith({ ...flags, isOperatorTool: true })).close();
  } catch (error) {
    // A wrong login will not mend itself, but an ensemble that is down is worth watching.
    if (!(error instanceof ConnectError)) throw error;
    console.error(`zabra: ${printable(error.message)}. The console will keep trying.`);
  }
  const interrupted = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
  const page = await start(flags);
  if (!page.isLocal) console.error("zabra: other machines can reach the console, and its traffic is not encrypted.");
  console.log(`The console is at ${page.url}\nPress Ctrl-C to stop.`);
  await interrupted;
  await page.close();
}
