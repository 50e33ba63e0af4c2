/** Sets up what the configuration asks for, and loads nothing else. */

import { Authority, type AuthProvider } from "../../auth/authority.ts";
import type { Config } from "../../config/config.ts";
import type { Log } from "../../contracts/host.ts";
import type { Guard } from "../guard.ts";
import { sparingly } from "../log.ts";
import { remoteAddressOf, type Security } from "../transport.ts";
import { auditor } from "./audit.ts";
import { AuditFile } from "./audit-file.ts";
import type { ClientGate } from "./clients.ts";
import type { PeerGate } from "./peers.ts";

/** The options of `startServer` that concern security. */
export interface SecurityOptions {
  /** ACL schemes of your own, beside those that `authProvider.N` names. */
  readonly authProviders?: readonly AuthProvider[];
}

export async function openSecurity(
  config: Config,
  log: Log,
  { authProviders = [] }: SecurityOptions,
  guard?: Guard,
): Promise<Security> {
  const { security } = config;
  const { schemes, providerModules, requiredSchemes, secureClient, clientPortUnification } = security;
  const takesTlsClients = secureClient !== undefined || clientPortUnification;
  const hasLogins = [schemes, providerModules, requiredSchemes, authProviders].some(({ length }) => length > 0);
  const logins = hasLogins || takesTlsClients || security.sasl.jaasFile ? await import("./logins.ts") : undefined;
  const jaas = logins?.openJaas(security.sasl, log);
  const { providers, sasl } = (await logins?.openLogins(security, jaas, authProviders, log)) ?? {};

  const { auditBytes } = config.replica.limits;
  const auditFile = auditBytes && config.auditFile ? new AuditFile(config.auditFile, auditBytes, log) : undefined;
  let clients: ClientGate | undefined;
  let peers: PeerGate | undefined;
  const close = async (): Promise<void> => {
    clients?.close();
    peers?.close();
    await auditFile?.close();
  };
  try {
    if (takesTlsClients) clients = await (await import("./clients.ts")).ClientGate.open(config, log);
    if (security.sslQuorum || security.portUnification || security.peerSasl) {
      peers = await (await import("./peers.ts")).PeerGate.open(config, jaas, log);
    }
  } catch (error) {
    await close();
    throw error;
  }

  const resume = guard && ((task: () => void) => guard.run(task));
  const authority = new Authority({ ...security, providers, sasl, warn: sparingly(log), resume });
  for (const { scheme } of security.operators.filter((operator) => !authority.isValid(operator))) {
    log.warn(`A zabra.operator line grants nothing: no provider has the scheme "${scheme}", or its id is malformed`);
  }
  const audit = auditor(authority, log, auditFile);
  return {
    authority,
    audit: config.audit ? audit : undefined,
    auditAct: audit,
    acceptClient: async (socket, onSecurePort) =>
      clients && (onSecurePort || clientPortUnification)
        ? clients.accept(socket, onSecurePort)
        : { socket, peer: { address: remoteAddressOf(socket) } },
    acceptPeer: async (socket) => peers?.accept(socket) ?? { socket },
    dialPeer: async (socket, _member, host) => peers?.dial(socket, host) ?? { socket },
    dialZooKeeper: async (socket, _member, host) => peers?.dial(socket, host, "zookeeper") ?? { socket },
    membershipChanged({ members }) {
      if (peers) peers.members = members;
    },
    close,
  };
}

/** Undefined where the admin port takes no HTTPS. */
export async function openAdminGate(config: Config, log: Log): Promise<ClientGate | undefined> {
  const { address, forceHttps, portUnification } = config.admin;
  if (!address || !(forceHttps || portUnification)) return undefined;
  return (await import("./admin.ts")).AdminGate.open(config, log);
}
