/** Stock clients that write while a leader is struck, and tell what they saw. The tests and the benchmark share them. */
import { fileURLToPath } from "node:url";
import type { Ensemble } from "../../support/ensemble.ts";
import { javaProgram } from "../../support/java.ts";
import { Program } from "../../support/program.ts";
import type { ServerProcess } from "../../support/server-process.ts";

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

export const WITNESSES = {
  kazoo: () => ["/usr/bin/python3", beside("kazoo_writers.py")],
  Java: () => javaProgram(beside("JavaWriters.java")),
  Zabra: () => [process.execPath, beside("zabra-writers.js")],
};

export const STRIKES = { killed: "SIGKILL", frozen: "SIGSTOP", "stopped with SIGTERM": "SIGTERM" } as const;

/** Each of eight clients sends eight writes at once to a node of its own, waits for them, and rests for 10 ms. */
export interface Testimony {
  /** Clients that lost their connection. */
  dropped: number;
  errors: number;
  /** Replies whose version did not follow the last one's, so that a write was doubled, or its reply was lost. */
  skipped: number;
  /** The longest that a client went without an acknowledged write. */
  gapMs: number;
}

export class Witness extends Program {
  constructor(client: keyof typeof WITNESSES, addresses: string[], env?: NodeJS.ProcessEnv) {
    super([...WITNESSES[client](), addresses.join()], env);
  }

  /** Waits until every client has written again, and tells what happened since the last call. */
  async testify(): Promise<Testimony> {
    return JSON.parse((await this.ask("", /^\{"dropped".*\}$/m))[0]);
  }
}

/** Returns once another server leads. */
export async function strike(ensemble: Ensemble, leader: ServerProcess, signal: NodeJS.Signals): Promise<void> {
  leader.signal(signal);
  await ensemble.leader(ensemble.servers.filter((server) => server !== leader));
}

export async function revive(server: ServerProcess, signal: NodeJS.Signals): Promise<void> {
  if (signal === "SIGSTOP") server.signal("SIGCONT");
  else await server.exited().then(() => server.start());
  while ((await server.serving()) === "leader");
}
