/** The Java properties that set up ZooKeeper's own client, as options for ours. */
import type { ConnectionOptions } from "node:tls";
import type { SaslOptions } from "../../auth/sasl-client.ts";
import type { StoreFile } from "../../auth/stores.ts";
import type { ConnectOptions } from "../../client/index.ts";
import { defineEntry, fileEntries } from "../../config/entries.ts";

type Properties = ReadonlyMap<string, string>;

/** The file is that of `-client-configuration`, and overrules the variables. */
export function clientProperties(file?: string): Properties {
  const flags = `${process.env.CLIENT_JVMFLAGS ?? ""} ${process.env.JVMFLAGS ?? ""}`.split(/\s+/);
  const defines = flags.filter((flag) => flag.startsWith("-D")).map((flag) => defineEntry(flag.slice(2)));
  return new Map([...defines, ...(file === undefined ? [] : fileEntries(file))].map(({ key, value }) => [key, value]));
}

export async function connectOptions(properties: Properties): Promise<ConnectOptions> {
  const maxBuffer = properties.get("jute.maxbuffer");
  return {
    tls: has(properties, "zookeeper.client.secure", "true") ? await tlsOptions(properties) : undefined,
    sasl: await saslOptions(properties),
    maxRequestBytes: maxBuffer === undefined ? undefined : Number(maxBuffer),
  };
}

export async function tlsOptions(properties: Properties): Promise<ConnectionOptions> {
  const store = (name: string): StoreFile | undefined => {
    const [location, password, passwordPath] = ["location", "password", "passwordPath"].map((part) =>
      properties.get(`zookeeper.ssl.${name}.${part}`),
    );
    return location ? { location, password, passwordPath } : undefined;
  };
  const { readStores } = await import("../../auth/stores.ts");
  const stores = { keyStore: store("keyStore"), trustStore: store("trustStore") };
  return readStores(stores, { checksHost: !has(properties, "zookeeper.ssl.hostnameVerification", "false") });
}

async function saslOptions(properties: Properties): Promise<SaslOptions | undefined> {
  const path = properties.get("java.security.auth.login.config");
  if (!path || has(properties, "zookeeper.sasl.client", "false")) return undefined;
  const [{ JaasFile }, { saslFromJaas }] = await Promise.all([
    import("../../auth/jaas.ts"),
    import("../../auth/sasl-client.ts"),
  ]);
  const jaas = new JaasFile(path, (name) => properties.get(name));
  const section = properties.get("zookeeper.sasl.clientconfig");
  // JVMFLAGS often names the server's file, which need not have a section for clients.
  if (section === undefined && !jaas.has("Client")) return undefined;
  const options = saslFromJaas(jaas, section);
  if (options.mechanism !== "GSSAPI") return options;
  const service = properties.get("zookeeper.sasl.client.username");
  const serverPrincipal = properties.get("zookeeper.server.principal") ?? (service && `${service}/_HOST`);
  return { ...options, serverPrincipal };
}

function has(properties: Properties, key: string, value: string): boolean {
  return properties.get(key)?.toLowerCase() === value;
}
