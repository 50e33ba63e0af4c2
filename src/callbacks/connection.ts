import assert from "node:assert";
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Chroot, parseConnectString } from "../client/address.ts";
import type { Request } from "../client/call.ts";
import { AuthFailedError, AuthRequiredError, ConnectionLossError, SessionExpiredError } from "../client/errors.ts";
import { type ConnectOptions, copyOfLogin, MAX_INT, type SessionTicket, settingsOf } from "../client/options.ts";
import * as requests from "../client/requests.ts";
import { Session } from "../client/session.ts";
import { warnOfUnknownEvents, warnOfUnknownOptions } from "../client/warnings.ts";
import { PASSWORD_BYTES } from "../protocol/codes.ts";
import { State } from "./records.ts";

/** Those that node-zookeeper-client lacks mean what they do for `connect`. */
export interface Option extends Pick<ConnectOptions, "tls" | "sasl" | "auth" | "readOnly" | "log" | "maxRequestBytes"> {
  /** In milliseconds. Default 30,000. */
  sessionTimeout?: number;
  /** It has no effect: the client backs off by itself. */
  spinDelay?: number;
  /** How often a call is repeated after CONNECTION_LOSS, even a write that may have taken effect. Default 0. */
  retries?: number;
  /** With `sessionPassword`, the session to take over. */
  sessionId?: Buffer;
  sessionPassword?: Buffer;
}

const OPTIONS: readonly (keyof Option)[] = [
  "sessionTimeout",
  "spinDelay",
  "retries",
  "sessionId",
  "sessionPassword",
  "tls",
  "sasl",
  "auth",
  "readOnly",
  "log",
  "maxRequestBytes",
];
const EVENTS = new Map([
  [State.SYNC_CONNECTED, "connected"],
  [State.CONNECTED_READ_ONLY, "connectedReadOnly"],
  [State.DISCONNECTED, "disconnected"],
  [State.EXPIRED, "expired"],
  [State.AUTH_FAILED, "authenticationFailed"],
]);
const FIRST_RETRY_MS = 1000;

function ticketOf({ sessionId, sessionPassword = Buffer.alloc(PASSWORD_BYTES) }: Option): SessionTicket | undefined {
  const id = Buffer.isBuffer(sessionId) && sessionId.readBigInt64BE();
  return id ? { id, password: sessionPassword } : undefined;
}

/**
 * The session and its states. At each change it emits "connected", "connectedReadOnly", "disconnected", "expired" or
 * "authenticationFailed", and then "state" with the new `State`.
 */
export class Connection extends EventEmitter {
  state: State = State.DISCONNECTED;
  readonly options: { sessionTimeout: number; spinDelay: number; retries: number };
  /** @internal */
  protected readonly session: Session;
  /** @internal */
  protected readonly chroot: Chroot;
  private isStarted = false;
  private hasConnected = false;

  /** @internal */
  constructor(connectString: string, options: Option) {
    super();
    warnOfUnknownOptions("createClient", options, OPTIONS);
    warnOfUnknownEvents("The client", this, ["state", ...EVENTS.values()]);
    const { tls, sasl, auth, readOnly, log, maxRequestBytes = MAX_INT, spinDelay = 1000, retries = 0 } = options;
    assert(typeof retries === "number" && retries >= 0, "retries must be a number, 0 or more.");
    const sessionTimeout = Math.floor(Number(options.sessionTimeout ?? 30_000));
    const { servers, chroot } = parseConnectString(connectString);
    // These programs expect to wait for as long as it takes, and to keep a session through an outage of all servers.
    const patience = { connectTimeout: Infinity, waitTimeout: Infinity };
    const ours = { tls, sasl, auth, readOnly, log, maxRequestBytes, sessionTimeout, session: ticketOf(options) };
    this.session = new Session(servers, { ...settingsOf({ ...patience, ...ours }), neverSelfExpire: true });
    this.chroot = new Chroot(chroot);
    this.options = { sessionTimeout, spinDelay, retries };
    this.session.onState = (state) => {
      if (state === "connecting") this.enter(State.DISCONNECTED);
      else if (state === "expired") this.end(State.EXPIRED);
      else if (state !== "closed") {
        this.hasConnected = true;
        this.enter(state === "connected" ? State.SYNC_CONNECTED : State.CONNECTED_READ_ONLY);
      }
    };
  }

  /** Calls that are made earlier wait for the connection. A client that has ended cannot connect again. */
  connect(): void {
    if (this.session.finished.signal.aborted) process.nextTick(() => this.end(State.EXPIRED));
    else if (!this.isStarted) this.session.open().catch((error) => this.failed(error));
    this.isStarted = true;
  }

  close(): void {
    void this.session.close(true).then(() => process.nextTick(() => this.enter(State.DISCONNECTED)));
  }

  getState(): State {
    return this.state;
  }

  getSessionId(): Buffer {
    const id = Buffer.alloc(8);
    id.writeBigInt64BE(this.session.id);
    return id;
  }

  getSessionPassword(): Buffer {
    return Buffer.from(this.session.ticket?.password ?? Buffer.alloc(PASSWORD_BYTES));
  }

  getSessionTimeout(): number {
    return this.session.timeout;
  }

  /** A login that the server refuses ends the client, with "authenticationFailed". */
  addAuthInfo(scheme: string, auth: Buffer): void {
    const { session } = this;
    const login = copyOfLogin({ scheme, credentials: auth });
    const remember = (): void => void session.dialer.logins.push(login);
    // A reconnect takes a refused login for a fault of that server, so one that comes meanwhile is tried by itself first.
    const isReconnecting = this.hasConnected && !session.connection;
    if (!isReconnecting) remember();
    if (!this.isStarted) return;
    const request = { ...requests.addAuth(login), read: isReconnecting ? remember : requests.nothing };
    session.retry(undefined, () => session.submit(request)).catch((error) => this.failed(error));
  }

  /** @internal */
  protected send<T>(request: Request<T>): Promise<T> {
    return this.sendAnew(() => request);
  }

  /** Makes the request again for each retry. @internal */
  protected sendAnew<T>(makeRequest: () => Request<T>, attempt = 0): Promise<T> {
    const reply = this.session.submit(makeRequest());
    if (attempt >= this.options.retries) return reply;
    return reply.catch(async (error) => {
      if (!(error instanceof ConnectionLossError)) throw error;
      const pause = Math.min(FIRST_RETRY_MS * 2 ** attempt, this.session.timeout);
      await sleep(pause, undefined, { signal: this.session.finished.signal }).catch(requests.nothing);
      return this.sendAnew(makeRequest, attempt + 1);
    });
  }

  private failed(error: unknown): void {
    if (this.session.finished.signal.aborted) return;
    const isRefusal = error instanceof AuthFailedError || error instanceof AuthRequiredError;
    if (!isRefusal && !(error instanceof SessionExpiredError)) throw error;
    void this.session.close(true);
    process.nextTick(() => this.end(isRefusal ? State.AUTH_FAILED : State.EXPIRED));
  }

  private end(state: State): void {
    this.enter(state);
    this.enter(State.DISCONNECTED);
  }

  private enter(state: State): void {
    if (state === this.state) return;
    this.state = state;
    this.emit(EVENTS.get(state) as string);
    this.emit("state", state);
  }
}
