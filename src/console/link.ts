import { type Client, ConnectionLossError, type Identity } from "../client/index.ts";
import { Refusal } from "./guards.ts";
import type { Pulse } from "./messages.ts";

const IDLE_MS = 90_000;
const RETRY_MS = 1000;
const PROBE_EVERY_MS = 1000;
const SILENT_AFTER_MS = 3000;

/** The console's session. It is opened when a page needs it, and closed once no page has for a while. */
export class Link {
  client?: Client;
  private opening?: Promise<void>;
  private failure?: string;
  private identities?: Identity[];
  private retryAt = 0;
  private probe = { sentAt: -Infinity, isAnswered: true };
  private callsRunning = 0;
  private idleTimer?: NodeJS.Timeout;

  constructor(
    private readonly connect: () => Promise<Client>,
    private readonly onOpen: (zk: Client) => void,
  ) {}

  status(): Pick<Pulse, "connectedTo" | "problem" | "identities"> {
    this.keepOpen();
    this.sendProbe();
    const problem = this.problem();
    return { connectedTo: problem ? undefined : this.client?.server, problem, identities: this.identities };
  }

  /** Refuses at once without a working connection, so that no write lands long after its user gave up. */
  async use<Result>(work: (zk: Client) => Promise<Result>): Promise<Result> {
    this.keepOpen();
    await this.opening;
    const problem = this.problem();
    if (problem || !this.client) throw new Refusal(503, problem ?? "No server is connected just now.");
    this.callsRunning++;
    return work(this.client).finally(() => this.callsRunning--);
  }

  async close(): Promise<void> {
    clearTimeout(this.idleTimer);
    await this.opening;
    const { client } = this;
    this.client = undefined;
    await client?.close();
  }

  private problem(): string | undefined {
    if (!this.client) return this.failure;
    if (this.client.state !== "connected") return "The connection was lost. The console is looking for a server.";
    const isSilent = !this.probe.isAnswered && performance.now() - this.probe.sentAt > SILENT_AFTER_MS;
    return isSilent ? `The server at ${this.client.server} does not answer.` : undefined;
  }

  /** The client gives a silent server two thirds of the session timeout, and the page must know sooner. */
  private sendProbe(): void {
    const isDue = this.probe.isAnswered && performance.now() - this.probe.sentAt > PROBE_EVERY_MS;
    if (!isDue || this.client?.state !== "connected") return;
    const probe = { sentAt: performance.now(), isAnswered: false };
    const settle = (): void => {
      probe.isAnswered = true;
    };
    this.probe = probe;
    this.client.exists("/").then(settle, settle);
  }

  private keepOpen(): void {
    clearTimeout(this.idleTimer);
    this.idleTimer = setTimeout(() => (this.callsRunning > 0 ? this.keepOpen() : this.close()), IDLE_MS).unref();
    if (this.client?.state === "closed" || this.client?.state === "expired") this.client = undefined;
    if (this.client || this.opening || performance.now() < this.retryAt) return;
    this.opening = this.open().finally(() => {
      this.opening = undefined;
    });
  }

  private async open(): Promise<void> {
    try {
      this.client = await this.connect();
      this.failure = undefined;
      void this.askIdentities(this.client);
      this.onOpen(this.client);
    } catch (error) {
      this.failure = (error as Error).message;
      this.retryAt = performance.now() + RETRY_MS;
    }
  }

  /** ZooKeeper before 3.7 hangs up on `whoAmI`, so it is repeated only once. */
  private async askIdentities(zk: Client): Promise<void> {
    this.identities = await zk
      .whoAmI()
      .catch((error) => (error instanceof ConnectionLossError ? zk.whoAmI() : undefined))
      .catch(() => undefined);
  }
}
