import type { Address } from "../contracts/membership.ts";
import { formatAddress } from "../contracts/membership-text.ts";
import { Writer } from "../protocol/jute.ts";
import { onAbort, orAbort, throwIfAborted } from "./abort.ts";
import { Backlog } from "./backlog.ts";
import { Call, type Request } from "./call.ts";
import type { Connection } from "./connection.ts";
import { Diagnostics } from "./diagnostics.ts";
import { Dialer, type Grant } from "./dialer.ts";
import {
  AbortError,
  ClosedError,
  ConnectError,
  ConnectionLossError,
  type ErrorDetails,
  NotReadOnlyError,
  RequestTooLargeError,
  SessionExpiredError,
  ZooKeeperError,
} from "./errors.ts";
import { Lease } from "./lease.ts";
import type { SessionTicket, Settings, State } from "./options.ts";
import * as requests from "./requests.ts";
import { afterSettledCalls } from "./settling.ts";
import { WatchTable } from "./watch-table.ts";

/** As in ZooKeeper's own client: by then the server has surely given up on a session that it does not hear. */
const SELF_EXPIRY = 4 / 3;

/** A session across its connections: the client's state, and where each call goes. */
export class Session {
  state: State = "connecting";
  /** Why the present state was entered, where a loss led to it. */
  cause: ZooKeeperError | undefined;
  timeout: number;
  onState: (state: State, cause: ZooKeeperError | undefined) => void = () => {};
  readonly diagnostics: Diagnostics;
  readonly lease = new Lease(this);
  readonly watches = new WatchTable((request) => this.#connection?.ask(request));
  /** Aborts when the present session ends. */
  ending = new AbortController();
  /** Aborts when the client will make no more calls. */
  readonly finished = new AbortController();

  // These hold passwords, keys or requests. No printer or logger can see a # field.
  #ticket: SessionTicket | undefined;
  #connection: Connection | undefined;
  /** The latest connection, kept after it closes for what it saw. */
  #latest: Grant | undefined;
  readonly #settings: Settings;
  readonly #dialer: Dialer;
  readonly #backlog = new Backlog(() => this.#dialer.describeFailures());
  readonly #scratch = new Writer();

  private earlierZxid: bigint;
  private search = new AbortController();
  private expiryTimer: NodeJS.Timeout | undefined;
  private closing: Promise<void> | undefined;
  private readonly stateWaiters = new Set<() => void>();

  constructor(servers: readonly Address[], settings: Settings) {
    this.#settings = settings;
    this.diagnostics = new Diagnostics(this, settings.log);
    this.#dialer = new Dialer(servers, settings, this.diagnostics);
    this.#ticket = settings.session;
    this.earlierZxid = settings.session?.lastZxid ?? 0n;
    this.timeout = settings.sessionTimeout;
  }

  get ticket(): SessionTicket | undefined {
    return this.#ticket;
  }

  /** Set while calls can be sent. */
  get connection(): Connection | undefined {
    return this.#connection;
  }

  get settings(): Settings {
    return this.#settings;
  }

  get dialer(): Dialer {
    return this.#dialer;
  }

  get id(): bigint {
    return this.#ticket?.id ?? 0n;
  }

  get server(): string | undefined {
    return this.#connection && formatAddress(this.#connection.server);
  }

  get lastZxid(): bigint {
    const seen = this.#latest?.connection.lastZxid ?? 0n;
    return seen > this.earlierZxid ? seen : this.earlierZxid;
  }

  /** Those of the connected server or, while there is none, of the last one. */
  get extensions(): ReadonlySet<string> {
    return this.#latest?.connection.extensions ?? new Set();
  }

  get confirmedAt(): number {
    const isReplicated = this.#latest && !this.#latest.readOnly && this.#latest.ticket === this.#ticket;
    return isReplicated && !this.finished.signal.aborted ? (this.#latest?.connection.confirmedAt ?? 0) : -Infinity;
  }

  async open(): Promise<void> {
    const { connectTimeout, signal, readOnly = false } = this.#settings;
    throwIfAborted(signal);
    const giveUp = (): void => {
      const message = `could not connect in ${connectTimeout} ms: ${this.#dialer.describeFailures()}`;
      this.search.abort(new ConnectError({}, message));
    };
    const timer = connectTimeout === Infinity ? undefined : setTimeout(giveUp, connectTimeout);
    const stopListening = signal && onAbort(signal, () => this.search.abort(new AbortError({ cause: signal.reason })));
    try {
      const hello = { ticket: this.#ticket, lastZxid: this.lastZxid, acceptReadOnly: readOnly };
      const found = await this.#dialer.find(hello, this.search.signal);
      if (found === "expired") throw new SessionExpiredError({}, "the session has expired, or its password is wrong");
      this.adopt(found);
    } catch (error) {
      const failure = this.search.signal.reason ?? error;
      // It was made by a timer or a socket, where the caller is not known.
      if (failure instanceof ZooKeeperError) Error.captureStackTrace(failure);
      throw failure;
    } finally {
      clearTimeout(timer);
      stopListening?.();
    }
  }

  /** Returns the call's own promise, with nothing chained to it, so that calls settle in the order of their replies. */
  submit<T>(request: Request<T>, signal?: AbortSignal, linearizable = false): Promise<T> {
    return new Promise((resolve, reject) => {
      const call = new Call(request, resolve, reject, this.diagnostics);
      call.linearizable = linearizable;
      try {
        this.route(call, signal);
      } catch (error) {
        // Our own frames would fill the ten that a stack has room for.
        if (error instanceof ZooKeeperError) Error.captureStackTrace(error, Session.prototype.submit);
        call.refuse(error);
      }
    });
  }

  /** Waits for a connection, and throws once there will be none. */
  async ready(signal: AbortSignal | undefined, writable = false): Promise<void> {
    for (;;) {
      throwIfAborted(signal);
      if (this.finished.signal.aborted) throw this.finalError();
      if (this.state === "connected" || (this.state === "read-only" && !writable)) return;
      let wake = requests.nothing;
      const changed = new Promise<void>((resolve) => {
        wake = resolve;
      });
      this.stateWaiters.add(wake);
      // An abort is thrown at the top of the loop, where the stack has the caller.
      await orAbort(changed, signal).catch(requests.nothing);
      this.stateWaiters.delete(wake);
    }
  }

  /** Repeats `attempt` across lost connections and renewed sessions. It must be safe to repeat. */
  async retry<T>(signal: AbortSignal | undefined, attempt: (isRepeat: boolean) => Promise<T>): Promise<T> {
    for (let isRepeat = false; ; isRepeat = true) {
      try {
        return await attempt(isRepeat);
      } catch (error) {
        const needsQuorum = error instanceof NotReadOnlyError;
        if (!(needsQuorum || error instanceof ConnectionLossError || error instanceof SessionExpiredError)) throw error;
        await this.ready(signal, needsQuorum);
      }
    }
  }

  setServers(servers: readonly Address[]): void {
    this.#dialer.setServers(servers);
    if (!servers.some((server) => formatAddress(server) === this.server)) this.leaveServer();
  }

  /** Moves to the next server, once the calls in flight are answered. */
  leaveServer(): void {
    const { connection } = this;
    this.#connection = undefined;
    connection?.retire();
  }

  /** Calls already sent are answered first. */
  close(endSession: boolean): Promise<void> {
    if (this.closing) return this.closing;
    const connection = this.#latest?.connection;
    this.finish("closed", new ClosedError());
    const lastWord = connection?.ask(endSession ? requests.closeSession : requests.rootExists);
    const hangUp = (): void => connection?.close("the client is closed", (call) => this.finalError(call));
    this.closing = Promise.resolve(lastWord).then(hangUp, hangUp);
    return this.closing;
  }

  private route(call: Call, signal: AbortSignal | undefined): void {
    const { path } = call.request;
    const { maxRequestBytes, waitTimeout = this.timeout } = this.#settings;
    if (this.finished.signal.aborted) throw this.finalError(call);
    throwIfAborted(signal, path);
    const body = this.#connection ? this.#scratch : new Writer(64);
    body.length = 0;
    call.request.write(body);
    const size = requests.HEADER_BYTES + body.length;
    if (size > maxRequestBytes) {
      const message = `the request takes ${size} bytes, and the limit is ${maxRequestBytes} (maxRequestBytes)`;
      throw new RequestTooLargeError({ path }, message);
    }
    if (signal) call.abortOn(signal);
    if (this.#connection) this.#connection.send(call, body);
    else this.#backlog.add(call, body, waitTimeout);
  }

  private finalError(call?: Call): ZooKeeperError {
    const details: ErrorDetails = { path: call?.request.path, outcome: call?.outcome, cause: this.cause };
    return this.state === "closed" ? new ClosedError(details) : new SessionExpiredError(details);
  }

  private adopt(grant: Grant): void {
    const { connection, readOnly } = grant;
    clearTimeout(this.expiryTimer);
    const { lastZxid } = this;
    // A new session may be with an ensemble that was set up afresh, and has lower zxids.
    this.earlierZxid = readOnly || grant.ticket.id === this.#ticket?.id ? lastZxid : 0n;
    const previous = this.#latest?.connection;
    if (previous) previous.listener = undefined;
    previous?.close("a server with a quorum was found");
    this.#latest = grant;
    this.#ticket = grant.ticket;
    this.timeout = grant.timeout;
    this.#connection = connection;
    connection.listener = {
      event: (type, path, zxid) => {
        this.diagnostics.watchFired();
        this.watches.dispatch(type, path, zxid);
      },
      stopping: () => this.leaveServer(),
      closed: () => this.disconnected(grant),
    };
    this.watches.restore(connection, lastZxid, this.#settings.maxRequestBytes);
    for (const { call, body } of this.#backlog.drain()) connection.send(call, body);
    this.lease.check();
    this.diagnostics.connected(readOnly);
    this.enter(readOnly ? "read-only" : "connected");
    if (connection.closedBecause !== undefined) this.disconnected(grant);
    else if (connection.serverIsStopping) this.leaveServer();
    else if (readOnly) this.seek(undefined, false);
  }

  private disconnected({ connection, ticket, readOnly }: Grant): void {
    this.#connection = undefined;
    if (this.finished.signal.aborted) return;
    const loss = `the connection to ${formatAddress(connection.server)} ended, since ${connection.closedBecause}`;
    const cause = new ConnectionLossError({}, loss);
    this.diagnostics.disconnected(cause);
    this.enter("connecting", cause);
    // A read-only server's session is its own and holds nothing, so it is neither resumed nor mourned.
    this.seek(readOnly ? undefined : ticket);
    if (readOnly || this.#settings.neverSelfExpire) return;
    const left = connection.heardAt + this.timeout * SELF_EXPIRY - performance.now();
    // After a pause of this process the time may be up already, and yet a server can still say otherwise.
    this.expiryTimer = setTimeout(
      () => this.expire(`no server was reached in time: ${this.#dialer.describeFailures()}`),
      Math.max(left, this.timeout / 3),
    );
  }

  private seek(ticket: SessionTicket | undefined, acceptReadOnly = this.#settings.readOnly ?? false): void {
    this.search.abort();
    this.search = new AbortController();
    const { signal } = this.search;
    // Opening a session is a write, which brings its server up to date.
    const lastZxid = ticket || acceptReadOnly ? this.lastZxid : 0n;
    this.#dialer.find({ ticket, lastZxid, acceptReadOnly }, signal).then(
      (found) => {
        if (found === "expired") return signal.aborted || this.expire("a server said so");
        return signal.aborted ? found.connection.close("it is no longer wanted") : this.adopt(found);
      },
      (error) => {
        if (!signal.aborted) throw error;
      },
    );
  }

  private expire(reason: string): void {
    const error = new SessionExpiredError({ cause: this.cause }, `the session has expired: ${reason}`);
    this.diagnostics.expired(error);
    if (!this.#settings.renewSession) {
      this.finish("expired", error);
      return;
    }
    const { ending } = this;
    this.ending = new AbortController();
    this.enter("expired", error);
    this.#ticket = undefined;
    this.abandonSession(ending, error);
    this.enter("connecting", error);
    this.seek(undefined);
  }

  private finish(state: "expired" | "closed", error: ZooKeeperError): void {
    this.enter(state, state === "expired" ? error : undefined);
    this.#connection = undefined;
    this.search.abort();
    this.finished.abort(error);
    this.abandonSession(this.ending, error);
    this.watches.endAll(state === "expired" ? error : undefined);
  }

  /** Calls that were meant for one session are never sent in the next. */
  private abandonSession(ending: AbortController, error: ZooKeeperError): void {
    clearTimeout(this.expiryTimer);
    for (const { call } of this.#backlog.drain()) call.fail(this.finalError(call));
    this.lease.end(error);
    ending.abort(error);
  }

  private enter(state: State, cause?: ZooKeeperError): void {
    if (state === this.state) return;
    this.state = state;
    this.cause = cause;
    this.diagnostics.entered(state, cause);
    afterSettledCalls(() => this.onState(state, cause));
    for (const wake of this.stateWaiters) wake();
  }
}
