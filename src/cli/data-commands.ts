/** The commands that work on a server's files, and `backup`. */
import { type Command, Option } from "commander";
import { CHANGE_TYPES } from "../tree/logged-changes.ts";
import { wholeNumber } from "./connection-flags.ts";
import { parsePath, parsePoint, parseSession } from "./data/arguments.ts";
import { defineOption } from "./define-option.ts";

const SOURCE = "a zoo.cfg, a data folder or one file, of Zabra's or ZooKeeper's";
const POINT = "a zxid such as 0x300000a2f, or a time such as 2026-03-01T12:00:00Z";

export function registerDataCommands(program: Command): void {
  const command = (name: string, description: string) =>
    program.command(name).description(description).helpGroup("Data:");
  const onServer = (name: string, description: string) =>
    command(name, description).argument("<zoo.cfg>", "the server's configuration").addOption(defineOption());

  onServer("migrate", "take over a stopped ZooKeeper's data, or write Zabra's for ZooKeeper")
    .option("--dry-run", "read and check everything, and write nothing")
    .option("--replace", "take over even if Zabra has data here, which is set aside")
    .addOption(new Option("--to-zookeeper <dataDir>", "write a version-2 folder in there").conflicts("replace"))
    .option("--backup <file>", "with --to-zookeeper: write this backup's tree, in place of the server's")
    .action(async (file, flags) => (await import("./data/migrate.ts")).migrate(file, flags));

  command("log", "print the transactions in a server's log")
    .argument("<source>", SOURCE)
    .option("--path <path>", "only changes to this znode", parsePath)
    .option("-r, --recursive", "with --path: and to those below it")
    .option("--session <id>", "only this session's", parseSession)
    .addOption(new Option("--type <type...>", "only these").choices(CHANGE_TYPES))
    .option("--from <point>", `start at ${POINT}`, parsePoint)
    .option("--to <point>", "end with this zxid or time", parsePoint)
    .option("--values", "show values and ACLs, which may be secret")
    .option("--json", "one JSON object a line")
    .addOption(defineOption())
    .addHelpText("after", "\nWho deleted a node, and when:\n  zabra log zoo.cfg --path /app/leader --type delete")
    .action(async (source, flags) => (await import("./data/log.ts")).printLog(source, flags));

  command("verify", "check a stopped server's files, or a backup")
    .argument("<source>", SOURCE)
    .addOption(defineOption())
    .action(async (source, flags) => (await import("./data/verify.ts")).verify(source, flags));

  command("backup", "save a consistent snapshot of a running ensemble")
    .argument("<file>", "where to write it; - is standard output")
    .option(
      "--admin <urls>",
      "admin.commandURL of one or more servers, with commas; tried in turn",
      "http://127.0.0.1:8080/commands",
    )
    .option("--user <name>", "log in with digest ($ZABRA_ADMIN_PASSWORD)")
    .option("--trust-store <file>", "https: whom to trust; PEM, PKCS12 or JKS ($ZABRA_TRUST_STORE_PASSWORD)")
    .option("--key-store <file>", "https: log in with this certificate ($ZABRA_KEY_STORE_PASSWORD)")
    .option("--replace", "overwrite the file")
    .option(
      "--keep <count>",
      "take <file> for a folder, name backups by their time, and keep this many",
      wholeNumber(1),
    )
    .option("--metrics-file <file>", "after a success, write its time here for Prometheus's textfile collector")
    .action(async (file, flags) => (await import("./data/backup.ts")).backup(file, flags));

  command("restore", "found a new ensemble from a backup")
    .argument("<backup>", "a file from `zabra backup`, or a snapshot from a data folder")
    .argument("<zoo.cfg>", "the configuration of the one server to restore to")
    .option("--log <source>", "play this server's log over the backup: a zoo.cfg or a folder")
    .option("--to <point>", `with --log: stop after ${POINT}`, parsePoint)
    .option("--dry-run", "read and check everything, and write nothing")
    .option("--replace", "restore even if the server has data, which is set aside")
    .addOption(defineOption())
    .action(async (file, config, flags) => (await import("./data/restore.ts")).restore(file, config, flags));

  onServer("recover", "go on from one server's data after damage, or the permanent loss of a quorum")
    .option("--rejoin", "instead set this server's data aside, so that it copies its ensemble's")
    .option("--dry-run", "say what may be lost, and write nothing")
    .option("--yes", "do not ask")
    .action(async (file, flags) => (await import("./data/recover.ts")).recover(file, flags));
}
