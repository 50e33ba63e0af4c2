/** What work costs. The production classes are tapped from outside, so the product needs no hooks for this. */
import assert from "node:assert/strict";
import { Output } from "../../src/frontend/outbox.ts";
import { WatchMatcher } from "../../src/frontend/watch-matcher.ts";
import { Watches } from "../../src/frontend/watches.ts";
import { Nodes } from "../../src/tree/nodes.ts";
import { Preparer } from "../../src/tree/prepare.ts";
import { Tree } from "../../src/tree/tree.ts";
import { charge } from "./thread.ts";

/**
 * The milliseconds that a unit takes in a storm. Two hundred units then last a leader's timeout, as some hundreds of
 * thousands do on a real server.
 */
export const STORM_UNIT_MS = 0.5;

function price({ prototype, name }, units: number, ...methods: string[]): void {
  for (const method of methods) {
    const real = prototype[method];
    assert(real, `${name}.${method} is gone: charge for whatever took its place`);
    prototype[method] = function (...parameters) {
      charge(units);
      return real.apply(this, parameters);
    };
  }
}

// A change is prepared, and a change is applied.
price(Preparer, 1, "create", "unlink", "setData");
price(Tree, 1, "insert", "remove", "storeData");
// A change is matched with the watches, an event is written, a watch is set or restored, and a child is listed.
price(WatchMatcher, 0.25, "matchNext");
price(Output, 1, "event");
price(Watches, 1, "add");
price(Nodes, 0.5, "writeName");
