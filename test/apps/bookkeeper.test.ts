import { join } from "node:path";
import { expect, test } from "vitest";
import { mavenClasspath } from "../support/maven.ts";
import { freePort, HOST } from "../support/ports.ts";
import { settingLines } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startEnsemble, throughFaults } from "./harness.ts";
import { Jvm, numbersBelow, PATIENCE, startAll } from "./jvm.ts";

const classPath = mavenClasspath("org.apache.bookkeeper:bookkeeper-server:4.17.2");

async function startBookie(name: string, metadataServiceUri: string) {
  const port = await freePort();
  const settings = settingLines({
    metadataServiceUri,
    zkTimeout: 15_000,
    bookiePort: port,
    advertisedAddress: HOST,
    listeningInterface: "lo",
    allowLoopback: true,
    journalDirectories: "$DIR/journal",
    ledgerDirectories: "$DIR/ledgers",
    diskUsageThreshold: 0.999,
    diskUsageWarnThreshold: 0.99,
    autoRecoveryDaemonEnabled: true,
  });
  const file = join(tempFolder({ "bookie.conf": settings.join("\n") }), "bookie.conf");
  const bookie = new Jvm(name, { classPath, main: ["org.apache.bookkeeper.server.Main", "--conf", file] });
  return Object.assign(bookie, { address: `${HOST}:${port}` });
}

test("BookKeeper writes, fences and recovers ledgers through the faults, and copies those of a lost bookie", async () => {
  await using ensemble = await startEnsemble();
  const uri = `zk+hierarchical://${ensemble.hosts.replaceAll(",", ";")}/ledgers`;
  await using user = new Jvm("ledger-user", { classPath, main: ["LedgerUser.java", uri] });
  expect(await user.call("bookies")).toBe("0");
  await using bookies = await startAll(["bookie-1", "bookie-2", "bookie-3"], (name) => startBookie(name, uri));
  await expect.poll(() => user.call("bookies"), { timeout: PATIENCE }).toBe("3");

  const ledgers: string[] = [];
  await throughFaults(ensemble, async () => {
    const [id, lateEntry] = (await user.call("write", 20)).split(" ");
    expect(lateEntry).toBe("fenced");
    ledgers.push(id);
  });
  expect(new Set(ledgers).size).toBe(ledgers.length);
  expect(await user.call("bookies")).toBe("3");

  // Each ledger is on two bookies. Only if the first one's ledgers were copied can all be read without the second.
  bookies[0].signal("SIGKILL");
  for (const id of ledgers) {
    await expect.poll(() => user.call("holders", id), { timeout: PATIENCE }).not.toContain(bookies[0].address);
  }
  bookies[1].signal("SIGKILL");
  for (const id of ledgers) expect(await user.call("read", id), `ledger ${id}`).toBe(numbersBelow(20));
});
