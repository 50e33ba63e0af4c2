import { holders } from "../../recipes/holders.ts";
import { sharedState } from "../../recipes/shared-state.ts";
import { failover, survival } from "../../recipes/survival.ts";
import type { Kind } from "../../support/server-process.ts";
import { stage } from "../scene.ts";
import { callbackPrograms } from "./callback-programs.ts";
import { operations } from "./operations.ts";
import { readOnly } from "./read-only.ts";
import { sessions } from "./sessions.ts";
import { watches } from "./watches.ts";

/** The same tests run against both servers. */
export function clientAndRecipes(kind: Kind): void {
  const { concurrent, alone } = stage(kind);
  for (const suite of [sessions, holders, operations, watches, callbackPrograms, sharedState, survival])
    suite(concurrent);
  failover(alone);
  readOnly(kind);
}
