import { createHash } from "node:crypto";
import { expect } from "vitest";
import { Code } from "../../../src/protocol/codes.ts";
import type { Acl, Stat } from "../../../src/protocol/records.ts";
import * as requests from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { type Handshake, type Reply, type WatchEvent, Wire } from "../../support/wire.ts";
import { askWord } from "../../support/words.ts";
import { SESSIONS, type Step } from "./script.ts";

/** A connection's logins have no order, in whoAmI or where they stand for an `auth` entry. Other entries keep theirs. */
function sortLogins(entries: Partial<Acl>[]): string[] {
  const runs: string[][] = [];
  for (const [index, { perms, scheme, id }] of entries.entries()) {
    const previous = entries[index - 1];
    const isLogin = perms === undefined || (scheme === "digest" && previous?.scheme === "digest");
    if (!previous || !isLogin || previous.perms !== perms) runs.push([]);
    runs[runs.length - 1].push(`${scheme}:${id}:${perms}`);
  }
  return runs.flatMap((run) => run.sort());
}

/** Plays a script against real servers, and writes down what each session hears in terms that both kinds share. */
export class Player implements AsyncDisposable {
  private readonly wires: Wire[] = [];
  private readonly heard: (Reply | WatchEvent)[][] = Array.from({ length: SESSIONS }, () => []);
  private readonly sessionIds = [0n];
  private readonly timeOfZxid = new Map<bigint, number>([[0n, 0]]);
  private readonly startedAt = Date.now();
  private firstZxid = 0n;
  private connections = 0;

  private constructor(
    /** Connections take them in turn. */
    private readonly ports: number[],
    /** 3.8 puts no zxid in events. */
    private readonly eventZxids: boolean,
  ) {}

  static async start(ports: number[], eventZxids: boolean): Promise<Player> {
    const player = new Player(ports, eventZxids);
    for (let session = 0; session < SESSIONS; session++) await player.connect(session);
    await player.settle();
    player.firstZxid = player.wires[0].lastZxid;
    return player;
  }

  /** One list of lines for each session. */
  async play(step: Step): Promise<string[][]> {
    const { session } = step;
    const wire = this.wires[session];
    const resume = () => this.connect(session, { ...wire.session, lastZxid: wire.lastZxid });
    for (const messages of this.heard) messages.length = 0;
    if (step.kind === "pipeline") {
      await Promise.all(step.calls.map((call) => wire.send(call)));
    } else if (step.kind === "resume") {
      wire.close();
      await resume();
      const since = wire.lastZxid - BigInt(step.missed);
      const asOf = since > this.firstZxid ? since : this.firstZxid;
      await this.wires[session].send(requests.setWatches(asOf, step.watches));
    } else {
      await wire.send(step.kind === "close" ? requests.closeSession() : step.call);
      await wire.closed;
      await (step.kind === "close" ? this.connect(session) : resume());
    }
    await this.settle();
    const labels = step.kind === "pipeline" ? step.calls.map((call) => call.label) : [step.kind];
    const lines = this.heard.map((messages) => messages.map((message) => this.describe(message, labels)));
    // A session's ephemerals are deleted in no particular order.
    return step.kind === "close" ? lines.map((list) => list.toSorted()) : lines;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const wire of this.wires) await wire.send(requests.closeSession()).catch(() => wire.close());
  }

  private async connect(session: number, handshake: Handshake = {}): Promise<void> {
    const port = this.ports[this.connections++ % this.ports.length];
    // Either kind hangs up on a client that has seen more than it has applied.
    const { lastZxid } = handshake;
    if (lastZxid)
      await until(async () => BigInt(/^Zxid: (.+)$/m.exec(await askWord(port, "srvr"))?.[1] ?? 0) >= lastZxid);
    const wire = await Wire.open(port, handshake);
    expect(wire.session.timeout).toBe(30_000);
    if (!handshake.id) this.sessionIds.push(wire.session.id);
    wire.onMessage = (message) => {
      if (!("code" in message && message.value === "/barrier")) this.heard[session].push(message);
    };
    this.wires[session] = wire;
  }

  /** After a sync, each session has all the events that are due to it. */
  private async settle(): Promise<void> {
    await Promise.all(this.wires.map((wire) => wire.ok(requests.sync("/barrier"))));
  }

  private describe(message: Reply | WatchEvent, labels: string[]): string {
    if ("path" in message) {
      const { type, path, state, zxid } = message;
      return `event ${type} ${path} state ${state} ${this.eventZxids ? this.zxid(zxid) : ""}`;
    }
    const code = Object.entries(Code).find(([, number]) => number === message.code)?.[0] ?? message.code;
    // ZooKeeper's last word before it hangs up on an unknown opcode has no zxid.
    const zxid = message.code === Code.Unimplemented ? "" : this.zxid(message.zxid);
    return `${labels.shift()} -> ${code} ${zxid} ${JSON.stringify(this.plain(message.value))}`;
  }

  private plain(value: unknown): unknown {
    if (value === null || typeof value !== "object") return value;
    if (Buffer.isBuffer(value)) return `${value.length} bytes ${createHash("md5").update(value).digest("hex")}`;
    if (Array.isArray(value)) return value[0]?.scheme ? sortLogins(value) : value.map((item) => this.plain(item));
    if ("czxid" in value) return this.stat(value as Stat);
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.plain(item)]));
  }

  private stat({ czxid, mzxid, pzxid, ctime, mtime, ephemeralOwner, ...counts }: Stat): unknown {
    this.checkTime(czxid, ctime);
    this.checkTime(mzxid, mtime);
    const owner = this.sessionIds.indexOf(ephemeralOwner);
    return { zxids: [czxid, mzxid, pzxid].map((zxid) => this.zxid(zxid)).join(" "), owner, ...counts };
  }

  /** Times cannot be equal on both sides, but each is that of its transaction. */
  private checkTime(zxid: bigint, time: number): void {
    if (!this.timeOfZxid.has(zxid)) {
      if (zxid > this.firstZxid) expect(time).toBeGreaterThanOrEqual(this.startedAt - 1000);
      expect(time).toBeLessThanOrEqual(Date.now() + 1000);
      this.timeOfZxid.set(zxid, time);
    }
    expect(time).toBe(this.timeOfZxid.get(zxid));
  }

  /** The two sides start in different epochs, so zxids count from the start of the script. */
  private zxid(zxid: bigint): string {
    if (zxid <= 0n) return String(zxid);
    return zxid < this.firstZxid ? "earlier" : `+${zxid - this.firstZxid}`;
  }
}
