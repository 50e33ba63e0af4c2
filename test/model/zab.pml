/*
 * Election, discovery, sync and commit among three voters, as src/zab does them. docs/protocol.md says what the model
 * leaves out, and why its steps may be this coarse. check.ts sets the bounds, and plants the bugs.
 *
 *   EPOCHS     the highest epoch
 *   WRITES     how many writes there are in all, at most one in each epoch
 *   WIPES      how often a server loses its disk
 *   FOUNDING   if it is defined, all servers start empty, and otherwise with one committed batch
 *   SLOW_DISKS if it is defined, every disk write is a step of its own, and otherwise only a leader's batches are
 */

/*
 * A log is a set of zxids, with one bit for each. Bit 0 is the batch that the servers start with. Since the highest bit
 * decides which number is the greater, logs compare as their last zxids do.
 */
#define NEWLEADER(epoch) (1 << (2 * (epoch) - 1))
#define WRITE(epoch) (1 << (2 * (epoch)))
#define FIRST_OF(log) ((log) & (~(log) + 1))
#define HOLDS(log, part) (((log) & (part)) == (part))
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* Each server calls the other two its peer 0 and its peer 1. A set of peers is a number from 0 to 3. */
#define PEER(s, p) (((s) + 1 + (p)) % 3)
#define IN(set, p) (((set) >> (p)) & 1)
#define NOBODY 3

/* A server with NO_EPOCH is looking or following. The others are the phases of a candidate and then a leader. */
#define NO_EPOCH 0
#define SAVING_EPOCH 1
#define AWAITING_ACKS 2
#define SYNCHRONIZATION 3
#define BROADCAST 4

/* This is what a leader knows of a learner. It outlives the learner, as a LearnerHandler does until the link is missed. */
typedef Handler {
  bit hasAcceptedEpoch;
  bit wasIntact;
  bit countsInQuorums;
  short last;      /* The learner stood with this log. It is needed only until the epoch is established. */
  short acked;
  short caughtUpAt /* An empty learner must acknowledge this much before it is intact. */
}

typedef Server {
  /* These fields are on disk. */
  unsigned acceptedEpoch : 3;
  unsigned acceptedLeader : 2;
  bit isIntact;
  /* A crash takes these. */
  unsigned phase : 3;
  unsigned epoch : 3;
  unsigned leader : 2;
  /* `log` is what the server has appended, and `disk` what it would find after a crash. */
  short log;
  short disk;
  Handler learner[2]
}

Server server[3];
byte writes, wipes;

/* No server can see these. They record what has happened, for the assertions. */
short committed;
byte establishedEpochs;

/* These are scratch variables, and no part of the state. */
hidden int chosen, own, acked0, acked1, next, each;

#define HANDLER(s, p) server[s].learner[p]
#define LEARNER(s, p) server[PEER(s, p)]
#define IS_LINKED(s, p) (LEARNER(s, p).leader == (s))
#define IS_FLUSHED(one) (one.log == one.disk)

/* The servers are alike. So of two that nothing has happened to yet, it is enough that the first one acts. */
#define IS_UNTOUCHED(s) (server[s].acceptedEpoch == 0 && server[s].phase == NO_EPOCH && wipes == 0)
#define HAS_TURN(s) ((s) == 0 || !IS_UNTOUCHED(s) || !IS_UNTOUCHED((s) - 1))

/* This is `elects` in election.ts. Each of the two peers gives a vote, or none. */
#ifdef BUG_LONGER_LOG_VOTES
#define VOUCHES(s, present, last) (present)
#else
#define VOUCHES(s, present, last) ((present) && (last) <= server[s].log)
#endif
#ifdef BUG_EMPTY_SERVER_VOTES
#define COUNTS(intact) true
#else
#define COUNTS(intact) (intact)
#endif
#define RULES(s, vote0, intact0, vote1, intact1) \
  (server[s].isIntact && (vote0 && COUNTS(intact0) || vote1 && COUNTS(intact1)) \
   || vote0 && vote1 \
   || server[s].log == 0 && (vote0 || vote1))
#define ELECTS(s, present0, last0, intact0, present1, last1, intact1) \
  RULES(s, VOUCHES(s, present0, last0), intact0, VOUCHES(s, present1, last1), intact1)

inline forget(s, p) {
  HANDLER(s, p).hasAcceptedEpoch = false;
  HANDLER(s, p).wasIntact = false;
  HANDLER(s, p).countsInQuorums = false;
  HANDLER(s, p).last = 0;
  HANDLER(s, p).acked = 0;
  HANDLER(s, p).caughtUpAt = 0;
  LEARNER(s, p).leader = (IS_LINKED(s, p) -> NOBODY : LEARNER(s, p).leader)
}

/* A role can end at any moment, so there is no step for that. It ends when the server does something else. */
inline endRole(s) {
  server[s].phase = NO_EPOCH;
  server[s].epoch = 0;
  server[s].leader = NOBODY;
  forget(s, 0);
  forget(s, 1)
}

/* Learner.acknowledge: a learner acknowledges what is both on its disk and known to be the leader's. */
#ifdef BUG_ACK_BEFORE_FSYNC
#define DURABLE(one) (one.log)
#else
#define DURABLE(one) (one.disk & one.log)
#endif
#define ACKED(s, p) (IS_LINKED(s, p) -> DURABLE(LEARNER(s, p)) & server[s].log : HANDLER(s, p).acked)

/* Leader.advanceCommit. It runs after every step, since committing as early as possible is the worst case. */
#ifdef BUG_COMMIT_BEFORE_NEWLEADER
#define MAY_COMMIT true
#else
#define MAY_COMMIT (chosen & NEWLEADER(server[s].epoch))
#endif
/* A learner that has gone matters only while its last ack could still commit something. Forgetting it saves states. */
inline forgetIfUseless(s, p) {
  if
  :: !IS_LINKED(s, p) && (HANDLER(s, p).acked < NEWLEADER(server[s].epoch) || HOLDS(chosen, HANDLER(s, p).acked)) -> forget(s, p)
  :: else
  fi
}
inline advanceCommit(s) {
  if
  :: server[s].phase >= SYNCHRONIZATION ->
    HANDLER(s, 0).acked = ACKED(s, 0);
    HANDLER(s, 1).acked = ACKED(s, 1);
    own = server[s].disk;
    acked0 = (HANDLER(s, 0).countsInQuorums -> HANDLER(s, 0).acked : 0);
    acked1 = (HANDLER(s, 1).countsInQuorums -> HANDLER(s, 1).acked : 0);
    chosen = own & acked0 | own & acked1 | acked0 & acked1;
    chosen = (MAY_COMMIT -> chosen : 0);
    if
    :: !HOLDS(committed, chosen) -> printf("%d commits log %d\n", s, chosen)
    :: else
    fi;
    /* Of any two commits, one continues the other. */
    assert(chosen == committed || (chosen & committed) < FIRST_OF(chosen ^ committed) &&
           (HOLDS(chosen, committed) || HOLDS(committed, chosen)));
    committed = committed | chosen;
    server[s].phase = (chosen & NEWLEADER(server[s].epoch) -> BROADCAST : server[s].phase);
    forgetIfUseless(s, 0);
    forgetIfUseless(s, 1)
  :: else
  fi
}

inline settle() {
  for (each : 0 .. 2) {
    advanceCommit(each)
  }
  skip
}

inline acceptOwnEpoch(s) {
  server[s].acceptedEpoch = server[s].epoch;
  server[s].acceptedLeader = s;
  server[s].phase = AWAITING_ACKS
}

/* Discovery.chooseEpoch. Any server may stand at any time, which covers every election and every handover. */
#define JOINS(s, set, p) (IN(set, p) && IS_FLUSHED(LEARNER(s, p)))
#define SEEN(s, set, p) (IN(set, p) -> LEARNER(s, p).acceptedEpoch : 0)
#define NEW_EPOCH(s, set) (MAX(server[s].acceptedEpoch, MAX(SEEN(s, set, 0), SEEN(s, set, 1))) + 1)
inline stand(s, set) {
  d_step {
    HAS_TURN(s) && IS_FLUSHED(server[s]) && NEW_EPOCH(s, set) <= EPOCHS &&
    ELECTS(s, JOINS(s, set, 0), LEARNER(s, 0).log, LEARNER(s, 0).isIntact,
                 JOINS(s, set, 1), LEARNER(s, 1).log, LEARNER(s, 1).isIntact) ->
    endRole(s);
    server[s].epoch = NEW_EPOCH(s, set);
    printf("%d stands for epoch %d\n", s, server[s].epoch);
#ifdef SLOW_DISKS
    server[s].phase = SAVING_EPOCH;
#else
    acceptOwnEpoch(s);
#endif
    settle()
  }
}

inline saveOwnEpoch(s) {
  d_step {
    server[s].phase == SAVING_EPOCH ->
    acceptOwnEpoch(s)
  }
}

/* FOLLOWERINFO, NEWEPOCH and ACKEPOCH, with Discovery.mayOfferEpochTo. */
#ifdef BUG_EPOCH_PROMISED_TWICE
#define MAY_REPEAT(s, p) true
#else
#define MAY_REPEAT(s, p) (server[s].phase >= SYNCHRONIZATION || LEARNER(s, p).acceptedLeader == s)
#endif
inline join(s, p) {
  d_step {
    server[s].phase != NO_EPOCH && HAS_TURN(PEER(s, p)) && IS_FLUSHED(LEARNER(s, p)) &&
    (LEARNER(s, p).acceptedEpoch < server[s].epoch || LEARNER(s, p).acceptedEpoch == server[s].epoch && MAY_REPEAT(s, p)) ->
    printf("%d promises epoch %d to %d\n", PEER(s, p), server[s].epoch, s);
    endRole(PEER(s, p));
    forget(s, p);
    LEARNER(s, p).leader = s;
    LEARNER(s, p).acceptedEpoch = server[s].epoch;
    LEARNER(s, p).acceptedLeader = s;
    HANDLER(s, p).hasAcceptedEpoch = true;
    HANDLER(s, p).countsInQuorums = LEARNER(s, p).isIntact;
    HANDLER(s, p).wasIntact = LEARNER(s, p).isIntact && server[s].phase < SYNCHRONIZATION;
    HANDLER(s, p).last = (server[s].phase < SYNCHRONIZATION -> LEARNER(s, p).log : 0);
    HANDLER(s, p).caughtUpAt = (LEARNER(s, p).isIntact -> 0 : server[s].log | NEWLEADER(server[s].epoch));
    settle()
  }
}

/*
 * Discovery.establishIfAcknowledged and Leader.proposeNewLeader. `set` has the learners whose ACKEPOCH has arrived. If
 * both have, only those count that still answer a heartbeat.
 */
#define HAS_ARRIVED(s, set, p) (!IN(set, p) || HANDLER(s, p).hasAcceptedEpoch)
#define IS_CURRENT(s, set, p) (IN(set, p) && (set != 3 || IS_LINKED(s, p)))
inline admitAtEstablishment(s, set, p) {
  HANDLER(s, p).countsInQuorums = HANDLER(s, p).countsInQuorums || IN(set, p);
  HANDLER(s, p).wasIntact = false;
  HANDLER(s, p).last = 0
}
inline establish(s, set) {
  d_step {
    server[s].phase == AWAITING_ACKS && HAS_ARRIVED(s, set, 0) && HAS_ARRIVED(s, set, 1) &&
    ELECTS(s, IS_CURRENT(s, set, 0), HANDLER(s, 0).last, HANDLER(s, 0).wasIntact,
                 IS_CURRENT(s, set, 1), HANDLER(s, 1).last, HANDLER(s, 1).wasIntact) ->
    printf("%d establishes epoch %d, with log %d\n", s, server[s].epoch, server[s].log);
    /* An epoch has one leader. */
    assert(!IN(establishedEpochs, server[s].epoch));
    establishedEpochs = establishedEpochs | 1 << server[s].epoch;
    /* A leader has all that was committed before its epoch. It may be out of date already, and then commits nothing. */
    assert(committed > NEWLEADER(server[s].epoch) || HOLDS(server[s].log, committed));
    admitAtEstablishment(s, set, 0);
    admitAtEstablishment(s, set, 1);
    server[s].log = server[s].log | NEWLEADER(server[s].epoch);
    server[s].phase = SYNCHRONIZATION;
    settle()
  }
}

/* Learner.batch: the next batch of a DIFF or a broadcast. If the learner has others in its place, it is a TRUNC too. */
inline sendBatch(s, p) {
  d_step {
    server[s].phase >= SYNCHRONIZATION && IS_LINKED(s, p) && !HOLDS(LEARNER(s, p).log, server[s].log) ->
    /* Two logs agree up to any zxid that both have. */
    assert((server[s].log & LEARNER(s, p).log) < FIRST_OF(server[s].log ^ LEARNER(s, p).log));
    next = FIRST_OF(server[s].log & ~LEARNER(s, p).log);
#ifdef SLOW_DISKS
    LEARNER(s, p).log = server[s].log & (2 * next - 1);
#else
    /* The truncation stays a step of its own, since a crash can follow it. */
    LEARNER(s, p).log = server[s].log & (HOLDS(server[s].log, LEARNER(s, p).log) -> 2 * next - 1 : next - 1);
    LEARNER(s, p).disk = LEARNER(s, p).log;
#endif
    printf("%d has log %d from %d\n", PEER(s, p), LEARNER(s, p).log, s);
    settle()
  }
}

/* LearnerHandler.admitIfVouchedFor: the leader and its other learner answer a round after the empty one has joined. */
#ifdef BUG_NO_ROUND_FOR_EMPTY_SERVER
#define IS_VOUCHED_FOR(s, p) true
#else
#define IS_VOUCHED_FOR(s, p) (IS_LINKED(s, 1 - p) && HANDLER(s, 1 - p).countsInQuorums)
#endif
inline admit(s, p) {
  d_step {
    HANDLER(s, p).hasAcceptedEpoch && !HANDLER(s, p).countsInQuorums && IS_VOUCHED_FOR(s, p) ->
    printf("%d counts %d in quorums\n", s, PEER(s, p));
    HANDLER(s, p).countsInQuorums = true;
    settle()
  }
}

/* UPTODATE, after which an empty learner saves that it is intact. */
#ifdef BUG_INTACT_BEFORE_CATCHING_UP
#define HAS_CAUGHT_UP(s, p) (HANDLER(s, p).acked & NEWLEADER(server[s].epoch))
#else
#define HAS_CAUGHT_UP(s, p) HOLDS(HANDLER(s, p).acked, HANDLER(s, p).caughtUpAt)
#endif
inline sendUpToDate(s, p) {
  d_step {
    server[s].phase == BROADCAST && IS_LINKED(s, p) && !LEARNER(s, p).isIntact && HANDLER(s, p).countsInQuorums &&
    HAS_CAUGHT_UP(s, p) ->
    printf("%d is intact\n", PEER(s, p));
    LEARNER(s, p).isIntact = true;
    HANDLER(s, p).caughtUpAt = 0
  }
}

/* An empty leader saves that it is intact, which reaches its disk after NEWLEADER. */
inline saveLeaderIntact(s) {
  d_step {
    server[s].phase >= SYNCHRONIZATION && !server[s].isIntact && (server[s].disk & NEWLEADER(server[s].epoch)) ->
    printf("%d is intact\n", s);
    server[s].isIntact = true
  }
}

inline propose(s) {
  d_step {
    server[s].phase == BROADCAST && writes < WRITES && !(server[s].log & WRITE(server[s].epoch)) ->
    printf("%d proposes a write\n", s);
    writes++;
    server[s].log = server[s].log | WRITE(server[s].epoch)
  }
}

/* The Store's queue: the disk does a truncation, or else takes one more batch. */
inline flush(s) {
  d_step {
    !IS_FLUSHED(server[s]) ->
    server[s].disk = (HOLDS(server[s].log, server[s].disk) -> server[s].disk | FIRST_OF(server[s].log & ~server[s].disk) : server[s].disk & server[s].log);
    printf("%d has log %d on disk\n", s, server[s].disk);
    settle()
  }
}

/* A crash with nothing left to flush only ends the role, which needs no step. */
inline crash(s) {
  d_step {
    !IS_FLUSHED(server[s]) ->
    printf("%d crashes\n", s);
    endRole(s);
    server[s].log = server[s].disk;
    settle()
  }
}

/*
 * The argument assumes that a disk is lost only while the other two servers have synced. To be intact is not enough for
 * that: the leader of a founding that came to nothing is intact too, and a TRUNC may leave its log empty.
 */
#define HAS_SYNCED(one) (one.isIntact && (one.disk & committed))
#ifdef ANY_SERVER_MAY_BE_WIPED
#define MAY_BE_WIPED(s) true
#else
#define MAY_BE_WIPED(s) (HAS_SYNCED(LEARNER(s, 0)) && HAS_SYNCED(LEARNER(s, 1)))
#endif
inline wipe(s) {
  d_step {
    wipes < WIPES && HAS_TURN(s) && MAY_BE_WIPED(s) ->
    printf("%d loses its disk\n", s);
    wipes++;
    endRole(s);
    server[s].acceptedEpoch = 0;
    server[s].acceptedLeader = NOBODY;
    server[s].isIntact = false;
    server[s].log = 0;
    server[s].disk = 0;
    settle()
  }
}

inline start(s) {
  server[s].acceptedLeader = NOBODY;
  server[s].leader = NOBODY;
#ifndef FOUNDING
  server[s].isIntact = true;
  server[s].log = 1;
  server[s].disk = 1;
  committed = 1
#endif
}

proctype Peer(byte s) {
  do
  :: stand(s, 1) :: stand(s, 2) :: stand(s, 3)
  :: saveOwnEpoch(s)
  :: join(s, 0) :: join(s, 1)
  :: establish(s, 1) :: establish(s, 2) :: establish(s, 3)
  :: sendBatch(s, 0) :: sendBatch(s, 1)
  :: admit(s, 0) :: admit(s, 1)
  :: sendUpToDate(s, 0) :: sendUpToDate(s, 1)
  :: saveLeaderIntact(s)
  :: propose(s)
  :: flush(s)
  :: crash(s)
  :: wipe(s)
  od
}

init {
  atomic {
    start(0); start(1); start(2);
    run Peer(0); run Peer(1); run Peer(2)
  }
}
