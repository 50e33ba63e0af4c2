/**
 * Every operation of the client protocol. To add one, add its row: the compiler then names each table of handlers that
 * lacks it. CONTRIBUTING.md has the steps.
 */

interface Row {
  readonly code: number;
  /**
   * The leader orders a `write`. A `read` shows the tree, and so waits for a barrier where reads are linearizable. Any
   * server answers a `local` one from what it has, and a `login` overtakes the requests that wait. A client may not send
   * an `internal` one on its own.
   */
  readonly kind: "write" | "read" | "local" | "login" | "internal";
  /** ZooKeeper's `cons` shows this as a connection's last operation. */
  readonly label?: string;
  /** It is allowed before a login that the server requires. */
  readonly beforeLogin?: boolean;
}

const TABLE = {
  create: { code: 1, kind: "write", label: "CREA" },
  delete: { code: 2, kind: "write", label: "DELE" },
  exists: { code: 3, kind: "read", label: "EXIS" },
  getData: { code: 4, kind: "read", label: "GETD" },
  setData: { code: 5, kind: "write", label: "SETD" },
  getACL: { code: 6, kind: "read", label: "GETA" },
  setACL: { code: 7, kind: "write", label: "SETA" },
  getChildren: { code: 8, kind: "read", label: "GETC" },
  sync: { code: 9, kind: "local", label: "SYNC" },
  ping: { code: 11, kind: "local", label: "PING", beforeLogin: true },
  getChildren2: { code: 12, kind: "read", label: "GETC" },
  check: { code: 13, kind: "internal", label: "CHEC" },
  multi: { code: 14, kind: "write", label: "MULT" },
  create2: { code: 15, kind: "write", label: "CREA" },
  reconfig: { code: 16, kind: "write", label: "RECO" },
  checkWatches: { code: 17, kind: "local", label: "CHKW" },
  removeWatches: { code: 18, kind: "local", label: "REMW" },
  createContainer: { code: 19, kind: "write", label: "CREA" },
  deleteContainer: { code: 20, kind: "internal" },
  createTTL: { code: 21, kind: "write", label: "CREA" },
  multiRead: { code: 22, kind: "read", label: "MLTR" },
  auth: { code: 100, kind: "login", beforeLogin: true },
  setWatches: { code: 101, kind: "local", label: "SETW" },
  sasl: { code: 102, kind: "login", beforeLogin: true },
  getEphemerals: { code: 103, kind: "read", label: "GETE" },
  getAllChildrenNumber: { code: 104, kind: "read", label: "GETACN" },
  setWatches2: { code: 105, kind: "local", label: "SETW" },
  addWatch: { code: 106, kind: "local", label: "ADDW" },
  whoAmI: { code: 107, kind: "local", label: "HOMI" },
  createSession: { code: -10, kind: "internal", label: "SESS" },
  closeSession: { code: -11, kind: "write", label: "CLOS", beforeLogin: true },
  error: { code: -1, kind: "internal" },

  // These are ClickHouse Keeper's. Its multi-read has the opcode of ZooKeeper's.
  filteredList: { code: 500, kind: "read", label: "GETC" },
  checkNotExists: { code: 501, kind: "write", label: "CHEC" },
  createIfNotExists: { code: 502, kind: "write", label: "CREA" },
  removeRecursive: { code: 503, kind: "write", label: "DELE" },

  // Zabra's own are "Z" and a number, far from ZooKeeper's opcodes and from ClickHouse Keeper's, which lie below 1000.
  changes: { code: 0x5a01, kind: "local" },
  listChildren: { code: 0x5a02, kind: "read" },
  control: { code: 0x5a03, kind: "local" },
  deleteRecursive: { code: 0x5a04, kind: "write", label: "DELE" },
} as const satisfies Record<string, Row>;

type Table = typeof TABLE;
export type OperationName = keyof Table;
export type OperationsOfKind<Kind extends Row["kind"]> = {
  [Name in OperationName]: Table[Name]["kind"] extends Kind ? Name : never;
}[OperationName];

export interface Operation extends Required<Row> {
  readonly name: OperationName;
}

/** All of ZooKeeper's opcodes lie below this. */
const INDEXED_CODES = 128;

/** Every request is looked up by its opcode a few times, and an array is far quicker at that than a map. */
export class OpcodeMap<T> {
  private readonly all: ReadonlyMap<number, T>;
  private readonly indexed: readonly (T | undefined)[];

  constructor(entries: Iterable<readonly [number, T]>) {
    this.all = new Map(entries);
    this.indexed = Array.from({ length: INDEXED_CODES }, (_, code) => this.all.get(code));
  }

  get(code: number): T | undefined {
    return code >= 0 && code < INDEXED_CODES ? this.indexed[code] : this.all.get(code);
  }

  keys(): Iterable<number> {
    return this.all.keys();
  }
}

const OPERATIONS = Object.entries<Row>(TABLE).map(
  ([name, { code, kind, label = "NA", beforeLogin = false }]): Operation => ({
    name: name as OperationName,
    code,
    kind,
    label,
    beforeLogin,
  }),
);
const BY_CODE = new OpcodeMap(OPERATIONS.map((operation) => [operation.code, operation]));
const UNKNOWN: Operation = { name: "error", code: TABLE.error.code, kind: "internal", label: "NA", beforeLogin: false };

/** The opcodes, by name. */
export const Op = Object.fromEntries(OPERATIONS.map(({ name, code }) => [name, code])) as {
  readonly [Name in OperationName]: Table[Name]["code"];
};

/** An opcode that has no row is taken for an internal one, which no client may send. */
export function operationOf(code: number): Operation {
  return BY_CODE.get(code) ?? UNKNOWN;
}

/** Turns a table by name, which the compiler can check, into one by opcode. */
export function byOpcode<Name extends OperationName, T>(table: Record<Name, T>): OpcodeMap<T> {
  return new OpcodeMap(Object.entries<T>(table).map(([name, value]) => [Op[name as Name], value]));
}
