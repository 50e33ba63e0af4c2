import type { Member } from "../../contracts/membership.ts";
import { LeaderLink, type LeaderLinkListener, type LeaderLinkParts } from "./leader-link.ts";

const REDIAL_MS = 200;
/** A fault may cost the leader a snapshot each time, so the pause doubles up to this. It starts afresh after ten times that. */
const LONGEST_PAUSE_MS = 60_000;

export interface ObserverParts extends LeaderLinkParts {
  /** The servers that may be ZooKeeper's leader. */
  candidates(): readonly Member[];
  /** `membership` is the leader's, as text. */
  caughtUp(leader: Member, membership: string): void;
}

/** Follows whichever ZooKeeper server leads. It finds that one by dialling them all, and so has no part in elections. */
export class Observer implements LeaderLinkListener {
  private readonly links = new Map<number, LeaderLink>();
  private current: LeaderLink | undefined = undefined;
  private isServing = false;
  private isRunning = false;
  /** A tree that was dropped for a snapshot which then broke off is being loaded again. */
  private isRestoring = false;
  private stopped: (() => void) | undefined = undefined;
  private wantsSnapshot = false;
  private dialAt = 0;
  private faults = 0;
  private faultAt = 0;
  private readonly problems = new Map<number, string>();

  constructor(private readonly parts: ObserverParts) {}

  get leader(): Member | undefined {
    return this.current?.leader;
  }

  get serving(): boolean {
    return this.isServing;
  }

  get whyNotServing(): string {
    if (this.current) return `it is catching up with ZooKeeper's leader, server ${this.current.leader.id}`;
    const tried = this.parts.candidates().map(({ id }) => `server ${id}: ${this.problems.get(id) ?? "no answer yet"}`);
    return `it finds no ZooKeeper leader (${tried.join("; ")})`;
  }

  start(): void {
    this.isRunning = true;
  }

  /** Calls back once nothing changes the copy any more. */
  stop(reason: string, done: () => void): void {
    this.isRunning = false;
    for (const link of this.links.values()) link.end(reason);
    if (this.isRestoring) this.stopped = done;
    else done();
  }

  tick(): void {
    const { awake, candidates } = this.parts;
    for (const link of this.links.values()) link.tick();
    if (!this.isRunning || this.isRestoring || this.current || awake.now() < this.dialAt) return;
    this.dialAt = awake.now() + REDIAL_MS;
    for (const member of candidates()) {
      if (!this.links.has(member.id))
        this.links.set(member.id, new LeaderLink(this.parts, member, this.wantsSnapshot, this));
    }
  }

  answered(link: LeaderLink): void {
    this.current = link;
    for (const other of this.links.values()) if (other !== link) other.end("another server leads");
  }

  caughtUp(link: LeaderLink): void {
    this.isServing = true;
    this.wantsSnapshot = false;
    this.parts.caughtUp(link.leader, link.membership);
  }

  ended(link: LeaderLink, reason: string, isFault: boolean): void {
    const { application, host } = this.parts;
    const { id } = link.leader;
    this.links.delete(id);
    this.problems.set(id, reason);
    if (link !== this.current) return;
    const wasServing = this.isServing;
    this.current = undefined;
    this.isServing = false;
    this.wantsSnapshot ||= link.needsSnapshot;
    if (isFault || (link.hasBegunSnapshot && !wasServing)) this.backOff();
    const cause = isFault ? "refused" : "link_closed";
    const event = { event: "role_ended", leader: id, led: false, wasServing, cause } as const;
    host.log[isFault ? "warn" : "info"](`No longer observing ZooKeeper's server ${id}: ${reason}`, event);
    if (wasServing) application.leaderLost(false);
    this.isRestoring = true;
    application.restore(() => {
      const { stopped } = this;
      this.isRestoring = false;
      this.stopped = undefined;
      stopped?.();
    });
  }

  private backOff(): void {
    const now = this.parts.awake.now();
    this.faults = now - this.faultAt > 10 * LONGEST_PAUSE_MS ? 1 : this.faults + 1;
    this.faultAt = now;
    this.dialAt = now + Math.min(REDIAL_MS * 4 ** (this.faults - 1), LONGEST_PAUSE_MS);
  }
}
