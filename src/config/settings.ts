import { ConfigError, type Entry } from "./entries.ts";
import { type Kind, refusal, text } from "./kinds.ts";

type Values<Table> = { [Key in keyof Table]: Table[Key] extends Kind<infer Value> ? Value : never };

/** The merged entries of all sources. A key is known once something has read it; letter case is ignored. */
export class Settings {
  readonly warnings: string[] = [];
  private readonly entries = new Map<string, Entry>();
  private readonly known = new Map<string, string>();

  /** Later entries overrule earlier ones, and any overrules a default. */
  constructor(entries: readonly Entry[], defaults: readonly Entry[] = []) {
    for (const entry of entries) {
      const earlier = this.entries.get(entry.key.toLowerCase());
      this.entries.set(entry.key.toLowerCase(), entry);
      // Overruling is what an option on the command line is for.
      if (earlier && earlier.value !== entry.value && entry.written !== undefined) {
        this.warn(entry.key, `overrules another value in ${earlier.origin}`);
      }
    }
    for (const entry of defaults) if (!this.has(entry.key)) this.entries.set(entry.key.toLowerCase(), entry);
  }

  has(key: string): boolean {
    return this.entries.has(key.toLowerCase());
  }

  /** Looking at it does not make the key known. */
  entry(key: string): Entry | undefined {
    return this.entries.get(key.toLowerCase());
  }

  read<Table extends Record<string, Kind<unknown>>>(table: Table): Values<Table> {
    const values = Object.entries(table).map(([key, kind]) => [key, this.get(key, kind)]);
    return Object.fromEntries(values) as Values<Table>;
  }

  get<Value>(key: string, kind: Kind<Value>): Value {
    this.known.set(key.toLowerCase(), key);
    return kind(this.entries.get(key.toLowerCase()), (message) => this.warn(key, message));
  }

  /** The values of all keys that start with `prefix`, by the rest of the key. */
  family(prefix: string): Map<string, string> {
    const members = this.take((key) => key.toLowerCase().startsWith(prefix.toLowerCase()));
    return new Map(members.map(({ key }) => [key.slice(prefix.length), this.get(key, text(""))]));
  }

  /** Every value by its key, known or not. */
  all(): Map<string, string> {
    return new Map([...this.entries.values()].map(({ key, value }) => [key, value]));
  }

  /** Marks the matching entries as known. */
  take(matches: (key: string) => boolean): Entry[] {
    const taken = [...this.entries.values()].filter(({ key }) => matches(key));
    for (const { key } of taken) this.known.set(key.toLowerCase(), key);
    return taken;
  }

  /** `reason` continues a sentence that starts with the key. */
  refuse(key: string, reason: string): ConfigError {
    const entry = this.entries.get(key.toLowerCase());
    return entry ? refusal(entry, reason) : new ConfigError(`${key} ${reason}`);
  }

  warn(key: string, message: string): void {
    this.warnings.push(this.refuse(key, message).message);
  }

  unknownKeys(): string[] {
    return [...this.entries].filter(([lowered]) => !this.known.has(lowered)).map(([, { key }]) => key);
  }

  knownKeys(): string[] {
    return [...this.known.values()];
  }
}
