import { printable } from "../../base/printable.ts";

/** A column that is empty throughout is left out. Those named in `figures` are aligned to the right. */
export function table(rows: readonly Record<string, unknown>[], figures: readonly string[] = []): string[] {
  const columns = Object.keys(rows[0])
    .filter((name) => rows.some((row) => row[name] !== undefined))
    .map((name) => {
      const cells = [name.toUpperCase(), ...rows.map((row) => printable(String(row[name] ?? "-")))];
      const width = cells.reduce((widest, cell) => Math.max(widest, cell.length), 0);
      return cells.map((cell) => (figures.includes(name) ? cell.padStart(width) : cell.padEnd(width)));
    });
  return columns[0].map((_, line) =>
    columns
      .map((cells) => cells[line])
      .join("  ")
      .trimEnd(),
  );
}
