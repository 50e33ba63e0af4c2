import type { Login } from "../auth/authority.ts";
import type { Link } from "../contracts/host.ts";
import { Writer } from "../protocol/jute.ts";
import type { Operation } from "../protocol/operations.ts";
import { type Identity, writeIdentity } from "../protocol/records.ts";
import { Splitter } from "../protocol/splitter.ts";
import type { Output } from "./outbox.ts";

/** A connect request takes 45 bytes. */
const MAX_HANDSHAKE_BYTES = 4096;

/** What an operator's limit does to one connection. */
export interface Restraint {
  /** Whether the request may be served now. If not, it is asked again at the next tick, unless it has hung up. */
  admits(operation: Operation): boolean;
}

/**
 * One client's connection: who is there, and its bytes in and out. ZooKeeper calls this ServerCnxn. Watches and logins
 * belong to it, not to the session. Only its own methods change its fields.
 */
export class Connection {
  /** It is `joining` while it waits for the leader's word on its session, and `word` while it is told a four-letter word's answer. */
  stage: "greeting" | "word" | "joining" | "established" | "closed" = "greeting";
  session = 0n;
  timeout = 0;
  isPaused = false;
  /** The server is stopping, and reads no more from it. */
  isLeaving = false;
  /** Its client has asked to be told before the server stops. */
  wantsStopWarning = false;
  /** Its client has been told that this is ClickHouse Keeper, and so expects Keeper's form of a multiRead's errors. */
  isKeeperClient = false;
  /** When the oldest unread input came. */
  arrivedAt = 0;
  restraint: Restraint | undefined = undefined;
  readonly input = new Splitter(MAX_HANDSHAKE_BYTES);
  private encoded: { readonly identities: readonly Identity[]; readonly writer: Writer } | undefined = undefined;

  constructor(
    readonly link: Link,
    readonly login: Login,
    readonly output: Output,
    /** It is a wall time. */
    readonly connectedAt: number,
  ) {}

  get isOpen(): boolean {
    return this.stage !== "closed";
  }

  get name(): string {
    return `${this.link.address}:${this.link.port}`;
  }

  /** Its identities, as the leader gets them. */
  get encodedIdentities(): Writer {
    const { identities } = this.login;
    if (this.encoded?.identities !== identities) {
      this.encoded = { identities, writer: new Writer(64).list(identities, writeIdentity) };
    }
    return this.encoded.writer;
  }

  receive(chunk: Buffer, arrivedAt: number): void {
    this.arrivedAt = arrivedAt;
    this.input.push(chunk);
  }

  takeForKeeperClient(): void {
    this.isKeeperClient = true;
  }

  restrain(restraint: Restraint | undefined): void {
    this.restraint = restraint;
  }

  /** Its unread input counts as having come only now. */
  restartWait(now: number): void {
    this.arrivedAt = now;
  }

  beginWord(): void {
    this.stage = "word";
    // Tools such as nc close their side once they have asked, and still want the answer.
    this.setPaused(true);
  }

  /** The session is 0 if the client asks for a new one. */
  beginJoining(session: bigint, timeout: number): void {
    this.stage = "joining";
    this.session = session;
    this.timeout = timeout;
  }

  establish(session: bigint, maxRequestBytes: number): void {
    this.stage = "established";
    this.session = session;
    this.input.maxLength = maxRequestBytes;
  }

  markClosed(): void {
    this.stage = "closed";
    this.output.close();
  }

  askForStopWarning(): void {
    this.wantsStopWarning = !this.isLeaving;
  }

  stopReading(): void {
    this.setPaused(true);
    this.isLeaving = true;
  }

  setPaused(paused: boolean): void {
    if (paused === this.isPaused || this.isLeaving || !this.isOpen) return;
    this.isPaused = paused;
    if (paused) this.link.pause();
    else this.link.resume();
  }
}
