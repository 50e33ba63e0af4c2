import { printable } from "../base/printable.ts";
import { OWN_FEATURES } from "../contracts/features.ts";
import type { Capacity } from "../contracts/limits.ts";
import type { Member } from "../contracts/membership.ts";
import { formatMember, MembershipError, parseMember } from "../contracts/membership-text.ts";
import type { Context } from "./context.ts";
import type { MessageOf } from "./messages.ts";
import { PeerLink } from "./peer-link.ts";
import { type PeerStatus, readStatus, statusMessage } from "./peer-status.ts";

/** A server that has dialled us, and is told our status. */
interface Subscriber {
  readonly id: number;
  readonly process: number;
  readonly link: PeerLink;
}

/** A server that we dial, and whose status we hear. */
interface Subscription {
  readonly member: Member;
  link: PeerLink | undefined;
  status: PeerStatus | undefined;
  /** The process that sent the status. */
  process: number;
  /** By the awake clock: since when it has heard another process than this one at our address. */
  hearsTwinSince: number | undefined;
  answered: boolean;
  redialAt: number;
  failures: number;
  fault: string;
}

/** This many servers outside the membership are listened to: newcomers, or members by a reconfig that we have missed. */
const MAX_OUTSIDERS = 32;
/** Processes with one id are each told the status, so that they do not evict each other. */
const MAX_SUBSCRIBERS_PER_ID = 4;
const STATUSES_PER_TIMEOUT = 4;
/** Name lookups and handshakes get longer than a peer that has already spoken. */
const TIMEOUTS_TO_CONNECT = 4;

/**
 * The links on the election port, as ZooKeeper's QuorumCnxManager keeps them. A server dials every other one and so
 * subscribes to its status, which stands in for ZooKeeper's notifications.
 */
export class ElectionLinks {
  private readonly subscriptions = new Map<number, Subscription>();
  private readonly subscribers = new Set<Subscriber>();
  /** What each server said that it supports, when it was last heard. */
  private readonly features = new Map<number, number>();
  /** What each server said that it can hold. One that is down still counts, or it could never come back. */
  private readonly capacities = new Map<number, Capacity>();
  private readonly outsiders = new Map<number, Member>();
  private readonly awaitingDrain = new WeakSet<PeerLink>();
  private announcedAt = 0;

  constructor(
    private readonly context: Context,
    private readonly own: () => PeerStatus,
    private readonly changed: () => void,
    private readonly noteBusy: (id: number, isBusy: boolean) => void,
  ) {}

  statuses(): PeerStatus[] {
    const statuses: PeerStatus[] = [];
    for (const { status } of this.subscriptions.values()) if (status) statuses.push(status);
    return statuses;
  }

  member(id: number): Member | undefined {
    return this.subscriptions.get(id)?.member;
  }

  isDialledBy(id: number): boolean {
    return this.subscribersWith(id).length > 0;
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

  votersCapacities(): Map<number, Capacity> {
    return new Map([...this.capacities].filter(([id]) => this.context.history.isVoter(id)));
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
  reportClash(): void {
    for (const { link } of this.subscriptions.values()) link?.send({ type: "idClash", address: "" });
  }

  /** What keeps us from hearing a server. */
  fault(id: number): string {
    return this.subscriptions.get(id)?.fault ?? "not tried yet";
  }

  /** Drops a server's status, which counts again once that server has repeated it. */
  forget(id: number): void {
    const subscription = this.subscriptions.get(id);
    if (subscription) subscription.status = undefined;
  }

  announce(): void {
    this.announcedAt = this.context.awake.now();
    for (const subscriber of this.subscribers) this.tell(subscriber);
  }

  sayBusy(): void {
    for (const { link } of this.subscribers) if (!link.backedUp) link.sayBusy();
  }

  /** Takes a link on which a server has said hello. */
  addSubscriber(link: PeerLink, { id, process, member: line }: MessageOf<"hello">): void {
    const earlier = this.subscribersWith(id);
    const replaced = earlier.find((one) => one.process === process) ?? earlier.at(-MAX_SUBSCRIBERS_PER_ID);
    if (replaced) this.subscribers.delete(replaced);
    replaced?.link.destroy();
    if (!this.context.history.member(id) && this.subscribers.size >= this.subscriptions.size + MAX_OUTSIDERS) {
      link.destroy();
      return;
    }
    const subscriber = { id, process, link };
    this.subscribers.add(subscriber);
    link.reportTo({
      message: ({ type }) => type === "idClash" && this.passOnClash(subscriber),
      drained: () => {
        if (this.awaitingDrain.delete(link)) this.tell(subscriber);
      },
      closed: () => {
        this.subscribers.delete(subscriber);
        if (this.subscribersWith(id).length === 0) this.outsiders.delete(id);
      },
    });
    this.tell(subscriber);
    this.addOutsider(id, line);
    // That server has just come up, or come back within reach, so it is dialled at once.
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
      { event: "id_clash", server: twin.id },
    );
    for (const other of this.subscribersWith(twin.id))
      if (other !== twin) other.link.send({ type: "idClash", address });
  }

  private dialMissing(): void {
    const { awake, history, settings } = this.context;
    const wanted = new Map(this.outsiders);
    for (const { members } of history.memberships) for (const member of members) wanted.set(member.id, member);
    wanted.delete(settings.serverId);
    for (const [id, { member, link }] of this.subscriptions) {
      const current = wanted.get(id);
      if (current === member || (current && formatMember(current) === formatMember(member))) continue;
      link?.destroy();
      this.subscriptions.delete(id);
      if (!current) this.capacities.delete(id);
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
          this.context.warn("id clash", `${clash}. It stays out: correct its myid`, {
            event: "id_clash",
            server: this.context.settings.serverId,
          });
        }
      },
      busy: () => this.hearBusy(subscription),
      closed: (reason) => this.lose(subscription, reason),
    });
  }

  private hear(subscription: Subscription, message: MessageOf<"status">): void {
    const { id } = subscription.member;
    if (message.id !== id) {
      this.lose(subscription, `server ${message.id} answers at its address`);
      return;
    }
    const status = readStatus(message);
    const startedLooking = status.state === "looking" && subscription.status?.state !== "looking";
    const hearsTwin = message.processAtYourAddress !== 0 && message.processAtYourAddress !== this.context.process;
    const since = (subscription.status && subscription.hearsTwinSince) ?? this.context.awake.now();
    subscription.hearsTwinSince = hearsTwin ? since : undefined;
    subscription.status = status;
    subscription.process = message.process;
    this.noteFeatures(message);
    const { treeBytes, treeHeapBytes, transactionBytes } = message;
    if (treeBytes > 0) this.capacities.set(id, { treeBytes, treeHeapBytes, transactionBytes });
    else this.capacities.delete(id);
    subscription.answered = true;
    subscription.failures = 0;
    this.noteBusy(id, false);
    if (!this.subscriptions.has(message.leader)) this.addOutsider(message.leader, message.leaderLine);
    if (startedLooking) for (const subscriber of this.subscribersWith(id)) this.tell(subscriber);
    this.changed();
  }

  private hearBusy(subscription: Subscription): void {
    // Within a step it cannot notice that our predecessor has gone, so that time is no evidence of a twin.
    subscription.hearsTwinSince = undefined;
    if (subscription.answered) this.noteBusy(subscription.member.id, true);
  }

  private lose(subscription: Subscription, fault: string): void {
    const { awake, settings } = this.context;
    const pause = Math.min(settings.heartbeatInterval * subscription.failures++, settings.leaderTimeout);
    subscription.link?.destroy();
    Object.assign(subscription, { link: undefined, status: undefined, fault, redialAt: awake.now() + pause });
    if (this.subscribersWith(subscription.member.id).length === 0) this.outsiders.delete(subscription.member.id);
    this.changed();
  }

  /** Without reconfig, zoo.cfg alone says whom to dial. */
  private addOutsider(id: number, line: string): void {
    const { reconfigEnabled, serverId } = this.context.settings;
    const member = reconfigEnabled && id !== serverId && readMember(id, line);
    if (member && this.outsiders.size < MAX_OUTSIDERS) this.outsiders.set(id, member);
  }

  private tell({ id, link }: Subscriber): void {
    // A link that takes its time, as any under TLS does, gets the latest status when it has drained.
    if (link.backedUp) {
      this.awaitingDrain.add(link);
      return;
    }
    const { capacity, process } = this.context;
    const sender = { features: OWN_FEATURES, process, processAtYourAddress: this.processAt(id), ...capacity };
    link.send(statusMessage(this.own(), sender));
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
