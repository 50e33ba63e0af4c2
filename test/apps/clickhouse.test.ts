/** ClickHouse's embedded engine. It cannot insert into replicated tables, so test/compat has an older server for that. */
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, connect as dial } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFailed, onTestFinished, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { Op } from "../../src/protocol/codes.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { readMulti } from "../../src/tree/write-requests.ts";
import type { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import { Program } from "../support/program.ts";
import { pythonWith } from "../support/python.ts";
import { until } from "../support/until.ts";
import { startEnsemble, throughFaults } from "./harness.ts";

const FLAGS = ["FILTERED_LIST", "MULTI_READ", "CHECK_NOT_EXISTS", "CREATE_IF_NOT_EXISTS", "REMOVE_RECURSIVE"];
/** This work filters no list, and checkNotExists comes from inserts and queues, which the embedded engine cannot run. */
const OPERATIONS = ["multiRead", "createIfNotExists", "removeRecursive"] as const;
const ROWS_PER_ROUND = 20;

/** Passes connections on to a server, and notes the opcode of each request and of each part of a multi. */
async function tap(target: number, opcodes: Set<number>): Promise<number> {
  const server = createServer({ noDelay: true }, (near) => {
    const far = dial({ port: target, host: HOST, noDelay: true });
    const frames = new Splitter(2 ** 30);
    let hasGreeted = false;
    near.on("data", (chunk) => {
      frames.push(chunk);
      for (let frame = frames.next(); frame; frame = frames.next(), hasGreeted = true) {
        if (!hasGreeted) continue;
        const [, op] = [frame.int(), frame.int()];
        opcodes.add(op);
        if (op === Op.multi) for (const part of readMulti(frame)) opcodes.add(part.op);
      }
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on("error", () => {}).on("close", () => to.destroySoon());
      from.pipe(to);
    }
  });
  const port = await freePort();
  await once(server.listen(port, HOST), "listening");
  onTestFinished(() => void server.close());
  return port;
}

async function startClickHouse({ root, servers }: Ensemble) {
  const [config, logFile] = [join(root, "clickhouse.xml"), join(root, "clickhouse.log")];
  const opcodes = new Set<number>();
  const ports = await Promise.all(servers.map(({ port }) => tap(port, opcodes)));
  const nodes = ports.map((port) => `<node><host>${HOST}</host><port>${port}</port></node>`);
  writeFileSync(
    config,
    `<clickhouse>
      <logger><log>${logFile}</log><level>information</level><async>0</async></logger>
      <zookeeper>${nodes.join("")}<operation_timeout_ms>2000</operation_timeout_ms></zookeeper>
      <keeper_map_path_prefix>/maps</keeper_map_path_prefix>
      <interserver_http_host>${HOST}</interserver_http_host>
    </clickhouse>`,
  );
  const script = fileURLToPath(new URL("clickhouse.py", import.meta.url));
  const program = new Program([pythonWith("chdb-core==26.9.0"), script, join(root, "clickhouse"), config]);
  onTestFailed(() => console.error(program.output.slice(-5000)));

  /** Gives the rows, or undefined if the statement lost its session. Any other error fails the test. */
  const attempt = async (statement: string): Promise<string[] | undefined> => {
    const { rows, error } = JSON.parse((await program.ask(statement, /^ANSWER (.*)\n/m))[1]);
    if (rows || /Session expired|Connection loss|Operation timeout|All connection tries failed/.test(error))
      return rows;
    throw new Error(`${statement}: ${error}`);
  };
  return {
    attempt,
    sql: (statement: string) => until(() => attempt(statement), 60_000),
    operations: () => OPERATIONS.filter((name) => opcodes.has(Op[name])),
    flags: () => new Set(readFileSync(logFile, "utf8").match(/(?<=Keeper feature flag )\w+(?=: enabled)/g)),
    [Symbol.asyncDispose]: () => program[Symbol.asyncDispose](),
  };
}

test.for([true, false])("ClickHouse keeps its data with zabra.announceKeeper=%s", async (isSet) => {
  await using ensemble = await startEnsemble({ settings: { syncLimit: 3, "zabra.announceKeeper": isSet } });
  await using clickHouse = await startClickHouse(ensemble);
  await using zk = await connect(ensemble.hosts);
  const { attempt, sql } = clickHouse;
  const childrenOf = (path: string) => zk.retry(() => zk.getChildren(path, { consistency: "linearizable" }));
  await sql("create database d engine Atomic");
  await sql("create table d.map (k UInt32, v String) engine KeeperMap('/map') primary key k");
  const expected = new Map<number, string>();
  const serials: number[] = [];
  let [rounds, tables] = [0, 0];

  const changeMap = async () => {
    const first = rounds++ * ROWS_PER_ROUND;
    await sql(`insert into d.map select number, toString(number) from numbers(${first}, ${ROWS_PER_ROUND})`);
    await sql(`alter table d.map update v = 'changed' where k = ${first}`);
    await sql(`delete from d.map where k = ${first + 1}`);
    for (let key = first + 2; key < first + ROWS_PER_ROUND; key++) expected.set(key, String(key));
    expected.set(first, "changed");
    // The missing key is a failed part of a multi-read.
    expect(await sql(`select v from d.map where k in (${first}, ${first + 1})`)).toEqual(["changed"]);
  };
  /** A create that loses its session may leave a replica behind, so each attempt has a table of its own. */
  const createAndDrop = async () => {
    const path = `/tables/${++tables}/t`;
    const replicas = ["one", "two"];
    for (const replica of replicas) {
      const engine = `ReplicatedMergeTree('${path}', '${replica}')`;
      if (!(await attempt(`create table d.${replica}${tables} (n UInt32) engine ${engine} order by n`))) return false;
    }
    expect((await childrenOf(`${path}/replicas`)).sort()).toEqual(replicas);
    for (const replica of replicas) await sql(`drop table if exists d.${replica}${tables} sync`);
    expect(await childrenOf(`/tables/${tables}`)).toEqual([]);
    return true;
  };
  const work = async () => {
    await changeMap();
    serials.push(...(await sql("select generateSerialID('ids') from numbers(3)")).map(Number));
    await until(createAndDrop, 60_000);
  };

  await work();
  await throughFaults(ensemble, work);

  const rows = [...expected].sort(([a], [b]) => a - b).map((row) => row.join("\t"));
  expect(await sql("select * from d.map order by k")).toEqual(rows);
  expect(serials).toEqual([...new Set(serials)].sort((a, b) => a - b));
  await sql("drop table d.map sync");
  expect(await childrenOf("/maps")).toEqual([]);
  expect(await childrenOf("/")).not.toContain("keeper");
  const isAnnounced = isSet && ensemble.servers[0].kind === "zabra";
  expect(clickHouse.flags()).toEqual(new Set(isAnnounced ? FLAGS : []));
  expect(clickHouse.operations()).toEqual(isAnnounced ? OPERATIONS : []);
});
