import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { listFiles, logsAfter } from "../../apache/folders.ts";
import { LogReader } from "../../apache/log-reader.ts";
import type { Folder } from "../../contracts/host.ts";
import type { DataFile } from "../../storage/files.ts";
import type { ServerFolders } from "../../tools/server-folders.ts";
import { batchesIn, currentFiles, transactionsOf } from "../../tools/zabra/log.ts";
import { type Change, isAfter, isBefore, type Point, type Transaction } from "../../tree/logged-changes.ts";
import { jsonLine, textLine } from "./log-lines.ts";
import { type DefineFlags, openSource, type Source, zabraLog } from "./source.ts";

interface LogFlags extends DefineFlags {
  readonly path?: string;
  readonly recursive?: boolean;
  readonly session?: bigint;
  readonly type?: string[];
  readonly from?: Point;
  readonly to?: Point;
  readonly values?: boolean;
  readonly json?: boolean;
}

const WRITE_BYTES = 64 * 1024;

export async function printLog(typed: string, flags: LogFlags): Promise<void> {
  if (flags.recursive && flags.path === undefined) throw new Error("--recursive needs --path");
  const after = flags.from && "zxid" in flags.from ? flags.from.zxid - 1n : -1n;
  const transactions = transactionsIn(openSource(typed, flags), after);
  // What came before damage is printed first, and the error after it.
  let failure: unknown;
  function* pieces(): Generator<string> {
    let piece = "";
    try {
      for (const line of linesOf(transactions, flags)) {
        piece += `${line}\n`;
        if (piece.length < WRITE_BYTES) continue;
        yield piece;
        piece = "";
      }
    } catch (error) {
      failure = error;
    }
    yield piece;
  }
  await pipeline(Readable.from(pieces()), process.stdout, { end: false }).catch((error) => {
    if (error.code !== "EPIPE") throw error;
  });
  if (failure && (failure as NodeJS.ErrnoException).code !== "EPIPE") throw failure;
}

function* linesOf(transactions: Iterable<Transaction>, flags: LogFlags): Generator<string> {
  const { from, to, session, type, json, values = false } = flags;
  for (const transaction of transactions) {
    if (to && isAfter(transaction, to)) {
      // Times, unlike zxids, can step back.
      if ("zxid" in to) return;
      continue;
    }
    if ((from && isBefore(transaction, from)) || (session !== undefined && session !== transaction.session)) continue;
    for (const change of transaction.changes) {
      if (type?.includes(change.type) === false || !isAtPath(change, flags)) continue;
      yield (json ? jsonLine : textLine)(transaction, change, values);
    }
  }
}

function isAtPath(change: Change, { path, recursive }: LogFlags): boolean {
  if (path === undefined) return true;
  if (!("path" in change)) return false;
  return change.path === path || (recursive === true && (path === "/" || change.path.startsWith(`${path}/`)));
}

function transactionsIn(source: Source, after: bigint): Iterable<Transaction> {
  if (source.kind === "server") return serverTransactions(source.folders, after);
  if (source.kind === "ZooKeeper log") return zooKeeperTransactions([source]);
  if (source.kind !== "Zabra log") throw new Error(`This is a ${source.kind}, and holds no transactions`);
  return zabraTransactions(source.folder, [zabraLog(source)]);
}

/** After a takeover, Zabra's log goes on from ZooKeeper's. */
function* serverTransactions(folders: ServerFolders, after: bigint): Generator<Transaction> {
  const [theirs, ours] = [listFiles(folders).logs, currentFiles(folders).logs];
  if (theirs.length + ours.length === 0) {
    throw new Error(`${folders.dataLogDir} holds no log. If the server has a dataLogDir, name that or its zoo.cfg.`);
  }
  yield* zooKeeperTransactions(logsAfter(theirs, after));
  yield* zabraTransactions(
    folders.logFolder,
    ours.filter((_, index) => (ours[index + 1]?.zxid ?? after + 1n) > after),
  );
}

function* zooKeeperTransactions(logs: readonly { path: string }[]): Generator<Transaction> {
  for (const { path } of logs) for (const { transaction } of new LogReader(path).records()) yield transaction;
}

function* zabraTransactions(folder: Folder, logs: readonly DataFile[]): Generator<Transaction> {
  for (const batch of batchesIn(folder, logs)) yield* transactionsOf(batch);
}
