import type { Command } from "commander";
import { addSettingCommands } from "./admin/on-call-commands.ts";
import { settingUnder } from "./client-commands.ts";
import { defineOption } from "./define-option.ts";

const EXAMPLES = `
Examples:
  zabra config check /etc/zookeeper/conf/zoo.cfg     on the server, with its myid
  zabra config check 1=zk1.cfg 2=zk2.cfg 3=zk3.cfg   copies from three servers, each with its id

The exit status is 1 if there is an error, and 0 if there are at most warnings.`;

export function registerConfig(program: Command): void {
  const config = program.command("config").description("check a zoo.cfg, or change settings on running servers");
  config
    .command("check")
    .description("find mistakes in a zoo.cfg, and between the files of several servers")
    .argument("<[id=]zoo.cfg...>", "one file for each server")
    .option("--no-data", "do not read the ZooKeeper data that is waiting to be taken over")
    .addOption(defineOption())
    .addHelpText("after", EXAMPLES)
    .action(async (files: string[], flags: { D: string[]; data: boolean }) => {
      const { checkConfigs } = await import("./config-check.ts");
      await checkConfigs(files, flags.D, flags.data);
    });
  addSettingCommands(settingUnder(config, true));
}
