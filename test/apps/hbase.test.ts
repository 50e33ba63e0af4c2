import { expect, test } from "vitest";
import { mavenClasspath } from "../support/maven.ts";
import { freePort, HOST } from "../support/ports.ts";
import type { Settings } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startEnsemble, throughFaults } from "./harness.ts";
import { Jvm, numbersBelow, PATIENCE, startAll } from "./jvm.ts";

const JARS = mavenClasspath("org.apache.hbase:hbase-server:2.6.4-hadoop3");
const OPENED = ["java.nio", "sun.nio.ch", "java.lang", "java.lang.reflect", "java.util", "jdk.internal.misc"];
const flags = ["-Xmx512m", ...OPENED.map((name) => `--add-opens=java.base/${name}=ALL-UNNAMED`)];

/** A class path on which HBase finds these settings. */
function classPathWith(settings: Settings): string {
  const properties = Object.entries(settings).map(
    ([name, value]) => `<property><name>${name}</name><value>${value}</value></property>`,
  );
  return `${tempFolder({ "hbase-site.xml": `<configuration>${properties.join("")}</configuration>` })}:${JARS}`;
}

async function startDaemon(name: string, main: string, shared: Settings) {
  const port = await freePort();
  const classPath = classPathWith({
    ...shared,
    "hbase.tmp.dir": "$DIR",
    "hbase.master.port": port,
    "hbase.regionserver.port": port,
  });
  const daemon = new Jvm(name, { classPath, flags, main: [`org.apache.hadoop.hbase.${main}`, "start"] });
  return Object.assign(daemon, { port: String(port) });
}

test("HBase keeps its rows through the faults, and the loss of its master and of a region server", async () => {
  await using ensemble = await startEnsemble();
  const shared = {
    "hbase.cluster.distributed": true,
    "hbase.zookeeper.quorum": ensemble.hosts,
    "zookeeper.session.timeout": 20_000,
    // A folder stands in for HDFS. Without checksums, a write to the log leaves the process when it is flushed.
    "hbase.rootdir": `file://${tempFolder()}`,
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "hbase.wal.provider": "filesystem",
    "hbase.unsafe.stream.capability.enforce": false,
    "hbase.master.hostname": "localhost",
    "hbase.unsafe.regionserver.hostname": "localhost",
    "hbase.master.ipc.address": HOST,
    "hbase.regionserver.ipc.address": HOST,
    "hbase.master.info.port": -1,
    "hbase.regionserver.info.port": -1,
    "hbase.master.wait.on.regionservers.mintostart": 1,
    "hbase.client.retries.number": 40,
  };
  await using masters = await startAll(["master-1", "master-2"], (name) => startDaemon(name, "master.HMaster", shared));
  await using servers = await startAll(["regions-1", "regions-2"], (name) =>
    startDaemon(name, "regionserver.HRegionServer", shared),
  );
  const initialized = () => masters.filter((master) => master.output.includes("Master has completed initialization"));
  await expect.poll(() => initialized().length, { timeout: 2 * PATIENCE }).toBe(1);
  await using user = new Jvm("table-user", { classPath: classPathWith(shared), flags, main: ["TableUser.java"] });
  await expect.poll(() => user.call("servers"), { timeout: PATIENCE }).toBe("2");
  await user.call("create", "lasting", 4);

  let rounds = 0;
  const round = async () => {
    await user.call("create", `table${rounds}`, 1);
    await user.call("put", `table${rounds}`, 0, 10);
    await user.call("put", "lasting", rounds * 10, ++rounds * 10);
  };
  const [active] = initialized();
  await throughFaults(ensemble, round);
  expect(await user.call("master")).toBe(active.port);
  expect(await user.call("servers")).toBe("2");

  active.signal("SIGKILL");
  await round();
  expect(await user.call("master")).toBe(masters.find((master) => master !== active)?.port);

  // The catalogue's server is the worst to lose, and none of its rows has been flushed from its log.
  const catalogue = await user.call("catalogue");
  servers.find((server) => server.port === catalogue)?.signal("SIGKILL");
  await round();
  expect(await user.call("servers")).toBe("1");
  expect(await user.call("scan", "lasting")).toBe(numbersBelow(rounds * 10));
  for (let n = 0; n < rounds; n++) expect(await user.call("scan", `table${n}`), `table${n}`).toBe(numbersBelow(10));
});
