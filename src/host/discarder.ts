import type { Socket } from "node:net";
import { Queue } from "../base/queue.ts";
import { TurnTask } from "../base/turn-task.ts";

/** A piece is up to 64 KiB. A turn takes this many from sockets that are reading, and resumes as many that wait. */
const PIECES_PER_TURN = 256;
/** A paused socket reads on until its buffer is full. This fills any number of them at no cost in memory. */
const FILLER = Buffer.alloc(64 * 1024);

/** Throws away what still arrives on sockets that were hung up on. Node would read all that a herd has sent in one turn. */
export class Discarder {
  private readonly waiting = new Queue<Socket>();
  private pieces = 0;
  private readonly endOfTurn = new TurnTask({ defer: (task) => setImmediate(task) }, () => this.renew());

  take(socket: Socket): void {
    if (socket.readableEnded) return;
    socket.on("data", (piece) => piece !== FILLER && this.readOnOrWait(socket));
    this.readOnOrWait(socket);
  }

  private readOnOrWait(socket: Socket): void {
    this.endOfTurn.request();
    if (++this.pieces <= PIECES_PER_TURN) socket.resume();
    else {
      socket.pause().unshift(FILLER);
      this.waiting.push(socket);
    }
  }

  private renew(): void {
    this.pieces = 0;
    for (let resumed = 0; resumed < PIECES_PER_TURN; resumed++) this.waiting.shift()?.resume();
    if (this.waiting.length > 0) this.endOfTurn.request();
  }
}
