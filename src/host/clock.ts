import { randomBytes } from "node:crypto";
import type { Clock, Random } from "../contracts/host.ts";
import type { Guard } from "./guard.ts";

export class NodeClock implements Clock {
  private readonly timers = new Set<NodeJS.Timeout>();

  private deferred: (() => void)[] = [];
  private readonly finishTurn: () => void;

  constructor(private readonly guard: Guard) {
    this.finishTurn = () => {
      const tasks = this.deferred;
      this.deferred = [];
      for (const task of tasks) guard.run(task);
    };
  }

  now(): number {
    return performance.now();
  }

  wallTime(): number {
    return Date.now();
  }

  defer(task: () => void): void {
    if (this.deferred.push(task) === 1) setImmediate(this.finishTurn);
  }

  every(ms: number, task: () => void): () => void {
    const timer = setInterval(this.guard.wrap(task), ms);
    this.timers.add(timer);
    return () => {
      clearInterval(timer);
      this.timers.delete(timer);
    };
  }

  close(): void {
    for (const timer of this.timers) clearInterval(timer);
    this.timers.clear();
  }
}

export const nodeRandom: Random = { fraction: Math.random, bytes: randomBytes };
