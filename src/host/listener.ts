import { once } from "node:events";
import { type AddressInfo, createServer, isIP, type Server, type Socket } from "node:net";
import type { Log } from "../contracts/host.ts";
import type { Address } from "../contracts/membership.ts";
import { formatAddress, isWildcard } from "../contracts/membership-text.ts";
import { sparingly } from "./log.ts";
import { resolve } from "./resolve.ts";

const RECHECK_MS = 1000;
/** A name that is bound is looked up again at every fifth check. */
const CHECKS_PER_LOOKUP = 5;
/** A paused socket reads on until it holds this much. From Node 22 on, the default is four times as large. */
export const READ_AHEAD_BYTES = 16 * 1024;

export interface ListenerOptions {
  readonly address: Address;
  /** For messages: "clients", say. */
  readonly purpose: string;
  readonly backlog: number;
  readonly ipv4Only?: boolean;
  readonly log: Log;
  readonly accept: (socket: Socket) => void;
}

/** One port. It keeps trying until it is bound, and follows its name to a new address. */
export class Listener {
  port: number;
  private bound?: { readonly server: Server; readonly ip?: string };
  private timer?: NodeJS.Timeout;
  private closed = false;
  private lastProblem = "";

  constructor(private readonly options: ListenerOptions) {
    this.port = options.address.port;
  }

  get isBound(): boolean {
    return this.bound !== undefined;
  }

  /** Makes the first attempt. With `mustSucceed` it rejects, unless a name may yet come to point at this machine. */
  async open(mustSucceed: boolean): Promise<void> {
    try {
      await this.bind();
    } catch (cause) {
      const { code, syscall } = cause as NodeJS.ErrnoException;
      const mayPass = !isIP(this.options.address.host) && (syscall !== "listen" || code === "EADDRNOTAVAIL");
      if (mustSucceed && !mayPass) throw new Error(this.describe(cause), { cause });
      const problem = this.describe(cause);
      if (problem !== this.lastProblem && !this.bound && !this.closed) this.options.log.warn(`${problem}. Retrying.`);
      this.lastProblem = problem;
    }
    if (this.closed || (this.bound && isIP(this.options.address.host))) return;
    this.timer = setTimeout(() => this.open(false), this.bound ? CHECKS_PER_LOOKUP * RECHECK_MS : RECHECK_MS);
  }

  /** Connections that were accepted stay open. */
  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    this.bound?.server.close();
  }

  private async bind(): Promise<void> {
    const { address, backlog, accept, log, purpose } = this.options;
    const ips = await this.candidates();
    if (this.closed || ips.some((ip) => this.bound && ip === this.bound.ip)) return;

    const server = createServer({ allowHalfOpen: true, noDelay: true, highWaterMark: READ_AHEAD_BYTES }, accept);
    const ip = await listenOnFirst(server, ips, this.port, backlog);
    if (this.closed) return void server.close();
    const warn = sparingly(log);
    server.on("error", (error) => warn(`Cannot accept ${purpose}: ${error.message}`));
    this.bound?.server.close();
    this.bound = { server, ip };
    const { port, family } = server.address() as AddressInfo;
    this.port = port;
    const families = ip === undefined && family === "IPv6" ? " (IPv4 and IPv6)" : "";
    log.info(`Listening for ${purpose} on ${formatAddress({ host: ip ?? address.host, port })}${families}`);
  }

  /** With no host Node takes IPv4 and IPv6, as Java does for 0.0.0.0. */
  private async candidates(): Promise<(string | undefined)[]> {
    const { address, ipv4Only } = this.options;
    if (isWildcard(address.host)) return [ipv4Only ? "0.0.0.0" : undefined];
    const ips = (await resolve(address.host)).filter((ip) => !ipv4Only || isIP(ip) === 4);
    if (ips.length === 0) throw new Error("it has no IPv4 address, and java.net.preferIPv4Stack is on");
    return ips;
  }

  private describe(error: unknown): string {
    const { code = "", message } = error as NodeJS.ErrnoException;
    const reasons: Record<string, string> = {
      EADDRINUSE: "the port is in use",
      EADDRNOTAVAIL: "that is not an address of this machine (behind NAT, write 0.0.0.0 in this server's own file)",
      ENOTFOUND: "the name does not resolve",
    };
    const { purpose, address } = this.options;
    return `Cannot listen for ${purpose} on ${formatAddress(address)}: ${reasons[code] ?? message}`;
  }
}

/** Returns the first of the addresses that this machine has. */
async function listenOnFirst(server: Server, ips: readonly (string | undefined)[], port: number, backlog: number) {
  for (const [index, host] of ips.entries()) {
    try {
      await once(server.listen({ host, port, backlog, exclusive: true }), "listening");
      return host;
    } catch (error) {
      if (index === ips.length - 1 || (error as NodeJS.ErrnoException).code !== "EADDRNOTAVAIL") throw error;
    }
  }
}
