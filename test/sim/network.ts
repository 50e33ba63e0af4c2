/** TCP as a program sees it: bytes arrive in order or not at all, and a cut link is silent until it heals. */

import { Queue } from "../../src/base/queue.ts";
import type { Link, LinkHandler } from "../../src/contracts/host.ts";
import type { Thread } from "./thread.ts";
import type { World } from "./world.ts";

/** A socket takes no more while this much is on its way. */
const WINDOW_BYTES = 64 * 1024;

/** A process or a client. */
export interface Party {
  /** Servers have their ids, and clients numbers from 1001. */
  readonly place: number;
  readonly isPaused: boolean;
  readonly sockets: Set<Socket>;
  /** A client has none, since its work takes no time. */
  readonly thread?: Thread;
  enter(task: () => void): void;
  step(): void;
}

/** Asked when the connection arrives. A machine without power says nothing. */
export type Listener = (socket: Socket) => "refused" | "silent" | { party: Party; accept(): LinkHandler };

type Packet = Buffer | Listener | "end" | "reset";

export class Socket implements Link {
  readonly port = 0;
  peer!: Socket;
  party: Party | undefined = undefined;
  handler: LinkHandler | undefined = undefined;
  /** As behind large writes, nothing leaves it before its process is free again. */
  hasBacklog = false;
  /** Its machine lost power, so only an answer to what it is sent can tell the other end. */
  private isLost = false;
  private isClosed = false;
  private isPaused = false;
  private readonly incoming = new Queue<{ readonly at: number; packet: Packet }>();
  private incomingBytes = 0;
  private isDue = false;
  /** Not copied yet, so a sender that reuses their memory is found out. */
  private unsent: Uint8Array[] = [];

  constructor(
    private readonly network: Network,
    readonly place: number,
  ) {}

  get address(): string {
    return `10.0.${this.peer.place >> 8}.${this.peer.place & 255}`;
  }

  /** What was sent on it and has not been read. */
  get heldBytes(): number {
    return this.unsent.reduce((sum, chunk) => sum + chunk.length, this.peer.incomingBytes);
  }

  send(chunks: readonly Uint8Array[]): boolean {
    if (this.isClosed) return true;
    this.party?.step();
    const { world, backPressure } = this.network;
    const isClear = !this.hasBacklog && this.unsent.length === 0 && this.peer.incomingBytes < WINDOW_BYTES;
    if (isClear && !world.dice.chance(backPressure)) {
      this.transmit(chunks);
      return true;
    }
    if (this.unsent.length === 0) world.after(world.dice.fraction(), () => this.drain());
    this.unsent.push(...chunks);
    return false;
  }

  pause(): void {
    this.isPaused = true;
  }

  resume(): void {
    this.isPaused = false;
    this.wake();
  }

  end(): void {
    if (this.isClosed) return;
    if (this.unsent.length > 0) this.transmit(this.unsent);
    this.close();
    this.peer.receive("end");
  }

  /** Some of what was sent may never arrive. */
  destroy(): void {
    if (this.isClosed) return;
    const { dice } = this.network.world;
    const { incoming } = this.peer;
    while (Buffer.isBuffer(incoming.at(incoming.length - 1)?.packet) && dice.chance(0.3)) incoming.pop();
    this.close();
    this.peer.receive("reset");
  }

  losePower(): void {
    this.close();
    this.isLost = true;
  }

  /** Each end hears of it in its own time. */
  reset(): void {
    const { handler, party } = this;
    if (this.isClosed) return;
    this.destroy();
    this.network.world.after(0, () => party?.enter(() => handler?.closed("ECONNRESET")));
  }

  receive(packet: Packet): void {
    const { network, incoming } = this;
    const at = network.world.now + network.delay(this.peer.place, this.place);
    incoming.push({ at: Math.max(at, incoming.at(incoming.length - 1)?.at ?? 0), packet });
    if (packet instanceof Buffer) this.incomingBytes += packet.length;
    this.wake();
  }

  wake(): void {
    const first = this.incoming.at(0);
    if (this.isDue || !first) return;
    const { world } = this.network;
    this.isDue = true;
    world.after(Math.max(0, first.at - world.now), this.deliver);
  }

  private transmit(chunks: readonly Uint8Array[]): void {
    const { dice } = this.network.world;
    const bytes = Buffer.concat(chunks);
    const cut = dice.chance(this.network.fragmentation) ? dice.below(bytes.length) : 0;
    if (cut > 0) this.peer.receive(bytes.subarray(0, cut));
    this.peer.receive(cut > 0 ? bytes.subarray(cut) : bytes);
  }

  private drain(): void {
    if (this.isClosed) return;
    if (this.party?.thread?.isBusy) {
      this.party.thread.whenFree(() => this.drain());
      return;
    }
    if (this.peer.incomingBytes >= WINDOW_BYTES || this.party?.isPaused) {
      this.network.world.after(5, () => this.drain());
      return;
    }
    this.transmit(this.unsent);
    this.unsent = [];
    this.party?.enter(() => this.handler?.drained());
  }

  private close(): void {
    this.isClosed = true;
    this.party?.sockets.delete(this);
  }

  private readonly deliver = (): void => {
    const { network, peer } = this;
    if (this.party?.thread?.isBusy && !this.isClosed) {
      this.party.thread.whenFree(this.deliverAll);
      return;
    }
    const first = this.incoming.at(0);
    this.isDue = false;
    if (!first) return;
    if (first.at > network.world.now + 1e-9) {
      this.wake();
      return;
    }
    const { packet } = first;
    const isHeld = this.isClosed ? this.isLost && !network.hasPower(this.place) : this.isPaused || this.party?.isPaused;
    if (isHeld || network.isCut(peer.place, this.place) || (typeof packet === "function" && !this.open(packet))) {
      network.waiting.add(this);
      return;
    }
    this.incoming.shift();
    if (packet instanceof Buffer) {
      this.incomingBytes -= packet.length;
      if (!this.isClosed) this.party?.enter(() => this.handler?.data(packet));
      else if (this.isLost) peer.receive("reset");
      network.onDelivery?.(this);
    } else if (typeof packet === "string" && !this.isClosed) {
      this.close();
      this.party?.enter(() => this.handler?.closed(packet === "end" ? "it hung up" : "ECONNRESET"));
    }
    this.wake();
  };

  /** A process that has been busy gets all that has come meanwhile in one read. */
  private readonly deliverAll = (): void => {
    const { incoming, network } = this;
    for (let next = incoming.at(1); next && next.at <= network.world.now; next = incoming.at(1)) {
      const first = incoming.at(0)?.packet;
      if (!(first instanceof Buffer && next.packet instanceof Buffer)) break;
      next.packet = Buffer.concat([first, next.packet]);
      incoming.shift();
    }
    this.deliver();
  };

  /** Returns false if the attempt has to wait. */
  private open(listener: Listener): boolean {
    const answer = this.network.isCut(this.place, this.peer.place) ? "silent" : listener(this);
    if (answer === "silent") return false;
    if (answer === "refused") this.destroy();
    else {
      this.party = answer.party;
      answer.party.sockets.add(this);
      answer.party.enter(() => {
        this.handler = answer.accept();
      });
    }
    return true;
  }
}

export class Network {
  latency = 1;
  /** The odds that a write is split, and that a socket does not take it at once. */
  fragmentation = 0;
  backPressure = 0;
  /** Extra delay on all that a place sends and gets. */
  readonly lag = new Map<number, number>();
  readonly waiting = new Set<Socket>();
  hasPower: (place: number) => boolean = () => true;
  onDelivery: ((socket: Socket) => void) | undefined = undefined;
  private readonly cuts = new Set<number>();

  constructor(readonly world: World) {}

  connect(party: Party, to: number, handler: LinkHandler, listener: Listener): Socket {
    const near = new Socket(this, party.place);
    const far = new Socket(this, to);
    near.peer = far;
    far.peer = near;
    near.party = party;
    near.handler = handler;
    party.sockets.add(near);
    far.receive(listener);
    return near;
  }

  delay(from: number, to: number): number {
    const lag = this.lag.size > 0 ? (this.lag.get(from) ?? 0) + (this.lag.get(to) ?? 0) : 0;
    return this.world.dice.between(0.1, 1) * (this.latency + lag);
  }

  isCut(from: number, to: number): boolean {
    return this.cuts.size > 0 && this.cuts.has(from * 65536 + to);
  }

  /** One direction only. */
  cut(from: number, to: number): void {
    this.cuts.add(from * 65536 + to);
  }

  mend(from: number, to: number): void {
    if (this.cuts.delete(from * 65536 + to)) this.retry();
  }

  heal(): void {
    this.cuts.clear();
    this.lag.clear();
    this.retry();
  }

  /** Something that held packets up may have changed. */
  retry(): void {
    const sockets = [...this.waiting];
    this.waiting.clear();
    for (const socket of sockets) socket.wake();
  }
}
