import { OWN_FEATURES } from "../protocol/features.ts";
import { STANDINGS, type Standing } from "../protocol/journal.ts";
import type { Member } from "../protocol/membership.ts";
import { formatMember, MembershipError, parseMember } from "../protocol/membership-text.ts";
import { printable } from "../protocol/printable.ts";
import type { Context } from "./context.ts";
import type { Outline } from "./forks.ts";
import type { MessageOf } from "./messages.ts";
import { PeerLink } from "./peer-link.ts";

/** A server is `busy` while its disk catches up or it stops, and a `candidate` until a quorum has its history. */
const PHASES = ["busy", "looking", "candidate", "leading", "following", "loading"] as const;
export type Phase = (typeof PHASES)[number];

export interface Status extends Outline {
  readonly id: number;
  readonly phase: Phase;
  readonly standing: Standing;
  /** The accepted epoch. */
  readonly epoch: number;
  /** The last zxid logged. While a server is looking, all of its log is on disk. */
  readonly last: bigint;
  /** It is loading a history, or was told to copy one. Either way the ensemble has been founded. */
  readonly expectsHistory: boolean;
  /** Who votes, as this server has it. The first release does not tell. */
  readonly quorumRule: string;
  readonly leader?: Member;
}

interface Subscriber {
  readonly id: number;
  readonly process: number;
  readonly link: PeerLink;
}

interface Subscription {
  readonly member: Member;
  link: PeerLink | undefined;
  status: Status | undefined;
  /** The process that sent the status. */
  process: number;
  /** By the awake clock: since when it has heard another process than this one at our address. */
  hearsTwinSince: number | undefined;
  answered: boolean;
  redialAt: number;
  failures: number;
  fault: string;
}

/** Servers outside the membership that are listened to: newcomers, or members of a reconfig that we have missed. */
const MAX_ACQUAINTANCES = 32;
/** Processes with one id are each told the status, so that they do not evict each other. */
const MAX_SUBSCRIBERS_PER_ID = 4;
const STATUSES_PER_TIMEOUT = 4;
/** Name lookups and handshakes get longer than a peer that has already spoken. */
const TIMEOUTS_TO_CONNECT = 4;

/** Who is there, and in what state. A server dials every other one's election port, and hears its status from it. */
export class Presence {
  private readonly subscriptions = new Map<number, Subscription>();
  private readonly subscribers = new Set<Subscriber>();
  /** What each server said that it supports, when it was last heard. */
  private readonly features = new Map<number, number>();
  private readonly acquaintances = new Map<number, Member>();
  private readonly owed = new WeakSet<PeerLink>();
  private announcedAt = 0;

  constructor(
    private readonly context: Context,
    private readonly own: () => Status,
    private readonly changed: () => void,
  ) {}

  statuses(): Status[] {
    const statuses: Status[] = [];
    for (const { status } of this.subscriptions.values()) if (status) statuses.push(status);
    return statuses;
  }

  member(id: number): Member | undefined {
    return this.subscriptions.get(id)?.member;
  }

  /** The features that every member is known to have. */
  commonFeatures(): number {
    const { history, settings } = this.context;
    const others = history.memberships.flatMap(({ members }) => members).filter(({ id }) => id !== settings.serverId);
    return others.reduce((common, { id }) => common & (this.features.get(id) ?? 0), OWN_FEATURES);
  }

  noteFeatures({ id, features }: { readonly id: number; readonly features: number }): void {
    if (this.context.history.member(id) || this.subscriptions.has(id)) this.features.set(id, features);
  }

  /** The process that answers at the address of that server, or 0. */
  processAt(id: number): number {
    const subscription = this.subscriptions.get(id);
    return subscription?.status ? subscription.process : 0;
  }

  /**
   * A server that finds another process at the address of our id. Just after a restart it may still have the status of
   * our predecessor, which it gives up within a leader timeout.
   */
  witnessOfTwin(): number | undefined {
    const { awake, settings } = this.context;
    const limit = awake.now() - 2 * settings.leaderTimeout;
    for (const [id, { status, hearsTwinSince = Infinity }] of this.subscriptions) {
      if (status && hearsTwinSince < limit) return id;
    }
    return undefined;
  }

  /** Has the others tell the rightful user of our id about us. */
  confessClash(): void {
    for (const { link } of this.subscriptions.values()) link?.send({ type: "idClash", address: "" });
  }

  /** What keeps us from hearing a server. */
  fault(id: number): string {
    return this.subscriptions.get(id)?.fault ?? "not tried yet";
  }

  /** Doubts a server's status until it repeats it. */
  forget(id: number): void {
    const subscription = this.subscriptions.get(id);
    if (subscription) subscription.status = undefined;
  }

  announce(): void {
    this.announcedAt = this.context.awake.now();
    for (const subscriber of this.subscribers) this.tell(subscriber);
  }

  /** Takes a link on which a server has said hello. */
  addSubscriber(link: PeerLink, { id, process, member: line }: MessageOf<"hello">): void {
    const earlier = this.subscribersWith(id);
    const replaced = earlier.find((one) => one.process === process) ?? earlier.at(-MAX_SUBSCRIBERS_PER_ID);
    if (replaced) this.subscribers.delete(replaced);
    replaced?.link.destroy();
    if (!this.context.history.member(id) && this.subscribers.size >= this.subscriptions.size + MAX_ACQUAINTANCES) {
      link.destroy();
      return;
    }
    const subscriber = { id, process, link };
    this.subscribers.add(subscriber);
    link.listener = {
      message: ({ type }) => type === "idClash" && this.passOnClash(subscriber),
      drained: () => {
        if (this.owed.delete(link)) this.tell(subscriber);
      },
      closed: () => {
        this.subscribers.delete(subscriber);
        if (this.subscribersWith(id).length === 0) this.acquaintances.delete(id);
      },
    };
    this.tell(subscriber);
    this.meet(id, line);
    // It has just come up, or come back within reach.
    const subscription = this.subscriptions.get(id);
    if (subscription && !subscription.link) subscription.redialAt = 0;
    this.dialMissing();
  }

  tick(): void {
    const { awake, settings } = this.context;
    if (awake.now() - this.announcedAt >= settings.leaderTimeout / STATUSES_PER_TIMEOUT) this.announce();
    for (const subscription of this.subscriptions.values()) {
      const patience = settings.leaderTimeout * (subscription.answered ? 1 : TIMEOUTS_TO_CONNECT);
      if (subscription.link && awake.now() - subscription.link.heardAt > patience)
        this.lose(subscription, "it is silent");
    }
    this.dialMissing();
  }

  close(): void {
    for (const { link } of this.subscribers) link.destroy();
    for (const { link } of this.subscriptions.values()) link?.destroy();
    this.subscribers.clear();
    this.subscriptions.clear();
  }

  private subscribersWith(id: number): Subscriber[] {
    return [...this.subscribers].filter((subscriber) => subscriber.id === id);
  }

  private passOnClash(twin: Subscriber): void {
    const { address } = twin.link;
    this.context.warn(
      "id clash",
      `Two processes use the id ${twin.id}. The one at ${address} stays out: correct its myid`,
    );
    for (const other of this.subscribersWith(twin.id))
      if (other !== twin) other.link.send({ type: "idClash", address });
  }

  private dialMissing(): void {
    const { awake, history, settings } = this.context;
    const wanted = new Map(this.acquaintances);
    for (const { members } of history.memberships) for (const member of members) wanted.set(member.id, member);
    wanted.delete(settings.serverId);
    for (const [id, { member, link }] of this.subscriptions) {
      const current = wanted.get(id);
      if (current === member || (current && formatMember(current) === formatMember(member))) continue;
      link?.destroy();
      this.subscriptions.delete(id);
    }
    for (const member of wanted.values()) {
      const subscription = this.subscriptions.get(member.id) ?? this.subscribe(member);
      if (!subscription.link && awake.now() >= subscription.redialAt) this.dial(subscription);
    }
  }

  private subscribe(member: Member): Subscription {
    const fresh = { link: undefined, status: undefined, answered: false, redialAt: 0, failures: 0 };
    const subscription = { ...fresh, member, process: 0, hearsTwinSince: undefined, fault: "no answer yet" };
    this.subscriptions.set(member.id, subscription);
    return subscription;
  }

  private dial(subscription: Subscription): void {
    subscription.answered = false;
    subscription.link = PeerLink.dial(this.context, subscription.member, "election", {
      message: (message) => {
        if (message.type === "status") this.hear(subscription, message);
        else if (message.type === "idClash") {
          const clash = `Another process, at ${printable(message.address)}, uses this server's id ${this.context.settings.serverId}`;
          this.context.warn("id clash", `${clash}. It stays out: correct its myid`);
        }
      },
      closed: (reason) => this.lose(subscription, reason),
    });
  }

  private hear(subscription: Subscription, message: MessageOf<"status">): void {
    const { id } = subscription.member;
    if (message.id !== id) {
      this.lose(subscription, `server ${message.id} answers at its address`);
      return;
    }
    const { epoch, last, clusterId, committed, epochs, expectsHistory, quorumRule, processAtYourAddress } = message;
    const phase = PHASES[message.phase] ?? "busy";
    const startedLooking = phase === "looking" && subscription.status?.phase !== "looking";
    const standing = STANDINGS[message.standing] ?? "damaged";
    const hearsTwin = processAtYourAddress !== 0 && processAtYourAddress !== this.context.process;
    const since = (subscription.status && subscription.hearsTwinSince) ?? this.context.awake.now();
    subscription.hearsTwinSince = hearsTwin ? since : undefined;
    subscription.status = {
      id,
      phase,
      standing,
      epoch,
      last,
      clusterId,
      committed,
      epochs,
      expectsHistory,
      quorumRule,
    };
    subscription.process = message.process;
    this.noteFeatures(message);
    subscription.answered = true;
    subscription.failures = 0;
    if (!this.subscriptions.has(message.leader)) this.meet(message.leader, message.leaderLine);
    if (startedLooking) for (const subscriber of this.subscribersWith(id)) this.tell(subscriber);
    this.changed();
  }

  private lose(subscription: Subscription, fault: string): void {
    const { awake, settings } = this.context;
    const pause = Math.min(settings.heartbeatInterval * subscription.failures++, settings.leaderTimeout);
    subscription.link?.destroy();
    Object.assign(subscription, { link: undefined, status: undefined, fault, redialAt: awake.now() + pause });
    if (this.subscribersWith(subscription.member.id).length === 0) this.acquaintances.delete(subscription.member.id);
    this.changed();
  }

  /** Without reconfig, zoo.cfg alone says whom to dial. */
  private meet(id: number, line: string): void {
    const { reconfigEnabled, serverId } = this.context.settings;
    const member = reconfigEnabled && id !== serverId && readMember(id, line);
    if (member && this.acquaintances.size < MAX_ACQUAINTANCES) this.acquaintances.set(id, member);
  }

  private tell({ id, link }: Subscriber): void {
    // A link that takes its time, as any under TLS does, gets the latest status when it has drained.
    if (link.backedUp) {
      this.owed.add(link);
      return;
    }
    const { phase, standing, leader, ...own } = this.own();
    link.send({
      type: "status",
      ...own,
      phase: PHASES.indexOf(phase),
      standing: STANDINGS.indexOf(standing),
      features: OWN_FEATURES,
      process: this.context.process,
      processAtYourAddress: this.processAt(id),
      leader: leader?.id ?? -1,
      leaderLine: leader ? formatMember(leader) : "",
    });
  }
}

function readMember(id: number, line: string): Member | undefined {
  try {
    return line ? parseMember(id, line) : undefined;
  } catch (error) {
    if (error instanceof MembershipError) return undefined;
    throw error;
  }
}
