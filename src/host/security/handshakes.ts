/** What all handshakes share: their limits, and reading a socket without losing what follows. */
import type { Socket } from "node:net";
import { remoteAddressOf } from "../transport.ts";

/** The next `count` bytes, which stay to be read. The socket is left paused. */
export function peek(socket: Socket, count: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const stop = (): Socket => socket.off("data", gather).off("end", hungUp).off("close", hungUp).pause();
    function hungUp(): void {
      stop();
      reject(new Error("the other end hung up during the handshake"));
    }
    function gather(chunk: Buffer): void {
      chunks.push(chunk);
      length += chunk.length;
      if (length < count) return;
      const bytes = Buffer.concat(chunks);
      stop().unshift(bytes);
      resolve(bytes.subarray(0, count));
    }
    if (socket.destroyed || socket.readableEnded) hungUp();
    else socket.on("data", gather).on("end", hungUp).on("close", hungUp).resume();
  });
}

export async function read(socket: Socket, count: number): Promise<Buffer> {
  if (count === 0) return Buffer.alloc(0);
  await peek(socket, count);
  return socket.read(count);
}

/** The handshakes under way on one kind of port. The core's own limits begin only after them. */
export class Handshakes {
  private readonly byAddress = new Map<string, Set<(reason: string) => void>>();

  /** A `limitPerAddress` of 0 means none. */
  constructor(
    private readonly timeout: number,
    private readonly limitPerAddress: number,
  ) {}

  /** At the limit the oldest gives way, so that stalled handshakes cannot keep out a good one. */
  async limit<T>(socket: Socket, handshake: () => Promise<T>): Promise<T> {
    const address = remoteAddressOf(socket);
    const underWay = this.byAddress.get(address) ?? new Set();
    this.byAddress.set(address, underWay);
    let giveUp!: (reason: string) => void;
    const givenUp = new Promise<never>((_, reject) => {
      giveUp = (reason) => reject(new Error(reason));
    });
    underWay.add(giveUp);
    if (this.limitPerAddress > 0 && underWay.size > this.limitPerAddress) {
      const [oldest] = underWay;
      underWay.delete(oldest);
      oldest(`this address has over ${this.limitPerAddress} handshakes under way`);
    }
    const timer = setTimeout(giveUp, this.timeout, `the handshake took over ${this.timeout} ms`);
    try {
      return await Promise.race([handshake(), givenUp]);
    } finally {
      clearTimeout(timer);
      underWay.delete(giveUp);
      if (underWay.size === 0 && this.byAddress.get(address) === underWay) this.byAddress.delete(address);
    }
  }
}
