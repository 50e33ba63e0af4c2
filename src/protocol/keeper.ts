/** What ClickHouse Keeper adds to ZooKeeper's protocol, besides its opcodes. docs/extensions.md gives the wire format. */

/** Which children a filteredList gives. Containers and TTL nodes count as persistent. */
export const ListFilter = { all: 0, persistent: 1, ephemeral: 2 } as const;

/** ClickHouse reads these paths when it connects, to learn which of Keeper's operations it may send. */
export const KEEPER_ANNOUNCEMENTS: ReadonlyMap<string, Uint8Array> = new Map([
  // From the highest bit down: filtered list, multi-read, check-not-exists, create-if-not-exists and remove-recursive.
  ["/keeper/feature_flags", Uint8Array.of(0b1111_1000, 0)],
  // Releases from before the flags take this for the first two of them.
  ["/keeper/api_version", Buffer.from("2")],
]);
