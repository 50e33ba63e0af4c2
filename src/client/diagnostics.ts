import { channel, tracingChannel } from "node:diagnostics_channel";
import { Op } from "../protocol/codes.ts";

import { hex } from "../protocol/zxid.ts";
import type { ZooKeeperError } from "./errors.ts";
import type { ClientLog, State } from "./options.ts";

/** Totals since `connect`. */
export interface Counters {
  /** Requests that calls have made, sent or not. Pings and logins at a reconnect do not count. */
  readonly requests: number;
  /** Those of them that were rejected. */
  readonly failures: number;
  /** Those of them that wait for a reply or a connection now. */
  readonly pending: number;
  /** Notifications from the servers. */
  readonly watchEvents: number;
  /** Connections that got a session, the first included. */
  readonly connections: number;
  /** Attempts to connect that failed. */
  readonly failedAttempts: number;
  readonly disconnections: number;
  readonly expiries: number;
}

/** The message on the tracing channel "zabra:request". It holds no values and no credentials. */
export interface RequestTrace {
  /** The protocol's name for it, such as "getData". */
  readonly operation: string;
  readonly path: string | undefined;
  /** Unset if the request was made while there was no connection. */
  readonly server: string | undefined;
  readonly sessionId: bigint;
  /** Set once it has failed. */
  error?: unknown;
}

/** The message on the channel "zabra:state". */
export interface StateChange {
  readonly state: State;
  /** Why the connection or the session was lost. */
  readonly cause: ZooKeeperError | undefined;
  readonly server: string | undefined;
  readonly sessionId: bigint;
}

/** What a session shows of itself. */
interface Subject {
  readonly id: bigint;
  readonly server: string | undefined;
  readonly timeout: number;
}

const requestChannels = tracingChannel<unknown, RequestTrace>("zabra:request");
const { start, end, asyncStart, asyncEnd, error: failure } = requestChannels;
const stateChannel = channel("zabra:state");
const OPERATION_NAMES = new Map<number, string>(Object.entries({ ...Op, ...Op }).map(([name, op]) => [op, name]));

/** Tells the log, the counters and `diagnostics_channel` what one session does. */
export class Diagnostics {
  private readonly totals: { -readonly [Name in keyof Counters]: number } = {
    requests: 0,
    failures: 0,
    pending: 0,
    watchEvents: 0,
    connections: 0,
    failedAttempts: 0,
    disconnections: 0,
    expiries: 0,
  };
  readonly #log: ClientLog | undefined;

  constructor(
    private readonly session: Subject,
    log: ClientLog | undefined,
  ) {
    this.#log = log;
  }

  get counters(): Counters {
    return { ...this.totals };
  }

  /** Gives a trace only if somebody listens. */
  requestMade(op: number, path: string | undefined): RequestTrace | undefined {
    this.totals.requests++;
    this.totals.pending++;
    const isTraced = start.hasSubscribers || end.hasSubscribers || failure.hasSubscribers;
    if (!isTraced && !asyncStart.hasSubscribers && !asyncEnd.hasSubscribers) return undefined;
    const { server, id: sessionId } = this.session;
    const trace = { operation: OPERATION_NAMES.get(op) ?? String(op), path, server, sessionId };
    start.runStores(trace, () => end.publish(trace));
    return trace;
  }

  requestEnded(trace: RequestTrace | undefined, error?: unknown): void {
    this.totals.pending--;
    if (error) this.totals.failures++;
    if (!trace) return;
    if (error) failure.publish(Object.assign(trace, { error }));
    asyncStart.publish(trace);
    asyncEnd.publish(trace);
  }

  watchFired(): void {
    this.totals.watchEvents++;
  }

  /** A server that keeps failing in the same way is worth one warning. */
  attemptFailed(server: string, reason: string, isRepeat: boolean): void {
    this.totals.failedAttempts++;
    this.write(isRepeat ? "debug" : "warn", `Could not connect to ${server}: ${reason}`);
  }

  connected(readOnly: boolean): void {
    const { server, id, timeout } = this.session;
    this.totals.connections++;
    const mode = readOnly ? " (read-only)" : "";
    this.write("info", `Connected to ${server}${mode} with session ${hex(id)} and a timeout of ${timeout} ms`);
  }

  disconnected(cause: ZooKeeperError): void {
    this.totals.disconnections++;
    this.write("warn", `Session ${hex(this.session.id)} is disconnected: ${cause.message}`);
  }

  expired(cause: ZooKeeperError): void {
    this.totals.expiries++;
    this.write("warn", `Session ${hex(this.session.id)} is lost: ${cause.message}`);
  }

  entered(state: State, cause: ZooKeeperError | undefined): void {
    const { server, id: sessionId } = this.session;
    if (state === "closed") this.write("info", `The client of session ${hex(sessionId)} is closed`);
    const change: StateChange = { state, cause, server, sessionId };
    if (stateChannel.hasSubscribers) queueMicrotask(() => stateChannel.publish(change));
  }

  /** The microtask keeps a logger that throws, or that calls the client, out of the session's own steps. */
  private write(level: keyof ClientLog, message: string): void {
    const log = this.#log;
    if (log) queueMicrotask(() => log[level](message));
  }
}
