import type { Link, LinkHandler } from "../contracts/host.ts";

/** What decides whether a link's traffic may pass. */
export interface Blockade {
  isBlocked(): boolean;
  /** The link holds traffic back. `release` is to be called, as a task of its server, when a fault has ended. */
  holding(release: () => void): void;
}

/** Stands between a server and one of its connections. While blocked, it holds back all that happens in either direction. */
export class FaultyLink implements Link {
  private link!: Link;
  private handler: LinkHandler | undefined;
  private isOver = false;
  private owesDrained = false;
  private held: (() => void)[] = [];

  constructor(private readonly blockade: Blockade) {}

  get address(): string {
    return this.link.address;
  }

  get port(): number {
    return this.link.port;
  }

  get mayBe(): Link["mayBe"] {
    return this.link.mayBe;
  }

  /** Wraps a connection that came in, and gives the handler for its events. */
  accept(link: Link, accept: (link: Link) => LinkHandler): LinkHandler {
    this.link = link;
    return this.relayTo(accept(this));
  }

  dial(handler: LinkHandler, dial: (handler: LinkHandler) => Link): this {
    this.link = dial(this.relayTo(handler));
    return this;
  }

  send(chunks: readonly Uint8Array[]): boolean {
    if (this.mustHold) {
      const copy = Buffer.concat(chunks);
      this.pass(() => this.link.send([copy]));
      return true;
    }
    const isGone = this.link.send(chunks);
    this.owesDrained ||= !isGone;
    return isGone;
  }

  pause(): void {
    this.link.pause();
  }

  resume(): void {
    this.link.resume();
  }

  end(): void {
    this.finish();
    this.pass(() => this.link.end());
  }

  destroy(): void {
    this.finish();
    this.pass(() => this.link.destroy());
  }

  /** Breaks the connection after what has been sent. The other end sees that at once, and the server when it may. */
  hangUp(): void {
    this.link.end();
    this.pass(() => this.closed("a test dropped the connection"));
  }

  protected receive(chunk: Buffer): void {
    this.pass(() => this.handler?.data(chunk));
  }

  protected finish(): void {
    this.isOver = true;
    this.handler = undefined;
  }

  private get mustHold(): boolean {
    return this.held.length > 0 || this.blockade.isBlocked();
  }

  private relayTo(handler: LinkHandler): LinkHandler {
    // The server may hang up before it has returned the handler.
    if (!this.isOver) this.handler = handler;
    return {
      data: (chunk) => this.receive(chunk),
      drained: () => this.pass(() => this.drained()),
      progressed: handler.progressed && (() => this.pass(() => this.handler?.progressed?.())),
      owesAnswer: () => this.handler?.owesAnswer?.() ?? false,
      closed: (reason) => this.pass(() => this.closed(reason)),
    };
  }

  private drained(): void {
    if (!this.owesDrained) return;
    this.owesDrained = false;
    this.handler?.drained();
  }

  private closed(reason: string): void {
    const { handler } = this;
    this.finish();
    handler?.closed(reason);
  }

  private pass(step: () => void): void {
    if (!this.mustHold) step();
    else if (this.held.push(step) === 1) this.blockade.holding(this.release);
  }

  private readonly release = (): void => {
    // A step may add more steps, which this loop reaches too.
    let done = 0;
    while (done < this.held.length && !this.blockade.isBlocked()) this.held[done++]();
    this.held = this.held.slice(done);
    if (this.held.length > 0) this.blockade.holding(this.release);
  };
}
