import { brief } from "../format.ts";
import { Card, Notice } from "../parts.tsx";

const SHORTEST_SPAN_MS = 10_000;

export interface Series {
  readonly name: string;
  /** A point without a value is a gap. */
  readonly points: readonly { time: number; value: number | undefined }[];
}

interface Props {
  readonly title: string;
  readonly series: readonly Series[];
  /** Makes the figure beside the title from each series' latest value. */
  sumUp(latest: number[]): string;
  readonly obstacle?: string;
}

export function Chart({ title, series, sumUp, obstacle }: Props) {
  const all = series.flatMap(({ points }) => points);
  const values = all.flatMap(({ value }) => value ?? []);
  if (values.length === 0) {
    return (
      <Card title={title}>
        <Notice title="No samples yet">{obstacle ?? "They come each second from servers that serve."}</Notice>
      </Card>
    );
  }
  const latest = series.flatMap(({ points }) => points.at(-1)?.value ?? []);
  const end = Math.max(...all.map(({ time }) => time));
  const span = Math.max(SHORTEST_SPAN_MS, end - Math.min(...all.map(({ time }) => time)));
  const top = roundUp(Math.max(...values) || 1);
  const lineOf = ({ points }: Series): string =>
    points
      .map(({ time, value }, index) => {
        if (value === undefined) return "";
        const place = `${(100 - (100 * (end - time)) / span).toFixed(2)} ${(100 - (100 * value) / top).toFixed(2)}`;
        return points[index - 1]?.value === undefined ? `M${place}h0` : `L${place}`;
      })
      .join("");
  return (
    <Card title={title} aside={<strong class="figure">{latest.length > 0 ? sumUp(latest) : "–"}</strong>}>
      <div class="chart">
        <div class="y">
          {[top, top / 2, 0].map((value) => (
            <span key={value}>{brief(value)}</span>
          ))}
        </div>
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={title}>
          <path d="M0 0H100M0 50H100M0 100H100" class="grid" />
          {series.map((one, index) => (
            <path key={one.name} d={lineOf(one)} class={`series-${index % 6}`}>
              <title>{one.name}</title>
            </path>
          ))}
        </svg>
        <div class="x">
          <span>{Math.round(span / 1000)} s ago</span>
          <span>now</span>
        </div>
      </div>
    </Card>
  );
}

function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
