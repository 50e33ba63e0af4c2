import { Queue } from "../../base/queue.ts";
import type { Batch } from "../../contracts/batch.ts";
import type { Random } from "../../contracts/host.ts";
import type { Upstream } from "../../contracts/replication.ts";
import { Code, Op } from "../../protocol/codes.ts";
import { derivedPassword } from "../../protocol/derived-password.ts";
import { MalformedError, Reader, Writer } from "../../protocol/jute.ts";
import { Backlog, type RequestGroup } from "../../sequencer/backlog.ts";
import { isPassword } from "../../tree/passwords.ts";
import { beginTransaction, refuseTransaction, sessionKey, Transactions } from "../../tree/transactions.ts";
import { readMulti, WriteRequest } from "../../tree/write-requests.ts";
import type { ZooKeeperTransaction } from "../transactions.ts";
import { LinkError, NO_ZXID, PacketType, writePacket } from "./packets.ts";

const NODE_WRITES: readonly number[] = [
  Op.create,
  Op.create2,
  Op.createContainer,
  Op.createTTL,
  Op.delete,
  Op.setData,
  Op.setACL,
];
const NO_BODY = Buffer.alloc(0);

/** A write that ZooKeeper's leader has yet to commit. */
export interface Sent {
  readonly session: bigint;
  /** The number that ZooKeeper knows it by. */
  readonly serial: number;
  /** The client's own number. A marker has none. */
  readonly xid?: number;
  /** The client gets this code, whatever comes back. */
  readonly refusal?: number;
}

/** Passes what this server's clients ask to ZooKeeper's leader, as an observer does, and knows the answers again. */
export class Requests implements Upstream {
  readonly origin = 1;
  /** ZooKeeper's leader answers a sync without asking a quorum whether it still leads. */
  readonly hasWeakBarriers = true;
  private out = new Writer();
  private readonly writes = new Queue<Sent>();
  /** Each has the last write that was sent before it. */
  private readonly barriers = new Queue<{ readonly id: number; readonly after: number }>();
  private serial = 0;
  /** A session may have writes under way from another server, or an earlier link, with any number that a client uses. */
  private readonly firstSerial: number;

  constructor(
    readonly epoch: number,
    private readonly serverId: number,
    private readonly random: Random,
    private readonly send: (bytes: Buffer) => void,
  ) {
    this.firstSerial = random.bytes(4).readInt32BE(0) | (1 << 31);
  }

  forward(payload: Buffer): void {
    const backlog = new Backlog();
    const touches = new Writer();
    backlog.add(this.origin, new Reader(payload), (session, timeout) => touches.long(session).int(timeout));
    for (let work = backlog.first; work; backlog.removeFirst(), work = backlog.first) {
      if (work.kind === "requests") this.writeAll(work);
      else if (work.kind === "open") {
        this.write(
          { session: this.newSessionId(), xid: 0 },
          Op.createSession,
          new Writer(4).int(work.timeout).written(),
        );
      } else if (work.kind === "claim" && isPassword(work.password, derivedPassword(work.session).toString("latin1"))) {
        writePacket(this.out, PacketType.revalidate, NO_ZXID, new Writer(12).long(work.session).int(work.timeout));
      }
    }
    if (touches.length > 0) writePacket(this.out, PacketType.ping, NO_ZXID, touches);
    this.flush();
  }

  barrier(id: number): void {
    this.barriers.push({ id, after: this.serial });
    this.request(0n, 0, Op.sync, new Writer(8).string("/").written());
    this.flush();
  }

  /** Has the leader commit a transaction that changes nothing, and that carries the digest of its tree. */
  mark(): void {
    this.writeNothing({});
    this.flush();
  }

  /** The write that a transaction answers, if it is one of ours. */
  take({ session, xid }: ZooKeeperTransaction): Sent | undefined {
    const oldest = this.writes.at(0);
    return oldest?.session === session && this.xidOf(oldest.serial) === xid ? this.writes.shift() : undefined;
  }

  /** Returns the barrier that the leader's SYNC passes. */
  synced(): number {
    const barrier = this.barriers.shift();
    if (!barrier) throw new LinkError("it answered a sync that was not sent");
    if ((this.writes.at(0)?.serial ?? Infinity) <= barrier.after) throw new LinkError("it left a write unanswered");
    return barrier.id;
  }

  /** The batch as it is applied here. Its bytes for the log stay the same as on every other standby. */
  answer(batch: Batch, { xid, refusal }: Sent): Batch {
    if (xid === undefined) return batch;
    const logged = new Transactions(batch);
    logged.next();
    const out = new Writer(batch.transactions.length);
    const header = { origin: this.origin, xid, session: sessionKey(logged.session), time: logged.time };
    const start = beginTransaction(out, logged.type, header);
    if (refusal === undefined) out.raw(batch.transactions.subarray(out.length));
    else refuseTransaction(out, start, refusal);
    return { ...batch, transactions: out.endSized(start).written() };
  }

  private writeAll({ session, identities, frames }: RequestGroup): void {
    const logins = identities.bytes.subarray(identities.offset, identities.end);
    while (frames.remaining > 0) {
      const frame = new Reader(frames.buffer() as Buffer);
      const [xid, op] = [frame.int(), frame.int()];
      const body = frame.bytes.subarray(frame.offset);
      const refusal = faultOf(op, frame);
      if (refusal === undefined) this.write({ session, xid }, op, body, logins);
      else this.writeNothing({ xid, refusal });
    }
  }

  /** ZooKeeper closes any session that it is asked to, even one that never was. */
  private writeNothing(sent: Pick<Sent, "xid" | "refusal">): void {
    this.write({ ...sent, session: this.newSessionId() }, Op.closeSession, NO_BODY);
  }

  private write(sent: Omit<Sent, "serial">, op: number, body: Buffer, identities?: Buffer): void {
    this.writes.push({ ...sent, serial: ++this.serial });
    this.request(sent.session, this.xidOf(this.serial), op, body, identities);
  }

  private request(session: bigint, xid: number, op: number, body: Buffer, identities?: Buffer): void {
    const data = new Writer(16 + body.length).long(session).int(xid).int(op).raw(body);
    writePacket(this.out, PacketType.request, NO_ZXID, data, identities);
  }

  private xidOf(serial: number): number {
    return (this.firstSerial + serial) | (1 << 31);
  }

  /** ZooKeeper counts ids up from its clock, on this machine too, so 56 random bits keep out of its way. */
  private newSessionId(): bigint {
    const id = this.random.bytes(8);
    id[0] = this.serverId;
    return id.readBigInt64BE(0);
  }

  private flush(): void {
    if (this.out.length === 0) return;
    this.send(this.out.written());
    this.out = new Writer();
  }
}

/** ZooKeeper's leader never answers an opcode that it does not know, and it gives a malformed write a used zxid. */
function faultOf(op: number, body: Reader): number | undefined {
  try {
    if (op === Op.multi) return readMulti(body).some((part) => part.isExtension) ? Code.Unimplemented : undefined;
    if (op === Op.reconfig) void [body.span(), body.span(), body.span(), body.long()];
    else if (NODE_WRITES.includes(op)) void new WriteRequest(op, body);
    else if (op !== Op.closeSession) return Code.Unimplemented;
    return undefined;
  } catch (error) {
    if (error instanceof MalformedError) return Code.MarshallingError;
    throw error;
  }
}
