import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Link, LinkHandler, Network, PeerPort } from "../contracts/host.ts";
import type { Member } from "../contracts/membership.ts";
import type { Guard } from "./guard.ts";
import { resolve } from "./resolve.ts";
import { SocketLink } from "./socket-link.ts";
import type { Sockets } from "./sockets.ts";
import type { Security } from "./transport.ts";

export class PeerDialer implements Network {
  private readonly attempts = new Set<Attempt>();

  /** `timeout` covers the lookup, the connection and the handshakes. */
  constructor(
    private readonly guard: Guard,
    private readonly sockets: Sockets,
    private readonly security: Pick<Security, "dialPeer">,
    private readonly timeout: number,
  ) {}

  dial(member: Member, port: PeerPort, handler: LinkHandler): Link {
    const attempt = new Attempt(this.sockets, this.attempts);
    const link = new SocketLink(this.guard, this.sockets.discarder, () => attempt.finish());
    link.reportTo(handler);
    attempt.timer = setTimeout(() => link.fail(`no answer within ${this.timeout} ms`), this.timeout);
    attempt
      .connect(member, port)
      .then(async ({ socket, host }) => {
        const admitted = await this.security.dialPeer(socket, member, host, port);
        if (attempt.finish(socket)) link.attach(admitted);
      })
      .catch((error) => link.fail(reasonOf(error)));
    return link;
  }

  close(): void {
    for (const attempt of this.attempts) attempt.finish();
  }
}

function reasonOf(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(reasonOf).join(", ") || "no address" : error.message;
}

/** Tries all of a member's addresses at once, so that one that is silent delays nothing. */
class Attempt {
  timer?: NodeJS.Timeout;
  private readonly contenders = new Set<Socket>();
  private decided = false;

  constructor(
    private readonly sockets: Sockets,
    private readonly underWay: Set<Attempt>,
  ) {
    underWay.add(this);
  }

  async connect(member: Member, port: PeerPort): Promise<{ socket: Socket; host: string }> {
    const winner = await Promise.any(
      member.addresses.map(async ({ host, quorumPort, electionPort }) => {
        const ips = await resolve(host);
        const socket = await Promise.any(ips.map((ip) => this.open(ip, port === "quorum" ? quorumPort : electionPort)));
        return { socket, host };
      }),
    );
    this.decide(winner.socket);
    return winner;
  }

  /** Closes every socket but `kept`. False means that it was finished already. */
  finish(kept?: Socket): boolean {
    if (!this.underWay.delete(this)) return false;
    clearTimeout(this.timer);
    this.decide(kept);
    return true;
  }

  private decide(winner?: Socket): void {
    this.decided = true;
    for (const socket of this.contenders) if (socket !== winner) socket.destroy();
  }

  private async open(host: string, port: number): Promise<Socket> {
    if (this.decided) throw new Error("no longer needed");
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
    this.sockets.add(socket);
    this.contenders.add(socket);
    await once(socket, "connect");
    return socket;
  }
}
