import type { Clock } from "../contracts/host.ts";

/** With 0 tokens the throttle is off. */
export interface ThrottleSettings {
  readonly tokens: number;
  readonly fillTime: number;
  readonly fillCount: number;
}

/** A token bucket for new connections. */
export class ConnectionThrottle {
  private tokens: number;
  private filledAt: number;

  constructor(
    private readonly settings: ThrottleSettings,
    private readonly clock: Clock,
  ) {
    this.tokens = settings.tokens;
    this.filledAt = clock.now();
  }

  takeToken(): boolean {
    const { tokens, fillTime, fillCount } = this.settings;
    if (tokens === 0) return true;
    const now = this.clock.now();
    this.tokens = Math.min(tokens, this.tokens + ((now - this.filledAt) / Math.max(1, fillTime)) * fillCount);
    this.filledAt = now;
    if (this.tokens < 1) return false;
    this.tokens--;
    return true;
  }
}
