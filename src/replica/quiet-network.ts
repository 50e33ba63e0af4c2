import type { AwakeClock } from "../base/awake-clock.ts";
import type { Host, Link, LinkHandler, Network, PeerPort } from "../contracts/host.ts";
import type { Member } from "../contracts/membership.ts";

const DIAL_EVERY_MS = 60_000;
const DIAL_BACK_WITHIN_MS = 2000;

/**
 * ZooKeeper logs a stack trace whenever a Zabra server dials its election port. So while ZooKeeper is in charge, each member
 * is dialled only now and then. One that changes over dials us, and is dialled back at once.
 */
export class QuietNetwork implements Network {
  private readonly dialledAt = new Map<number, number>();
  private talkUntil = 0;

  constructor(
    private readonly host: Pick<Host, "clock" | "network">,
    private readonly awake: AwakeClock,
    private readonly isQuiet: () => boolean,
  ) {}

  wasDialled(): void {
    this.talkUntil = this.awake.now() + DIAL_BACK_WITHIN_MS;
  }

  dial(member: Member, port: PeerPort, handler: LinkHandler): Link {
    const now = this.awake.now();
    if (!this.isQuiet() || now < this.talkUntil || now - (this.dialledAt.get(member.id) ?? -Infinity) > DIAL_EVERY_MS) {
      this.dialledAt.set(member.id, now);
      return this.host.network.dial(member, port, handler);
    }
    let isOpen = true;
    const hangUp = (): void => {
      isOpen = false;
    };
    this.host.clock.defer(() => isOpen && handler.closed("it is taken to be a ZooKeeper server"));
    return {
      address: "",
      port: 0,
      send: () => true,
      pause(): void {},
      resume(): void {},
      end: hangUp,
      destroy: hangUp,
    };
  }
}
