/** Durations as operators read and type them. */

const UNIT_SECONDS = { d: 86_400, h: 3600, m: 60, s: 1 } as const;

/** In its two largest units, as in `3h12m`. */
export function spellDuration(ms: number): string {
  let left = Math.max(0, Math.round(ms / 1000));
  const parts = Object.entries(UNIT_SECONDS).map(([unit, seconds]) => {
    const count = Math.floor(left / seconds);
    left -= count * seconds;
    return count > 0 ? `${count}${unit}` : "";
  });
  const first = parts.findIndex((part) => part !== "");
  return first < 0 ? "0s" : parts.slice(first, first + 2).join("");
}

/** The seconds in a text such as `90s` or `1h30m`. A bare number is refused, since its unit would be a guess. */
export function secondsIn(text: string): number | undefined {
  if (!/^(\d{1,4} ?[dhms] ?){1,4}$/i.test(text.trim())) return undefined;
  const parts = [...text.toLowerCase().matchAll(/(\d+) ?([dhms])/g)];
  const sum = parts.reduce((all, [, count, unit]) => all + Number(count) * UNIT_SECONDS[unit as "s"], 0);
  return sum > 0 ? sum : undefined;
}
