import type { AwakeClock } from "../base/awake-clock.ts";
import type { Serving } from "../frontend/serving.ts";
import type { Sequencer } from "../sequencer/sequencer.ts";

/** `since` is when the server last had a leader, by the awake clock. */
type State =
  | { readonly mode: "loading" }
  /**
   * After a handover, the connections that stayed may go on in `nextEpoch` without further proof. Unless it `holds` them,
   * they are given up as soon as new ones are.
   */
  | {
      readonly mode: "waiting" | "holding";
      readonly since: number;
      readonly holds?: boolean;
      readonly nextEpoch?: number;
    }
  /** Only a leader has a sequencer. */
  | { readonly mode: "serving"; readonly epoch: number; readonly sequencer: Sequencer | undefined }
  | { readonly mode: "refusing"; readonly since: number }
  | { readonly mode: "readOnly" }
  | { readonly mode: "stopped" };

/** The one state that says whether clients are served. */
export class ServingState implements Serving {
  current: State = { mode: "loading" };
  mode: State["mode"] = "loading";
  sequencer: Sequencer | undefined = undefined;
  hasWeakBarriers = false;

  constructor(
    private readonly awake: AwakeClock,
    private readonly changed: () => void,
  ) {}

  get isLeading(): boolean {
    return this.sequencer !== undefined;
  }

  /** How long it has been waiting for a leader, or refusing clients for want of one. */
  get leaderlessFor(): number {
    return "since" in this.current ? this.awake.now() - this.current.since : 0;
  }

  enter(state: State): void {
    this.current = state;
    // Each request reads these two, so they are kept where that is fastest.
    this.mode = state.mode;
    this.sequencer = state.mode === "serving" ? state.sequencer : undefined;
    this.changed();
  }
}
