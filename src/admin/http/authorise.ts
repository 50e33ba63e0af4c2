import type { ClientPeer } from "../../auth/authority.ts";
import { SUPER_USER } from "../../auth/login.ts";
import type { Config } from "../../config/config.ts";
import { isLoopback } from "../../contracts/membership-text.ts";
import { Permission } from "../../protocol/codes.ts";
import type { Acl } from "../../protocol/records.ts";
import type { Monitor } from "../monitor.ts";
import { type Clearance, Refusal } from "./command.ts";

const EVERY_PERMISSION = [Permission.read, Permission.write, Permission.create, Permission.delete, Permission.admin];

/** `header` is `scheme` or `scheme credentials`. The address is the socket's: no header can stand in for it. */
export async function authorise(monitor: Monitor, peer: ClientPeer, header: string | undefined): Promise<Clearance> {
  if (header === undefined) throw new Refusal(401, "Auth info is missing for the command");
  const { authority, config, replica } = monitor;
  const [scheme, credentials = ""] = header.split(/ (.*)/s);
  const login = authority.login(peer);
  const accepted = await new Promise<boolean>((done) =>
    login.addAuth(scheme, Buffer.from(credentials, "latin1"), done),
  );
  if (!accepted || !login.admitted) throw new Refusal(401, "Not authenticated");

  const { identities } = login;
  const grantsAll = (acl: readonly Acl[]): boolean =>
    EVERY_PERMISSION.every((permission) => authority.permits(acl, permission, identities));
  const rootAcl = replica.report().tree.rootAcl;
  const byName = rootAcl.filter((entry) => !isForEveryone(entry));
  if (identities.some(({ scheme }) => scheme === SUPER_USER.scheme)) return "everything";
  // An empty list permits everything, and so does any list under skipACL. Neither names anybody.
  if (byName.length > 0 && !config.security.skipAcl && grantsAll(byName)) return "everything";

  // Where every client must show a certificate, "anyone" means anyone who has one.
  const lacksCertificate = !config.client && config.security.clientTls.clientAuth === "need" && !peer.certificate;
  if (lacksCertificate || !grantsAll(rootAcl)) throw new Refusal(403, "Not authorized");
  if (config.admin.openSnapshots) return "everything";
  const couldBeClient = reachesClientPort(config, peer);
  return {
    // Only ADMIN shows the password hashes in an ACL.
    maySee: (acl) =>
      couldBeClient &&
      authority.permits(acl, Permission.read, identities) &&
      authority.visible(acl, identities).every((entry, index) => entry === acl[index]),
  };
}

function isForEveryone({ scheme, id }: Acl): boolean {
  return scheme === "world" || (scheme === "ip" && /\/0+$/.test(id));
}

/** By default the admin port listens on all addresses, even where the client ports are kept to this machine. */
function reachesClientPort({ client, security }: Config, peer: ClientPeer): boolean {
  const needsCertificate = security.clientTls.clientAuth === "need" && !peer.certificate;
  const ports = needsCertificate ? [client] : [client, security.secureClient];
  return ports.some((port) => port && (isLoopback(peer.address) || !isLoopback(port.host)));
}
