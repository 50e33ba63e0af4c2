import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import type { Ensemble } from "../support/ensemble.ts";
import { mavenClasspath } from "../support/maven.ts";
import { freePort, HOST } from "../support/ports.ts";
import { type Settings, settingLines } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startEnsemble, throughFaults } from "./harness.ts";
import { Jvm, numbersBelow, PATIENCE, startAll } from "./jvm.ts";

const classPath = mavenClasspath("org.apache.kafka:kafka_2.13:3.9.2", "org.slf4j:slf4j-reload4j:1.7.36");

async function startBroker(id: string, ensemble: Ensemble, extra: Settings, properties: Settings) {
  const address = `${HOST}:${await freePort()}`;
  const settings = settingLines({
    "broker.id": id,
    listeners: `PLAINTEXT://${address}`,
    "log.dirs": "$DIR/logs",
    "log.cleaner.enable": false,
    "auto.create.topics.enable": false,
    "zookeeper.connect": `${ensemble.hosts}/kafka`,
    "zookeeper.session.timeout.ms": 10_000,
    "zookeeper.connection.timeout.ms": 60_000,
    ...extra,
  });
  const file = join(tempFolder({ "server.properties": settings.join("\n") }), "server.properties");
  const broker = new Jvm(`kafka-${id}`, { classPath, main: ["kafka.Kafka", file], properties });
  return Object.assign(broker, { id, address });
}

async function runKafka(ensemble: Ensemble, settings: Settings = {}, properties: Settings = {}) {
  await using brokers = await startAll(["1", "2"], (id) => startBroker(id, ensemble, settings, properties));
  const addresses = brokers.map((broker) => broker.address).join();
  await using user = new Jvm("kafka-user", { classPath, main: ["KafkaUser.java", addresses] });
  for (const broker of brokers) await broker.waitFor(/\[KafkaServer id=\d\] started/);
  await using zk = await connect(`${ensemble.hosts}/kafka`, { consistency: "linearizable" });
  const controller = async () => (await zk.getJSON("/controller")).value.brokerid;
  const roles = () => Promise.all(["/controller", "/brokers/ids/1", "/brokers/ids/2"].map((path) => zk.exists(path)));

  // Each round makes a topic, for which the controller needs the ensemble, and adds to one that lasts.
  let rounds = 0;
  const round = async () => {
    await user.call("create", `topic-${rounds}`);
    await user.call("produce", `topic-${rounds}`, 0, 10);
    await user.call("produce", "lasting", rounds * 10, ++rounds * 10);
  };
  await user.call("create", "lasting");
  await user.call("create", "doomed");
  await round();
  const before = await roles();
  expect(before).not.toContain(null);

  await throughFaults(ensemble, round);
  expect(await roles(), "no broker has lost its session or its role").toEqual(before);

  await user.call("delete", "doomed");
  await expect.poll(() => zk.exists("/brokers/topics/doomed"), { timeout: PATIENCE }).toBeNull();

  const first = String(await controller());
  const [lost, heir] = brokers[0].id === first ? brokers : brokers.toReversed();
  lost.signal("SIGKILL");
  await user.call("produce", "lasting", rounds * 10, rounds * 10 + 10);
  await expect.poll(controller, { timeout: PATIENCE }).toBe(Number(heir.id));
  expect((await zk.getText("/controller_epoch")).text).toBe("2");

  const topics = Array.from({ length: rounds }, (_, n) => `topic-${n}`);
  expect(await user.call("topics")).toBe(["lasting", ...topics].sort().join());
  expect(await user.call("consume", "lasting")).toBe(numbersBelow(rounds * 10 + 10));
  for (const topic of topics) expect(await user.call("consume", topic), topic).toBe(numbersBelow(10));
}

test("Kafka keeps its topics and records through the faults and the loss of its controller", async () => {
  await using ensemble = await startEnsemble();
  await runKafka(ensemble);
});

test("Kafka does the same with SASL and zookeeper.set.acl, and strangers cannot change its nodes", async () => {
  const module = "org.apache.zookeeper.server.auth.DigestLoginModule required";
  const jaas = `Server { ${module} user_kafka="secret"; };\nClient { ${module} username="kafka" password="secret"; };`;
  const login = { "java.security.auth.login.config": join(tempFolder({ "jaas.conf": jaas }), "jaas.conf") };
  const provider = { "zookeeper.authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider" };
  // ZooKeeper refuses DIGEST-MD5 in its FIPS mode, which is on by default.
  await using ensemble = await startEnsemble({ properties: { ...login, ...provider, "zookeeper.fips-mode": false } });

  await runKafka(ensemble, { "zookeeper.set.acl": true }, login);

  await using stranger = await connect(`${ensemble.hosts}/kafka`);
  const { acl } = await stranger.getACL("/brokers/topics/lasting");
  expect(acl).toEqual([
    { scheme: "sasl", id: "kafka", perms: 31 },
    { scheme: "world", id: "anyone", perms: 1 },
  ]);
  await expect(stranger.setData("/brokers/topics/lasting", "")).rejects.toMatchObject({ name: "NoAuthError" });
  await expect(stranger.getChildren("/config/users")).rejects.toMatchObject({ name: "NoAuthError" });
});
