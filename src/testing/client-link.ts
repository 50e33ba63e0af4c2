import { MalformedError, type Reader } from "../protocol/jute.ts";
import { Splitter } from "../protocol/splitter.ts";
import { type Blockade, FaultyLink } from "./faulty-link.ts";
import type { SessionFaults } from "./session-faults.ts";

/** A four-letter word reads as a length above this, and so is told from a connect request. */
const MAX_FRAME_BYTES = 2 ** 28;
const SESSION_ID_IN_REQUEST = 16;
const SESSION_ID_IN_RESPONSE = 8;

/** A client's connection. It reads along to learn the session, and to find the reply that is to be lost. */
export class ClientLink extends FaultyLink {
  /** 0 until the client or the server has named it. */
  sessionId = 0n;
  /** Unset once the client has sent something other than frames. */
  private requests: Splitter | undefined = new Splitter(MAX_FRAME_BYTES);
  private readonly replies = new Splitter(Infinity);
  private phase: "new" | "greeted" | "established" | "dropped" = "new";
  private doomed: { readonly xid: number; readonly lost: () => void } | undefined;

  /** `defer` runs a task as one of the server's own. */
  constructor(
    server: Blockade,
    private readonly sessions: SessionFaults,
    private readonly defer: (task: () => void) => void,
    private readonly onOver: () => void,
  ) {
    super({
      isBlocked: () => server.isBlocked() || sessions.isIsolated(this.sessionId),
      holding: (release) => server.holding(release),
    });
  }

  get isEstablished(): boolean {
    return this.phase === "established";
  }

  /** Nothing more reaches the client. */
  drop(): void {
    this.phase = "dropped";
    this.defer(() => this.hangUp());
  }

  override send(chunks: readonly Uint8Array[]): boolean {
    if (this.phase === "new") return super.send(chunks);
    this.replies.push(Buffer.concat(chunks));
    const passed: Buffer[] = [];
    for (let frame = this.replies.next(); frame; frame = this.replies.next()) {
      const bytes = frame.bytes.subarray(frame.offset - 4, frame.end);
      this.readReply(frame);
      if (this.phase !== "dropped") passed.push(bytes);
    }
    return passed.length === 0 || super.send(passed);
  }

  protected override receive(chunk: Buffer): void {
    try {
      this.requests?.push(chunk);
      for (let frame = this.requests?.next(); frame; frame = this.requests?.next()) this.readRequest(frame);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.requests = undefined;
    }
    if (this.phase !== "dropped") super.receive(chunk);
  }

  protected override finish(): void {
    super.finish();
    this.onOver();
  }

  private readRequest(frame: Reader): void {
    if (this.phase === "new") {
      frame.skip(SESSION_ID_IN_REQUEST);
      this.sessionId = frame.long();
      this.phase = "greeted";
      // Held back, the request would take the session away from a newer connection after the heal.
      if (this.sessions.isIsolated(this.sessionId)) this.drop();
    } else if (this.phase !== "dropped" && !this.doomed) {
      const [xid, op] = [frame.int(), frame.int()];
      const lost = this.sessions.claimReply(this.sessionId, op);
      this.doomed = lost && { xid, lost };
    }
  }

  private readReply(frame: Reader): void {
    if (this.phase === "greeted") {
      frame.skip(SESSION_ID_IN_RESPONSE);
      this.sessionId = frame.long();
      this.phase = "established";
      this.sessions.opened(this.sessionId);
    } else if (this.phase === "established" && frame.int() === this.doomed?.xid) {
      this.doomed.lost();
      this.drop();
    }
  }
}
