import { createHistogram, type RecordableHistogram } from "node:perf_hooks";
import { Sampler } from "./sampler.ts";

/** A histogram holds whole numbers from 1, so it counts in thousandths. Its figures are good to a hundredth. */
const SCALE = 1000;
const HIGHEST = 2 ** 38;
const newHistogram = (): RecordableHistogram => createHistogram({ highest: HIGHEST, figures: 2 });

/** Running figures of a series of measurements. */
export class Totals {
  count = 0;
  sum = 0;
  min = 0;
  max = 0;
  last = 0;

  /** A sample stands for `weight` measurements. */
  add(value: number, weight = 1): void {
    if (value < this.min || this.count === 0) this.min = value;
    if (value > this.max) this.max = value;
    this.last = value;
    this.sum += value * weight;
    this.count += weight;
  }
}

/** Totals since the start, and quantiles of a sample of the present period and the one before it. */
export class Summary extends Totals {
  /** Both get every sample. The first is a period older. */
  private histograms: RecordableHistogram[] | undefined = undefined;
  private readonly sampler = new Sampler();

  get isIdle(): boolean {
    return !this.histograms?.[0].count;
  }

  override add(value: number, weight = 1): void {
    super.add(value, weight);
    if (!this.sampler.takes()) return;
    this.histograms ??= [newHistogram(), newHistogram()];
    const scaled = Math.min(HIGHEST, Math.max(1, Math.round(value * SCALE)));
    for (const histogram of this.histograms) histogram.record(scaled);
  }

  /** NaN if nothing was measured lately. */
  quantile(fraction: number): number {
    if (!this.histograms || this.isIdle) return NaN;
    return Math.min(this.max, this.histograms[0].percentile(100 * fraction) / SCALE);
  }

  beginSecond(): void {
    this.sampler.beginSecond();
  }

  beginPeriod(): void {
    this.histograms?.reverse()[1].reset();
  }
}

/** A figure that is written with a point even when it is whole, because collectors fix a field's type at first sight. */
export class Decimal {
  constructor(readonly value: number) {}

  toString(): string {
    return this.value.toFixed(4).replace(/0{1,3}$/, "");
  }
}

/** To four decimals, as ZooKeeper rounds. */
export function average(sum: number, count: number): Decimal {
  return new Decimal(count === 0 ? 0 : sum / count);
}
