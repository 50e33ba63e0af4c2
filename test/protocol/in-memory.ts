/** Whole servers whose links are function calls, so that a test can hand them any bytes. */
import assert from "node:assert/strict";
import { Authority } from "../../src/auth/authority.ts";
import { type Config, loadConfig } from "../../src/config/config.ts";
import type { Link, LinkHandler, PeerPort } from "../../src/contracts/host.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { Replica } from "../../src/replica/replica.ts";
import { FakeHost } from "../support/fake-host.ts";
import type { Request } from "../support/requests.ts";
import { handshakeFrame } from "../support/wire.ts";

export const CONNECT = new Writer().int(0).long(0n).int(30_000).long(0n).buffer(Buffer.alloc(16)).bool(false).written();
export const framed = (bytes: Buffer) => new Writer().buffer(bytes).written();
export const bytesOf = ({ xid = 1, op, body }: Request) => new Writer().int(xid).int(op).raw(body).written();
export const frameOf = (request: Request) => framed(bytesOf(request));

/** The test's end of a link. */
export class Caller implements LinkHandler {
  link: Link;
  isOpen = true;
  readonly input = new Splitter(2 ** 30);

  data(chunk: Buffer): void {
    this.input.push(chunk);
  }

  drained(): void {}

  closed(): void {
    this.isOpen = false;
  }

  send(...chunks: Buffer[]): this {
    for (const chunk of chunks) this.link.send([chunk]);
    return this;
  }
}

export class InMemoryEnsemble {
  readonly replicas: Replica[] = [];
  readonly hosts: FakeHost[];
  private readonly configs: Config[];
  private readonly deliveries: (() => void)[] = [];

  constructor(size: number, ...settings: string[]) {
    const ids = Array.from({ length: size }, (_, index) => index + 1);
    const defines = [...settings, ...ids.map((id) => `server.${id}=127.0.0.1:${id}1:${id}2`)];
    this.hosts = ids.map((id) => new FakeHost(id));
    this.configs = ids.map((id) => loadConfig({ defines, serverId: id }));
    this.restart();
  }

  /** Cuts the power of all servers, and starts them from their disks. */
  restart(): void {
    const dial = ({ id: to }, port: PeerPort, handler: LinkHandler) =>
      this.join(handler, (link) => this.replicas[to - 1]?.acceptPeer(port, link) ?? new Caller());
    this.deliveries.length = 0;
    for (const [index, host] of this.hosts.entries()) {
      const { replica: settings } = this.configs[index];
      this.replicas[index] = new Replica(settings, host.boot({ dial }), { authority: new Authority() });
    }
    for (const replica of this.replicas) replica.start(() => {});
    this.awaitService();
  }

  awaitService(): this {
    for (let waited = 0; !this.replicas.every(({ serving }) => serving); waited += 50) {
      assert(waited < 20_000, this.replicas.map((replica) => replica.whyNotServing()).join("; "));
      this.advance(50);
    }
    return this;
  }

  advance(ms: number): this {
    for (let passed = 0; passed < ms; passed += 50) {
      for (const host of this.hosts) host.advance(50);
      this.settle();
    }
    return this;
  }

  deliver(): this {
    for (const deliver of this.deliveries.splice(0)) deliver();
    return this;
  }

  /** As in Node, a turn reads all sockets and then runs what has been deferred. Returns whether it had anything to do. */
  turn(): boolean {
    const hadInput = this.deliveries.length > 0;
    this.deliver();
    return this.hosts.filter((host) => host.turn()).length > 0 || hadInput;
  }

  /** Other clients use up the budget of the server's present turn, before anything else is delivered. */
  crowd(replica: Replica): this {
    this.deliveries.unshift(() => {
      if (!replica.frontend.scheduler.isSpent) this.hosts[this.replicas.indexOf(replica)].now += 10;
    });
    return this;
  }

  settle(): this {
    do this.deliver();
    while (this.hosts.filter((host) => host.step()).length > 0 || this.deliveries.length > 0);
    return this;
  }

  call(replica: Replica, port: PeerPort | "client"): Caller {
    const caller = new Caller();
    caller.link = this.join(caller, (link) =>
      port === "client" ? replica.acceptClient(link, { address: link.address }) : replica.acceptPeer(port, link),
    );
    return caller;
  }

  session(replica: Replica, timeout = 30_000): Caller {
    const caller = this.call(replica, "client").send(handshakeFrame({ timeout, readOnly: false }));
    this.settle();
    assert(caller.input.next(), "there was no answer to a connect request");
    return caller;
  }

  /** Returns the reply's error code. */
  ask(caller: Caller, request: Request): number | undefined {
    caller.send(framed(bytesOf(request)));
    this.settle();
    const reply = caller.input.next();
    return reply?.view.getInt32(reply.offset + 12);
  }

  private join(dialler: LinkHandler, accept: (link: Link) => LinkHandler): Link {
    const handlers = [dialler];
    const hears = [true, true];
    const deliver = (to: number, event: (handler: LinkHandler) => void) =>
      this.deliveries.push(() => hears[to] && event(handlers[to]));
    const [near, far] = [0, 1].map((side): Link => {
      const hangUp = () => {
        hears[side] = false;
        deliver(1 - side, (handler) => {
          hears[1 - side] = false;
          handler.closed("it hung up");
        });
      };
      const send = (chunks: readonly Uint8Array[]) => {
        const bytes = Buffer.concat(chunks);
        deliver(1 - side, (handler) => handler.data(bytes));
        return true;
      };
      return { address: "127.0.0.1", port: 1, send, pause() {}, resume() {}, end: hangUp, destroy: hangUp };
    });
    this.deliveries.push(() => handlers.push(accept(far)));
    return near;
  }
}
