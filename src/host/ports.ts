import type { Socket } from "node:net";
import type { ClientPeer } from "../auth/authority.ts";
import type { Config } from "../config/config.ts";
import type { Link, LinkHandler, Log, PeerPort } from "../contracts/host.ts";
import type { Address, Member } from "../contracts/membership.ts";
import { formatAddress } from "../contracts/membership-text.ts";
import type { Meter } from "../contracts/meter.ts";
import type { Guard } from "./guard.ts";
import { Listener } from "./listener.ts";
import { sparingly } from "./log.ts";
import { SocketLink } from "./socket-link.ts";
import type { Sockets } from "./sockets.ts";
import { type AdmittedClient, type AdmittedPeer, remoteAddressOf, type Security } from "./transport.ts";

type PortKind = PeerPort | "client" | "secure";

const PURPOSES = { client: "clients", secure: "TLS clients", quorum: "followers", election: "elections" };

export interface PortsContext {
  readonly config: Config;
  readonly log: Log;
  readonly guard: Guard;
  readonly sockets: Sockets;
  readonly security: Security;
  readonly meter: Meter;
  readonly core: {
    acceptClient(link: Link, peer: ClientPeer): LinkHandler;
    acceptPeer(port: PeerPort, link: Link): LinkHandler;
  };
}

/** The ports that a server listens on, and the way of a connection from there to the core. */
export class Ports {
  private readonly listeners = new Map<string, { kind: PortKind; address: Address; listener: Listener }>();
  private readonly warn: (message: string) => void;
  private closed = false;

  constructor(private readonly context: PortsContext) {
    this.warn = sparingly(context.log);
  }

  /** Where clients connect: the plain port, if there is one. */
  get clientAddress(): Address | undefined {
    const all = [...this.listeners.values()];
    const found = all.find(({ kind }) => kind === "client") ?? all.find(({ kind }) => kind === "secure");
    return found && { host: found.address.host, port: found.listener.port };
  }

  /** Listens where `self` says, and nowhere else. At the start a port that cannot be had is an error. */
  async listenAs(self: Member, atStart: boolean, only?: PortKind): Promise<void> {
    if (this.closed) return;
    const { log, config } = this.context;
    const ports = this.portsOf(self).filter(({ kind }) => kind === (only ?? kind));
    const wanted = new Map(ports.map((port) => [`${port.kind} ${formatAddress(port.address)}`, port]));
    for (const [key, { listener }] of this.listeners) {
      if (wanted.has(key)) continue;
      listener.close();
      this.listeners.delete(key);
    }
    const opening = [...wanted].map(([key, { kind, address }]) => {
      if (this.listeners.has(key)) return undefined;
      const accept = (socket: Socket) => this.accept(kind, socket);
      const listener = new Listener({
        address,
        purpose: PURPOSES[kind],
        backlog: config.listenBacklog,
        ipv4Only: config.ipv4Only,
        log,
        accept,
      });
      this.listeners.set(key, { kind, address, listener });
      // Several addresses are there so that one network may be down.
      const hasSpare = (kind === "quorum" || kind === "election") && self.addresses.length > 1;
      return listener.open(atStart && !hasSpare);
    });
    await Promise.all(opening);
  }

  /** Takes all the ports, or none while another process has one. It tries the clients' first, as a starting ZooKeeper does. */
  async takeIfFree(self: Member): Promise<"taken" | "in use" | "partly in use"> {
    let outcome: "in use" | "partly in use" = "in use";
    try {
      await this.listenAs(self, true, this.portsOf(self)[0].kind);
      outcome = "partly in use";
      if ([...this.listeners.values()].some(({ listener }) => listener.isBound)) {
        await this.listenAs(self, true);
        return "taken";
      }
    } catch (error) {
      const { cause, message } = error as Error;
      if ((cause as NodeJS.ErrnoException | undefined)?.code !== "EADDRINUSE") throw error;
      if (outcome === "partly in use") this.warn(`${message}, so ZooKeeper may still be running`);
    }
    for (const { listener } of this.listeners.values()) listener.close();
    this.listeners.clear();
    return outcome;
  }

  close(): void {
    this.closed = true;
    for (const { listener } of this.listeners.values()) listener.close();
  }

  private portsOf(self: Member): { kind: PortKind; address: Address }[] {
    const { client, security, quorumListenOnAllIPs } = this.context.config;
    const ports: [PortKind, Address | undefined][] = [
      ["client", self.client ?? client],
      ["secure", security.secureClient],
    ];
    for (const address of self.addresses) {
      const host = quorumListenOnAllIPs ? "0.0.0.0" : address.host;
      ports.push(["quorum", { host, port: address.quorumPort }], ["election", { host, port: address.electionPort }]);
    }
    return ports.flatMap(([kind, address]) => (address ? { kind, address } : []));
  }

  private async accept(kind: PortKind, socket: Socket): Promise<void> {
    const { sockets, security, core } = this.context;
    const isClient = kind === "client" || kind === "secure";
    const from = remoteAddressOf(socket);
    try {
      if (!sockets.hasRoomFor(isClient ? "client" : "peer")) {
        throw new Error(`the process is near its limit of ${sockets.fileLimit} open files. Raise it with ulimit -n.`);
      }
      sockets.add(socket);
      if (isClient) {
        const admitted = await this.admitClient(socket, kind === "secure");
        this.handOver(admitted, (link) => core.acceptClient(link, admitted.peer));
      } else {
        this.handOver(await security.acceptPeer(socket, kind), (link) => core.acceptPeer(kind, link));
      }
    } catch (error) {
      socket.destroy();
      this.warn(`Refused ${from} on the port for ${PURPOSES[kind]}: ${(error as Error).message}`);
    }
  }

  private async admitClient(socket: Socket, requiresTls: boolean): Promise<AdmittedClient> {
    const { meter, security } = this.context;
    meter.count("outstanding_tls_handshake");
    try {
      const admitted = await security.acceptClient(socket, requiresTls);
      const isLocal = admitted.peer.address === "::1" || admitted.peer.address.startsWith("127.");
      if (!admitted.peer.secure) meter.count(isLocal ? "non_mtls_local_conn_count" : "non_mtls_remote_conn_count");
      return admitted;
    } catch (error) {
      meter.count("unsuccessful_handshake");
      throw error;
    } finally {
      meter.count("outstanding_tls_handshake", -1);
    }
  }

  private handOver(admitted: AdmittedPeer, accept: (link: Link) => LinkHandler): void {
    const { guard, sockets } = this.context;
    // A socket that was reset before it was accepted has no address.
    if (this.closed || admitted.socket.destroyed || !admitted.socket.remoteAddress)
      return void admitted.socket.destroy();
    const link = new SocketLink(guard, sockets.discarder);
    link.attach(admitted);
    guard.run(() => link.reportTo(accept(link)));
  }
}
