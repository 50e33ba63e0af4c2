import { fileURLToPath } from "node:url";
import { Program } from "../../test/support/program.ts";
import type { ServerProcess } from "../../test/support/server-process.ts";

const PROCESS = fileURLToPath(new URL("polite-process.ts", import.meta.url));

/** How the polite client fared. */
export interface Service {
  answered: number;
  unanswered: number;
  refused: number;
  hangUps: number;
  /** That of the session that fared worst. */
  p99Ms: number;
}

/** Writes and reads a small znode by turns. It has a process of its own, so it never waits for what makes the load. */
export class PoliteClient implements AsyncDisposable {
  private readonly program: Program;

  constructor(servers: ServerProcess[]) {
    this.program = new Program([process.execPath, "--import", "tsx", PROCESS, ...servers.map(({ port }) => `${port}`)]);
  }

  /** Resolves once it has a session and a znode on each server. */
  async ready(): Promise<void> {
    await this.program.waitFor(/ready/);
  }

  async start(): Promise<void> {
    await this.program.ask("start", /started/);
  }

  /** Requests that are still open get up to `graceMs` for their answers. */
  async stop(graceMs = 30_000): Promise<Service> {
    return JSON.parse((await this.program.ask(`${graceMs}`, /^\{"answered".*\}$/m))[0]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.program[Symbol.asyncDispose]();
  }
}
