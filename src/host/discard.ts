/**
 * Throws away what still arrives on sockets that have been hung up on. Left alone, Node would read all that a herd has
 * sent in one turn. The allowance is that of the event loop, so all servers of a process share it.
 */
import type { Socket } from "node:net";
import { Queue } from "../base/queue.ts";
import { TurnTask } from "../base/turn-task.ts";

/** A piece is up to 64 KiB. With fewer, a herd holds on to the kernel's memory for TCP, and others lose packets. */
const PIECES_PER_TURN = 256;
/** A paused socket reads on until its buffer is full. This fills any number of them at no cost in memory. */
const FILLER = Buffer.alloc(64 * 1024);

const waiting = new Queue<Socket>();
let pieces = 0;

const endOfTurn: TurnTask = new TurnTask({ defer: (task) => setImmediate(task) }, () => {
  pieces = 0;
  for (let resumed = 0; resumed < PIECES_PER_TURN; resumed++) waiting.shift()?.resume();
  if (waiting.length > 0) endOfTurn.request();
});

export function discardInput(socket: Socket): void {
  if (socket.readableEnded) return;
  socket.on("data", (piece) => piece !== FILLER && readOnOrWait(socket));
  readOnOrWait(socket);
}

function readOnOrWait(socket: Socket): void {
  endOfTurn.request();
  if (++pieces <= PIECES_PER_TURN) socket.resume();
  else {
    socket.pause().unshift(FILLER);
    waiting.push(socket);
  }
}
