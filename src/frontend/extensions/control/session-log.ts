import type { LogEvent } from "../../../base/log-events.ts";
import type { Host } from "../../../contracts/host.ts";
import type { Whereabouts } from "../../../protocol/control.ts";
import { hex } from "../../../protocol/zxid.ts";

const LINES_PER_PERIOD = 200;
const PERIOD_MS = 10_000;

const VERBS = {
  session_opened: "was opened by",
  session_resumed: "was resumed here by",
  session_closed: "was closed by",
} as const;

export type SessionEvent = keyof typeof VERBS;

export function describeClient({ address, port, logins }: Pick<Whereabouts, "address" | "port" | "logins">): string {
  const place = address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;
  return logins.length > 0 ? `${place} as ${logins.join(", ")}` : place;
}

/** Logs the comings and goings of sessions. Clients decide how many there are, so a flood sinks to the debug level. */
export class SessionLog {
  private periodEndsAt = 0;
  private lines = 0;

  constructor(private readonly host: Pick<Host, "clock" | "log">) {}

  write(name: SessionEvent, session: bigint, whereabouts: Whereabouts): void {
    const { clock, log } = this.host;
    if (this.lines === 0) this.periodEndsAt = clock.now() + PERIOD_MS;
    const event: LogEvent = { event: name, session, address: whereabouts.address, logins: whereabouts.logins };
    const level = ++this.lines > LINES_PER_PERIOD ? "debug" : "info";
    log[level](`Session ${hex(session)} ${VERBS[name]} ${describeClient(whereabouts)}`, event);
  }

  tick(): void {
    if (this.lines === 0 || this.host.clock.now() < this.periodEndsAt) return;
    const count = this.lines - LINES_PER_PERIOD;
    this.lines = 0;
    if (count <= 0) return;
    const message = `Sessions were opened, resumed or closed ${count} more times in ${PERIOD_MS / 1000} s. The debug level shows all.`;
    this.host.log.info(message, { event: "session_lines_left_out", count });
  }
}
