import { Feature } from "../contracts/features.ts";
import type { Replication } from "../contracts/replication.ts";
import type { Surroundings } from "../frontend/extensions/control/services.ts";
import type { Admission } from "./admission.ts";
import type { ServingState } from "./serving-state.ts";

/** The replication is made after the frontend, which is handed this. */
export function surroundingsOf(
  replication: () => Replication,
  state: ServingState,
  admission: Admission,
): Surroundings {
  return {
    isUpgraded: () => (replication().features & Feature.control) !== 0,
    members: () => replication().memberships[0].members.map(({ id }) => id),
    leader: () => replication().report().leader?.id,
    carryOut: (order, operator) => state.sequencer?.carryOut(order, operator),
    enforceQuota: (override) => admission.enforceQuota(override),
  };
}
