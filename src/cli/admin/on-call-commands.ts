/** The commands with which an operator sees what clients do, and stops it. */
import { isIP } from "node:net";
import { InvalidArgumentError, Option } from "commander";
import { secondsIn } from "../../base/durations.ts";
import { MAX_TOP_ROWS, MAX_TOP_SECONDS, MEASURES } from "../../protocol/control.ts";
import { wholeNumber } from "../connection-flags.ts";
import { parsePath, parseSession } from "../data/arguments.ts";
import { action, type Setting } from "../node-commands.ts";

const GROUP = "On call:";

function parseDuration(text: string): number {
  const seconds = secondsIn(text);
  if (seconds === undefined) throw new InvalidArgumentError("Give a time with its unit, such as 90s, 10m or 2h.");
  return seconds;
}

/** A slip in a network's length would kill sessions that were never meant. */
function parseOneAddress(text: string): string {
  if (isIP(text.trim()) === 0) throw new InvalidArgumentError("Give one IP address, with no port.");
  return text.trim();
}

export function addOnCallCommands(setting: Setting): void {
  setting
    .command("top", "show the busiest sessions, addresses and paths", "zabra top\nzabra top --seconds 10 --sort bytes")
    .helpGroup(GROUP)
    .option(
      "--seconds <count>",
      "count this long and print once (live on a terminal, else 2)",
      wholeNumber(1, MAX_TOP_SECONDS),
    )
    .addOption(new Option("--sort <measure>", "what busy means").choices(MEASURES).default("requests"))
    .option("--rows <count>", "in each table (10)", wholeNumber(1, MAX_TOP_ROWS))
    .action(action(setting, async () => (await import("./top.ts")).showTop));

  setting
    .command(
      "sessions",
      "list sessions, with their addresses, logins, ephemerals and watches",
      "zabra sessions --address 10.0.0.5\nzabra sessions --path /locks/report   the holder first, then those who wait",
    )
    .helpGroup(GROUP)
    .argument("[session]", "only this one", parseSession)
    .option("--address <address>", "only those from an address or a network")
    .option("--login <scheme:name>", "only those with a login, such as digest:alice")
    .option("--path <path>", "only those with ephemerals at or below it, the oldest node first", parsePath)
    .action(action(setting, async () => (await import("./sessions.ts")).showSessions));

  setting
    .command("kill", "end sessions", "zabra kill 0x100004e2a1b0003\nzabra kill --address 10.0.0.5")
    .helpGroup(GROUP)
    .argument("[sessions...]", "their ids", (text, earlier: bigint[] = []) => [...earlier, parseSession(text)])
    .option("--address <address>", "all sessions from this address", parseOneAddress)
    .option("--now", "delete their ephemerals at once, though a client may still think that it holds a lock")
    .action(action(setting, async () => (await import("./sessions.ts")).killSessions));

  setting
    .command(
      "limit",
      "slow or shut out a session, an address or a login",
      "zabra limit                                 list the limits\n" +
        "zabra limit 10.0.0.5 --rate 100 --for 1h\nzabra limit digest:reports --block\nzabra limit 10.0.0.5 --lift",
    )
    .helpGroup(GROUP)
    .argument("[target]", "a session id, an address or network, or a login as scheme:name")
    .option("--rate <requests>", "allow this many a second on each server", wholeNumber(1))
    .addOption(new Option("--block", "shut it out, so that its sessions expire").conflicts("rate"))
    .option("--for <time>", "lift the limit after a time such as 10m", parseDuration)
    .addOption(new Option("--lift", "remove its limit").conflicts(["rate", "block", "for"]))
    .action(action(setting, async () => (await import("./limits.ts")).limit));
}

export function addSettingCommands(setting: Setting): void {
  const names = "logLevel, maxClientCnxns, maxCnxns or enforceQuota";
  setting
    .command(
      "set",
      "change a setting on all running servers",
      "zabra config set logLevel debug\nzabra config set enforceQuota true",
    )
    .argument("<name>", names)
    .argument("<value>", "as in zoo.cfg")
    .action(action(setting, async () => (await import("./settings.ts")).setSetting));
  setting
    .command("unset", "go back to each server's configured value", "zabra config unset logLevel")
    .argument("<name>", names)
    .action(action(setting, async () => (await import("./settings.ts")).unsetSetting));
  setting
    .command("show", "show those settings, as each server has them", "zabra config show")
    .action(action(setting, async () => (await import("./settings.ts")).showSettings));
}
