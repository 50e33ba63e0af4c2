/**
 * Bugs that real systems have had, to show that the checks can fail. Each replaces methods of the production classes
 * while its seeds run, so the product holds no switch for it.
 */
import assert from "node:assert/strict";
import { TurnBudget } from "../../src/base/turn-budget.ts";
import { Forwarder } from "../../src/frontend/forwarder.ts";
import { Handshakes } from "../../src/frontend/handshake.ts";
import { Leases } from "../../src/frontend/leases.ts";
import { Pipeline } from "../../src/frontend/pipeline.ts";
import { Responder } from "../../src/frontend/responder.ts";
import { Watches } from "../../src/frontend/watches.ts";
import { PASSWORD_BYTES } from "../../src/protocol/codes.ts";
import { later, zxidOf } from "../../src/protocol/zxid.ts";
import { Sequencer } from "../../src/sequencer/sequencer.ts";
import { SessionTracker } from "../../src/sequencer/session-tracker.ts";
import { Applier } from "../../src/state/applier.ts";
import { CommittedLog } from "../../src/state/committed-log.ts";
import { SegmentReader } from "../../src/storage/segments.ts";
import { TreeCapture } from "../../src/tree/capture.ts";
import { PendingTree } from "../../src/tree/pending.ts";
import { Discovery } from "../../src/zab/discovery.ts";
import { History } from "../../src/zab/history.ts";
import { Leader } from "../../src/zab/leader.ts";
import { Learner } from "../../src/zab/learner.ts";
import { NoticeRecord } from "../../src/zab/notices.ts";
import { PeerLink } from "../../src/zab/peer-link.ts";
import { QuorumPeer } from "../../src/zab/quorum-peer.ts";
import { isMajority } from "./ledger.ts";
import { runSeed } from "./run.ts";

const MAX_SEEDS = 3000;
const undo: (() => void)[] = [];

/** The replacement gets the object, the real method or getter, and the arguments. */
function replace({ prototype, name }, method: string, replacement): void {
  const property = Object.getOwnPropertyDescriptor(prototype, method);
  assert(property, `${name}.${method} is gone: plant this bug in whatever took its place`);
  const part = property.get ? "get" : "value";
  function planted(...parameters) {
    return replacement(this, (...given) => property[part].apply(this, given), ...parameters);
  }
  Object.defineProperty(prototype, method, { ...property, [part]: planted });
  undo.push(() => Object.defineProperty(prototype, method, property));
}

/** Servers rank themselves by something other than the end of their log. */
function voteBy(measure): void {
  replace(QuorumPeer, "status", (peer, real) => ({ ...real(), last: measure(peer.context) }));
  replace(PeerLink, "send", (link, real, sent) =>
    real(sent.type === "followerInfo" ? { ...sent, last: measure(link.context) } : sent),
  );
  replace(Discovery, "advance", (discovery, real, learners) => {
    if (discovery.epoch === 0) discovery.own.last = measure(discovery.context);
    real(learners);
  });
}

export const PLANTED: Record<string, () => void> = {
  "a follower acknowledges before its fsync": () =>
    replace(Learner, "acknowledge", ({ link, matched, takesBatches }) => {
      if (takesBatches) link.send({ type: "ack", zxid: matched });
    }),

  "the leader counts itself before its fsync": () =>
    replace(Leader, "reachedByQuorum", (leader, real, own, measure) =>
      real(typeof own === "bigint" ? leader.context.history.last : own, measure),
    ),

  "the epoch is stored before the history": () =>
    voteBy(({ history, journal }) => later(history.last, zxidOf(journal.persistent.acceptedEpoch, 0))),

  "a vote is by the applied zxid": () => voteBy(({ history }) => history.commit),

  "no TRUNC: a tail that differs is kept and committed": () =>
    replace(History, "truncate", (history) => history.commitThrough(history.last)),

  "recovery applies the uncommitted tail": () =>
    replace(History, "resume", (history, real, tail) => {
      real(tail);
      history.commitThrough(history.last);
    }),

  "an emptied or damaged server votes": () =>
    replace(QuorumPeer, "start", (peer, real) => {
      if (!peer.context.journal.damage) peer.context.journal.save({ dataState: "intact" });
      real();
    }),

  "damage is cut off as a torn tail": () =>
    replace(SegmentReader, "inspectRest", (_, real) => ({ ...real(), vouchedFor: false })),

  "a reconfig needs only the old quorum": () =>
    replace(History, "isQuorum", ({ membership }, _, has) =>
      isMajority(membership, membership.members.map(({ id }) => id).filter(has)),
    ),

  "sync asks no quorum": () =>
    replace(Leader, "confirmThen", (leader, _, _origin, reached) => leader.accepting && reached(leader.proposed)),

  "a read overtakes its session's writes": () =>
    replace(Pipeline, "enqueueRead", ({ connection, parts }, real, xid, op, body, needsBarrier) =>
      needsBarrier ? real(xid, op, body, true) : parts.responder.answer(connection, xid, op, body, 0),
    ),

  "a server that is behind a client serves it": () => {
    replace(Handshakes, "connect", (_, real, connection, frame) => {
      frame.view.setBigInt64(frame.offset + 4, 0n);
      real(connection, frame);
    });
    replace(Handshakes, "resume", (handshakes, real, joining, password) => {
      const id = joining.client.connection.session;
      real(joining, password);
      const session = handshakes.parts.database.tree.sessions.get(id);
      if (session) handshakes.establish(joining, id, session.password);
    });
    replace(
      Handshakes,
      "establish",
      (_, real, joining, ...rest) => joining.client.connection.stage === "joining" && real(joining, ...rest),
    );
  },

  "writes that survived an election are sent again": () =>
    replace(Forwarder, "take", (forwarder, real, transaction) => forwarder.upstream && real(transaction)),

  "writes that did not survive an election are not sent again": () =>
    replace(Forwarder, "connect", (forwarder, real, upstream) => {
      forwarder.abandon();
      real(upstream);
    }),

  "a server keeps its clients without knowing which sessions have moved": () =>
    replace(
      NoticeRecord,
      "covers",
      (record, _, { noticeEpoch }) => noticeEpoch !== 0 && noticeEpoch === record.whileServing.noticeEpoch,
    ),

  "a session is answered without a confirmed sign of life": () => replace(Leases, "age", () => 0),

  "a new leader gives sessions half their timeout": () =>
    replace(SessionTracker, "add", (_, real, key, timeout, password, owner) =>
      real(key, owner === undefined ? timeout / 2 : timeout, password, owner),
    ),

  "closing a session misses the ephemerals in flight": () => replace(PendingTree, "noteEphemeral", () => {}),

  "snapshots are fuzzy": () => replace(TreeCapture, "saveEarly", () => {}),

  "a reconnect restores watches without making up for missed events": () =>
    replace(Responder, "answer", (_, real, connection, xid, op, body, latency) => {
      if (xid === -8) body.view.setBigInt64(body.offset, 2n ** 62n);
      real(connection, xid, op, body, latency);
    }),

  "the feed reads proposals from the log": () =>
    replace(CommittedLog, "readFile", (log, _, cursor, done) => log.journal.read(cursor, 2 ** 18, done)),

  "a turn has no budget": () => replace(TurnBudget, "isSpent", () => false),

  "no heartbeat comes from within a long step": () => replace(QuorumPeer, "sayBusy", () => {}),

  "all overdue sessions expire in one step": () =>
    replace(Sequencer, "expireSlice", (_, real) => {
      while (real() !== undefined);
    }),

  "all events are written in one step": () => replace(Watches, "mustPause", () => false),

  "a session that has lost some of its ephemerals outlives its leader": () =>
    replace(Applier, "apply", ({ database }, real, batch) => {
      real(batch);
      const { sessions } = database.tree;
      for (const [id, one] of sessions) sessions.set(id, { ...one, password: one.password.slice(0, PASSWORD_BYTES) });
    }),
};

/** Runs seeds with the bug in place, until `run` has its answer. */
export function withBug<T>(name: string, run: () => T): T {
  try {
    PLANTED[name]();
    return run();
  } finally {
    for (const restore of undo.splice(0).reverse()) restore();
  }
}

/** The first seed that fails with the bug and passes without it. */
export function hunt(name: string): { seed: number; failure: string } | undefined {
  for (let seed = 1; seed <= MAX_SEEDS; seed++) {
    const { failure } = withBug(name, () => runSeed(seed));
    if (failure && !runSeed(seed).failure) return { seed, failure };
  }
  return undefined;
}
