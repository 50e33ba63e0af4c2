/** The commands that read and change znodes. The shell has the same ones, with zkCli's letters for their flags. */
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Client } from "../client/index.ts";
import { wholeNumber } from "./connection-flags.ts";
import { parsePath } from "./data/arguments.ts";

/** Makes a command, and says how its work gets a client. */
export interface Setting {
  command(name: string, description: string, examples?: string): Command;
  run(command: Command, work: (zk: Client) => Promise<void>): Promise<void>;
  /** In the shell, standard input is the commands. */
  readonly readsStdin: boolean;
}

type Work<Arguments extends unknown[]> = (zk: Client, ...rest: Arguments) => Promise<void>;

/** An action that loads its work only when it runs. The work gets the arguments, and then all flags. */
export function action<Arguments extends unknown[]>(setting: Setting, load: () => Promise<Work<Arguments>>) {
  return async function (this: Command): Promise<void> {
    const work = await load();
    const flags = { ...this.optsWithGlobals(), readsStdin: setting.readsStdin };
    await setting.run(this, (zk) => work(zk, ...([...this.processedArgs, flags] as Arguments)));
  };
}

export function parseZxid(text: string): bigint {
  if (/^(0x[\da-f]{1,16}|\d{1,19})$/i.test(text.trim())) return BigInt(text);
  throw new InvalidArgumentError("Give a zxid such as 0x300000a2f.");
}

const reading = () => import("./client/reading.ts");
const writing = () => import("./client/writing.ts");
const version = () =>
  new Option("-v, --version <number>", "only if it is at this version").argParser(wholeNumber(-(2 ** 31)));
const file = () => new Option("-f, --file <file>", "take the value from this file; - is standard input");
const ACL_SYNTAX = "such as world:anyone:r,digest:ann:<hash>:cdrwa or auth::cdrwa";

export function addNodeCommands(setting: Setting): void {
  const onPath = (name: string, description: string, examples: string) =>
    setting.command(name, description, examples).argument("<path>", "a znode", parsePath);
  const onPathOrRoot = (name: string, description: string, examples: string) =>
    setting.command(name, description, examples).argument("[path]", "a znode", parsePath, "/");

  onPathOrRoot("ls", "list a node's children", "zabra ls /\nzabra ls -R /app --json")
    .option("-R, --recursive", "list the paths of the whole subtree")
    .option("-s, --stat", "also show the Stat")
    .action(action(setting, async () => (await reading()).list));

  onPathOrRoot("tree", "draw a subtree", "zabra tree /app --depth 2")
    .option("--depth <levels>", "stop this far down", wholeNumber(0))
    .action(action(setting, async () => (await reading()).drawTree));

  onPathOrRoot("du", "count nodes and bytes by child, largest first", "zabra du\nzabra du /app --sort nodes")
    .addOption(new Option("--sort <by>", "what makes a child large").choices(["bytes", "nodes"]).default("bytes"))
    .option("--limit <count>", "how many children to show", wholeNumber(1), 20)
    .action(action(setting, async () => (await import("./client/usage.ts")).showUsage));

  onPath("get", "print a node's value, and nothing else", "zabra get /app/config > config.json")
    .option("-s, --stat", "also show the Stat")
    .action(action(setting, async () => (await reading()).get));

  onPath("set", "change a node's value", "zabra set /app/mode fast\nzabra set /app/config -v 3 < config.json")
    .argument("[value]", "by default, standard input")
    .addOption(file())
    .addOption(version())
    .option("-s, --stat", "show the new Stat")
    .action(action(setting, async () => (await writing()).set));

  setting
    .command(
      "create",
      "make a node, and print its path",
      "zabra create -p /app/mode fast\nzabra create -s /jobs/job- -f job.json",
    )
    .argument("<path>", "the new znode")
    .argument("[value]", "by default standard input, or nothing on a terminal")
    .argument("[acl]", ACL_SYNTAX)
    .addOption(file())
    .option("--acl <acl>", "the same as the last argument")
    .option("-p, --parents", "make missing parents")
    .option("-s, --sequential", "append a counter to the name")
    .option("-e, --ephemeral", "delete it when the session ends")
    .option("-c, --container", "delete it some time after its last child")
    .option("-t, --ttl <ms>", "delete it when it is childless and unchanged for this long", wholeNumber(1, 2 ** 40 - 1))
    .action(action(setting, async () => (await writing()).create));

  onPath("rm", "delete a node", "zabra rm /app/mode\nzabra rm -r /app")
    .alias("delete")
    .addOption(new Option("-r, --recursive", "and all below it").conflicts("version"))
    .addOption(version())
    .action(action(setting, async () => (await writing()).remove));

  onPath("stat", "show a node's Stat", "zabra stat /app --json").action(
    action(setting, async () => (await reading()).stat),
  );

  onPath(
    "acl",
    "show a node's ACL, or set it",
    "zabra acl /app\nzabra --auth digest:ann:secret acl -R /app auth::cdrwa,world:anyone:r",
  )
    .argument("[acl]", ACL_SYNTAX)
    .option("-R, --recursive", "set it on the whole subtree")
    .addOption(version().conflicts("recursive"))
    .option("-s, --stat", "also show the Stat")
    .action(action(setting, async () => (await import("./client/acls.ts")).showOrSetAcl));

  onPathOrRoot("export", "write a subtree, with values and ACLs, as JSON lines", "zabra export /app > app.jsonl")
    .option("-o, --output <file>", "write here instead of to standard output")
    .action(action(setting, async () => (await import("./client/export.ts")).exportTree));

  setting
    .command(
      "import",
      "make the nodes of an export",
      "zabra import app.jsonl\nzabra export /app | zabra import - /app-copy",
    )
    .argument("<file>", "an export; - is standard input")
    .argument("[path]", "where to put it, if not where it came from", parsePath)
    .option("--overwrite", "replace the values and ACLs of nodes that exist")
    .action(action(setting, async () => (await import("./client/import.ts")).importTree));
}
