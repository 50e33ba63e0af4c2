import { type Role, type Server, type ServerOptions, startServer } from "../server/index.ts";
import type { EnsembleServer } from "./ensemble.ts";
import { HOST } from "./free-ports.ts";
import { Crash, ServerFaults } from "./server-faults.ts";
import type { SessionFaults } from "./session-faults.ts";

/** What a server needs of its ensemble. */
interface Surroundings {
  readonly disposed: boolean;
  readonly sessions: SessionFaults;
  areCutOff(id: number, otherId: number): boolean;
  hasQuorumFor(server: LocalServer): boolean;
  until(what: string, check: () => boolean): Promise<unknown>;
}

export class LocalServer implements EnsembleServer {
  failure?: Error;
  // These three lead to passwords and clients' bytes, which `console.log` must not show.
  readonly #options: ServerOptions;
  #running?: Server;
  #faults?: ServerFaults;
  /** Starts and stops take effect in the order of the calls, awaited or not. */
  private lastStep: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly ensemble: Surroundings,
    readonly id: number,
    options: ServerOptions,
  ) {
    this.#options = options;
  }

  get connectString(): string {
    return `${HOST}:${this.#options.clientPort}`;
  }

  get role(): Role {
    return this.#running?.role ?? "stopped";
  }

  /** Unset while it is stopped. */
  get faults(): ServerFaults | undefined {
    return this.role === "stopped" ? undefined : this.#faults;
  }

  get isServing(): boolean {
    return this.#running?.serving === true && !this.faults?.isPaused;
  }

  listen(): Promise<void> {
    return this.inTurn(async () => {
      const { ensemble } = this;
      if (ensemble.disposed) throw new Error("The ensemble has been stopped");
      if (this.role !== "stopped") return this.resume();
      await this.#running?.stopped;
      this.failure = undefined;
      this.#faults = new ServerFaults(ensemble.sessions, (otherId) => ensemble.areCutOff(this.id, otherId));
      this.#running = await startServer({ ...this.#options, interceptor: this.#faults });
      void this.#running.stopped.then((cause) => {
        if (!(cause instanceof Crash)) this.failure = cause;
      });
    });
  }

  async start(): Promise<void> {
    await this.listen();
    const settled = () =>
      this.isServing || (!this.failure && (this.role === "stopped" || !this.ensemble.hasQuorumFor(this)));
    await this.ensemble.until(`server ${this.id} to serve`, settled);
  }

  stop(): Promise<void> {
    return this.inTurn(async () => {
      this.resume();
      await this.#running?.stop();
    });
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  crash(): Promise<void> {
    return this.inTurn(async () => {
      this.faults?.crash();
      await this.#running?.stopped;
    });
  }

  pause(): void {
    if (!this.faults) throw new Error(`Server ${this.id} is stopped, so it cannot be paused`);
    this.faults.pause();
  }

  resume(): void {
    this.faults?.resume();
  }

  expireSession(sessionId: bigint): boolean {
    return this.#running?.expireSession(sessionId) ?? false;
  }

  private inTurn(step: () => Promise<void>): Promise<void> {
    const done = this.lastStep.then(step);
    this.lastStep = done.catch(() => {});
    return done;
  }
}
