/**
 * A herd of clients with certificates opens sessions on one follower of three servers, as after an outage. A polite
 * client goes on working there meanwhile. Each server first takes one herd that does not count.
 *
 *     npx tsx bench/tls-herd.ts [--sessions 3000] [--only zabra|zookeeper]
 */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, createSecureContext } from "node:tls";
import { parseArgs } from "node:util";
import { certify, newKey } from "../test/support/certificates.ts";
import { Ensemble } from "../test/support/ensemble.ts";
import { freePort, HOST } from "../test/support/ports.ts";
import type { Kind } from "../test/support/server-process.ts";
import { Wire } from "../test/support/wire.ts";
import { contender, cpuSeconds, KINDS, secondsFor } from "./contenders.ts";
import { PoliteClient } from "./storms/polite-client.ts";
import { inLanes } from "./storms/storm.ts";
import { longestTurnMs, probeTurns } from "./storms/vitals.ts";

const { values: flags } = parseArgs({
  options: { sessions: { type: "string", default: "3000" }, only: { type: "string", default: KINDS.join() } },
});
const SESSIONS = Number(flags.sessions);
const AT_ONCE = 300;

const authority = certify("ca", { isAuthority: true, key: newKey() });
const own = certify("own", { issuer: authority, hosts: [HOST] });
/** Java's clients offer this curve first. Node's choice depends on the machine's openssl.cnf. */
const ecdhCurve = "X25519";
const secureContext = createSecureContext({ key: own.key, cert: own.cert, ca: authority.cert, ecdhCurve });

async function startSecured(kind: Kind, ports: number[]): Promise<Ensemble> {
  const ensemble = await Ensemble.create(contender(kind, ports.length));
  for (const [index, server] of ensemble.servers.entries()) {
    for (const [store, pem] of Object.entries({ keyStore: own.pem, trustStore: authority.cert })) {
      const location = join(server.home, `${store}.pem`);
      writeFileSync(location, pem);
      server.properties[`zookeeper.ssl.${store}.location`] = location;
    }
    if (kind === "zabra") probeTurns(server);
    server.configure({
      serverCnxnFactory: "org.apache.zookeeper.server.NettyServerCnxnFactory",
      secureClientPort: ports[index],
      secureClientPortAddress: HOST,
    });
  }
  await ensemble.startAll();
  return ensemble;
}

async function stampede(port: number): Promise<void> {
  const wires: Wire[] = [];
  await inLanes(SESSIONS, AT_ONCE, async () => {
    // The clients share one core, so they spare themselves the check of the server's name.
    const wire = new Wire(connect({ host: HOST, port, secureContext, checkServerIdentity: () => undefined }));
    await once(wire.socket, "secureConnect");
    await wire.handshake({ timeout: 40_000 });
    wires.push(wire);
  });
  for (const wire of wires) wire.close();
}

console.log(
  "| Server | Sessions a second | Its CPU for each, ms | Polite p99, ms | Longest turn, ms |\n| --- | --: | --: | --: | --: |",
);
for (const kind of flags.only.split(",") as Kind[]) {
  const ports = [await freePort(), await freePort(), await freePort()];
  await using ensemble = await startSecured(kind, ports);
  const follower = await ensemble.follower();
  const port = ports[follower.id - 1];
  await stampede(port);
  await using polite = new PoliteClient([follower]);
  await polite.ready();
  await polite.start();
  const [before, startedAt] = [cpuSeconds(follower), Date.now()];
  const seconds = await secondsFor(() => stampede(port));
  const cpuMs = (1000 * (cpuSeconds(follower) - before)) / SESSIONS;
  const { p99Ms } = await polite.stop();
  const turnMs = longestTurnMs([follower], startedAt)?.toFixed(0) ?? "";
  console.log(
    `| ${kind} | ${Math.round(SESSIONS / seconds)} | ${cpuMs.toFixed(2)} | ${Math.round(p99Ms)} | ${turnMs} |`,
  );
}
