import type { Auditor } from "../contracts/audit.ts";
import type { Batch } from "../contracts/batch.ts";
import type { Clock } from "../contracts/host.ts";
import type { Meter } from "../contracts/meter.ts";
import { Writer } from "../protocol/jute.ts";
import type { ApplyListener } from "../state/applier.ts";
import type { ChangeObserver } from "../tree/apply.ts";
import { beginsClose } from "../tree/closing-sessions.ts";
import { NO_ORIGIN, type Transactions, TxnType } from "../tree/transactions.ts";
import { auditEntries } from "./audit.ts";
import type { Feeds } from "./extensions/feeds.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Request } from "./request.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Serving } from "./serving.ts";
import type { Watches } from "./watches.ts";

export interface CommitListenerParts {
  readonly clock: Clock;
  readonly meter?: Meter;
  readonly pulse: () => void;
  readonly serving: Serving;
  readonly forwarder: Pick<Forwarder, "take">;
  readonly scheduler: Pick<Scheduler, "creditsReturned">;
  readonly watches: Pick<Watches, "count" | "observer" | "work">;
  readonly feeds: Pick<Feeds, "applied">;
  readonly audit?: Auditor;
  /** The session is gone, or has begun to lose its ephemerals. `wasAsked` says that its client here has closed it. */
  readonly sessionEnded: (session: bigint, wasAsked: boolean) => void;
  readonly dropSessions: () => void;
}

/** What clients see of each transaction that is applied: first its events, and then the reply to its request. */
export class CommitListener implements ApplyListener {
  /** The body of a reply waits here, because the events of its own change go first. */
  private readonly result = new Writer();
  /** The request that the current transaction answers, if it came through this server. */
  private request: Request | undefined = undefined;
  private now = 0;

  constructor(private readonly parts: CommitListenerParts) {}

  get observer(): ChangeObserver | undefined {
    const { watches } = this.parts;
    return watches.count > 0 ? watches.observer : undefined;
  }

  beforeBatch(): void {
    this.now = this.parts.clock.now();
  }

  beforeTransaction(transaction: Transactions): Writer | undefined {
    this.request = this.parts.forwarder.take(transaction);
    if (!this.request?.connection.isOpen) return undefined;
    this.request.waiter?.beforeApply(this.now);
    this.result.length = 0;
    return this.result;
  }

  afterTransaction(transaction: Transactions): void {
    const { audit, pulse, serving, sessionEnded } = this.parts;
    const { request } = this;
    if (request?.connection.isOpen) request.waiter?.applied(request, transaction, this.result, this.now);
    else if (request) this.parts.meter?.count("stale_replies");
    if (transaction.type === TxnType.closeSession || beginsClose(transaction)) {
      sessionEnded(transaction.session, request !== undefined);
    }
    if (audit && (request || (serving.isLeading && transaction.origin === NO_ORIGIN))) {
      for (const entry of auditEntries(transaction, request)) {
        pulse();
        audit(entry);
      }
    }
  }

  afterBatch(batch: Batch): void {
    this.request = undefined;
    this.parts.scheduler.creditsReturned();
    this.parts.watches.work();
    this.parts.feeds.applied(batch);
  }

  beforeReplace(): void {
    this.parts.dropSessions();
  }
}
