import type { AwakeClock } from "../base/awake-clock.ts";
import type { Notice } from "../contracts/forwarding.ts";
import type { Host } from "../contracts/host.ts";
import { Op, PASSWORD_BYTES } from "../protocol/codes.ts";
import type { Reader } from "../protocol/jute.ts";
import { hex } from "../protocol/zxid.ts";
import type { Database } from "../state/database.ts";
import { isPassword } from "../tree/passwords.ts";
import { Arrivals } from "./arrivals.ts";
import type { Connection } from "./connection.ts";
import { ConnectionThrottle, type ThrottleSettings } from "./connection-throttle.ts";
import type { Connections } from "./connections.ts";
import type { Control } from "./extensions/control/control.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Leases } from "./leases.ts";
import { Request, type WriteWaiter } from "./request.ts";
import type { Client, Scheduler } from "./scheduler.ts";
import { isAnswering, type Serving } from "./serving.ts";

const WORD_SLICE_TIMEOUT_MS = 10_000;
const NO_PASSWORD = "\0".repeat(PASSWORD_BYTES);
const WORD_SLICE_BYTES = 64 * 1024;

export interface HandshakeSettings {
  readonly minSessionTimeout: number;
  readonly maxSessionTimeout: number;
  /** How long a connection may stay without a session. */
  readonly handshakeTimeout: number;
  readonly maxRequestBytes: number;
  readonly connectionThrottle: ThrottleSettings;
}

/**
 * Gives `tell` the answer to a four-letter word, at once or later. Its pieces are asked for as the reader takes them.
 * `stmk` has an argument.
 */
export type WordAnswerer = (
  word: string,
  argument: bigint | undefined,
  tell: (pieces: Iterable<string>) => void,
) => void;

export interface HandshakeParts {
  readonly settings: HandshakeSettings;
  readonly host: Pick<Host, "clock" | "random" | "meter">;
  readonly awake: AwakeClock;
  readonly serving: Serving;
  readonly database: Pick<Database, "tree" | "zxid">;
  readonly connections: Connections;
  readonly scheduler: Scheduler;
  readonly forwarder: Forwarder;
  readonly leases: Pick<Leases, "begin">;
  readonly control: Pick<Control, "admits" | "established">;
  readonly answerWord?: WordAnswerer;
}

interface Joining {
  readonly client: Client;
  /** The connect request had the optional flag, so the response must have it too. */
  readonly hasReadOnlyFlag: boolean;
  readonly askedAt: number;
}

/** What a new connection starts with: a four-letter word, or a request to open or resume a session. */
export class Handshakes {
  /** Their connect requests came during an election, and are served if it ends soon. */
  private waiting = new Set<Client>();
  /** By session, the connections whose claims the leader has yet to confirm, and the claims' numbers. */
  private readonly claims = new Map<bigint, Map<Connection, number>>();
  private readonly words = new WeakMap<Connection, Iterator<string>>();
  private readonly throttle: ConnectionThrottle;
  private readonly arrivals: Arrivals;

  constructor(private readonly parts: HandshakeParts) {
    this.throttle = new ConnectionThrottle(parts.settings.connectionThrottle, parts.host.clock);
    this.arrivals = new Arrivals(parts.host.clock, parts.scheduler);
  }

  greet(client: Client): void {
    const { answerWord, connections, scheduler, serving } = this.parts;
    const { connection } = client;
    const start = connection.input.peekLength();
    if (start === undefined) return;
    const word = String.fromCharCode(start >>> 24, (start >> 16) & 0xff, (start >> 8) & 0xff, start & 0xff);
    if (answerWord && /^[a-z]{4}$/.test(word)) {
      connection.beginWord();
      answerWord(word, connection.input.peekArgument(), (pieces) => {
        this.words.set(connection, pieces[Symbol.iterator]());
        this.tellWordSlice(connection);
      });
      return;
    }
    const frame = connection.input.peek();
    if (!frame) return;
    if (serving.mode === "waiting") this.waiting.add(client);
    else if (!isAnswering(serving)) {
      this.parts.host.meter?.count("cnxn_closed_without_zk_server_running");
      connections.close(connection);
    } else if (serving.mode === "readOnly" || (this.arrivals.mayGoOn(client) && scheduler.takeCredit(client))) {
      connection.input.advance();
      this.connect(client, frame);
    }
  }

  drained(connection: Connection): void {
    if (connection.stage === "word") this.tellWordSlice(connection);
  }

  /** Closes the connections whose claims another server's has overtaken. */
  sessionMoved({ session, claimsTaken }: Notice): void {
    for (const [connection, claim] of this.claims.get(session) ?? []) {
      if (claim <= claimsTaken) this.parts.connections.close(connection);
    }
  }

  modeChanged(): void {
    for (const client of this.waiting) this.parts.scheduler.schedule(client);
    this.waiting = new Set();
  }

  private connect(client: Client, frame: Reader): void {
    const { connections, database, host, serving, settings } = this.parts;
    const { connection } = client;
    frame.int();
    const seen = frame.long();
    const timeout = Math.min(Math.max(frame.int(), settings.minSessionTimeout), settings.maxSessionTimeout);
    const session = frame.long();
    const password = frame.buffer();
    const joining = { client, hasReadOnlyFlag: frame.remaining > 0, askedAt: host.clock.now() };
    const acceptsReadOnly = joining.hasReadOnlyFlag && frame.bool();
    const isOperatorTool = frame.remaining > 0 && frame.bool();
    connection.beginJoining(session, timeout);
    connection.output.countRequest();
    host.meter?.count("connection_request_count");
    if (session !== 0n) host.meter?.count("connection_revalidate_count");

    if (seen > database.zxid) {
      connections.refuse(connection.link.address, `it has seen zxid ${hex(seen)}, which is not applied here yet`);
      connections.close(connection);
    } else if (!this.parts.control.admits(connection, isOperatorTool)) connections.close(connection);
    else if (!this.throttle.takeToken()) {
      connections.refuse(connection.link.address, "connection_throttle_tokens has none left");
      connections.close(connection);
    } else if (serving.mode === "readOnly") {
      // Only a leader could vouch for a replicated session. A new one is this connection's alone.
      if (!acceptsReadOnly || session !== 0n) connections.close(connection);
      else this.establish(joining, host.random.bytes(8).readBigInt64BE(0) | 1n, NO_PASSWORD);
    } else if (session === 0n) this.open(joining, frame);
    else this.resume(joining, password ?? Buffer.alloc(0));
  }

  private open(joining: Joining, frame: Reader): void {
    const waiter: WriteWaiter = {
      beforeApply: () => {},
      applied: (_, transaction) => this.establish(joining, transaction.session, transaction.sessionTerms().password),
    };
    this.parts.forwarder.write(new Request(joining.client.connection, 0, Op.createSession, frame, waiter));
  }

  /** The barrier proves the leader current, and lets the writes of the session's last connection land first. */
  private resume(joining: Joining, password: Buffer): void {
    const { connections, database, forwarder } = this.parts;
    const { connection } = joining.client;
    const { session } = connection;
    const known = (): string | undefined => {
      const stored = database.tree.sessions.get(session)?.password;
      return isPassword(password, stored) ? stored : undefined;
    };
    if (known()) connections.closeSession(session);
    const claims = this.claims.get(session) ?? new Map<Connection, number>();
    this.claims.set(session, claims.set(connection, forwarder.claim(connection, password)));
    forwarder.afterBarrier(forwarder.barrier(), () => {
      claims.delete(connection);
      if (claims.size === 0) this.claims.delete(session);
      if (!connection.isOpen) return;
      const stored = known();
      if (stored) this.establish(joining, session, stored);
      else {
        this.respond(joining, 0, 0n, NO_PASSWORD);
        connections.close(connection);
      }
    });
  }

  /** Its session has been committed, or confirmed. */
  private establish(joining: Joining, session: bigint, password: string): void {
    const { connections, leases, scheduler, serving, settings } = this.parts;
    const { connection } = joining.client;
    connection.establish(session, settings.maxRequestBytes);
    connections.bind(connection);
    if (serving.mode === "serving") leases.begin(connection, joining.askedAt);
    connections.setDeadline(connection, undefined);
    this.respond(joining, connection.timeout, session, password);
    scheduler.schedule(joining.client);
    this.parts.control.established(connection);
  }

  private respond({ client, hasReadOnlyFlag }: Joining, timeout: number, session: bigint, password: string): void {
    const { host, serving } = this.parts;
    const { output, arrivedAt } = client.connection;
    const out = output.writer;
    const start = out.beginSized();
    out.int(0).int(timeout).long(session).byteString(password);
    if (hasReadOnlyFlag) out.bool(serving.mode === "readOnly");
    out.endSized(start);
    output.countAnswer(0, Op.createSession, host.clock.now() - arrivedAt);
  }

  /** An answer leaves a slice each turn, at the pace of the reader. */
  private tellWordSlice(connection: Connection): void {
    const { awake, connections, host } = this.parts;
    const { output } = connection;
    const pieces = this.words.get(connection);
    if (!pieces || !connection.isOpen) return;
    const out = output.writer;
    for (let piece = pieces.next(); !piece.done; piece = pieces.next()) {
      if (out.raw(Buffer.from(piece.value)).length < WORD_SLICE_BYTES) continue;
      output.flush();
      connections.setDeadline(connection, awake.now() + WORD_SLICE_TIMEOUT_MS);
      if (output.unsentBytes === 0) host.clock.defer(() => this.tellWordSlice(connection));
      return;
    }
    connections.close(connection);
  }
}
