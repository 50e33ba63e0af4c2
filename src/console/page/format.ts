export const count = (value: number): string => value.toLocaleString("en");
export const clock = (time: number): string => new Date(time).toLocaleTimeString("en-GB");
export const moment = (time: number): string => (time > 0 ? new Date(time).toLocaleString("sv") : "–");
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const CHANGE_VERBS: Record<string, string | undefined> = { dataChanged: "changed", aclChanged: "ACL set" };

export function bytes(value: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}`;
}
