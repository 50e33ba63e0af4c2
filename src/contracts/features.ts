/**
 * What servers can do beyond the first release, as bits. Each tells the others its own, and a feature is switched on
 * only while every member has it. A server of the first release says nothing, and so has none.
 */
export const Feature = {
  /** It gives each epoch an id, and refuses a history that has forked from its own. */
  epochIds: 1,
  /** It counts the leader's notices and logs a session's longer timeout, so clients can stay through an election. */
  keptConnections: 2,
  /** It relays operators' requests, and honours their kills, limits and settings. */
  control: 4,
  /** Its feeds follow a change's reference to a long ACL earlier in the transaction. */
  aclReferences: 8,
} as const;

export const OWN_FEATURES: number = Object.values(Feature).reduce((all: number, feature) => all | feature, 0);
