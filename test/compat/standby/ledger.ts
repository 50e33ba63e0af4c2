import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { Code, CreateFlag } from "../../../src/protocol/codes.ts";
import { create, exists, getChildren, sync } from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";

const PIPELINED = 8;

/** One session that pipelines creates through whichever server will have it, and remembers what it was told. */
export class Ledger implements AsyncDisposable {
  /** The zxid of each create that was acknowledged. */
  private readonly acknowledged = new Map<string, bigint>();
  /** These were sent and never answered. The next server then said that they had not happened, or that they had. */
  private readonly resolved = new Map<string, boolean>();
  private isRunning = true;
  private sent = 0;
  private failure: unknown;
  private readonly running: Promise<void>;

  private constructor(
    private readonly root: string,
    private readonly ports: number[],
    private wire: Wire,
  ) {
    this.running = this.run().catch((error) => {
      this.failure = error;
    });
  }

  /** It tries the ports in turn, from the first. */
  static async start(root: string, ports: number[]): Promise<Ledger> {
    const wire = await Wire.open(ports[0], { timeout: 120_000 });
    await wire.ok(create(root));
    await wire.ok(create(`${root}-alive`, "", { flags: CreateFlag.ephemeral }));
    return new Ledger(root, [...ports], wire);
  }

  async progress(): Promise<void> {
    const wanted = this.acknowledged.size + 2 * PIPELINED;
    await until(() => {
      if (this.failure) throw this.failure;
      return this.acknowledged.size >= wanted;
    }, 60_000);
  }

  async check(port: number): Promise<void> {
    if (this.failure) throw this.failure;
    const [acknowledged, resolved] = [[...this.acknowledged], [...this.resolved]];
    using wire = await Wire.open(port);
    await wire.ok(sync());
    const names = new Set(await wire.ok(getChildren(this.root)));
    expect(acknowledged.filter(([name]) => !names.has(name))).toEqual([]);
    expect(resolved.filter(([name, happened]) => names.has(name) !== happened)).toEqual([]);
    const stats = await Promise.all(acknowledged.map(([name]) => wire.ok(exists(`${this.root}/${name}`))));
    expect(stats.map(({ czxid }) => czxid)).toEqual(acknowledged.map(([, zxid]) => zxid));
    expect(stats.filter(({ czxid }, index) => index > 0 && czxid <= stats[index - 1].czxid)).toEqual([]);
    expect((await wire.ok(exists(`${this.root}-alive`))).ephemeralOwner).toBe(this.wire.session.id);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.isRunning = false;
    this.wire.close();
    await this.running;
  }

  private async run(): Promise<void> {
    const inDoubt = new Set<string>();
    const write = async (name: string) => {
      inDoubt.add(name);
      const { code, zxid } = await this.wire.send(create(`${this.root}/${name}`));
      if (code !== Code.Ok) return this.wire.close();
      inDoubt.delete(name);
      this.acknowledged.set(name, zxid);
    };
    while (this.isRunning) {
      if (this.wire.socket.destroyed) await this.resume(inDoubt);
      else await Promise.allSettled(Array.from({ length: PIPELINED }, () => write(String(this.sent++))));
      await sleep(20);
    }
  }

  private async resume(inDoubt: Set<string>): Promise<void> {
    const { session, lastZxid } = this.wire;
    this.ports.push(this.ports.shift() as number);
    const wire = await Wire.dial(this.ports[0]).catch(() => undefined);
    // A ZooKeeper that is starting accepts connections long before it reads them.
    wire?.socket.setTimeout(3000, () => wire.close());
    if (!wire || !(await wire.handshake({ ...session, lastZxid }).catch(() => false))) return;
    if (wire.session.id !== session.id) throw new Error(`the session of ${this.root} has expired`);
    this.wire = wire;
    // A write that is answered is ordered after all that came through the last server.
    const refusal = await wire.code(create(this.root)).catch(() => undefined);
    for (const name of refusal === Code.NodeExists ? [...inDoubt] : []) {
      const code = await wire.code(exists(`${this.root}/${name}`)).catch(() => undefined);
      if (code === undefined) return;
      this.resolved.set(name, code === Code.Ok);
      inDoubt.delete(name);
    }
    if (!this.isRunning) wire.close();
  }
}
