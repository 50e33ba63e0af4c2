import { fstatSync } from "node:fs";
import { type Command, Option } from "commander";
import { FileOutput } from "../host/file-output.ts";
import { createLog, formatLine, type LogOptions } from "../host/log.ts";
import { describeLoss, type LineCount } from "../host/log-output.ts";
import { StreamOutput } from "../host/stream-output.ts";
import { holdCompilerBack, tuneV8, tuneV8For } from "../host/v8.ts";
import type { NodeServer } from "../server/server.ts";
import { startLocalConsole } from "./console.ts";
import { defineOption } from "./define-option.ts";

interface ServerFlags {
  readonly D: string[];
  readonly standby?: boolean;
  readonly trial?: boolean;
  readonly logFormat: LogOptions["format"];
  readonly logLevel: LogOptions["level"];
}

/** With the ten seconds of the stop itself, the limit stays within the thirty that Kubernetes and our unit allow. */
const DRAIN_LIMIT_MS = 15_000;
const DRAIN_PATIENCE_MS = 5000;
/** Both outputs may be one file, in which the cause of a failure should come last. */
const CAUSE_DELAY_MS = 200;

/** Without a zoo.cfg, a server is for trying things out, and whoever is on this machine may try all of them. */
const LOCAL_OPERATORS = ["zabra.operator.local=ip:127.0.0.1", "zabra.operator.local6=ip:::1"];

const EXAMPLES = `
Examples:
  zabra server                          try it: 127.0.0.1:2181, with data in ./data
  zabra server -DclientPort=2182
  zabra server /etc/zookeeper/conf/zoo.cfg
  zabra server --standby zoo.cfg        move in beside a running ZooKeeper
  zabra server --trial zoo.cfg -DclientPort=2182 -DdataDir=/var/tmp/trial

The -D options in JVMFLAGS and SERVER_JVMFLAGS are read too.`;

export function registerServer(program: Command): void {
  program
    .command("server")
    .description("run a server")
    .argument("[zoo.cfg]", "a ZooKeeper configuration file")
    .addOption(defineOption())
    .option(
      "--standby",
      "copy the running ZooKeeper ensemble, and take this machine's place in it when its ZooKeeper stops",
    )
    .addOption(
      new Option("--trial", "serve clients as an observer of the running ZooKeeper ensemble").conflicts("standby"),
    )
    .addOption(new Option("--log-format <format>", "how to write the log").choices(["text", "json"]).default("text"))
    .addOption(
      new Option("--log-level <level>", "the least that is logged")
        .choices(["debug", "info", "warn", "error"])
        .default("info"),
    )
    .addHelpText("after", EXAMPLES)
    .action(serve);
}

async function serve(file: string | undefined, flags: ServerFlags): Promise<never> {
  tuneV8();
  const { logLevel: level, logFormat: format } = flags;
  const dropped = { lines: 0, audit: 0 };
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners("error").on("error", () => {});
  const markOf = (gap: LineCount) => formatLine(format, "error", describeLoss(gap));
  // Node's own stream writes to a file with blocking calls.
  const isFile = fstatSync(process.stdout.fd).isFile();
  const output = isFile
    ? new FileOutput(process.stdout.fd, dropped, markOf)
    : new StreamOutput(process.stdout, dropped, markOf);
  const write = (line: string, isAudit = false) => output.write(line, isAudit);
  const log = createLog({ level, format, write, dropped });
  const fatal = createLog({ level: "error", format, write: (line) => process.stderr.write(`${line}\n`) });
  const exit = async (status: number): Promise<never> => {
    await output.drain(DRAIN_PATIENCE_MS, DRAIN_LIMIT_MS);
    if (dropped.lines > 0) fatal.error(`In all, ${describeLoss(dropped)}`);
    // Where standard error is stuck too, only the status can tell of the loss.
    process.exit(dropped.audit > 0 && process.stderr.writableLength > 0 ? 1 : status);
  };

  let server: NodeServer | undefined;
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.on(signal, () => {
      log.info(`Stopping on ${signal}`);
      if (!server) return void exit(0);
      // A takeover can take minutes. Like everything before the first client, it is safe to cut short.
      if (!server.replica) setTimeout(() => exit(0), 1000);
      void server.stop();
    });
  }
  // An operator who sends a signal gets an answer, whatever the level of the log.
  const answer = createLog({ level: "info", format, write }).info;
  for (const signal of ["SIGHUP", "SIGUSR1", "SIGUSR2"]) {
    process.on(signal, () => answer(`Ignoring ${signal}. SIGTERM stops the server, and SIGQUIT reports its state.`));
  }
  process.on("SIGQUIT", async () => {
    for (const line of await reportOn(server)) answer(`State: ${line}`);
  });

  try {
    const { loadConfig, NodeServer } = await import("./server-core.ts");
    const defines = file === undefined ? [...LOCAL_OPERATORS, ...flags.D] : flags.D;
    const config = loadConfig({ file, defines, env: process.env, isTrial: flags.trial });
    tuneV8For(config.memory.budgetBytes);
    const { auditBytes } = config.replica.limits;
    if (isFile && auditBytes && config.auditFile === undefined) output.maxWaitingBytes = auditBytes;
    const beside = flags.standby ? "standby" : flags.trial ? "trial" : undefined;
    server = new NodeServer(config, log, { beside, beforeLongStep: holdCompilerBack });
    await server.start();
    if (file === undefined && server.replica) {
      const consoleLine = await startLocalConsole(server.connectString).then(
        ({ url }) => `The console is at ${url}`,
        (error: Error) => `The console did not start: ${error.message}`,
      );
      if (flags.logFormat === "text") write(welcome(server.connectString, consoleLine));
      else log.info(consoleLine);
    }
    const cause = await server.stopped;
    if (cause) throw cause;
    log.info("Stopped");
    return exit(0);
  } catch (error) {
    const { message, stack = "", name } = error as Error;
    await output.flush(CAUSE_DELAY_MS);
    fatal.error(message, { event: "fatal" });
    // A bug is no use without its place; a full disk or a wrong setting needs none.
    if (/^(Assertion|Type|Range|Reference)Error/.test(name) || flags.logLevel === "debug") {
      for (const frame of stack.split("\n").filter((line) => /^\s+at /.test(line))) fatal.error(frame);
    }
    return exit(1);
  }
}

async function reportOn(server: NodeServer | undefined): Promise<string[]> {
  if (!server?.monitor) return ["it is starting, and has not begun to load its data"];
  try {
    return await (await import("../admin/report.ts")).stateReport(server.monitor);
  } catch (error) {
    return [`no report could be made: ${(error as Error).message}`];
  }
}

function welcome(address: string, consoleLine: string): string {
  return `
Zabra is serving on ${address}. Connect with any ZooKeeper client:

  npx zabra --server ${address} shell
  zkCli.sh -server ${address}
  const zk = await connect("${address}");   // import { connect } from "zabra"

${consoleLine}

Press Ctrl-C to stop.
`;
}
