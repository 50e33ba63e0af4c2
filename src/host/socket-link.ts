import type { Socket } from "node:net";
import type { Link, LinkHandler } from "../contracts/host.ts";
import type { Discarder } from "./discarder.ts";
import type { Guard } from "./guard.ts";
import { type AdmittedPeer, remoteAddressOf } from "./transport.ts";

const NOTHING = Buffer.alloc(0);
/** How long the other end has, after `end`, to take what was sent and hang up. */
const LINGER_MS = 10_000;
/** Node would write all that waits in one piece, and say nothing until the last byte has gone. */
const STEP_BYTES = 256 * 1024;

/** A link over a socket. Until it has one, it keeps what is sent. */
export class SocketLink implements Link {
  address = "";
  port = 0;
  mayBe?: Link["mayBe"];

  /** Cleared when the link is over for the core. */
  private handler?: LinkHandler;
  private socket?: Socket;
  private unsent: Uint8Array[] = [];
  private draining = false;
  private paused = false;
  /** The socket will deliver this much again. */
  private repeatedBytes = 0;
  private ending = false;
  private inputEnded = false;

  /** `abandon` gives up the attempt to get a socket. */
  constructor(
    private readonly guard: Guard,
    private readonly discarder: Discarder,
    private readonly abandon?: () => void,
  ) {}

  /** The core may hang up on a link before it has returned the link's handler. */
  reportTo(handler: LinkHandler): void {
    if (!this.ending) this.handler = handler;
  }

  attach({ socket, mayBe }: AdmittedPeer): void {
    if (socket.destroyed) {
      this.fail("the connection was closed");
      return;
    }
    this.socket = socket;
    this.mayBe = mayBe;
    this.address = remoteAddressOf(socket);
    this.port = socket.remotePort ?? 0;
    socket.on(
      "data",
      this.guard.wrap((chunk: Buffer) => this.receive(socket, chunk)),
    );
    socket.on("error", (error) => this.fail(error.message));
    socket.on("close", () => this.fail("the connection was closed"));
    socket.on("end", this.endOfInput);
    if (socket.readableEnded) this.endOfInput();
    if (this.paused) socket.pause();
    else socket.resume();
    if (this.draining) {
      this.write(socket, this.unsent.splice(0));
      socket.write(NOTHING, this.checkDrained);
    }
    if (this.ending) this.end();
  }

  send(chunks: readonly Uint8Array[]): boolean {
    const socket = this.socket;
    if (socket === undefined) {
      for (const chunk of chunks) this.unsent.push(chunk);
      this.draining = true;
      return false;
    }
    if (this.ending) return true;
    if (this.draining && this.handler?.progressed) {
      for (const chunk of chunks) this.unsent.push(chunk);
      return false;
    }
    this.write(socket, chunks);
    if (socket.writableLength === 0) return true;
    if (!this.draining) {
      this.draining = true;
      // A callback on each write would cost every send a task. This empty one finishes right after the others.
      socket.write(NOTHING, this.checkDrained);
    }
    return false;
  }

  pause(): void {
    this.paused = true;
    this.socket?.pause();
  }

  resume(): void {
    this.paused = false;
    this.socket?.resume();
  }

  end(): void {
    this.handler = undefined;
    this.ending = true;
    const socket = this.socket;
    if (!socket || socket.destroyed || socket.writableEnded) return;
    this.write(socket, this.unsent.splice(0));
    // Input is read to its end: closing with some unread would reset the connection, and lose the last replies.
    this.discarder.take(socket.end());
    const linger = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once("close", () => clearTimeout(linger));
  }

  destroy(): void {
    this.handler = undefined;
    this.ending = true;
    this.unsent = [];
    this.socket?.destroy();
    this.abandon?.();
  }

  fail(reason: string): void {
    const handler = this.handler;
    this.destroy();
    if (handler) this.guard.run(() => handler.closed(reason));
  }

  private receive(socket: Socket, chunk: Buffer): void {
    const repeated = Math.min(this.repeatedBytes, chunk.length);
    this.repeatedBytes -= repeated;
    if (repeated === chunk.length) return;
    this.handler?.data(repeated > 0 ? chunk.subarray(repeated) : chunk);
    if (!this.paused || !this.handler || chunk.length < socket.readableHighWaterMark) return;
    // A paused socket reads on until its buffer is full, which doubles what a herd costs. A chunk put back fills it for free.
    this.repeatedBytes = chunk.length;
    socket.unshift(chunk);
  }

  private write(socket: Socket, chunks: readonly Uint8Array[]): void {
    if (chunks.length === 1) {
      socket.write(chunks[0]);
      return;
    }
    socket.cork();
    for (const chunk of chunks) socket.write(chunk);
    socket.uncork();
  }

  private readonly checkDrained = (error?: Error | null): void => {
    const { socket, handler } = this;
    if (error || !socket || !handler) return;
    if (socket.writableLength > 0 || this.unsent.length > 0) {
      let count = 0;
      for (let bytes = 0; bytes < STEP_BYTES && count < this.unsent.length; ) bytes += this.unsent[count++].length;
      this.write(socket, this.unsent.splice(0, count));
      socket.write(NOTHING, this.checkDrained);
      this.guard.run(() => handler.progressed?.());
      return;
    }
    this.draining = false;
    this.guard.run(() => handler.drained());
    if (this.inputEnded) this.endOfInput();
  };

  /** A client that has closed its half may still want its answers, so the link lasts while one is owed or output flows. */
  private readonly endOfInput = (): void => {
    this.inputEnded = true;
    const sent = this.socket?.bytesWritten;
    setImmediate(() => {
      const handler = this.handler;
      if (!handler || this.draining || handler.owesAnswer?.()) return;
      if (this.socket?.bytesWritten !== sent) return this.endOfInput();
      this.end();
      this.guard.run(() => handler.closed("the other end hung up"));
    });
  };
}
