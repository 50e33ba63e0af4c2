/** Eight of Zabra's own clients that write. witnesses.ts describes what they report. */
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../dist/client/index.js";

const [CLIENTS, IN_FLIGHT] = [8, 8];
const NOTHING_YET = { dropped: 0, errors: 0, skipped: 0, gapMs: 0 };
const hosts = process.argv[2].split(",");
const options = { sessionTimeout: 30_000, ...JSON.parse(process.env.CLIENT_OPTIONS ?? "{}") };

async function keepWriting(zk, path, tally) {
  let [last, acknowledgedAt] = [0, performance.now()];
  const acknowledged = ({ version }) => {
    if (version !== last + 1) tally.skipped++;
    tally.gapMs = Math.max(tally.gapMs, performance.now() - acknowledgedAt);
    [last, acknowledgedAt] = [version, performance.now()];
  };
  for (; ; await sleep(10)) {
    const { errors } = tally;
    await Promise.all(
      Array.from({ length: IN_FLIGHT }, () => zk.setData(path, "x").then(acknowledged, () => tally.errors++)),
    );
    if (tally.errors === errors) tally.rounds++;
  }
}

const tallies = [];
for (let index = 0; index < CLIENTS; index++) {
  const zk = await connect(hosts[index % hosts.length], options);
  const tally = { ...NOTHING_YET, rounds: 0 };
  zk.on("state", (state) => state === "connected" || Object.assign(tally, { dropped: 1 }));
  keepWriting(zk, await zk.create("/writer-", "", { ephemeral: true, sequential: true }), tally);
  tallies.push(tally);
}
for await (const _ of createInterface(process.stdin)) {
  const report = { ...NOTHING_YET };
  for (const tally of tallies) {
    for (const goal = tally.rounds + 2; tally.rounds < goal; ) await sleep(10);
    for (const key of ["dropped", "errors", "skipped"]) report[key] += tally[key];
    report.gapMs = Math.max(report.gapMs, Math.round(tally.gapMs));
    Object.assign(tally, NOTHING_YET);
  }
  console.log(JSON.stringify(report));
}
