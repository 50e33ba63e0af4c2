import dns from "node:dns/promises";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Address } from "../contracts/membership.ts";
import { formatAddress } from "../contracts/membership-text.ts";
import { PASSWORD_BYTES } from "../protocol/codes.ts";
import { Writer } from "../protocol/jute.ts";
import { onAbort } from "./abort.ts";
import { Connection } from "./connection.ts";
import type { Diagnostics } from "./diagnostics.ts";
import { AuthFailedError, AuthRequiredError, messageOf, ZooKeeperError } from "./errors.ts";
import type { Credentials, SessionTicket, Settings } from "./options.ts";
import * as requests from "./requests.ts";

const FIRST_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 1000;
/** A connection that lasts this long starts the back-off afresh. */
const STABLE_MS = 1000;
/** A read-only ZooKeeper without local sessions answers the handshake with a bare reply header. */
const REFUSAL_BYTES = 16;

export interface Hello {
  readonly ticket: SessionTicket | undefined;
  readonly lastZxid: bigint;
  readonly acceptReadOnly: boolean;
}

/** A connection that is logged in, and the session that the server granted on it. */
export interface Grant {
  readonly connection: Connection;
  readonly ticket: SessionTicket;
  readonly timeout: number;
  readonly readOnly: boolean;
}

function shuffled<T>(items: readonly T[]): T[] {
  const keyed = items.map((item) => ({ item, key: Math.random() }));
  return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
}

/** Finds a server that will have the session, and logs in there. */
export class Dialer {
  readonly logins: Credentials[];
  servers: Address[] = [];
  private readonly failures = new Map<string, string>();
  private attempts = 0;
  private rounds = 0;
  private grantedAt = -Infinity;
  private timeout: number;

  constructor(
    servers: readonly Address[],
    private readonly settings: Settings,
    private readonly diagnostics: Pick<Diagnostics, "attemptFailed">,
  ) {
    this.setServers(servers);
    this.logins = [...(settings.auth ?? [])];
    this.timeout = Math.min(settings.sessionTimeout, settings.connectTimeout);
  }

  setServers(servers: readonly Address[]): void {
    this.servers = shuffled(servers);
  }

  /** Each server, and why it last failed. */
  describeFailures(): string {
    const lines = this.servers.map(formatAddress).map((name) => `${name} (${this.failures.get(name) ?? "not tried"})`);
    return lines.sort().join(", ");
  }

  /** Tries the servers in turn until one answers or the signal aborts. A refused login ends only the first search. */
  async find(hello: Hello, signal: AbortSignal): Promise<Grant | "expired"> {
    if (performance.now() - this.grantedAt > STABLE_MS) this.attempts = this.rounds = 0;
    for (;;) {
      if (++this.attempts > this.servers.length) await this.backOff(signal);
      signal.throwIfAborted();
      const server = this.servers[0];
      this.servers = [...this.servers.slice(1), server];
      const found = await this.tryServer(server, hello, signal);
      if (!found) continue;
      this.failures.delete(formatAddress(server));
      if (found !== "expired") this.timeout = found.timeout;
      this.grantedAt = performance.now();
      return found;
    }
  }

  private async backOff(signal: AbortSignal): Promise<void> {
    this.attempts = 1;
    const longest = Math.min(FIRST_BACKOFF_MS * 1.5 ** this.rounds++, MAX_BACKOFF_MS, this.timeout / 10);
    await sleep(longest * (0.5 + Math.random() / 2), undefined, { signal });
  }

  /** One silent server must not use up the session's time, yet a slow one gets longer with each round. */
  private get patience(): number {
    return Math.min(this.timeout, (this.timeout / Math.max(3, this.servers.length)) * (1 + this.rounds / 2));
  }

  private async tryServer(server: Address, hello: Hello, signal: AbortSignal): Promise<Grant | "expired" | undefined> {
    const name = formatAddress(server);
    const fail = (error: unknown): undefined => {
      signal.throwIfAborted();
      const isRefusal = error instanceof AuthFailedError || error instanceof AuthRequiredError;
      const reason = messageOf(error);
      this.diagnostics.attemptFailed(name, reason, reason === this.failures.get(name));
      if (isRefusal && this.grantedAt === -Infinity) throw error;
      this.failures.set(name, reason);
      return undefined;
    };
    if (!this.failures.has(name)) this.failures.set(name, "no answer yet");
    const addresses = await this.inTime(dns.lookup(server.host, { all: true }), signal).catch(fail);
    for (const { address } of shuffled(addresses ?? [])) {
      let connection: Connection | undefined;
      try {
        connection = new Connection(await this.openSocket(server, address), server);
        return await this.inTime(this.handshake(connection, hello), signal);
      } catch (error) {
        connection?.close(messageOf(error));
        fail(error);
      }
    }
    return undefined;
  }

  private inTime<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      const giveUp = (reason: unknown): void => {
        clearTimeout(timer);
        stopListening();
        reject(reason);
      };
      const ms = Math.ceil(this.patience);
      const timer = setTimeout(() => giveUp(new Error(`no answer in ${ms} ms`)), ms);
      const stopListening = onAbort(signal, () => giveUp(signal.reason));
      if (signal.aborted) giveUp(signal.reason);
      work.then(resolve, reject).finally(() => giveUp(undefined));
    });
  }

  private async openSocket({ host, port }: Address, address: string): Promise<net.Socket> {
    const { tls } = this.settings;
    if (!tls) return net.connect({ host: address, port });
    const { connect } = await import("node:tls");
    const { checkServerIdentity } = await import("../auth/host-names.ts");
    const servername = net.isIP(host) ? undefined : host;
    return connect({ servername, checkServerIdentity, ...(tls === true ? {} : tls), host: address, port });
  }

  private async handshake(connection: Connection, hello: Hello): Promise<Grant | "expired"> {
    const request = new Writer();
    const start = request.beginSized();
    request.int(0).long(hello.lastZxid).int(this.settings.sessionTimeout);
    request.long(BigInt.asIntN(64, hello.ticket?.id ?? 0n));
    request.buffer(hello.ticket?.password ?? Buffer.alloc(PASSWORD_BYTES)).bool(hello.acceptReadOnly);
    if (this.settings.isOperatorTool) request.bool(true);
    const reply = await connection.greet(request.endSized(start).written());

    if (reply.remaining <= REFUSAL_BYTES) throw new Error("the server refused to open a session");
    reply.int();
    const timeout = reply.int();
    const ticket = { id: reply.long(), password: requests.readValue(reply) };
    const readOnly = reply.remaining > 0 && reply.bool();
    if (timeout <= 0 || (hello.ticket && !readOnly && ticket.id !== BigInt.asIntN(64, hello.ticket.id))) {
      if (!hello.ticket) throw new Error("the server granted no session");
      connection.close("the session has expired");
      return "expired";
    }
    if (readOnly && hello.ticket) throw new Error("the server is read-only, and cannot vouch for the session");
    await this.logIn(connection);
    connection.extensions = await connection.ask(requests.discovery);
    connection.keepAlive(timeout);
    return { connection, ticket, timeout, readOnly };
  }

  private async logIn(connection: Connection): Promise<void> {
    const { sasl } = this.settings;
    if (sasl) {
      const { logIn } = await import("../auth/sasl-client.ts");
      await logIn(sasl, connection.server.host, (token) => connection.ask(requests.sasl(token))).catch((cause) => {
        throw cause instanceof ZooKeeperError ? cause : new AuthFailedError({ cause }, messageOf(cause));
      });
    }
    await Promise.all(this.logins.map((login) => connection.ask(requests.addAuth(login))));
  }
}
