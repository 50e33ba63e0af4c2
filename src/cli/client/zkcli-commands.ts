/** The shell's commands beyond those of the command line, under the names and flags that zkCli has for them. */
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Client, WatchEvent } from "../../client/index.ts";
import { wholeNumber } from "../connection-flags.ts";
import { parsePath } from "../data/arguments.ts";
import { warn } from "../data/output.ts";
import { printLines } from "./output.ts";
import { enforcesQuotas } from "./quota-probe.ts";
import { remove } from "./writing.ts";

const QUOTAS = "/zookeeper/quota";
const listOf = (text: string): string[] => text.split(",");

function printEvent({ type, path }: WatchEvent): void {
  void printLines([`Watch: ${type} ${path}`]);
}

export function addZkCliCommands(shell: Command, zk: Client): void {
  const existing = (name: string) => shell.commands.find((command) => command.name() === name) as Command;
  const command = (name: string, description: string) => shell.command(name).description(description);
  const onPath = (name: string, description: string) =>
    command(name, description).argument("<path>", "a znode", parsePath);

  existing("acl").aliases(["getAcl", "setAcl"]);
  for (const name of ["ls", "get", "stat"]) {
    existing(name)
      .option("-w, --watch", "say when it next changes")
      .hook("preAction", async (self) => {
        const [path] = self.processedArgs;
        if (!self.opts().watch) return;
        await (name === "ls" ? zk.getChildren(path, { watch: printEvent }) : zk.exists(path, { watch: printEvent }));
      });
  }
  onPath("deleteall", "delete a node and all below it").action((path) => remove(zk, path, { recursive: true }));
  onPath("sync", "let the server catch up with its leader").action((path) => zk.sync(path));
  onPath("getAllChildrenNumber", "count all descendants").action(async (path) =>
    printLines([String(await zk.getAllChildrenNumber(path))]),
  );
  command("getEphemerals", "list this session's ephemeral nodes")
    .argument("[prefix]")
    .action(async (prefix) => printLines((await zk.getEphemerals(prefix)).sort()));
  onPath("addWatch", "say whenever it changes")
    .addOption(new Option("-m <mode>").choices(["PERSISTENT", "PERSISTENT_RECURSIVE"]).default("PERSISTENT_RECURSIVE"))
    .action(async (path, { m }) => void (await zk.addWatch(path, printEvent, { recursive: m !== "PERSISTENT" })));
  onPath("removewatches", "remove the watches on it")
    .option("-c", "only child watches")
    .option("-d", "only data watches")
    .option("-a", "all of them (the default)")
    .action((path, { c, d }) => zk.removeWatches(path, c ? "children" : d ? "data" : "any"));
  command("addauth", "log in, as with: addauth digest user:password")
    .arguments("<scheme> <credentials>")
    .action((scheme, credentials) => zk.addAuth(scheme, credentials));
  command("whoami", "show this session's identities").action(async () =>
    printLines((await zk.whoAmI()).map(({ scheme, id }) => `${scheme}: ${id}`)),
  );
  addMembershipCommands(command, zk);
  addQuotaCommands(onPath, zk);
}

type Maker = (name: string, description: string) => Command;

function addMembershipCommands(command: Maker, zk: Client): void {
  const show = ({ data }: { data: Buffer }) => printLines(data.toString().split("\n"));
  command("config", "show the ensemble's members").action(async () => show(await zk.getConfig()));
  command("reconfig", "change the members")
    .option("--add <lines>", "such as server.4=host:2888:3888;2181", listOf)
    .option("--remove <ids>", "such as 3,4", (text) => listOf(text).map((id) => wholeNumber(0)(id)))
    .option("--members <lines>", "all of the new members", listOf)
    .option("-v <version>", "only from this version, in hex", (text) => BigInt(`0x${text.replace(/^0x/, "")}`))
    .action(async ({ add, remove, members, v }) =>
      show(await zk.reconfig({ joining: add, leaving: remove, members, fromConfig: v })),
    );
}

function addQuotaCommands(onPath: Maker, zk: Client): void {
  const limit = wholeNumber(0, Number.MAX_SAFE_INTEGER);
  onPath("setquota", "limit a subtree, in place of any limits that it has")
    .option("-n <count>", "a soft limit on nodes", limit)
    .option("-b <bytes>", "a soft limit on bytes", limit)
    .option("-N <count>", "a hard limit on nodes", limit)
    .option("-B <bytes>", "a hard limit on bytes", limit)
    .action(async (path, { n = -1, b = -1, N = -1, B = -1 }) => {
      if (path === "/" || Math.max(n, b, N, B) < 0) throw new InvalidArgumentError("Give a limit, and a path below /.");
      await zk.getACL(path);
      await zk.ensurePath(`${QUOTAS}${path}/zookeeper_limits`);
      await zk.setData(
        `${QUOTAS}${path}/zookeeper_limits`,
        `count=${n},bytes=${b}=;byteHardLimit=${B};countHardLimit=${N}`,
      );
      await zk.ensurePath(`${QUOTAS}${path}/zookeeper_stats`);
      if ((await enforcesQuotas(zk)) === false) {
        warn([
          "The quota is saved, but nothing enforces it. Set enforceQuota=true in each zoo.cfg, or run: zabra config set enforceQuota true",
        ]);
      }
    });
  onPath("listquota", "show a subtree's limits and usage").action(async (path) => {
    const read = async (name: string) => (await zk.getData(`${QUOTAS}${path}/zookeeper_${name}`)).data;
    await printLines([`Limits: ${await read("limits")}`, `Usage: ${await read("stats")}`]);
  });
  onPath("delquota", "remove a subtree's limits").action(async (path) => {
    await zk.multi(["limits", "stats"].map((name) => ({ op: "delete", path: `${QUOTAS}${path}/zookeeper_${name}` })));
  });
}
