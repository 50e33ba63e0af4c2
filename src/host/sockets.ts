import { existsSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { Discarder } from "./discarder.ts";

/** Lets the kernel notice a vanished peer on a connection that is otherwise silent. */
const KEEP_ALIVE_MS = 60_000;

/** Every open socket of one server, so that a stop leaves none, and a flood leaves descriptors for the log. */
export class Sockets {
  /** The limit on open files, where the system tells it. */
  readonly fileLimit = readFileLimit();
  readonly discarder = new Discarder();
  private readonly open = new Set<Socket>();

  add(socket: Socket): void {
    this.open.add(socket);
    socket.setKeepAlive(true, KEEP_ALIVE_MS);
    socket.on("close", () => this.open.delete(socket));
    // Whoever uses the socket listens too. This covers the moments between them.
    socket.on("error", () => {});
  }

  /** Clients are turned away first, so that the ensemble holds together. */
  hasRoomFor(kind: "client" | "peer"): boolean {
    const reserve = Math.min(256, this.fileLimit / 2);
    return this.open.size < this.fileLimit - (kind === "client" ? reserve : reserve * 0.75);
  }

  /** For up to `graceMs`, lets sockets that are hanging up deliver their last words. */
  async close(graceMs: number): Promise<void> {
    const destroyAll = () => {
      for (const socket of this.open) socket.destroy();
    };
    const timer = setTimeout(destroyAll, graceMs);
    await Promise.all([...this.open].map((socket) => new Promise((resolve) => socket.once("close", resolve))));
    clearTimeout(timer);
    destroyAll();
  }
}

function readFileLimit(): number {
  const limits = existsSync("/proc/self/limits") ? readFileSync("/proc/self/limits", "utf8") : "";
  return Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity);
}
