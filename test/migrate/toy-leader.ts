/** The leader of a `ZooKeeperModel`, which does just what a test tells it to. test/compat/standby has the real one. */
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { Op } from "../../src/protocol/codes.ts";
import { Reader, Writer } from "../../src/protocol/jute.ts";
import { HOST } from "../support/ports.ts";
import type { ZooKeeperModel } from "./zookeeper-model.ts";

const [REQUEST, ACK, SYNC, INFORM, NEWLEADER, UPTODATE, DIFF, SNAP] = [1, 3, 7, 8, 10, 12, 13, 15];
const [OBSERVERINFO, LEADERINFO, ACKEPOCH] = [16, 17, 18];

const packet = (type: number, zxid: bigint, data: Buffer | null = null) =>
  new Writer().int(type).long(zxid).buffer(data).int(-1).written();

export class ToyLeader implements Disposable {
  readonly learnerIds: bigint[] = [];
  voters = [1, 2, 3];
  snapshots = 0;
  acks = 0;
  /** Without one it sends its history, and never UPTODATE. */
  hasQuorum = true;
  duringSnapshot = () => {};
  /** The last zxid sent to each learner. */
  private readonly learners = new Map<Socket, bigint>();
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((socket) => this.accept(socket));

  constructor(private readonly model: ZooKeeperModel) {}

  async listen(port: number): Promise<this> {
    await once(this.server.listen(port, HOST), "listening");
    return this;
  }

  /** Sends what the model has done since. */
  inform(): void {
    for (const [socket, sent] of this.learners) {
      for (const { zxid, bytes } of this.model.records)
        if (zxid > sent) socket.write(packet(INFORM, zxid, bytes.subarray(12, -1)));
      this.learners.set(socket, this.model.zxid);
    }
  }

  hangUp(): void {
    for (const socket of this.sockets) socket.destroy();
    this.learners.clear();
  }

  [Symbol.dispose](): void {
    this.server.close();
    this.hangUp();
  }

  private accept(socket: Socket): void {
    this.sockets.add(socket.on("error", () => {}));
    socket.on("data", (chunk) => {
      // On loopback, each of these small packets comes whole.
      const reader = new Reader(chunk);
      while (reader.remaining > 0) {
        this.hear(socket, reader.int(), reader.long(), new Reader(reader.buffer() as Buffer));
        reader.list(() => [reader.string(), reader.string()]);
      }
    });
  }

  private hear(socket: Socket, type: number, zxid: bigint, data: Reader): void {
    const { model } = this;
    const epochStart = (model.zxid >> 32n) << 32n;
    if (type === OBSERVERINFO) {
      this.learnerIds.push(data.long());
      socket.write(packet(LEADERINFO, epochStart));
    } else if (type === ACKEPOCH) {
      this.learners.set(socket, zxid < 0n ? model.zxid : zxid);
      socket.write(packet(zxid < 0n ? SNAP : DIFF, model.zxid));
      if (zxid < 0n) this.snapshots++;
      if (zxid < 0n) socket.write(model.writeTree(new Writer(), this.duringSnapshot).string("BenWasHere").written());
      this.inform();
      socket.write(
        packet(NEWLEADER, epochStart, Buffer.from(this.voters.map((id) => `server.${id}=h:${id}1:${id}2`).join("\n"))),
      );
    } else if (type === ACK) {
      this.acks++;
      if (this.hasQuorum) socket.write(packet(UPTODATE, -1n));
    } else if (type === REQUEST) {
      [model.session, model.xid] = [data.long(), data.int()];
      const op = data.int();
      if (op === Op.sync) socket.write(packet(SYNC, 0n));
      else model.commit(() => (op === Op.createSession ? model.open(model.session) : model.close()));
      this.inform();
    }
  }
}
