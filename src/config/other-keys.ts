/** Keys that Zabra does not act on, and what becomes of each. */
import { closest } from "fastest-levenshtein";
import type { Settings } from "./settings.ts";

/** A trailing `*` stands for any ending. */
function matcher(keys: string): (key: string) => boolean {
  const alternatives = keys.trim().replaceAll(".", "\\.").replaceAll("*", ".*").split(/\s+/);
  const pattern = new RegExp(`^(${alternatives.join("|")})$`, "i");
  return (key) => pattern.test(key);
}

/** These tune the Java server or its clients, or ask for what Zabra always does or does another way. */
const isAccepted = matcher(`
  serverCnxnFactory electionAlg electionPortBindRetry connectToLearnerMasterLimit quorumCnxnTimeoutMs fastleader.*
  nio.* netty.* commitProcessor.* quorum.cnxn.threads.size jvm.pause.* jmx.* log.* root.logger console.threshold
  audit.logger leader.* learner.* follower.* observer.* leaderConnectDelayDuringRetryMs syncEnabled
  forward_learner_requests_to_commit_processor_disabled commitLogCount snapshotSizeFactor forceSnapshotSync
  txnLogSizeLimitInKb flushDelay maxBatchSize maxWriteQueuePollTime maxResponseCacheSize
  maxGetChildrenResponseCacheSize intBufferStartingSizeBytes jute.maxbuffer.extrasize watchManagerName watcherClean*
  maxInProcessingDeadWatchers bitHashCacheSize messageTracker.* pathStats.* digest.enabled closeSessionTxn.enabled
  serializeLastProcessedZxid.enabled enableEagerACLCheck request_throttler.shutdownTimeout request_throttle_stall_time
  request_throttle_drop_stale request_stale_* multiAddress.reachabilityCheck* tcpKeepAlive clientTcpKeepAlive
  localSessionsEnabled localSessionsUpgradingEnabled observerMasterPort observerMaster.* admin.httpVersion
  metricsProvider.exportJvmInfo metricsProvider.numWorkerThreads metricsProvider.maxQueueSize
  metricsProvider.workerShutdownTimeoutMs jaasLoginRenew clientCnxnSocket client.secure sasl.client sasl.clientconfig
  sasl.client.* server.principal server.realm request.timeout disableAutoWatchReset kinit
  admin.restore.enabled kerberos.minReLoginTimeMs requireKerberosConfig`);

const isUnsupported = matcher(`
  leaderServes db.autocreate snapshot.compression.method largeRequestMaxBytes largeRequestThreshold
  throttled_op_wait_time connection_throttle_freeze_time connection_throttle_drop_* connection_throttle_decrease_ratio
  connection_throttle_weight_enabled connection_throttle_*_session_weight znode.container.maxPerMinute
  znode.container.maxNeverUsedIntervalMs audit.impl.class kerberos.canonicalizeHostNames
  IPAuthenticationProvider.usexforwardedfor`);

/** Call it once all other keys have been read. Returns those that are accepted in silence, with their values. */
export function judgeOtherKeys(settings: Settings): Map<string, string> {
  if (settings.has("oraclePath")) {
    throw settings.refuse("oraclePath", "changes quorums, and Zabra has no oracle. Use a third server instead.");
  }
  const accepted = new Map<string, string>();
  for (const key of settings.unknownKeys()) {
    if (isAccepted(key)) {
      accepted.set(key, settings.entry(key)?.value ?? "");
    } else if (isUnsupported(key)) {
      settings.warn(key, "is not supported, and has no effect");
    } else if (key.toLowerCase() === "requireclientauthscheme") {
      settings.warn(key, "has no effect, here or in ZooKeeper. To require a login, set sessionRequireClientSASLAuth.");
    } else {
      const nearest = closest(key.replace(/^zookeeper\./i, ""), settings.knownKeys());
      settings.warn(key, `is not a known setting, and has no effect. The nearest is ${nearest}.`);
    }
  }
  return accepted;
}
