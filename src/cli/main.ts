#!/usr/bin/env node
import { Command } from "commander";
import { printable } from "../base/printable.ts";
import { VERSION } from "../protocol/version.ts";
// Each file that registers commands imports their implementation only when one runs, to keep start-up short.
import { addOnCallCommands } from "./admin/on-call-commands.ts";
import { registerAdminCommands } from "./admin-commands.ts";
import { registerClientCommands, settingUnder } from "./client-commands.ts";
import { registerConfig } from "./config.ts";
import { registerConsole } from "./console.ts";
import { registerDataCommands } from "./data-commands.ts";
import { registerDev } from "./dev.ts";
import { registerServer } from "./server.ts";

// Node would open its debugger, through which any user of this machine could run code as this one.
process.on("SIGUSR1", () => {});

const program = new Command("zabra")
  .description("Apache ZooKeeper's coordination service, built anew in TypeScript")
  .version(VERSION);

registerServer(program);
registerDev(program);
registerConfig(program);
registerAdminCommands(program);
registerClientCommands(program);
registerConsole(program);
addOnCallCommands(settingUnder(program, true));
registerDataCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`zabra: ${printable(error instanceof Error ? error.message : String(error))}`);
  process.exitCode ||= 1;
}
