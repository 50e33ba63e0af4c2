import type { AwakeClock } from "../base/awake-clock.ts";
import type { Meter } from "../contracts/meter.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError, type Reader, type Writer } from "../protocol/jute.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import type { Watches } from "./watches.ts";

const LOGIN_TIMEOUT_MS = 10_000;

/** Answers addAuth and sasl, which overtake the requests that wait. */
export class Logins {
  constructor(
    private readonly awake: AwakeClock,
    private readonly connections: Pick<Connections, "close" | "setDeadline">,
    private readonly watches: Pick<Watches, "catchUp">,
    private readonly meter?: Meter,
  ) {}

  /** Unless the connection is closed by then, `done` is told whether the session is to end. */
  logIn(connection: Connection, xid: number, op: number, body: Reader, done: (endsSession: boolean) => void): void {
    const { connections } = this;
    const answer = (code: number, token?: Buffer | null): void => {
      const writeToken = (out: Writer): unknown => token !== undefined && out.buffer(token);
      if (code !== Code.Ok) this.meter?.count("auth_failed_count");
      this.watches.catchUp(connection);
      connection.output.reply(xid, code, writeToken, op === Op.auth ? 0n : undefined);
      connection.output.countAnswer(xid, op, 0);
      connections.setDeadline(connection, undefined);
    };

    const { scheme, secret } = readLogin(op, body);
    connections.setDeadline(connection, this.awake.now() + LOGIN_TIMEOUT_MS);
    if (op === Op.sasl) {
      connection.login.sasl(secret, ({ code, token, closeSession }) => {
        if (!connection.isOpen) return;
        answer(code, token);
        done(closeSession);
      });
      return;
    }
    connection.login.addAuth(scheme, secret, (accepted, misdirected) => {
      if (!connection.isOpen) return;
      const outcome = secret.length === 0 ? "skip" : accepted ? "success" : "fail";
      if (scheme === "ensemble") this.meter?.count(`ensemble_auth_${outcome}`);
      if (!misdirected) answer(accepted ? Code.Ok : Code.AuthFailed);
      if (accepted && !misdirected) done(false);
      else connections.close(connection);
    });
  }
}

function readLogin(op: number, body: Reader): { scheme: string; secret: Buffer } {
  if (op === Op.auth) body.int();
  const scheme = op === Op.auth ? body.string() : "sasl";
  if (scheme === null) throw new MalformedError("the scheme is null");
  return { scheme, secret: body.buffer() ?? Buffer.alloc(0) };
}
