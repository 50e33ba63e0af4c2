/** What zkServer.sh needs to know of the server that a zoo.cfg describes. */
import { printable } from "../../base/printable.ts";
import { askSrvr } from "../../client/srvr.ts";
import { loadConfig } from "../../config/config.ts";
import { fileEntries } from "../../config/entries.ts";
import { path } from "../../config/kinds.ts";
import { Settings } from "../../config/settings.ts";
import { isWildcard } from "../../contracts/membership-text.ts";
import { holderOf } from "../../host/folder-lock.ts";
import { clientProperties, tlsOptions } from "./java-client.ts";

/**
 * Prints dataDir, dataLogDir and the process that has locked them, on a line each. It reads no other setting, so that
 * a mistake in the file does not keep anyone from stopping the server.
 */
export async function locate(file: string): Promise<void> {
  const { dataDir, dataLogDir } = new Settings(fileEntries(file)).read({ dataDir: path(), dataLogDir: path() });
  if (dataDir === undefined) throw new Error(`${file} sets no dataDir, the folder for this server's data`);
  console.log([dataDir, dataLogDir ?? dataDir, (await holderOf(dataDir)) ?? ""].join("\n"));
}

/** Scripts match these lines, so they are ZooKeeper's. The cause of a failure goes to standard error. */
export async function printMode(file: string): Promise<void> {
  const { client, security } = loadConfig({ file, env: process.env });
  const address = client ?? security.secureClient;
  if (!address) throw new Error(`${file} sets no client port`);
  const { port } = address;
  const host = isWildcard(address.host) ? "localhost" : address.host;
  console.log(`Client port found: ${port}. Client address: ${printable(host)}. Client SSL: ${!client}.`);
  const { role, zxid, problem } = await askSrvr(
    { host, port },
    client ? undefined : await tlsOptions(clientProperties()),
  );
  if (zxid !== undefined) return console.log(printable(`Mode: ${role}`));
  console.error(printable(problem ?? role));
  if (!client) console.error("The stores for TLS come from the -Dzookeeper.ssl.* options in CLIENT_JVMFLAGS.");
  console.log("Error contacting service. It is probably not running.");
  process.exitCode = 1;
}
