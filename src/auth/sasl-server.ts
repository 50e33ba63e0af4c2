import { DigestMd5Server, type DigestService } from "./digest-md5.ts";
import { SecurityError } from "./files.ts";
import type { JaasFile } from "./jaas.ts";
import { parsePrincipal } from "./principal.ts";
import type { SaslServer } from "./sasl.ts";

export interface SaslService {
  start(): SaslServer;
  /** Set where the mechanism is GSSAPI. `realm` is the service's own. */
  readonly kerberos?: { readonly realm: string; readonly defaultRealm: string };
}

/** Serves logins as a section of a JAAS file says. It throws now for what would fail every login later. */
export async function openSaslService(
  jaas: JaasFile,
  name: string,
  service: DigestService,
  superPassword?: string,
): Promise<SaslService> {
  const section = jaas.section(name);
  const lacks = (what: string): Error =>
    new SecurityError(`The section ${name} of the JAAS file ${jaas.path} has no ${what}.`);
  if (section.mechanism === "DIGEST-MD5") {
    const users = new Map(section.users);
    if (superPassword !== undefined && users.has("super")) users.set("super", superPassword);
    if (users.size === 0) throw lacks('user_<name>="<password>" option');
    return { start: () => new DigestMd5Server(service, users) };
  }
  if (!section.principal) throw lacks("principal");
  const gssapi = await import("./gssapi.ts");
  const defaultRealm = gssapi.defaultRealm();
  const start = (): SaslServer => new gssapi.GssapiServer(section);
  await new gssapi.GssapiServer(section).readKeytab();
  return { start, kerberos: { realm: parsePrincipal(section.principal)?.realm ?? defaultRealm, defaultRealm } };
}
