/** What one server can ask of another on an operator's behalf. docs/formats.md has the messages. */
import type { Order } from "../../../contracts/orders.ts";
import type { Busiest, LiveSettings, Outcome, Question } from "../../../protocol/control.ts";
import type { Service } from "./inquiries.ts";
import type { News } from "./session-book.ts";
import type { Sighting } from "./session-pages.ts";

export interface Services {
  /** It counts for a while. The answer is null if it has too many counts under way. */
  readonly count: Service<Question<"top">, Busiest | null>;
  /** The answer has an item for each session. */
  readonly find: Service<readonly string[], (Sighting | null)[]>;
  readonly settings: Service<null, LiveSettings>;
  /** These two are for the leader. */
  readonly learn: Service<News, never>;
  readonly order: Service<{ readonly order: Order; readonly operator: string }, Outcome>;
}

/** What the control extension is told of the server and its ensemble. */
export interface Surroundings {
  /** Whether every member has the feature. */
  isUpgraded(): boolean;
  members(): number[];
  leader(): number | undefined;
  /** It gives nothing unless this server leads, and takes writes. */
  carryOut(order: Order, operator: string): Outcome | undefined;
  /** Puts an operator's value in force, or else the configured one, and returns it. */
  enforceQuota(override: boolean | undefined): boolean;
}
