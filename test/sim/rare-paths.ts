/** A path that few seeds reach is hardly tested, however many of them pass. */

/** With fewer seeds, chance alone could leave a path below its floor. */
const SEEDS_TO_JUDGE = 400;

/**
 * The percentage of seeds that must reach each path. Any change to the product gives each seed a new course, so a floor
 * is well below the usual share: chance alone should miss it in less than one run in a thousand.
 */
const FLOORS: Record<string, number> = {
  "DIFF from disk": 50,
  SNAP: 15,
  TRUNC: 5,
  "torn tail cut": 6,
  repair: 15,
  "damage found at start": 8,
  "damage found while running": 1.25,
  "older snapshot used": 1.5,
  "stalled disk given up": 2,
  "slow disk handed over": 0.5,
  "forked history": 0.75,
  "wrong dataLogDir": 8,
  takeover: 2.5,
  "progress with a bare quorum": 25,
  handover: 15,
  "later epoch met": 3,
  rollover: 1.25,
  reconfig: 6,
  "reconfig refused": 1.25,
  "leader removed": 1,
  "static growth": 0.5,
  SessionMoved: 4,
  "session expiry": 15,
  "session closed in slices": 4,
  "read-only session": 0.25,
  "linearizable read": 5,
  "watch event made up for": 8,
  "container or TTL clean-up": 10,
  "feed page": 15,
  "feed history gone": 4,
  "calm in storms": 3,
  "herd of listings": 0.5,
  "herd restoring watches": 0.5,
  "fan-out": 0.5,
  "mass expiry": 0.5,
  "huge session": 0.5,
  "huge multi": 0.5,
};

/** Returns a sentence for each path that is below its floor. */
export function thinPaths(seedsReaching: (path: string) => number, seeds: number): string[] {
  if (seeds < SEEDS_TO_JUDGE) return [];
  return Object.entries(FLOORS)
    .filter(([path, floor]) => 100 * seedsReaching(path) < floor * seeds)
    .map(
      ([path, floor]) => `Only ${seedsReaching(path)} of ${seeds} seeds reached "${path}", whose floor is ${floor}%`,
    );
}
