import assert from "node:assert/strict";
import { Queue } from "../base/queue.ts";
import { type Batch, BatchKind } from "../contracts/batch.ts";
import { type EpochStart, epochStartOf, firstClusterId, wasOpenedAlone } from "../contracts/epochs.ts";
import type { Journal } from "../contracts/journal.ts";
import { isQuorum, isStandalone, type Member, type Membership } from "../contracts/membership.ts";
import { formatMembership, parseMembership } from "../contracts/membership-text.ts";
import type { Application, ReplicationSettings } from "../contracts/replication.ts";
import type { SnapshotHead, SnapshotSink, StateMachine } from "../contracts/state-machine.ts";
import { counterOf, epochOf, later } from "../protocol/zxid.ts";
import type { Outline } from "./forks.ts";

const DIGESTS_KEPT = 4096;
/** A snapshot records this many epochs, and a message the latest few. */
const EPOCHS_KEPT = 4096;
const EPOCHS_TOLD = 16;

/** What a server has logged and how much of it is committed, with the cluster id and membership that follow from it. */
export class History implements StateMachine {
  /** All up to here is applied. */
  commit = 0n;
  /** The last committed epoch names it. It keeps the histories of different ensembles apart. */
  clusterId = "";
  /** This is the cluster id of the last epoch logged, be that committed or not. */
  loggedClusterId = "";
  /** The committed membership and, while a change is logged but not committed, the next. A decision needs a quorum of each. */
  memberships: readonly Membership[];
  /** The latest epochs that are committed, oldest first. */
  epochs: readonly EpochStart[] = [];
  /** These include the epochs that are only logged. */
  loggedEpochs: readonly EpochStart[] = [];
  private loggedMembership = "";
  /** Batches that are not committed or not on disk, in order. The first `committedInMemory` of them are committed. */
  private inMemory = new Queue<Batch>();
  private committedInMemory = 0;
  private readonly digests = new Map<bigint, number>();
  private readonly digestOrder = new Queue<bigint>();

  constructor(
    private readonly settings: ReplicationSettings,
    private readonly journal: Journal,
    private readonly application: Application,
  ) {
    this.memberships = [settings.membership];
  }

  get last(): bigint {
    return this.journal.last;
  }

  get membership(): Membership {
    return this.memberships[0];
  }

  get head(): SnapshotHead {
    return { zxid: this.commit, clusterId: this.clusterId, membership: this.loggedMembership, epochs: this.epochs };
  }

  get outline(): Outline {
    const { journal } = this;
    return {
      // A new id counts as soon as it is logged, unless it is the first: that founding may yet come to nothing.
      clusterId: this.clusterId && this.loggedClusterId,
      committed: journal.damage ? later(this.commit, journal.durableCommit) : this.commit,
      epochs: this.loggedEpochs.slice(-EPOCHS_TOLD),
    };
  }

  /** Whether zoo.cfg lists no other server, and no reconfig has made it so. */
  get isAlone(): boolean {
    const { membership, memberships, settings } = this;
    // The dynamic file may show a reconfig that the log has, but does not yet record as committed.
    return memberships.length === 1 && membership === settings.membership && membership.members.length === 1;
  }

  /** Whether the next epoch gives this data a new cluster id, because it may have been an ensemble's until now. */
  get isLeavingEnsemble(): boolean {
    const latest = this.loggedEpochs.at(-1);
    return (
      this.isAlone &&
      this.loggedClusterId !== "" &&
      !(latest && wasOpenedAlone(latest)) &&
      !this.settings.aloneMayReturn
    );
  }

  isQuorum(has: (id: number) => boolean): boolean {
    return this.memberships.every((membership) => isQuorum(membership, has));
  }

  isVoter(id: number): boolean {
    return this.memberships.some(({ members }) => members.some((one) => one.id === id && one.role === "participant"));
  }

  /** Falls back on zoo.cfg, which is all that a server outside the membership has for itself. */
  member(id: number): Member | undefined {
    const hasId = (member: Member): boolean => member.id === id;
    const latest = this.memberships.findLast(({ members }) => members.some(hasId)) ?? this.settings.membership;
    return latest.members.find(hasId);
  }

  /** The note of an epoch's first batch. With reconfig, the first leader's zoo.cfg becomes everyone's membership. */
  epochNote(newClusterId: string, zxid: bigint): string {
    const { membership, settings } = this;
    const isLogged = this.memberships.length > 1 || membership !== settings.membership;
    const records = settings.reconfigEnabled && !isLogged && !isStandalone(membership);
    const text = records ? formatMembership({ ...membership, version: membership.version || zxid }) : "";
    const clusterId = this.isLeavingEnsemble
      ? `${firstClusterId(this.loggedClusterId)}+${newClusterId}`
      : this.loggedClusterId;
    return `${clusterId || newClusterId}\n${text}`;
  }

  load(head: SnapshotHead, sink = this.application.load(head)): SnapshotSink {
    return {
      add: (chunk) => sink.add(chunk),
      finish: () => {
        sink.finish();
        this.commit = head.zxid;
        this.clusterId = head.clusterId;
        this.loggedMembership = head.membership;
        this.epochs = head.epochs ?? [];
        this.digests.clear();
        this.replaceInMemory(new Queue());
      },
    };
  }

  apply(batch: Batch): void {
    assert(batch.previous === this.commit && this.application.isWhole(), "a batch was applied out of order");
    this.application.apply(batch);
    this.commit = batch.last;
    if (batch.kind === BatchKind.transactions) return;
    const { clusterId, membership } = readNote(batch);
    this.clusterId = clusterId || this.clusterId;
    this.loggedMembership = membership || this.loggedMembership;
    const start = epochStartOf(batch);
    if (start) this.epochs = [...this.epochs.slice(1 - EPOCHS_KEPT), start];
  }

  /** Takes up the uncommitted batches that recovery found. */
  resume(tail: Queue<Batch>): void {
    if (this.journal.damage) this.commit = 0n;
    this.replaceInMemory(tail);
  }

  append(batch: Batch): void {
    assert(
      epochOf(batch.last) <= this.journal.persistent.acceptedEpoch,
      "a batch is from an epoch that was not accepted",
    );
    this.journal.append(batch);
    this.inMemory.push(batch);
    if (batch.kind !== BatchKind.transactions) this.deriveFromNotes();
  }

  truncate(zxid: bigint): void {
    assert(zxid >= this.commit, "a TRUNC would drop what is committed");
    this.journal.truncate(zxid);
    while ((this.inMemory.at(this.inMemory.length - 1)?.last ?? 0n) > zxid) this.inMemory.pop();
    this.deriveFromNotes();
  }

  commitThrough(zxid: bigint): void {
    assert(zxid <= this.last, "the commit point lies past the end of the log");
    for (
      let batch = this.inMemory.at(this.committedInMemory);
      batch && batch.last <= zxid;
      batch = this.inMemory.at(this.committedInMemory)
    ) {
      this.committedInMemory++;
      this.journal.commit(batch.last);
      this.apply(batch);
      this.digests.set(batch.last, this.application.digest());
      this.digestOrder.push(batch.last);
      if (this.digestOrder.length > DIGESTS_KEPT) this.digests.delete(this.digestOrder.shift() as bigint);
      if (batch.kind !== BatchKind.transactions) this.deriveFromNotes();
    }
    this.releaseDurable();
  }

  /** Lets go of batches that the log can now supply. */
  releaseDurable(): void {
    while (this.committedInMemory > 0 && (this.inMemory.at(0) as Batch).last <= this.journal.durable) {
      this.inMemory.shift();
      this.committedInMemory--;
    }
  }

  /** Whether what follows `zxid` is in memory rather than only on disk. */
  hasInMemoryAfter(zxid: bigint): boolean {
    return zxid >= (this.inMemory.at(0)?.previous ?? this.last);
  }

  /** The batch in memory that follows `zxid`, if one ends exactly there. */
  batchAfter(zxid: bigint): Batch | undefined {
    let low = 0;
    let high = this.inMemory.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      const batch = this.inMemory.at(middle) as Batch;
      if (batch.previous === zxid) return batch;
      if (batch.previous < zxid) low = middle + 1;
      else high = middle;
    }
    return undefined;
  }

  digestAt(zxid: bigint): number | undefined {
    return this.digests.get(zxid);
  }

  private replaceInMemory(tail: Queue<Batch>): void {
    this.inMemory = tail;
    this.committedInMemory = 0;
    this.deriveFromNotes();
  }

  /** Works out the cluster id, epochs and memberships that follow from what is logged. */
  private deriveFromNotes(): void {
    const before = this.membership;
    const pending = [...this.inMemory]
      .slice(this.committedInMemory)
      .filter((batch) => batch.kind !== BatchKind.transactions);
    const notes = pending.map(readNote);
    this.loggedClusterId = notes.findLast((note) => note.clusterId)?.clusterId ?? this.clusterId;
    this.loggedEpochs = [...this.epochs, ...pending.flatMap((batch) => epochStartOf(batch) ?? [])];
    const next = notes.flatMap((note) => this.inForce(note.membership) ?? []);
    this.memberships = [this.inForce(this.loggedMembership) ?? this.settings.membership, ...next];
    if (this.membership.version !== before.version) this.application.membershipChanged(this.membership);
  }

  /** A logged membership counts only with reconfig, and only if zoo.cfg has no later one. */
  private inForce(text: string): Membership | undefined {
    const configured = this.settings.membership;
    const logged = text && this.settings.reconfigEnabled ? parseMembership(text) : undefined;
    if (!logged || logged.version < configured.version) return undefined;
    if (counterOf(logged.version) !== 0) return logged;
    // No reconfig made this one. Its addresses are one leader's view, and ours may differ by wildcard, NAT or proxy.
    const members = logged.members.map((member) => {
      const own = configured.members.find(({ id }) => id === member.id);
      return own ? { ...own, role: member.role } : member;
    });
    return { ...logged, members };
  }
}

function readNote({ kind, note }: Batch): { clusterId: string; membership: string } {
  if (kind === BatchKind.membership) return { clusterId: "", membership: note };
  const lineEnd = note.indexOf("\n");
  return { clusterId: note.slice(0, lineEnd), membership: note.slice(lineEnd + 1) };
}
