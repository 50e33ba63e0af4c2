import {
  type Busiest,
  type BusySession,
  type Counts,
  type Measure,
  measureOf,
  type Question,
} from "../../../protocol/control.ts";
import { hex } from "../../../protocol/zxid.ts";
import type { Connection } from "../../connection.ts";
import { BusyPaths, Column, type Sample } from "./busy-paths.ts";

/** At this many sessions or addresses, the quieter half is forgotten. */
const MAX_ROWS = 4096;

class Row implements Counts {
  reads = 0;
  writes = 0;
  bytes = 0;
  events = 0;
  errors = 0;

  get busyness(): number {
    return this.reads + this.writes + this.events + this.bytes / 1024;
  }

  count({ use, weight, bytes, hasFailed }: Sample): void {
    if (use === Column.reads) this.reads += weight;
    else if (use === Column.writes) this.writes += weight;
    else this.events += weight;
    this.bytes += weight * bytes;
    if (hasFailed) this.errors += weight;
  }
}

class SessionRow extends Row {
  /** These two are Boyer and Moore's majority vote among its paths. */
  favourite = 0;
  lead = 0;

  constructor(
    readonly address: string,
    readonly logins: readonly string[],
  ) {
    super();
  }
}

/** What one server's clients do while one operator looks. */
export class Tally {
  private readonly paths = new BusyPaths();
  private readonly total = new Row();
  private readonly sessions = new Map<bigint, SessionRow>();
  private readonly addresses = new Map<string, Row>();
  /** A connection's requests come in runs, so its rows are kept at hand. */
  private connection: Connection | undefined = undefined;
  private session = new SessionRow("", []);
  private address = new Row();

  constructor(private readonly loginsOf: (connection: Connection) => readonly string[]) {}

  count(connection: Connection, sample: Sample): void {
    if (connection !== this.connection) this.turnTo(connection);
    this.total.count(sample);
    this.session.count(sample);
    this.address.count(sample);
  }

  /** The path belongs to what was counted last. */
  countPath(view: DataView, start: number, length: number, isParent: boolean, sample: Sample): void {
    const { paths, session } = this;
    const slot = paths.slotFor(view, start, length, isParent);
    const key = paths.keyAt(slot);
    paths.count(slot, sample);
    session.lead += session.favourite === key ? sample.weight : -sample.weight;
    if (session.lead >= 0) return;
    session.favourite = key;
    session.lead = -session.lead;
  }

  busiest({ sort, rows }: Question<"top">): Busiest {
    const sessions = [...this.sessions].map(([id, row]): BusySession => {
      const { favourite, lead, ...rest } = row;
      // Where no path has a majority, the vote ends with any path and a small lead.
      const isClear = lead * 4 > row.reads + row.writes + row.events;
      return { session: hex(id), ...rest, path: isClear ? this.paths.pathWithKey(favourite) : undefined };
    });
    const addresses = [...this.addresses].map(([address, row]) => ({ address, ...row }));
    return {
      total: this.total,
      sessions: first(sessions, sort, rows),
      addresses: first(addresses, sort, rows),
      paths: first(this.paths.rows(), sort, rows).map(({ slot, ...counts }) => ({
        path: this.paths.pathAt(slot),
        ...counts,
      })),
    };
  }

  private turnTo(connection: Connection): void {
    const { session, link } = connection;
    const { addresses, sessions } = this;
    this.connection = connection;
    this.session =
      sessions.get(session) ?? insert(sessions, session, new SessionRow(link.address, this.loginsOf(connection)));
    this.address = addresses.get(link.address) ?? insert(addresses, link.address, new Row());
  }
}

function insert<Key, Kept extends Row>(rows: Map<Key, Kept>, key: Key, row: Kept): Kept {
  if (rows.size >= MAX_ROWS) {
    const quietFirst = [...rows].sort(([, a], [, b]) => a.busyness - b.busyness);
    for (const [quiet] of quietFirst.slice(0, MAX_ROWS / 2)) rows.delete(quiet);
  }
  rows.set(key, row);
  return row;
}

/** Rows that tie, as the many with no errors do, come by all that they did. */
function first<Kept extends Counts>(rows: Kept[], sort: Measure, count: number): Kept[] {
  const all = ({ reads, writes, events }: Counts): number => reads + writes + events;
  return rows.sort((a, b) => measureOf(b, sort) - measureOf(a, sort) || all(b) - all(a)).slice(0, count);
}

/** Adds up what several servers have counted. */
export function mergeBusiest(parts: readonly Busiest[], { sort, rows }: Question<"top">): Busiest {
  const merge = <Kept extends Counts>(rowsOf: (part: Busiest) => Kept[], keyOf: (row: Kept) => string): Kept[] => {
    const merged = new Map<string, Kept>();
    for (const row of parts.flatMap(rowsOf)) merged.set(keyOf(row), sum(row, merged.get(keyOf(row)) ?? new Row()));
    return first([...merged.values()], sort, rows);
  };
  return {
    total: parts.map(({ total }) => total).reduce(sum, new Row()),
    sessions: merge(
      (part) => part.sessions,
      (row) => row.session,
    ),
    addresses: merge(
      (part) => part.addresses,
      (row) => row.address,
    ),
    paths: merge(
      (part) => part.paths,
      (row) => row.path,
    ),
  };
}

function sum<Kept extends Counts>(row: Kept, other: Counts): Kept {
  return {
    ...row,
    reads: row.reads + other.reads,
    writes: row.writes + other.writes,
    bytes: row.bytes + other.bytes,
    events: row.events + other.events,
    errors: row.errors + other.errors,
  };
}
