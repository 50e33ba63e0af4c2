import { TurnTask } from "../base/turn-task.ts";
import { type Batch, isBatch, readBatch } from "../contracts/batch.ts";
import { OWN_FEATURES } from "../contracts/features.ts";
import { MAX_FRAME_BYTES, openFrame } from "../contracts/frames.ts";
import type { Link, LinkHandler, PeerPort } from "../contracts/host.ts";
import type { Member } from "../contracts/membership.ts";
import { formatMember } from "../contracts/membership-text.ts";
import { MalformedError, type Reader, Writer } from "../protocol/jute.ts";
import { Splitter } from "../protocol/splitter.ts";
import type { Context } from "./context.ts";
import { JAVA_PEER } from "./java-peers.ts";
import { type Message, PROTOCOL_VERSION, readMessage, writeMessage } from "./messages.ts";

/** The dialling server sends its id as a long. A Java server takes it for an old peer's and answers, which is how we tell it. */
const PREAMBLE_BYTES = 8;
/** How a Java server's own preamble starts. */
const JAVA_PREAMBLE = -1;
/** Under TLS, only the first word from within a step gets out. So that word buys this much time. */
const TIMEOUTS_WHILE_BUSY = 5;
const MAX_GREETING_BYTES = 64 * 1024;

export interface PeerListener {
  message(message: Message): void;
  batch?(batch: Batch): void;
  busy?(): void;
  drained?(): void;
  closed(reason: string): void;
}

/** Messages to and from one other server. What is sent within a turn leaves in one write. */
export class PeerLink implements LinkHandler {
  /** By the awake clock: when the link was made, or last brought anything. */
  heardAt: number;
  /** The socket has not taken all that was sent. */
  backedUp = false;
  isOpen = true;
  isPaused = false;
  /** Its last word was that it is in the middle of a long step. */
  private peerIsBusy = false;
  /** It has said so on the election port, and has sent no status since. Batches from before the step may still arrive here. */
  private peerIsBusyElsewhere = false;
  private link!: Link;
  private readonly input = new Splitter(MAX_GREETING_BYTES);
  private preamble: Buffer | undefined = undefined;
  private output = new Writer();
  /** Batches are sent as they are, between slices of the output. */
  private chunks: Buffer[] = [];
  private sliced = 0;
  private readonly endOfTurn: TurnTask;

  private constructor(
    private readonly context: Context,
    private listener: PeerListener,
  ) {
    this.heardAt = context.awake.now();
    this.endOfTurn = new TurnTask(context.host.clock, () => this.flush());
  }

  static dial(context: Context, member: Member, port: PeerPort, listener: PeerListener): PeerLink {
    const { serverId } = context.settings;
    const peer = new PeerLink(context, listener);
    const self = context.history.member(serverId);
    peer.link = context.host.network.dial(member, port, peer);
    peer.output.long(BigInt(serverId));
    const sender = { id: serverId, member: self ? formatMember(self) : "", process: context.process };
    peer.send({ type: "hello", version: PROTOCOL_VERSION, features: OWN_FEATURES, ...sender });
    return peer;
  }

  static accept(context: Context, link: Link, listener: PeerListener): PeerLink {
    const peer = new PeerLink(context, listener);
    peer.link = link;
    peer.preamble = Buffer.alloc(0);
    return peer;
  }

  get address(): string {
    return this.link.address;
  }

  /** Whether the peer has been silent for too long. */
  isSilent(patience: number): boolean {
    if (this.isPaused) return false;
    const { awake, settings } = this.context;
    const whileBusy = Math.min(TIMEOUTS_WHILE_BUSY * settings.leaderTimeout, settings.syncLimit * settings.tickTime);
    const isBusy = this.peerIsBusy || this.peerIsBusyElsewhere;
    return awake.now() - this.heardAt > Math.max(patience, isBusy ? whileBusy : 0);
  }

  /** Stops reading, though messages that have been read are still delivered. The peer's silence does not count meanwhile. */
  pause(): void {
    this.isPaused = true;
    this.link.pause();
  }

  resume(): void {
    if (!this.isOpen) return;
    this.isPaused = false;
    this.heardAt = this.context.awake.now();
    this.link.resume();
  }

  sayBusy(): void {
    this.send({ type: "busy" });
    this.flush();
  }

  /** Takes the peer's word on the election port. Its silence still counts from its last word here, since this link may be dead. */
  noteBusy(isBusy: boolean): void {
    // The news that a step is over may overtake what the step has held up here.
    this.peerIsBusy ||= this.peerIsBusyElsewhere && !isBusy;
    this.peerIsBusyElsewhere = isBusy;
  }

  /** From now on it tells this listener, in place of the earlier one. */
  reportTo(listener: PeerListener): void {
    this.listener = listener;
  }

  /** Lifts the size limit that strangers have. */
  allowLargeFrames(): void {
    this.input.maxLength = MAX_FRAME_BYTES;
  }

  send(message: Message): void {
    if (!this.isOpen) return;
    writeMessage(this.output, message);
    this.endOfTurn.request();
  }

  sendBatch(batch: Batch): void {
    if (!this.isOpen) return;
    this.sliceOutput();
    this.chunks.push(batch.bytes);
    this.endOfTurn.request();
  }

  flush(): void {
    this.sliceOutput();
    if (this.chunks.length === 0 || !this.isOpen) return;
    if (this.link.send(this.chunks)) this.output.length = 0;
    else {
      this.backedUp = true;
      if (this.output.length > 0) this.output = new Writer();
    }
    this.chunks = [];
    this.sliced = 0;
  }

  /** Hangs up after what was sent. The listener hears nothing more, here and in `destroy`. */
  end(): void {
    this.flush();
    if (this.isOpen) this.link.end();
    this.isOpen = false;
  }

  destroy(): void {
    if (this.isOpen) this.link.destroy();
    this.isOpen = false;
  }

  data(chunk: Buffer): void {
    this.heardAt = this.context.awake.now();
    this.input.push(this.preamble ? this.skipPreamble(this.preamble, chunk) : chunk);
    try {
      while (this.isOpen && this.deliver());
    } catch (error) {
      if (!(error instanceof PeerError)) throw error;
      this.fail(error.message);
    }
  }

  drained(): void {
    this.backedUp = false;
    this.listener.drained?.();
  }

  closed(reason: string): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.listener.closed(reason);
  }

  private deliver(): boolean {
    const item = decoding(() => {
      const reader = this.input.next();
      if (!reader) return undefined;
      if (isJavaVote(reader)) throw new PeerError(JAVA_PEER);
      const frame = openFrame(reader.bytes.subarray(reader.offset - 4, reader.end));
      return isBatch(frame) ? { batch: readBatch(frame) } : { message: readMessage(frame) };
    });
    if (!item) return false;
    this.peerIsBusy = item.message?.type === "busy";
    if (item.batch) this.listener.batch?.(item.batch);
    else if (this.peerIsBusy) this.listener.busy?.();
    else if (item.message) this.listener.message(item.message);
    return true;
  }

  private skipPreamble(seen: Buffer, chunk: Buffer): Buffer {
    const start = Buffer.concat([seen, chunk]);
    this.preamble = start.length < PREAMBLE_BYTES ? start : undefined;
    if (!this.preamble && start.readInt32BE(0) === JAVA_PREAMBLE) this.fail(JAVA_PEER);
    return start.subarray(PREAMBLE_BYTES);
  }

  private fail(fault: string): void {
    if (fault === JAVA_PEER) this.context.javaPeers.heard(this.link.address);
    const reason = `the peer at ${this.link.address} ${fault}`;
    this.context.warn("bad peer", `Hung up, because ${reason}`, { event: "bad_peer", address: this.link.address });
    this.link.destroy();
    this.closed(reason);
  }

  private sliceOutput(): void {
    const { output } = this;
    if (output.length > this.sliced) this.chunks.push(output.bytes.subarray(this.sliced, output.length));
    this.sliced = output.length;
  }
}

/** The other end broke the protocol, which costs it the link. Its message reads on from "the peer". */
export class PeerError extends Error {}

/** Bytes from a peer that do not decode are its fault, whereas the same error from our own code stops the server. */
export function decoding<T>(decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    throw error instanceof MalformedError ? new PeerError(`does not speak Zabra's protocol: ${error.message}`) : error;
  }
}

/** A Java server's vote starts with its state, 0 to 3, and a leader's id, whose top byte stands where our type does. */
function isJavaVote({ view, offset, remaining }: Reader): boolean {
  return remaining >= 28 && view.getUint32(offset) <= 3 && view.getUint8(offset + 4) === 0;
}
