import type { Socket } from "node:net";
import type { AdminContext } from "../admin/http/command.ts";
import type { Endpoint } from "../admin/http/endpoint.ts";
import type { Address } from "../contracts/membership.ts";
import { Listener } from "../host/listener.ts";
import { sparingly } from "../host/log.ts";
import type { ClientGate } from "../host/security/clients.ts";
import { openAdminGate } from "../host/security/index.ts";
import type { Sockets } from "../host/sockets.ts";
import { remoteAddressOf } from "../host/transport.ts";

const BACKLOG = 511;
const CONNECTIONS_PER_ADDRESS = 64;

/** The admin and metrics ports. HTTP is loaded at the first connection, so a port that nobody uses costs a socket. */
export class HttpPorts {
  private readonly closers: (() => unknown)[] = [];
  private readonly connections = new Map<string, Set<Socket>>();
  private readonly warn: (message: string) => void;

  constructor(
    private readonly context: AdminContext,
    private readonly sockets: Sockets,
  ) {
    this.warn = sparingly(context.log);
  }

  async open(): Promise<void> {
    const { address, metricsAddress } = this.context.monitor.config.admin;
    if (address) await this.listen(address, "admin requests", true, await this.openGate());
    if (metricsAddress) await this.listen(metricsAddress, "metrics", false);
  }

  async close(): Promise<void> {
    for (const sockets of this.connections.values()) for (const socket of sockets) socket.destroy();
    await Promise.all(this.closers.map((close) => close()));
  }

  private async openGate(): Promise<ClientGate | undefined> {
    const { log, monitor } = this.context;
    const gate = await openAdminGate(monitor.config, log);
    this.closers.push(() => gate?.close());
    return gate;
  }

  /** A port that is taken is tried again, and stops nothing: by default all servers on a machine ask for the same. */
  private listen(address: Address, purpose: string, hasCommands: boolean, gate?: ClientGate): Promise<void> {
    const { log, monitor } = this.context;
    let endpoint: Endpoint | undefined;
    const accept = async (plain: Socket): Promise<void> => {
      const from = remoteAddressOf(plain);
      try {
        this.admit(plain, from);
        const { Endpoint } = await import("../admin/http/endpoint.ts");
        const secured = await gate?.accept(plain, monitor.config.admin.forceHttps);
        if (plain.destroyed) return;
        if (secured && !secured.peer.secure) monitor.recorder.count("insecure_admin_count");
        endpoint ??= new Endpoint(this.context, hasCommands);
        endpoint.accept(secured?.socket ?? plain, secured?.peer ?? { address: from });
      } catch (error) {
        plain.destroy();
        this.warn(`Refused ${from} on the port for ${purpose}: ${(error as Error).message}`);
      }
    };
    const listener = new Listener({
      address,
      purpose,
      backlog: BACKLOG,
      ipv4Only: monitor.config.ipv4Only,
      log,
      accept,
    });
    this.closers.push(
      () => listener.close(),
      () => endpoint?.close(),
    );
    return listener.open(false);
  }

  private admit(socket: Socket, from: string): void {
    const open = this.connections.get(from) ?? new Set();
    if (open.size >= CONNECTIONS_PER_ADDRESS) throw new Error(`it has ${open.size} connections already`);
    if (!this.sockets.hasRoomFor("client")) throw new Error("the process is near its limit of open files");
    this.sockets.add(socket);
    this.connections.set(from, open.add(socket));
    socket.once("close", () => {
      open.delete(socket);
      if (open.size === 0) this.connections.delete(from);
    });
  }
}
