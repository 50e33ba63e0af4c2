import type { Host } from "../contracts/host.ts";
import { describeOrder, type Order } from "../contracts/orders.ts";
import { Code } from "../protocol/codes.ts";
import type { Limit, Outcome, Question } from "../protocol/control.ts";
import { CONTROLS_PATH, type Controls, isControlsAcl, readControls, writeControls } from "../tree/controls.ts";
import { Kind } from "../tree/nodes.ts";
import type { PendingTree } from "../tree/pending.ts";
import { NO_ORIGIN, sessionKey, type TransactionHeader, TxnType } from "../tree/transactions.ts";
import type { Tree } from "../tree/tree.ts";
import type { Proposer } from "./proposer.ts";
import type { SessionTracker } from "./session-tracker.ts";

/** Every new connection is compared with each of them. */
const MAX_LIMITS = 100;

export interface ControllerParts {
  readonly host: Pick<Host, "clock" | "log">;
  readonly tree: Tree;
  readonly pending: PendingTree;
  readonly proposer: Proposer;
  readonly tracker: SessionTracker;
  readonly expire: (session: bigint) => void;
}

/** Carries out operators' orders on the leader, as transactions that no client waits for. */
export class Controller {
  /** As they will be once all that is proposed has been applied. */
  private controls: Controls;

  constructor(private readonly parts: ControllerParts) {
    this.controls = readControls(parts.tree);
  }

  carryOut(order: Order, operator: string): Outcome {
    const outcome = this.decide(order);
    if ("code" in outcome) return outcome;
    const message = `By order of ${operator}: ${order.act} ${describeOrder(order)}`;
    this.parts.host.log.warn(message, { event: "operator_act", act: order.act });
    return outcome;
  }

  /** Only the leader's clock ends a limit, so all servers agree on which are in force. */
  liftSpentLimits(): void {
    const { limits } = this.controls;
    if (limits.length === 0) return;
    const { clock, log } = this.parts.host;
    const spent = limits.filter(({ target, until = Infinity }) => until <= clock.wallTime() || this.isGone(target));
    if (spent.length === 0) return;
    for (const { target } of spent) log.info(`The limit on ${target} has ended`, { event: "limit_ended", target });
    this.store({ ...this.controls, limits: limits.filter((limit) => !spent.includes(limit)) });
  }

  private decide(order: Order): Outcome {
    if (order.act === "kill") return { result: order.sessions.flatMap((id) => this.kill(id, order.now)) };
    const node = this.parts.pending.at(CONTROLS_PATH);
    if (node.kind !== Kind.free && !isControlsAcl(node.acl)) {
      const message = `A client has made ${CONTROLS_PATH}, where limits and settings are kept. Delete it first.`;
      return { code: Code.NodeExists, message };
    }
    if (order.act === "limit") return this.limit(order);
    if (order.act === "lift") return this.lift(order.target);
    this.store({ ...this.controls, settings: { ...this.controls.settings, [order.name]: order.value } });
    return { result: { [order.name]: order.value ?? null } };
  }

  private kill(id: string, isNow: boolean): { session: string; delay: number }[] {
    const { expire, proposer, tracker } = this.parts;
    const session = tracker.find(BigInt.asIntN(64, BigInt(id)));
    if (!session) return [];
    if (!session.isKilled) {
      // A delete of nothing marks the session as killed, on every server and for every later leader.
      proposer.deleteAll(TxnType.delete, [], this.header(session.key.id));
      tracker.kill(session);
    }
    if (isNow) expire(session.key.id);
    return [{ session: id, delay: isNow ? 0 : session.timeout }];
  }

  private limit({ target, rate, seconds }: Question<"limit">): Outcome<Limit> {
    const others = this.controls.limits.filter((limit) => limit.target !== target);
    if (this.isGone(target)) return { code: Code.NoNode, message: `There is no session ${target}.` };
    if (others.length >= MAX_LIMITS) {
      return { code: Code.QuotaExceeded, message: `There are ${MAX_LIMITS} limits already. Lift one first.` };
    }
    const limit = { target, rate, until: seconds && this.parts.host.clock.wallTime() + seconds * 1000 };
    this.store({ ...this.controls, limits: [...others, limit] });
    return { result: limit };
  }

  private lift(target: string): Outcome<Limit> {
    const { limits } = this.controls;
    const lifted = limits.find((limit) => limit.target === target);
    if (!lifted) return { code: Code.NoNode, message: `There is no limit on ${target}.` };
    this.store({ ...this.controls, limits: limits.filter((limit) => limit !== lifted) });
    return { result: lifted };
  }

  private isGone(target: string): boolean {
    return /^0x[\da-f]+$/.test(target) && !this.parts.tracker.get(BigInt.asIntN(64, BigInt(target)));
  }

  private store(controls: Controls): void {
    const { pending, proposer } = this.parts;
    const node = pending.at(CONTROLS_PATH);
    const isEmpty = controls.limits.length === 0 && Object.values(controls.settings).every((one) => one === undefined);
    this.controls = controls;
    if (!isEmpty || node.numChildren > 0) proposer.raw((out) => writeControls(pending, controls, this.header(), out));
    else if (node.kind !== Kind.free) proposer.deleteAll(TxnType.delete, [CONTROLS_PATH], this.header());
  }

  private header(session = 0n): TransactionHeader {
    return { origin: NO_ORIGIN, session: sessionKey(session), xid: 0, time: this.parts.host.clock.wallTime() };
  }
}
