/** The providers and the SASL service that a configuration asks for. */
import type { AuthorityOptions } from "../../auth/authority.ts";
import { CLIENT_SERVICE } from "../../auth/digest-md5.ts";
import { readText, SecurityError } from "../../auth/files.ts";
import { JaasFile } from "../../auth/jaas.ts";
import type { SaslPolicy } from "../../auth/login.ts";
import { guardProvider, importProvider } from "../../auth/plugins.ts";
import { principalNamer } from "../../auth/principal.ts";
import type { AuthProvider } from "../../auth/provider.ts";
import { openSaslService } from "../../auth/sasl-server.ts";
import { ensembleProvider, saslProvider } from "../../auth/schemes.ts";
import type { SaslConfig, SecurityConfig } from "../../config/security.ts";
import type { Log } from "../../contracts/host.ts";
import { sparingly } from "../log.ts";

export function openJaas({ jaasFile, jaasProperties, krb5File }: SaslConfig, log: Log): JaasFile | undefined {
  if (!jaasFile) return undefined;
  if (krb5File) {
    readText(krb5File, "Kerberos settings");
    // The library takes it from nowhere else.
    process.env.KRB5_CONFIG = krb5File;
  }
  const property = (name: string): string | undefined => jaasProperties.get(name.replace(/^zookeeper\./, ""));
  return new JaasFile(jaasFile, property, (message) => log.warn(message));
}

export async function openLogins(
  config: SecurityConfig,
  jaas: JaasFile | undefined,
  given: readonly AuthProvider[],
  log: Log,
): Promise<Pick<AuthorityOptions, "providers" | "sasl">> {
  const warn = sparingly(log);
  const providers: AuthProvider[] = [];
  if (config.schemes.includes("sasl")) providers.push(saslProvider(config.sasl.everyone));
  if (config.schemes.includes("ensemble")) providers.push(ensembleProvider(config.ensembleNames));
  if (config.schemes.includes("x509"))
    providers.push((await import("../../auth/x509.ts")).x509Provider(config.x509SuperUser));
  for (const path of config.providerModules) {
    providers.push(guardProvider(await importProvider(path), `The default export of ${path}`, warn));
  }
  for (const [index, provider] of given.entries())
    providers.push(guardProvider(provider, `authProviders[${index}]`, warn));

  const schemes = ["ip", ...(config.digestEnabled ? ["digest"] : []), ...providers.map(({ scheme }) => scheme)];
  const missing = config.requiredSchemes.find((scheme) => !schemes.includes(scheme));
  if (missing) throw new SecurityError(`Clients must log in with "${missing}", but no authProvider.N has that scheme.`);
  const namesCertificates = providers.some(({ scheme, identify }) => scheme === config.certificateScheme && identify);
  if ((config.secureClient || config.clientPortUnification) && !namesCertificates) {
    throw new SecurityError(
      `ssl.authProvider is "${config.certificateScheme}", but no provider with that scheme has identify.`,
    );
  }
  return { providers, sasl: await openSasl(config, jaas, log) };
}

async function openSasl(config: SecurityConfig, jaas: JaasFile | undefined, log: Log): Promise<SaslPolicy | undefined> {
  const { section = "Server", superPassword, naming, superUsers, allowFailed } = config.sasl;
  const isRequired = config.requiredSchemes.includes("sasl");
  if (!jaas) {
    const problem = "no JAAS file is named with -Djava.security.auth.login.config";
    if (isRequired) log.error(`Every client will be refused: they must log in with SASL, but ${problem}`);
    else if (config.schemes.includes("sasl")) log.warn(`No client can log in with SASL: ${problem}`);
    return undefined;
  }
  // A file may be there for the peers alone. Otherwise a missing section is a mistake, which reading it reports.
  const isExpected =
    isRequired || config.sasl.section !== undefined || (config.schemes.includes("sasl") && !config.peerSasl);
  if (!isExpected && !jaas.has(section)) {
    if (!config.peerSasl) log.warn(`No client can log in with SASL: ${jaas.path} has no section named ${section}`);
    return undefined;
  }
  const found = jaas.section(section);
  if (!isRequired && found.mechanism === "DIGEST-MD5" && found.users.size === 0) {
    log.warn(`No client can log in with SASL: the section ${section} of ${jaas.path} has no user_<name> option`);
    return undefined;
  }
  const service = await openSaslService(jaas, section, CLIENT_SERVICE, superPassword);
  const nameOf = principalNamer(naming, service.kerberos?.defaultRealm ?? "");
  return { start: service.start, nameOf, superUsers, allowFailed };
}
