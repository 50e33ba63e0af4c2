/** bin/zkCli.sh: ZooKeeper's arguments, output and exit statuses, for the scripts that count on them. */
import { createInterface } from "node:readline/promises";
import { type Client, type ConnectOptions, connect, type State, type WatchEvent } from "../../client/index.ts";
import { completePath, splitWords } from "../client/shell.ts";
import { type Command, numberOf, parseCall } from "./command.ts";
import { clientProperties, connectOptions } from "./java-client.ts";
import { NODE_COMMANDS } from "./node-commands.ts";
import { print, printEvent, printFailure, remark } from "./output.ts";
import { QUOTA_COMMANDS } from "./quota-commands.ts";

const COMMAND_NOT_FOUND = 127;
const CONNECT_TIMEOUT_MS = 5000;
const HISTORY_SHOWN = 11;
const STATES: Record<State, string> = {
  connecting: "Disconnected",
  connected: "SyncConnected",
  "read-only": "ConnectedReadOnly",
  expired: "Expired",
  closed: "Closed",
};

export async function zkCli(args: readonly string[]): Promise<void> {
  const words = [...args];
  const options = new Map<string, string | undefined>();
  while (words[0]?.startsWith("-")) {
    const option = words.shift() as string;
    const takesValue = ["-server", "-timeout", "-client-configuration"].includes(option);
    if (takesValue ? words.length === 0 : !["-r", "-waitforconnection"].includes(option)) {
      throw new Error(takesValue ? `${option} needs a value` : `Unrecognized option: ${option}`);
    }
    options.set(option, takesValue ? words.shift() : undefined);
  }
  const sessionTimeout = numberOf(options.get("-timeout")) ?? 30_000;
  const shell = new Shell(options.get("-server") ?? "localhost:2181", {
    ...(await connectOptions(clientProperties(options.get("-client-configuration")))),
    sessionTimeout,
    connectTimeout: options.has("-waitforconnection") ? sessionTimeout : Math.min(sessionTimeout, CONNECT_TIMEOUT_MS),
    readOnly: options.has("-r"),
  });
  // A reader such as `grep -q` may leave early, and the remaining commands must still run.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
  await shell.run(words);
}

class Shell {
  private zk!: Client;
  private printsWatches = true;
  private hasQuit = false;
  private readonly history: string[] = [];
  private readonly commands = new Map<string, Command>(
    Object.entries({
      ...NODE_COMMANDS,
      ...QUOTA_COMMANDS,
      connect: { usage: "[host:port]", run: ({ args }) => this.reconnect(args[0] ?? this.hosts) },
      history: { usage: "", run: async () => this.printHistory() },
      redo: { usage: "cmdno", run: ({ args }) => this.redo(numberOf(args[0]) as number) },
      printwatches: { usage: "[on|off]", run: async ({ args }) => this.switchWatches(args[0]) },
    } satisfies Record<string, Command>),
  );

  constructor(
    private hosts: string,
    private readonly options: ConnectOptions,
  ) {}

  /** Runs the one command, or without one those on standard input. */
  async run(words: readonly string[]): Promise<void> {
    print(`Connecting to ${this.hosts}`);
    await this.attempt(() => this.connect());
    if (!this.zk) return;
    await (words.length > 0 ? this.attempt(() => this.execute(words)) : this.readCommands());
    this.printsWatches = false;
    // As in ZooKeeper, only `quit` ends the session. Otherwise its ephemerals stay until it expires.
    await (this.hasQuit ? this.zk.close() : this.zk.detach().catch(() => this.zk.close()));
  }

  private async connect(): Promise<void> {
    this.zk = await connect(this.hosts, this.options);
    const show = (state: State): void => void (this.printsWatches && printEvent(STATES[state]));
    show(this.zk.on("state", show).state);
  }

  private async reconnect(hosts: string): Promise<void> {
    await this.zk.close();
    this.hosts = hosts;
    await this.connect();
  }

  private async readCommands(): Promise<void> {
    print("Welcome to ZooKeeper!");
    const output = process.stdin.isTTY && process.stdout.isTTY ? process.stdout : undefined;
    const lines = createInterface({ input: process.stdin, output, completer: (line: string) => this.complete(line) });
    let isOpen = true;
    lines.once("close", () => {
      isOpen = false;
    });
    // Ctrl-C must also end a command that is running.
    lines.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
    const prompt = (): void => {
      lines.setPrompt(`[zk: ${this.hosts}(${this.zk.state.toUpperCase()}) ${this.history.length}] `);
      if (isOpen) lines.prompt();
    };
    prompt();
    for await (const line of lines) {
      if (line.trim() !== "") {
        this.history.push(line);
        await this.attempt(() => this.execute(splitWords(line)));
      }
      if (this.hasQuit) break;
      prompt();
    }
    lines.close();
    process.stdin.destroy();
  }

  private async complete(line: string): Promise<[string[], string]> {
    const word = /\S*$/.exec(line)?.[0] ?? "";
    if (word !== line.trimStart()) return [await completePath(this.zk, word), word];
    return [[...this.commands.keys(), "quit"].filter((name) => name.startsWith(word)), word];
  }

  private async attempt(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      printFailure(error);
      process.exitCode = 1;
    }
  }

  /** The exit status is that of the last command before `quit`. */
  private async execute([name, ...words]: readonly string[]): Promise<void> {
    this.hasQuit = name === "quit";
    if (this.hasQuit) return;
    const command = this.commands.get(name);
    process.exitCode = command ? 0 : COMMAND_NOT_FOUND;
    if (!command) {
      const usages = [...this.commands].map(([known, { usage }]) => `\t${known} ${usage}`);
      remark("zkCli.sh -server host:port -client-configuration properties-file cmd args");
      return remark(...[...usages, "\tquit"].sort(), `Command not found: ${name}`);
    }
    await command.run({ ...parseCall(name, command, words), zk: this.zk, onEvent: this.onEvent });
  }

  /** There is one listener, so that several watches on a node print one event. */
  private readonly onEvent = (event: WatchEvent): void => {
    if (this.printsWatches) printEvent(STATES.connected, event);
  };

  private printHistory(): void {
    print(...this.history.map((line, number) => `${number} - ${line}`).slice(-HISTORY_SHOWN));
  }

  private async redo(number: number): Promise<void> {
    const words = splitWords(this.history[number] ?? "redo");
    if (words[0] === "redo") throw new Error("Command index out of range");
    this.history[this.history.length - 1] = this.history[number];
    await this.execute(words);
  }

  private switchWatches(to: string | undefined): void {
    if (to === undefined) print(`printwatches is ${this.printsWatches ? "on" : "off"}`);
    else this.printsWatches = to === "on";
  }
}
