import type { EpochStart } from "../../protocol/epochs.ts";
import { ExtensionOp } from "../../protocol/extensions.ts";
import type { Store } from "../../storage/store.ts";
import type { Applier } from "../applier.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Services } from "../services.ts";
import { Feeds } from "./feeds.ts";
import { Listings } from "./listings.ts";

/** Makes a replica serve Zabra's own requests. Returns what it must call at each tick. */
export function addExtensions(
  services: Services,
  store: Store,
  pipeline: Pipeline,
  applier: Applier,
  epochs: () => readonly EpochStart[],
): () => void {
  const listings = new Listings(services);
  const feeds = new Feeds(services, store, epochs, () => pipeline.mode === "serving" || pipeline.mode === "readOnly");
  pipeline.handlers.set(ExtensionOp.listChildren, (call) => listings.handle(call));
  pipeline.handlers.set(ExtensionOp.changes, (call) => feeds.handle(call));
  applier.onApplied.push((batch) => feeds.applied(batch));
  return () => feeds.tick();
}
