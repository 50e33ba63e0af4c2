import type { Clock, Host, Link, LinkHandler, Network } from "../contracts/host.ts";
import type { Acceptor, Interceptor } from "../server/interceptor.ts";
import { ClientLink } from "./client-link.ts";
import { type Blockade, FaultyLink } from "./faulty-link.ts";
import type { SessionFaults } from "./session-faults.ts";

/** The cause with which a server stops when a test crashes it. */
export class Crash extends Error {}

/** The faults of one run of one server. They act on its clock and its links, so the server needs no knowledge of them. */
export class ServerFaults implements Interceptor {
  private paused = false;
  private clock: Clock | undefined;
  private readonly clients = new Set<ClientLink>();
  private readonly releases = new Set<() => void>();

  constructor(
    private readonly sessions: SessionFaults,
    private readonly isCutOffFrom: (serverId: number) => boolean,
  ) {}

  get isPaused(): boolean {
    return this.paused;
  }

  /** An exception in a task stops a server on the spot, with no handover and no seal on its log. */
  crash(): void {
    this.defer(() => {
      throw new Crash("a test crashed it");
    });
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    this.paused = false;
    this.releaseTraffic();
  }

  /** Delivers what was held back, on the links that are no longer blocked. */
  releaseTraffic(): void {
    for (const release of this.releases) this.defer(release);
    this.releases.clear();
  }

  connectionsOf(sessionId: bigint): ClientLink[] {
    return [...this.clients].filter((link) => link.isEstablished && link.sessionId === sessionId);
  }

  wrapHost(host: Host): Host {
    const { clock } = host;
    this.clock = clock;
    return {
      ...host,
      clock: {
        now: () => clock.now(),
        wallTime: () => clock.wallTime(),
        defer: (task) => clock.defer(task),
        every: (ms, task) => clock.every(ms, () => this.paused || task()),
      },
      network: this.wrapNetwork(host.network),
    };
  }

  wrapAcceptor(core: Acceptor): Acceptor {
    return {
      acceptPeer: (port, link) => new FaultyLink(this.blockade()).accept(link, (link) => core.acceptPeer(port, link)),
      acceptClient: (link, peer) => {
        const forget = (): void => void this.clients.delete(client);
        const client = new ClientLink(this.blockade(), this.sessions, (task) => this.defer(task), forget);
        this.clients.add(client);
        return client.accept(link, (link) => core.acceptClient(link, peer));
      },
    };
  }

  /** A partition acts at the end that dialled, which alone knows both servers. */
  private wrapNetwork(network: Network): Network {
    return {
      dial: (member, port, handler) => {
        const isCutOff = (): boolean => this.isCutOffFrom(member.id);
        if (isCutOff()) return new FaultyLink(this.blockade()).dial(handler, (relay) => this.unreachable(relay));
        return new FaultyLink(this.blockade(isCutOff)).dial(handler, (relay) => network.dial(member, port, relay));
      },
    };
  }

  private unreachable(handler: LinkHandler): Link {
    this.defer(() => handler.closed("a test has partitioned the network"));
    return { address: "", port: 0, send: () => false, pause() {}, resume() {}, end() {}, destroy() {} };
  }

  private blockade(isCutOff?: () => boolean): Blockade {
    return {
      isBlocked: () => this.paused || (isCutOff?.() ?? false),
      holding: (release) => void this.releases.add(release),
    };
  }

  private defer(task: () => void): void {
    this.clock?.defer(task);
  }
}
