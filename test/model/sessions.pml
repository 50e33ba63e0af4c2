/*
 * One session that moves among three servers while leaders and links are lost. It takes from zab.pml that there is one
 * history, and that a deposed leader commits and confirms nothing. docs/protocol.md has the argument.
 *
 *   EPOCHS       the highest epoch
 *   CONNECTIONS  how many the client opens. It may leave one write behind on each, and closes none.
 */
#define NOBODY 3
#define MAX_COUNT 5
#define MAX(a, b) ((a) > (b) -> (a) : (b))

#define UNSENT 0
#define QUEUED 1   /* The server has read the write, and no leader has it. */
#define PROPOSED 2 /* The leader has ordered it. */
#define ANSWERED 3

typedef Server {
  bit isLinked;
  bit hasNotice;        /* A notice is on its way over that link. */
  bit knowsItsSessions; /* The leader has answered its report of its sessions. */
  /* These four are its NoticeRecord. */
  unsigned latestEpoch : 3;
  unsigned latestCount : 3;
  unsigned servedEpoch : 3;
  unsigned servedCount : 3;
  unsigned connection : 2; /* They are numbered from 1. */
  bit isJoining;
  unsigned write : 2
}

Server server[3];
byte epoch = 1, leader = 0, owner = NOBODY, count = 1, coveringEpoch, coveringCount;
/* The client has opened this many connections, and has been told that it has its session on this one. */
byte opened, established;
bit isCommitted[CONNECTIONS + 1];

inline hangUp(s) {
  server[s].connection = 0;
  server[s].isJoining = 0;
  server[s].write = UNSENT
}

/* A link keeps order, so a heartbeat comes after every notice that it counts. */
inline hearHeartbeat(s) {
  if
#ifdef BUG_NOTICE_MISSES_JOINING
  :: server[s].hasNotice && !server[s].isJoining -> hangUp(s)
#else
  :: server[s].hasNotice -> hangUp(s)
#endif
  :: else
  fi;
  server[s].hasNotice = 0;
  server[s].latestEpoch = epoch;
  server[s].latestCount = count
}

/* Sequencer.tellMoved. A leader hears its own notices at once. */
inline notify(s) {
  count++;
  server[s].hasNotice = server[s].isLinked;
  hearHeartbeat(leader)
}

/* Sequencer.admit */
inline admit(s) {
  if
  :: owner == NOBODY -> owner = s
  :: owner != NOBODY && owner != s -> notify(s)
  :: else
  fi
}

inline commit(s) {
  assert(!isCommitted[server[s].connection]);
  assert(server[s].connection == established);
  isCommitted[server[s].connection] = 1
}

/* What was proposed commits before the leader answers a later claim. */
inline commitProposed(s) {
  if
  :: server[s].write == PROPOSED ->
    commit(s);
#ifdef BUG_SURVIVORS_SENT_AGAIN
    server[s].write = (server[s].isLinked -> ANSWERED : QUEUED)
#else
    server[s].write = ANSWERED
#endif
  :: else
  fi
}

/* QuorumPeer.roleEnded and Frontend.suspend */
inline loseLink(s) {
  if
  :: server[s].isLinked ->
    server[s].isLinked = 0;
    server[s].hasNotice = 0;
    server[s].servedEpoch = server[s].latestEpoch;
    server[s].servedCount = server[s].latestCount;
    if
#ifdef BUG_HOLDS_UNREPORTED_SESSIONS
    :: server[s].isJoining -> hangUp(s)
#else
    :: server[s].isJoining || !server[s].knowsItsSessions -> hangUp(s)
#endif
    :: else
    fi
  :: else
  fi
}

/* A proposal survives its leader, or does not. */
inline endEpochFor(s) {
  loseLink(s);
  if
  :: commitProposed(s)
#ifdef BUG_LOST_WRITES_NOT_SENT
  :: server[s].write == PROPOSED -> server[s].write = ANSWERED
#else
  :: server[s].write == PROPOSED -> server[s].write = QUEUED
#endif
  fi
}

/* Learner.serve, Replica.serve and Frontend.resume */
inline serve(s) {
  commitProposed(s);
  if
  :: server[s].servedEpoch == epoch
#ifdef BUG_NOTICES_NOT_COUNTED
  :: coveringEpoch != 0 && server[s].servedEpoch == coveringEpoch
#else
  :: coveringEpoch != 0 && server[s].servedEpoch == coveringEpoch && server[s].servedCount >= coveringCount
#endif
  :: else -> hangUp(s)
  fi;
  server[s].isLinked = 1;
  server[s].knowsItsSessions = server[s].connection == 0;
  hearHeartbeat(s)
}

/* The barrier that answers a claim or a report. Its heartbeat reaches that server and a quorum. */
inline passBarrier(s, witness) {
  commitProposed(0);
  commitProposed(1);
  commitProposed(2);
#ifndef BUG_CLAIM_WITHOUT_QUORUM
  hearHeartbeat(witness);
#endif
  hearHeartbeat(s)
}

#define MAY_WITNESS(w) ((w) != leader && server[w].isLinked)

inline elect(s, voter) {
  if
  :: server[s].latestEpoch == server[voter].latestEpoch ->
    coveringEpoch = server[s].latestEpoch;
    coveringCount = MAX(server[s].latestCount, server[voter].latestCount)
  :: else -> coveringEpoch = 0; coveringCount = 0
  fi;
  endEpochFor(0);
  endEpochFor(1);
  endEpochFor(2);
  epoch++;
  leader = s;
  owner = NOBODY;
  count = 1;
  serve(s)
}

active [3] proctype Peer() {
  byte s = _pid, other;
  atomic { serve(s) };
  do
  /* Handshakes.resume and Sequencer.claim */
  :: atomic {
    opened < CONNECTIONS && server[s].isLinked && server[s].knowsItsSessions && !server[s].hasNotice ->
    commitProposed(s);
    hangUp(s);
    if
    :: owner != NOBODY && owner != s -> notify(owner)
    :: else
    fi;
    owner = s;
    opened++;
    server[s].connection = opened;
    server[s].isJoining = 1
  }
  :: atomic {
    server[s].isLinked && (server[s].isJoining || !server[s].knowsItsSessions) && count < MAX_COUNT ->
    if
    :: MAY_WITNESS(0) -> other = 0
    :: MAY_WITNESS(1) -> other = 1
    :: MAY_WITNESS(2) -> other = 2
    :: else -> other = NOBODY
    fi;
    if
    :: other != NOBODY ->
      if
      :: !server[s].isJoining && server[s].connection != 0 -> admit(s)
      :: else
      fi;
      passBarrier(s, other);
      if
      :: server[s].isJoining -> established = MAX(established, server[s].connection)
      :: else
      fi;
      server[s].isJoining = 0;
      server[s].knowsItsSessions = 1
    :: else
    fi;
    other = 0
  }
  :: atomic { server[s].connection != 0 && !server[s].isJoining && server[s].write == UNSENT -> server[s].write = QUEUED }
  /* Sequencer.order */
  :: atomic {
    server[s].isLinked && server[s].write == QUEUED && !server[s].hasNotice && count < MAX_COUNT ->
    admit(s);
    if
    :: owner == s && server[s].write == QUEUED -> server[s].write = PROPOSED
    :: else
    fi
  }
  :: atomic { server[s].write == PROPOSED -> commitProposed(s) }
  :: atomic { server[s].write == ANSWERED -> assert(isCommitted[server[s].connection]) }
  :: atomic { server[s].isLinked -> hearHeartbeat(s) }
  :: atomic { server[s].isLinked && s != leader -> loseLink(s) }
  :: atomic { !server[s].isLinked -> serve(s) }
  :: atomic { epoch < EPOCHS -> elect(s, (s + 1) % 3) }
  :: atomic { epoch < EPOCHS -> elect(s, (s + 2) % 3) }
  od
}
