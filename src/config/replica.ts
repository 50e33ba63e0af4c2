import { deriveLimits, type Memory } from "../contracts/limits.ts";
import type { Ensemble } from "./ensemble.ts";
import { flag, integer, integerIn, positive, size } from "./kinds.ts";
import { inMib } from "./memory.ts";
import type { Settings } from "./settings.ts";

const MIB = 2 ** 20;

/** With a tick to notice and an election to hold, writes resume within 600 ms. */
const SUSPECT_LEADER_AFTER_MS = 450;

const KEYS = {
  tickTime: positive(3000),
  initLimit: positive(10),
  syncLimit: positive(5),
  minSessionTimeout: integerIn(-1, 2 ** 31 - 1)(-1),
  maxSessionTimeout: integerIn(-1, 2 ** 31 - 1)(-1),
  reconfigEnabled: flag(false),
  "readonlymode.enabled": flag(false),
  maxClientCnxns: integer(60),
  maxCnxns: integer(0),
  "nio.sessionlessCnxnTimeout": positive(10_000),
  globalOutstandingLimit: positive(1000),
  request_throttle_max_requests: integer(0),
  connection_throttle_tokens: size(0),
  connection_throttle_fill_time: positive(1),
  connection_throttle_fill_count: positive(1),
  "jute.maxbuffer": positive(MIB - 1),
  extendedTypesEnabled: flag(false),
  "znode.container.checkIntervalMs": positive(60_000),
  enforceQuota: flag(false),
  "zabra.quotaAllowsShrinking": flag(false),
  snapCount: positive(100_000),
  snapSizeLimitInKb: integerIn(-(2 ** 42), 2 ** 42)(4 * MIB),
  preAllocSize: positive(65_536),
  "fsync.warningthresholdms": integerIn(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER)(1000),
  "autopurge.purgeInterval": integer(1),
  "autopurge.snapRetainCount": integer(3),
  "zabra.heartbeatInterval": positive(100),
  "zabra.leaderTimeout": positive(1000),
  "zabra.maxTreeBytes": integerIn(1, Number.MAX_SAFE_INTEGER)(),
  "zabra.maxWatches": positive(8_000_000),
  "zabra.logRetainBytes": size(256 * MIB),
  "zabra.linearizableReads": flag(false),
  "zabra.announceKeeper": flag(false),
  "zabra.aloneMayReturn": flag(false),
  "zabra.zooKeeperPasswords": flag(false),
};

/** The result is a `ReplicaSettings`, which lies on a higher floor: the compiler checks it where the two meet. */
export function readReplicaSettings(settings: Settings, ensemble: Ensemble, memory: Memory) {
  const keys = settings.read(KEYS);
  const { tickTime, syncLimit } = keys;
  const clamped = (key: keyof typeof KEYS, given: number, used: number, reason: string) => {
    if (used !== given && settings.has(key)) settings.warn(key, `is taken as ${used}, ${reason}`);
    return used;
  };
  const atMost = (key: "zabra.leaderTimeout" | "zabra.heartbeatInterval", limit: number, reason: string) =>
    clamped(key, keys[key], Math.min(keys[key], limit), reason);
  const atLeast = (key: "snapCount" | "autopurge.snapRetainCount", limit: number) =>
    clamped(key, keys[key], Math.max(keys[key], limit), "the least allowed");

  const minSessionTimeout = keys.minSessionTimeout === -1 ? 2 * tickTime : keys.minSessionTimeout;
  const maxSessionTimeout = keys.maxSessionTimeout === -1 ? 20 * tickTime : keys.maxSessionTimeout;
  if (minSessionTimeout > maxSessionTimeout) {
    const key = settings.has("maxSessionTimeout") ? "maxSessionTimeout" : "minSessionTimeout";
    throw settings.refuse(
      key,
      `puts the shortest timeout, ${minSessionTimeout} ms, above the longest, ${maxSessionTimeout} ms`,
    );
  }
  if (keys.extendedTypesEnabled && ensemble.serverId > 254) {
    throw settings.refuse("extendedTypesEnabled", `needs a server id of at most 254, not ${ensemble.serverId}`);
  }
  const leaderTimeout = atMost("zabra.leaderTimeout", syncLimit * tickTime, "which is syncLimit × tickTime");
  const throttle = keys.request_throttle_max_requests;
  const limits = deriveLimits({ ...memory, maxRequestBytes: keys["jute.maxbuffer"] });
  const maxTreeBytes = keys["zabra.maxTreeBytes"] ?? limits.treeBytes;
  if (maxTreeBytes > memory.budgetBytes) {
    const budget = inMib(memory.budgetBytes);
    settings.warn("zabra.maxTreeBytes", `is more than the whole memory budget, ${budget}, so memory can run out first`);
  }

  return {
    serverId: ensemble.serverId,
    membership: ensemble.membership,
    reconfigEnabled: keys.reconfigEnabled && !ensemble.standalone,
    standaloneEnabled: ensemble.standaloneEnabled,
    multiAddress: ensemble.multiAddress,
    readOnlyMode: keys["readonlymode.enabled"],
    aloneMayReturn: keys["zabra.aloneMayReturn"],
    zooKeeperPasswords: keys["zabra.zooKeeperPasswords"],
    tickTime,
    initLimit: keys.initLimit,
    syncLimit,
    heartbeatInterval: atMost("zabra.heartbeatInterval", Math.ceil(leaderTimeout / 3), "a third of the leader timeout"),
    leaderTimeout,
    suspectLeaderAfter: settings.has("zabra.leaderTimeout") ? undefined : SUSPECT_LEADER_AFTER_MS,
    minSessionTimeout,
    maxSessionTimeout,
    handshakeTimeout: keys["nio.sessionlessCnxnTimeout"],
    maxClientCnxns: Math.max(keys.maxClientCnxns, 0),
    maxCnxns: Math.max(keys.maxCnxns, 0),
    globalOutstandingLimit: Math.min(keys.globalOutstandingLimit, throttle > 0 ? throttle : Infinity),
    maxRequestBytes: keys["jute.maxbuffer"],
    limits,
    maxTreeBytes,
    maxWatches: keys["zabra.maxWatches"],
    connectionThrottle: {
      tokens: keys.connection_throttle_tokens,
      fillTime: keys.connection_throttle_fill_time,
      fillCount: keys.connection_throttle_fill_count,
    },
    extendedTypesEnabled: keys.extendedTypesEnabled,
    containerCheckInterval: keys["znode.container.checkIntervalMs"],
    enforceQuota: keys.enforceQuota,
    quotaAllowsShrinking: keys["zabra.quotaAllowsShrinking"],
    linearizableReads: keys["zabra.linearizableReads"],
    announceKeeper: keys["zabra.announceKeeper"],
    snapCount: atLeast("snapCount", 2),
    snapSizeLimitBytes: keys.snapSizeLimitInKb > 0 ? keys.snapSizeLimitInKb * 1024 : Number.MAX_SAFE_INTEGER,
    preAllocBytes: keys.preAllocSize * 1024,
    fsyncWarningMs: keys["fsync.warningthresholdms"],
    purge: keys["autopurge.purgeInterval"] > 0,
    snapRetainCount: atLeast("autopurge.snapRetainCount", 3),
    logRetainBytes: keys["zabra.logRetainBytes"],
  };
}
