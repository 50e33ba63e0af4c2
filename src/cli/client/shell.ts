import { appendFile, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { Command, CommanderError, InvalidArgumentError } from "commander";
import { printable } from "../../base/printable.ts";
import { messageOf } from "../../client/errors.ts";
import type { Client } from "../../client/index.ts";
import { parentPath } from "../../protocol/paths.ts";
import { Exit, exitCodeOf } from "../exit-codes.ts";
import { addNodeCommands } from "../node-commands.ts";
import { type OutputFlags, printLines } from "./output.ts";
import { addZkCliCommands } from "./zkcli-commands.ts";

const HISTORY_FILE = join(homedir(), ".zabra_history");
const HISTORY_LINES = 1000;
const MAX_COMPLETIONS = 1000;
const INTERRUPTED = 130;
const holdsSecret = (line: string): boolean => /^\s*addauth\b/.test(line);

/** As in zkCli, quotes count only around a whole word, so that JSON can be typed as it is. */
export function splitWords(line: string): string[] {
  return [...line.matchAll(/"([^"]*)"(?=\s|$)|'([^']*)'(?=\s|$)|\S+/g)].map(([word, double, single]) => {
    if (double === undefined && single === undefined && /^["']/.test(word)) {
      throw new InvalidArgumentError("A quote is not closed.");
    }
    return double ?? single ?? word;
  });
}

/** Commander keeps what it has parsed, so each line gets commands of its own. */
function commands(zk: Client, flags: OutputFlags, history: readonly string[]): Command {
  const root = new Command("").exitOverride().helpOption("--help").usage("command [options]");
  root.configureOutput({ outputError: (text) => console.error(text.trimEnd().replace(/.+/g, printable)) });
  root.setOptionValue("json", flags.json || undefined);
  addNodeCommands({
    readsStdin: false,
    command: (name, description) => root.command(name).description(description).option("--json", "print JSON"),
    run: (_, work) => work(zk),
  });
  addZkCliCommands(root, zk);
  root
    .command("history")
    .description("show earlier commands")
    .action(() => printLines(history));
  root.command("quit").aliases(["exit", "close"]).description("end the session, and leave");
  return root;
}

async function complete(zk: Client, line: string): Promise<[string[], string]> {
  const word = /\S*$/.exec(line)?.[0] ?? "";
  if (word === line.trimStart()) {
    const names = commands(zk, {}, []).commands.flatMap((command) => [command.name(), ...command.aliases()]);
    return [[...names, "help"].filter((name) => name.startsWith(word)).map((name) => `${name} `), word];
  }
  return [await completePath(zk, word), word];
}

export async function completePath(zk: Client, word: string): Promise<string[]> {
  const paths: string[] = [];
  try {
    for await (const { path } of zk.listChildren(parentPath(word), { signal: AbortSignal.timeout(2000) })) {
      if (path.startsWith(word) && paths.push(printable(path)) === MAX_COMPLETIONS) break;
    }
  } catch {
    // What cannot be listed has no completions.
  }
  return paths.sort();
}

/** From a pipe it runs a script, and the exit status is that of the last command that failed. */
export async function shell(zk: Client, flags: OutputFlags): Promise<void> {
  const terminal = Boolean(process.stdin.isTTY && process.stdout.isTTY);
  const saved = terminal ? await readFile(HISTORY_FILE, "utf8").catch(() => "") : "";
  const history = saved.split("\n").filter(Boolean).slice(-HISTORY_LINES);
  const prompt = createInterface({
    input: process.stdin,
    output: terminal ? process.stdout : undefined,
    prompt: "zabra> ",
    history: history.toReversed(),
    historySize: HISTORY_LINES,
    completer: (line: string) => complete(zk, line),
  });
  let isOpen = true;
  prompt.once("close", () => {
    isOpen = false;
  });
  let isBusy = false;
  prompt.on("SIGINT", () => {
    if (isBusy) {
      process.exitCode = INTERRUPTED;
      // Only the end of its session stops a command.
      prompt.close();
      void zk.close();
    } else for (const name of ["e", "u"]) prompt.write("", { ctrl: true, name });
  });
  zk.on("state", (state) => state !== "closed" && console.error(`The session is ${state}.`));
  if (terminal) console.log(`Connected to ${zk.server}. Type help for the commands; Tab completes them, and paths.`);

  prompt.prompt();
  for await (const line of prompt) {
    if (/^\s*(quit|exit|close)\s*$/.test(line)) break;
    isBusy = true;
    try {
      const words = /^\s*#/.test(line) ? [] : splitWords(line);
      if (words.length > 0 && !holdsSecret(line)) {
        history.push(line);
        if (terminal) await appendFile(HISTORY_FILE, `${line}\n`, { mode: 0o600 }).catch(() => {});
      }
      // zkCli writes these with one dash.
      const args = words.map((word) =>
        words[0] === "reconfig" ? word.replace(/^-(?=add$|remove$|members$)/, "--") : word,
      );
      if (args.length > 0) await commands(zk, flags, history).parseAsync(args, { from: "user" });
    } catch (error) {
      const wasReported = error instanceof CommanderError && !(error instanceof InvalidArgumentError);
      if (!wasReported) console.error(printable(messageOf(error)));
      if (!terminal)
        process.exitCode = (wasReported ? error.exitCode && Exit.usage : exitCodeOf(error)) || process.exitCode;
    }
    isBusy = false;
    if (isOpen) prompt.prompt();
  }
  prompt.close();
}
