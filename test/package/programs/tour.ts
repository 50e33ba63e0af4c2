// Uses every entry, and the parts that are loaded late: TLS, SASL and Kerberos. It runs beside keys.pem and jaas.conf.
import { strict as assert } from "node:assert";
import { mkdtempSync, readFileSync } from "node:fs";
import { createConnection } from "node:net";
import { text } from "node:stream/consumers";
import { connect } from "zabra";
import { type Server, startServer } from "zabra/server";
import { type Ensemble, startEnsemble } from "zabra/testing";
import { clientTour } from "./client-tour.js";

export async function tour(): Promise<void> {
  const ensemble: Ensemble = await startEnsemble({ size: 3 });
  await clientTour(ensemble.connectString);
  await assert.rejects(connect(ensemble.connectString, { sasl: { mechanism: "GSSAPI" } }), /npm install koffi/);
  const [host, port] = ensemble.servers[0].connectString.split(":");
  const socket = createConnection(Number(port), host);
  socket.write("srvr");
  assert.match(await text(socket), /built on 2\d{3}/);
  await ensemble.stop();

  const settings = {
    "client.portUnification": true,
    "ssl.keyStore.location": "keys.pem",
    "ssl.trustStore.location": "keys.pem",
    "java.security.auth.login.config": "jaas.conf",
    "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
  };
  const log = { debug() {}, info() {}, warn() {}, error: console.error };
  const server: Server = await startServer({ dataDir: mkdtempSync("data-"), clientPort: 0, settings, log });
  const pem = readFileSync("keys.pem");
  const sasl = { mechanism: "DIGEST-MD5", user: "ann", password: "secret" } as const;
  await clientTour(server.connectString, { tls: { ca: pem, cert: pem, key: pem }, sasl });
  await server.stop();
}
