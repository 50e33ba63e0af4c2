import type { AwakeClock } from "../base/awake-clock.ts";
import { isKilled } from "../tree/closing-sessions.ts";
import type { SessionKey } from "../tree/transactions.ts";

interface Tracked {
  readonly key: SessionKey;
  readonly password: string;
  timeout: number;
  /** A new leader would give it this long. */
  loggedTimeout: number;
  /** The origin that it is connected to, once one has spoken for it in this epoch. */
  owner: number | undefined;
  /** It expires at this multiple of the tick. */
  bucket: number;
  /** Nobody can speak for it any more, and it only waits for its time. */
  isKilled: boolean;
}

export type LiveSession = Readonly<Tracked>;

/** The leader's record of the sessions that have not begun to close, in buckets by when they expire. */
export class SessionTracker {
  private readonly sessions = new Map<bigint, Tracked>();
  private readonly buckets = new Map<number, Set<Tracked>>();

  constructor(
    private readonly awake: AwakeClock,
    private readonly tickTime: number,
  ) {}

  get(id: bigint): LiveSession | undefined {
    const session = this.sessions.get(id);
    return session?.isKilled ? undefined : session;
  }

  /** Unlike `get`, it finds a killed one too. */
  find(id: bigint): LiveSession | undefined {
    return this.sessions.get(id);
  }

  /** It expires a whole timeout from now, by when its client has stopped believing in it. */
  kill(session: Tracked): void {
    session.isKilled = true;
    session.owner = undefined;
    this.renew(session);
  }

  *deadlines(): Generator<readonly [bigint, number]> {
    for (const [id, { bucket }] of this.sessions) yield [id, bucket * this.tickTime];
  }

  add(key: SessionKey, timeout: number, password: string, owner?: number): void {
    const session = { key, timeout, loggedTimeout: timeout, password, owner, bucket: -1, isKilled: isKilled(password) };
    this.sessions.set(key.id, session);
    this.renew(session);
  }

  remove(session: LiveSession): void {
    this.sessions.delete(session.key.id);
    this.leaveBucket(session);
  }

  /** The session has been heard through that origin, which owns it from now on. */
  touch(session: Tracked, owner: number, timeout = session.timeout): void {
    session.owner = owner;
    session.timeout = timeout;
    this.renew(session);
  }

  noteLogged(session: Tracked): void {
    session.loggedTimeout = session.timeout;
  }

  touchAllOf(origin: number): void {
    for (const session of this.sessions.values()) if (session.owner === origin) this.renew(session);
  }

  transfer(from: number, to: number): void {
    for (const session of this.sessions.values()) if (session.owner === from) session.owner = to;
  }

  /** Yields the sessions past their time. One whose server has not been heard since then waits: that may have news. */
  *overdue(heardFrom: (origin: number) => number | undefined): Generator<LiveSession> {
    const now = this.awake.now();
    for (const [bucket, sessions] of this.buckets) {
      const deadline = bucket * this.tickTime;
      if (deadline > now) continue;
      for (const session of sessions) {
        const heardAt = session.owner === undefined ? undefined : heardFrom(session.owner);
        if (heardAt === undefined || heardAt >= deadline) yield session;
      }
    }
  }

  private renew(session: Tracked): void {
    const bucket = Math.floor((this.awake.now() + session.timeout) / this.tickTime) + 1;
    if (bucket === session.bucket) return;
    this.leaveBucket(session);
    session.bucket = bucket;
    this.buckets.set(bucket, (this.buckets.get(bucket) ?? new Set()).add(session));
  }

  private leaveBucket(session: Tracked): void {
    const sessions = this.buckets.get(session.bucket);
    if (sessions?.delete(session) && sessions.size === 0) this.buckets.delete(session.bucket);
  }
}
