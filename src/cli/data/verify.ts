import { readSnapshot } from "../../apache/snapshot-reader.ts";
import type { Config } from "../../config/config.ts";
import type { ServerFolders } from "../../tools/server-folders.ts";
import { fingerprintOf, readRecord, whatIsNew } from "../../tools/takeover-record.ts";
import { faultsIn, type Verdict, verifyZabra, verifyZooKeeper } from "../../tools/verify.ts";
import { hasZabraFiles } from "../../tools/zabra/found.ts";
import { loadBackup } from "../../tools/zabra/load.ts";
import { batchesIn } from "../../tools/zabra/log.ts";
import { describeHistory } from "../../tree/loaded-history.ts";
import { progress, say, warn } from "./output.ts";
import { type DefineFlags, openSource, refuseRunning, type Source, zabraLog } from "./source.ts";

export async function verify(typed: string, flags: DefineFlags): Promise<void> {
  const source = openSource(typed, flags);
  if (source.kind === "server") return verifyServer(source.folders, source.config);
  report(`The ${source.kind}`, await verifyFile(source));
}

async function verifyServer(folders: ServerFolders, config: Config | undefined): Promise<void> {
  await refuseRunning(folders, "Stop it first, or verify a backup.");
  const [theirs, ours] = [fingerprintOf(folders), hasZabraFiles(folders)];
  if (!theirs && !ours) throw new Error(`${folders.dataDir} holds no data of Zabra's or ZooKeeper's`);
  if (theirs) report("ZooKeeper's data", await verifyZooKeeper(folders, { ...config?.takeover, progress }));
  if (ours) report("Zabra's data", await verifyZabra(folders, progress));
  const record = theirs && readRecord(folders);
  const news = record && whatIsNew(theirs, record);
  if (news) warn([`ZooKeeper's files have changed since the takeover: ${news}.`]);
  const mayLackLog = process.exitCode || (theirs && !theirs.newestLog);
  if (mayLackLog && !config) say("If this server has a dataLogDir, verify its zoo.cfg instead of one folder.");
}

async function verifyFile(source: Exclude<Source, { kind: "server" }>): Promise<Verdict> {
  if ("path" in source) {
    if (source.kind === "ZooKeeper log") return { faults: await faultsIn({ snapshots: [], logs: [source] }, {}) };
    await readSnapshot(source.path, { addSession: () => {}, addNode: () => true });
    return { faults: [] };
  }
  const { folder, name } = source;
  if (source.kind === "Zabra snapshot") return { history: loadBackup(folder, name).history(), faults: [] };
  for (const _ of batchesIn(folder, [zabraLog(source)]));
  return { faults: [] };
}

function report(subject: string, { history, faults }: Verdict): void {
  warn(history?.warnings ?? []);
  const digest = history && `digest ${(history.tree.digest >>> 0).toString(16).padStart(8, "0")}`;
  const contents = history ? ` ${describeHistory(history)}, ${digest}` : "";
  if (faults.length === 0) {
    say(`${subject} is sound${contents && ":"}${contents}.`);
    return;
  }
  process.exitCode = 1;
  say(`${subject} is damaged:`, ...faults.map((fault) => `  ${fault}`));
  say(
    history
      ? `  A server would start without the damaged files, with${contents}.`
      : "  A server cannot use it as it is.",
  );
}
