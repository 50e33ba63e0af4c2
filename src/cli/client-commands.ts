/** The commands that are ordinary clients, of Zabra or of Apache ZooKeeper. */

import { type Command, Option } from "commander";
import { MAX_ADVANCE } from "./client/undo/steps.ts";
import { addConnectionFlags, connectWith, wholeNumber } from "./connection-flags.ts";
import { parsePastPoint, parsePath } from "./data/arguments.ts";
import { Exit, exitCodeOf } from "./exit-codes.ts";
import { action, addNodeCommands, parseZxid, type Setting } from "./node-commands.ts";

const LONG_LIVED = ["watch", "shell", "undo", "top"];
const PLANNING_FLAGS = ["to", "log", "backup", "onlyMissing", "acls", "dryRun"];

/** Its commands become those of `parent`, and each opens a session of its own. */
export function settingUnder(parent: Command, isOperatorTool = false): Setting {
  return {
    readsStdin: true,
    command(name, description, examples = "") {
      const command = parent
        .command(name)
        .description(description)
        .helpGroup(parent.parent ? "Commands:" : "Client:")
        .option("--json", "print JSON");
      command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.usage));
      return addConnectionFlags(command.addHelpText("after", `\nExamples:\n${examples.replace(/^/gm, "  ")}`));
    },
    async run(command, work) {
      // A reader such as `head` may leave early.
      process.stdout.on("error", (error: NodeJS.ErrnoException) => {
        if (error.code !== "EPIPE") console.error(`zabra: ${error.message}`);
        process.exit(error.code === "EPIPE" ? 0 : Exit.failure);
      });
      try {
        const zk = await connectWith(
          { ...command.optsWithGlobals(), isOperatorTool },
          LONG_LIVED.includes(command.name()),
        );
        await work(zk).finally(() => zk.close());
      } catch (error) {
        process.exitCode ||= exitCodeOf(error);
        throw error;
      }
    },
  };
}

export function registerClientCommands(program: Command): void {
  addConnectionFlags(program.enablePositionalOptions().option("--json", "print JSON"));

  const setting = settingUnder(program);
  addNodeCommands(setting);

  setting
    .command(
      "watch",
      "print changes to a node and below it",
      "zabra watch /app\nzabra watch /app --after 0x300000a2f --json",
    )
    .argument("[path]", "a znode", parsePath, "/")
    .option("--after <zxid>", "start with the first change after this one (not on Apache ZooKeeper)", parseZxid)
    .option("--count <changes>", "stop after this many", wholeNumber(1))
    .action(action(setting, async () => (await import("./client/watch.ts")).watch));

  setting
    .command("lock", "run a command while holding a lock", "zabra lock /locks/report -- ./report.sh --full")
    .argument("<path>", "the lock's znode", parsePath)
    .argument("<command...>", "it gets $ZABRA_FENCING_TOKEN, and is ended if the lock is lost")
    .option("-w, --wait <seconds>", "give up after waiting this long", wholeNumber(1, 2_000_000))
    .action(action(setting, async () => (await import("./client/lock.ts")).runLocked));

  setting
    .command(
      "undo",
      "put a subtree back as it was, while the ensemble runs",
      "zabra undo /app --log zoo.cfg              after a mistaken rm -r\n" +
        "zabra undo /app --log zoo.cfg --to 10m     as it was ten minutes ago\n" +
        "zabra undo /app --backup monday.backup",
    )
    .argument("[path]", "the top of the subtree", parsePath)
    .option(
      "--to <point>",
      "a zxid, a time with its zone, or an age such as 10m (before the last rm -r)",
      parsePastPoint,
    )
    .option("--log <source>", "a server's zoo.cfg or data folder, for its snapshots and log")
    .option("--backup <file>", "a backup, alone or as the start for --log")
    .option("--only-missing", "bring back deleted nodes, and keep all later writes")
    .option("--acls", "also put back the ACLs of nodes that exist")
    .option("--max-advance <count>", "how many sequence numbers it may skip", wholeNumber(0), MAX_ADVANCE)
    .option("--dry-run", "list every step, and write nothing")
    .option("--yes", "do not ask")
    .addOption(new Option("--resume <plan>", "go on with an undo that was interrupted").conflicts(PLANNING_FLAGS))
    .action(action(setting, async () => (await import("./client/undo/undo.ts")).undo));

  setting
    .command("shell", "work with znodes at a prompt, with zkCli's commands", "zabra --server zk1:2181 shell")
    .action(action(setting, async () => (await import("./client/shell.ts")).shell));

  setting
    .command(
      "bench",
      "load a server, and report throughput and latency",
      "zabra bench --reads 90 --clients 16 --seconds 30",
    )
    .option("--reads <percent>", "the share of getData; the rest is setData", wholeNumber(0, 100), 50)
    .option("--value-bytes <bytes>", "the size of each value", wholeNumber(0), 100)
    .option("--clients <count>", "sessions", wholeNumber(1, 10_000), 8)
    .option("--depth <count>", "requests in flight on each", wholeNumber(1, 10_000), 32)
    .option("--nodes <count>", "znodes to spread the load over", wholeNumber(1, 1_000_000), 1000)
    .option("--seconds <count>", "how long", wholeNumber(1), 10)
    .option("--under <path>", "where to make its own path, which it deletes afterwards", parsePath, "/")
    .action(action(setting, async () => (await import("./client/bench.ts")).bench));
}
