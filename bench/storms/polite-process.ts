/**
 * The process behind `PoliteClient`. It has a session on each port in its arguments. The first line of input starts the
 * requests, and the second ends them and says how many milliseconds to wait for the last answers.
 */
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Code } from "../../src/protocol/codes.ts";
import * as r from "../../test/support/requests.ts";
import { HungUp, Wire } from "../../test/support/wire.ts";
import type { Service } from "./polite-client.ts";

const INTERVAL_MS = 10;

class Session {
  readonly waits: number[] = [];
  readonly open = new Set<{ sentAt: number }>();
  refused = 0;
  hangUps = 0;
  private wire: Promise<Wire>;

  constructor(
    private readonly port: number,
    wire: Wire,
    readonly path: string,
  ) {
    this.wire = this.keep(wire);
  }

  /** A request that a hang-up cuts off is sent again, and its wait goes on. */
  async ask(request: r.Request): Promise<void> {
    const call = { sentAt: performance.now() };
    this.open.add(call);
    for (;;) {
      const wire = await this.wire;
      try {
        if ((await wire.code(request)) !== Code.Ok) this.refused++;
        break;
      } catch (error) {
        if (!(error instanceof HungUp)) throw error;
        await wire.closed;
      }
    }
    this.open.delete(call);
    this.waits.push(performance.now() - call.sentAt);
  }

  private async keep(wire: Wire): Promise<Wire> {
    wire.closed.then(() => {
      this.hangUps++;
      this.wire = this.resume(wire);
    });
    return wire;
  }

  private async resume({ session, lastZxid }: Wire): Promise<Wire> {
    for (;;) {
      const wire = await Wire.open(this.port, { ...session, lastZxid }).catch(() => sleep(INTERVAL_MS));
      if (wire?.session.id === session.id) return this.keep(wire);
      wire?.close();
      if (wire) await sleep(1000);
    }
  }
}

const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
const sessions: Session[] = [];
for (const port of process.argv.slice(2).map(Number)) {
  const wire = await Wire.open(port, { timeout: 600_000 });
  sessions.push(new Session(port, wire, await wire.ok(r.create("/polite-", "x", { flags: 3 }))));
}
console.log("ready");
await lines.next();

// Requests go out on time whether or not earlier ones are answered, so a stall counts as often as users would meet it.
let sent = 0;
const send = (): void => {
  const isWrite = sent++ % 2 === 0;
  for (const session of sessions) session.ask(isWrite ? r.setData(session.path, "y") : r.getData(session.path));
};
const pace = setInterval(send, INTERVAL_MS);
send();
console.log("started");
const graceMs = Number((await lines.next()).value);
clearInterval(pace);

const deadline = performance.now() + graceMs;
while (sessions.some(({ open }) => open.size > 0) && performance.now() < deadline) await sleep(INTERVAL_MS);

function p99({ waits, open }: Session): number {
  const all = [...waits, ...[...open].map(({ sentAt }) => performance.now() - sentAt)].sort((a, b) => a - b);
  return all[Math.ceil(all.length * 0.99) - 1];
}
const sum = (count: (session: Session) => number) => sessions.reduce((total, session) => total + count(session), 0);
const service: Service = {
  answered: sum(({ waits, refused }) => waits.length - refused),
  unanswered: sum(({ open }) => open.size),
  refused: sum(({ refused }) => refused),
  hangUps: sum(({ hangUps }) => hangUps),
  p99Ms: Math.max(...sessions.map(p99)),
};
process.stdout.write(`${JSON.stringify(service)}\n`, () => process.exit());
