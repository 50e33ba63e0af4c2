import type { Host } from "../contracts/host.ts";
import type { PortsContext } from "../host/ports.ts";

/** The part of the core that takes new connections. */
export type Acceptor = PortsContext["core"];

/** Stands between a server's core and Node, so that `zabra/testing` can inject faults. */
export interface Interceptor {
  wrapHost(host: Host): Host;
  wrapAcceptor(core: Acceptor): Acceptor;
}
