import { Code } from "../protocol/codes.ts";
import type { Reader, Writer } from "../protocol/jute.ts";
import { onAbort } from "./abort.ts";
import type { Diagnostics, RequestTrace } from "./diagnostics.ts";
import { AbortError, errorOf, type Outcome } from "./errors.ts";
import { isRejectionDue, rejectWithCallers } from "./settling.ts";

/** One exchange of the protocol: how to write it, and how to read its reply. */
export interface Request<T> {
  readonly op: number;
  /** As the caller wrote it, for errors. */
  readonly path?: string;
  /** A reserved xid, in place of the next one. */
  readonly xid?: number;
  /** Its reply may overtake others, or be overtaken. */
  readonly unordered?: boolean;
  /** It is sent only to a server that has this extension, or all of these. It is read after `write`. */
  readonly extension?: string | readonly string[];
  /** A filteredList has this after its watch flag. */
  readonly filter?: number;
  write(writer: Writer): void;
  read(reader: Reader): T;
  /** Turns an error code into a result, or throws. */
  refused?(code: number): T;
  /** Called when the call is rejected, for whatever reason. */
  failed?(): void;
}

/** A request on its way, with the promise that waits for it. */
export class Call<T = unknown> {
  xid = 0;
  /** Unset while it waits for a connection. */
  sentAt: number | undefined = undefined;
  linearizable = false;
  /** The call ahead of a linearizable read that brings the server up to date. */
  barrier: Call | undefined = undefined;
  code: number = Code.Ok;
  settled = false;
  private stopListening: (() => void) | undefined = undefined;
  private readonly trace: RequestTrace | undefined;

  constructor(
    readonly request: Request<T>,
    private readonly resolve: (value: never) => void = () => {},
    private readonly reject: (error: unknown) => void = () => {},
    /** The client's own requests, such as pings, have none. */
    private readonly diagnostics?: Diagnostics,
  ) {
    this.trace = diagnostics?.requestMade(request.op, request.path);
  }

  get outcome(): Outcome {
    return this.sentAt === undefined ? "refused" : "unknown";
  }

  abortOn(signal: AbortSignal): void {
    this.stopListening = onAbort(signal, () =>
      this.fail(new AbortError({ path: this.request.path, outcome: this.outcome, cause: signal.reason })),
    );
  }

  /** An error from `read` or `refused` is left to the caller, who knows which ones spoil the connection. */
  answer(code: number, body: Reader): void {
    this.code = this.barrier?.code || code;
    if (this.settled) return;
    const { request } = this;
    if (this.code === Code.Ok) this.succeed(request.read(body));
    else if (request.refused) this.succeed(request.refused(this.code));
    else this.fail(errorOf(this.code, request.path));
  }

  fail(error: unknown): void {
    if (this.settled) return;
    this.settle(error);
    rejectWithCallers(error, this.resolve, this.reject);
    this.request.failed?.();
  }

  /** Fails while the caller is still on the stack. */
  refuse(error: unknown): void {
    this.settle(error);
    this.reject(error);
    this.request.failed?.();
  }

  private succeed(value: T): void {
    this.settle();
    if (isRejectionDue()) queueMicrotask(() => this.resolve(value as never));
    else this.resolve(value as never);
  }

  private settle(error?: unknown): void {
    this.settled = true;
    this.stopListening?.();
    this.diagnostics?.requestEnded(this.trace, error);
  }
}
