import { printable } from "../../base/printable.ts";
import { keyOf } from "../../base/text-key.ts";
import { TurnBudget } from "../../base/turn-budget.ts";
import type { Batch } from "../../contracts/batch.ts";
import { COPIED_EPOCH_ID, isCopy } from "../../contracts/epochs.ts";
import { NO_LEADER, SNAPSHOT_BACKLOG_BYTES } from "../../contracts/journal.ts";
import { parseMembership } from "../../contracts/membership-text.ts";
import type { ReplicationParts } from "../../contracts/replication.ts";
import { fromByteString } from "../../protocol/paths.ts";
import { counterOf, epochOf, hex } from "../../protocol/zxid.ts";
import { TreeCapture } from "../../tree/capture.ts";
import { imageOf, imagesOf } from "../../tree/images.ts";
import { NO_NODE } from "../../tree/nodes.ts";
import { CONFIG_NODE, type Tree } from "../../tree/tree.ts";
import type { History } from "../../zab/history.ts";
import { TreeDigest } from "../digest.ts";
import type { LogTail } from "../log-tail.ts";
import type { Replay } from "../replay.ts";
import type { ZooKeeperTransaction } from "../transactions.ts";
import { MisfitError, Translator } from "../translator.ts";
import { LinkError } from "./packets.ts";

/** Work that pauses, and says what it waits for. */
export type Steps<T = void> = Generator<"input" | "turn" | "disk", T>;

/** It says that a snapshot is a standby's. Nobody knows where the snapshot's own epoch began. */
const FIRST_EPOCH = { epoch: 0, id: COPIED_EPOCH_ID, previous: 0n };

export interface CopyParts extends Pick<ReplicationParts, "host" | "journal" | "application" | "settings"> {
  readonly history: History;
  readonly database: { readonly tree: Tree };
  readonly maxTreeBytes: number;
  /** The tree was found to differ from ZooKeeper's. */
  differed(how: string): void;
}

/** What ZooKeeper has committed, kept in this server's own tree and files, and checked against ZooKeeper's digests. */
export class Copy {
  /** How many of ZooKeeper's digests the tree has been compared with. */
  comparisons = 0;
  readonly budget: TurnBudget;
  private digest: TreeDigest | undefined = undefined;

  constructor(private readonly parts: CopyParts) {
    this.budget = new TurnBudget(parts.host.clock);
  }

  get zxid(): bigint {
    return this.parts.history.commit;
  }

  /** Otherwise only a snapshot can make it one. */
  get isSound(): boolean {
    const { history, journal } = this.parts;
    return !journal.damage && journal.persistent.dataState === "intact" && isCopy(history.epochs);
  }

  /** After a start, nothing says that ZooKeeper committed the end of the log. It will be fetched again. */
  dropUncommitted(): void {
    const { history } = this.parts;
    if (history.last > history.commit) history.truncate(history.commit);
  }

  /** ZooKeeper knows nothing of Zabra's limit, so the copy can only give up. */
  checkRoomFor({ usedBytes }: Tree): void {
    if (usedBytes <= this.parts.maxTreeBytes) return;
    throw new Error(
      `ZooKeeper's tree takes more than the ${this.parts.maxTreeBytes} bytes that this server allows it. ` +
        "Raise zabra.memoryBudget or zabra.maxTreeBytes.",
    );
  }

  /** Makes a leader's snapshot the copy. It has been replayed through `last`, which is committed. */
  *replace(replay: Replay, { zxid, digest }: ZooKeeperTransaction): Steps {
    const { application, history, host, journal } = this.parts;
    for (const warning of replay.finish(zxid)) host.log.warn(printable(warning));
    const sum = yield* this.measure(replay.tree);
    const head = { zxid, clusterId: "", membership: this.reconfigured(replay.tree), epochs: [FIRST_EPOCH] };
    const sink = history.load(head, application.receive(head));
    const file = journal.receiveSnapshot(head);
    const capture = new TreeCapture(replay.tree);
    let isWhole = false;
    try {
      for (let chunk = capture.next(); chunk; chunk = capture.next()) {
        sink.add(chunk);
        file.write(chunk);
        while (file.backlog > SNAPSHOT_BACKLOG_BYTES) yield "disk";
        if (this.budget.isSpent) yield "turn";
      }
      isWhole = true;
    } finally {
      if (!isWhole) file.abandon();
    }
    sink.finish();
    file.install();
    this.accept(epochOf(zxid));
    journal.save({ dataState: "intact", mustRejoin: false });
    this.digest = sum;
    if (digest === undefined || this.matches(digest)) return;
    // Another snapshot would be no different, and ZooKeeper's own followers go on from such a one too.
    this.parts.differed(`the leader's own snapshot does not add up to its digest at zxid ${hex(zxid)}`);
    sum.adopt(digest);
  }

  /** Appends and applies a transaction that ZooKeeper has committed, and that follows the copy's last. */
  *commit(transaction: ZooKeeperTransaction, asApplied: (batch: Batch) => Batch): Steps {
    const { database, history, journal, settings } = this.parts;
    this.digest ??= yield* this.measure(database.tree);
    while (journal.unsyncedBytes > settings.limits.transactionBytes) yield "disk";
    const translator = new Translator(database.tree, history.commit);
    try {
      translator.add(transaction);
    } catch (error) {
      throw error instanceof MisfitError ? this.spoil(error.message) : error;
    }
    const touched = [...new Map(translator.touched.map((path) => [keyOf(path), path])).values()];
    this.accept(epochOf(transaction.zxid));
    for (const batch of translator.batches) history.append(batch.count > 0 ? asApplied(batch) : batch);
    this.count(touched, -1n);
    history.commitThrough(transaction.zxid);
    this.count(touched, 1n);
    this.checkRoomFor(database.tree);
    const { digest, changes, zxid } = transaction;
    if (digest === undefined || changes[0]?.type === "error" || this.matches(digest)) return;
    throw this.spoil(`it does not add up to ZooKeeper's digest at zxid ${hex(zxid)}`);
  }

  /**
   * Appends what the stopped ZooKeeper has logged beyond the copy, uncommitted, and takes on its promise. The log then ends
   * in ZooKeeper's currentEpoch or later, so that its last zxid ranks it as ZooKeeper would. A `MisfitError` changes nothing.
   */
  extend({ transactions, currentEpoch, acceptedEpoch }: LogTail): void {
    const { database, history } = this.parts;
    const translator = new Translator(database.tree, history.commit);
    for (const transaction of transactions) translator.add(transaction);
    translator.reachEpoch(currentEpoch);
    this.accept(Math.max(acceptedEpoch, epochOf(translator.batches.at(-1)?.last ?? 0n)));
    for (const batch of translator.batches) history.append(batch);
  }

  private accept(acceptedEpoch: number): void {
    const { journal } = this.parts;
    if (acceptedEpoch > journal.persistent.acceptedEpoch) journal.save({ acceptedEpoch, acceptedLeader: NO_LEADER });
  }

  private spoil(how: string): LinkError {
    this.parts.journal.save({ dataState: "empty" });
    this.parts.differed(printable(how));
    return new LinkError("the copy must be made anew");
  }

  private matches(expected: bigint): boolean {
    this.comparisons++;
    return this.digest?.matches(expected) ?? false;
  }

  private count(paths: readonly string[], sign: 1n | -1n): void {
    const { tree } = this.parts.database;
    for (const path of paths) {
      const node = tree.nodes.findPath(path);
      if (node !== NO_NODE) this.digest?.add(imageOf(tree, node, fromByteString(path)), sign);
    }
  }

  private *measure(tree: Tree): Steps<TreeDigest> {
    const digest = new TreeDigest();
    for (const image of imagesOf(tree)) {
      digest.add(image);
      if (this.budget.isSpent) yield "turn";
    }
    return digest;
  }

  /** The text of the last reconfig. Without one, the config node is only the leader's view of its own zoo.cfg. */
  private reconfigured(tree: Tree): string {
    const text = this.parts.settings.reconfigEnabled ? String(tree.nodes.data(CONFIG_NODE) ?? "") : "";
    return text && counterOf(parseMembership(text).version) !== 0 ? text : "";
  }
}
