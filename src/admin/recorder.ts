import { type Batch, BatchKind } from "../contracts/batch.ts";
import { COUNTERS, type CounterName, type Meter, SUMMARIES, type SummaryName } from "../contracts/meter.ts";
import { Transactions, TxnType } from "../tree/transactions.ts";
import { ByNamespace } from "./namespaces.ts";
import { Sampler } from "./sampler.ts";
import { Summary, Totals } from "./summary.ts";

const SECONDS_PER_PERIOD = 60;
/** The length, xid, zxid and code in front of a reply's body. */
const REPLY_HEADER_BYTES = 20;

const tableOf = <Name extends string, Figure>(names: readonly Name[], make: () => Figure) =>
  Object.fromEntries(names.map((name) => [name, make()])) as Record<Name, Figure>;

/** Keeps what one server measures. Requests and batches are counted in full, and measured in samples. */
export class Recorder implements Meter {
  readonly counts = tableOf(COUNTERS, () => 0);
  readonly summaries = tableOf(SUMMARIES, () => new Summary());
  readonly readBytes = new ByNamespace(() => new Summary());
  readonly writtenBytes = new ByNamespace(() => new Summary());
  readonly quotaErrors = new ByNamespace(() => ({ count: 0 }));
  /** By server id. */
  readonly ackLatency = new Map<number, Summary>();
  readonly loopDelay = new Summary();
  proposalSizes = new Totals();
  replySizes = new Totals();
  servingSince = 0;
  private isLeading = false;
  private lookingSince: number | undefined = undefined;
  private electedAt = 0;
  private readonly reads = new Sampler();
  private readonly writes = new Sampler();
  private readonly transactions = new Sampler();
  private readonly changes = new Sampler();
  private readonly receivedBatches = new Sampler();
  private readonly appliedBatches = new Sampler();
  private seconds = 0;
  private readonly timer = setInterval(() => this.beginSecond(), 1000).unref();

  count(name: CounterName, amount = 1): void {
    this.counts[name] += amount;
  }

  record(name: SummaryName, value: number): void {
    this.summaries[name].add(value);
  }

  wantsRead(): boolean {
    return this.reads.takes();
  }

  read(latency: number, replyBytes: number, path: string): void {
    const { weight } = this.reads;
    this.summaries.readlatency.add(latency, weight);
    this.replySizes.add(replyBytes - 4);
    this.readBytes.at(path)?.add(path.length + replyBytes - REPLY_HEADER_BYTES, weight);
  }

  wrote(latency: number, replyBytes: number): void {
    if (!this.writes.takes()) return;
    this.summaries.updatelatency.add(latency, this.writes.weight);
    this.replySizes.add(replyBytes - 4);
  }

  received(batch: Batch): void {
    this.count("learner_proposal_received_count", batch.count);
    if (this.receivedBatches.takes()) this.recordAge(batch, this.receivedBatches.weight, "proposal_latency");
  }

  applied(batch: Batch): void {
    if (this.lookingSince !== undefined || this.servingSince === 0) return;
    this.count(this.isLeading ? "commit_count" : "learner_commit_received_count", batch.count);
    if (batch.kind !== BatchKind.transactions) return;
    if (this.isLeading) this.proposalSizes.add(batch.bytes.length);
    if (!this.appliedBatches.takes()) return;
    const { weight } = this.appliedBatches;
    this.recordAge(
      batch,
      weight,
      "propagation_latency",
      this.isLeading ? "quorum_ack_latency" : "commit_propagation_latency",
    );
    for (const cursor = new Transactions(batch); cursor.next(); ) {
      if (!this.transactions.takes()) continue;
      for (let change = cursor.nextChange(); change; change = cursor.nextChange()) {
        if (change.type === TxnType.check || change.type === TxnType.setACL || !this.changes.takes()) continue;
        const bytes = change.pathLength + Math.max(0, change.dataLength);
        this.writtenBytes.at(change.path)?.add(bytes, weight * this.transactions.weight * this.changes.weight);
      }
    }
  }

  acknowledged(learner: number, latency: number): void {
    if (!this.ackLatency.has(learner)) this.ackLatency.set(learner, new Summary());
    this.ackLatency.get(learner)?.add(latency);
  }

  quotaExceeded(path: string): void {
    const errors = this.quotaErrors.at(path);
    if (errors) errors.count++;
  }

  /** Attempts that come to nothing count as one search. */
  looking(): void {
    if (this.lookingSince !== undefined) return;
    this.lookingSince = performance.now();
    this.count("looking_count");
    this.ackLatency.clear();
  }

  elected(): void {
    this.electedAt = performance.now();
  }

  serving(role: string): void {
    const now = performance.now();
    const { electedAt, lookingSince = now } = this;
    this.isLeading = role === "leader" || role === "standalone";
    this.servingSince = now;
    this.lookingSince = undefined;
    if (role === "standalone") return;
    this.record("election_time", Math.max(0, electedAt - lookingSince));
    this.record("unavailable_time", now - lookingSince);
    if (this.isLeading) this.record("leader_unavailable_time", now - lookingSince);
    else this.record(role === "observer" ? "observer_sync_time" : "follower_sync_time", now - electedAt);
  }

  resetSizes(): void {
    this.proposalSizes = new Totals();
    this.replySizes = new Totals();
  }

  close(): void {
    clearInterval(this.timer);
  }

  /** The age is that of the batch's first write, by the leader's clock and this one. A server that catches up has none. */
  private recordAge(batch: Batch, weight: number, ...names: SummaryName[]): void {
    if (batch.kind !== BatchKind.transactions || this.lookingSince !== undefined) return;
    const first = new Transactions(batch);
    if (!first.next()) return;
    const age = Math.max(0, Date.now() - first.time);
    for (const name of names) this.summaries[name].add(age, weight * batch.count);
  }

  private beginSecond(): void {
    const summaries = [...Object.values(this.summaries), ...this.ackLatency.values(), this.loopDelay];
    const byNamespace = [...this.readBytes.figures.values(), ...this.writtenBytes.figures.values()];
    const samplers = [
      this.reads,
      this.writes,
      this.transactions,
      this.changes,
      this.receivedBatches,
      this.appliedBatches,
    ];
    for (const sampling of [...summaries, ...byNamespace, ...samplers]) sampling.beginSecond();
    if (++this.seconds % SECONDS_PER_PERIOD !== 0) return;
    for (const summary of summaries) summary.beginPeriod();
    for (const { figures, isFull } of [this.readBytes, this.writtenBytes]) {
      for (const [name, summary] of figures) {
        summary.beginPeriod();
        if (isFull && summary.isIdle) figures.delete(name);
      }
    }
  }
}
