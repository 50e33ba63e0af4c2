/** Roles, elections and charts, above the sessions and the changes. */
import { printable } from "../../../base/printable.ts";
import { distance } from "../../../protocol/zxid.ts";
import type { ServerSample, Survey } from "../../messages.ts";
import { brief, clock } from "../format.ts";
import { Card, Notice } from "../parts.tsx";
import { ChangesPanel, useChangeLines } from "./changes-panel.tsx";
import { Chart, type Series } from "./chart.tsx";
import { Picture } from "./picture.tsx";
import { SessionsPanel } from "./sessions-panel.tsx";
import { GAP_MS, nameOf, useSurveys } from "./surveys.ts";

interface Measure {
  readonly title: string;
  /** The figure for one server, from two samples that lie `seconds` apart. */
  of(now: ServerSample, before: ServerSample, seconds: number): number | undefined;
  /** The figure for the ensemble. */
  sumUp(latest: number[]): string;
  /** Why there may be no figures. */
  obstacle?(servers: readonly ServerSample[]): string | undefined;
}

const MEASURES: Measure[] = [
  {
    title: "Requests per second",
    of: ({ received: now }, { received: before }, seconds) =>
      now === undefined || before === undefined || now < before ? undefined : (now - before) / seconds,
    sumUp: (all) => brief(all.reduce((sum, one) => sum + one)),
  },
  {
    title: "Writes per second",
    of: (now, before, seconds) =>
      now.zxid && before.zxid ? distance(BigInt(before.zxid), BigInt(now.zxid)) / seconds : undefined,
    sumUp: (all) => brief(Math.max(...all)),
  },
  {
    title: "Recent latency",
    of: ({ latency }) => latency,
    obstacle: (servers) =>
      servers.some(({ refusesMntr }) => refusesMntr) ? "It needs mntr in 4lw.commands.whitelist." : undefined,
    sumUp: (all) => `${brief(Math.max(...all))} ms`,
  },
];

export function EnsembleView({ isShown }: { isShown: boolean }) {
  const { history, events } = useSurveys();
  const changes = useChangeLines();
  if (!isShown) return null;
  const latest = history.at(-1);
  return (
    <main class="ensemble-view">
      <div class="overview">
        <Card title="Servers" aside={latest && `as of ${clock(latest.time)}`}>
          {latest ? <Picture servers={latest.servers} /> : <Notice title="Asking the servers…" />}
        </Card>
        <Card title="Elections and roles">
          <ol class="lines events" aria-live="polite">
            {events.map(({ time, text }) => (
              <li key={time + text}>
                <time>{clock(time)}</time>
                {printable(text)}
              </li>
            ))}
          </ol>
        </Card>
      </div>
      <div class="charts">
        {MEASURES.map((measure) => (
          <Chart
            key={measure.title}
            title={measure.title}
            series={seriesOf(history, measure)}
            sumUp={measure.sumUp}
            obstacle={measure.obstacle?.(latest?.servers ?? [])}
          />
        ))}
      </div>
      <div class="pair panels">
        <SessionsPanel />
        <ChangesPanel lines={changes} />
      </div>
    </main>
  );
}

function seriesOf(history: readonly Survey[], measure: Measure): Series[] {
  return (history.at(-1)?.servers ?? []).map((server) => {
    const samples = history.map(({ servers }) => servers.find(({ address }) => address === server.address));
    const points = history.slice(1).map(({ time }, index) => {
      const [before, now, span] = [samples[index], samples[index + 1], time - history[index].time];
      return { time, value: before && now && span <= GAP_MS ? measure.of(now, before, span / 1000) : undefined };
    });
    return { name: nameOf(server), points };
  });
}
