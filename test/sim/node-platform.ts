/** Puts the simulator's clock, dice and network under Node's own API, so that Zabra's client runs on them unchanged. */
import dns from "node:dns/promises";
import { EventEmitter } from "node:events";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import timers from "node:timers/promises";
import type { Cluster } from "./cluster.ts";
import type { Party } from "./network.ts";

const { setImmediate: nextTurn } = timers;

export class NodePlatform implements Disposable {
  /** The client's code has been called, and may have left promises to settle. */
  private hasRun = false;
  private readonly reverts: (() => void)[] = [];

  constructor(private readonly cluster: Cluster) {
    const { world } = cluster;
    const cancel = (timer): void => timer?.cancel?.();
    const patch = (target, key: string, value): void => {
      const original = target[key];
      target[key] = value;
      this.reverts.push(() => Object.assign(target, { [key]: original }));
    };
    patch(globalThis, "setTimeout", (task, delay) => this.timer(task, delay, false));
    patch(globalThis, "setInterval", (task, delay) => this.timer(task, delay, true));
    patch(globalThis, "clearTimeout", cancel);
    patch(globalThis, "clearInterval", cancel);
    patch(timers, "setTimeout", (delay) => this.sleep(delay));
    patch(AbortSignal, "timeout", (delay) => {
      const controller = new AbortController();
      this.timer(() => controller.abort(), delay, false);
      return controller.signal;
    });
    patch(performance, "now", () => world.now);
    patch(Math, "random", () => world.dice.fraction());
    patch(dns, "lookup", async (address) => [{ address }]);
    patch(net, "connect", ({ host, port }) => this.connect(Number(host.split(".")[3]), port));
    syncBuiltinESMExports();
  }

  /** The port stands for the client's place in the network. */
  connectString(place: number): string {
    return this.cluster.servers.map(({ id }) => `10.0.0.${id}:${place}`).join();
  }

  sleep(delay: number): Promise<void> {
    return new Promise((resolve) => this.timer(resolve, delay, false));
  }

  /** As `World.run`, but lets promises settle before the clock moves on. */
  async run(duration: number, isDone = () => false): Promise<void> {
    const { world } = this.cluster;
    const end = world.now + duration;
    do {
      await nextTurn();
      this.hasRun = false;
    } while (!isDone() && world.run(Math.max(0, end - world.now), () => this.hasRun));
  }

  [Symbol.dispose](): void {
    for (const revert of this.reverts) revert();
    syncBuiltinESMExports();
  }

  private enter(task: () => void): void {
    this.hasRun = true;
    task();
  }

  private timer(task: () => void, delay: number, repeats: boolean) {
    let isLive = true;
    const arm = (): void =>
      this.cluster.world.after(Math.max(1, delay), () => {
        if (isLive && repeats) arm();
        if (isLive) this.enter(task);
      });
    arm();
    const handle = { unref: () => handle, cancel: () => (isLive = false) };
    return handle;
  }

  private connect(serverId: number, place: number) {
    const events = Object.assign(new EventEmitter(), { destroyed: false, setNoDelay() {} });
    const party: Party = { place, isPaused: false, sockets: new Set(), enter: (task) => this.enter(task), step() {} };
    const handler = { data: (chunk) => events.emit("data", chunk), drained() {}, closed: () => events.emit("close") };
    const { network, servers } = this.cluster;
    const socket = network.connect(party, serverId, handler, servers[serverId - 1].listener("client"));
    return Object.assign(events, {
      write: (bytes: Buffer) => socket.send([Buffer.from(bytes)]),
      destroy() {
        events.destroyed = true;
        socket.destroy();
      },
    });
  }
}
