/** The calls of MIT Kerberos's GSS-API library (RFC 2744) that SASL needs. The library does all the cryptography. */
import { createRequire } from "node:module";
import { promisify } from "node:util";
import type Koffi from "koffi";
import { SecurityError } from "./files.ts";

const LIBRARY = process.platform === "darwin" ? "libgssapi_krb5.dylib" : "libgssapi_krb5.so.2";

/** A bundler leaves this `require` alone, as it must with native code. A CommonJS bundle has no `import.meta.url`. */
function loadKoffi(): typeof Koffi {
  try {
    return createRequire(import.meta.url ?? __filename)("koffi");
  } catch {
    throw new SecurityError(
      "Kerberos needs the optional package koffi. Run `npm install koffi` where Zabra is installed.",
    );
  }
}

function loadLibrary(koffi: typeof Koffi): ReturnType<typeof koffi.load> {
  try {
    // Looking up the KDC's name takes much of koffi's usual 128 KiB.
    koffi.config({ ...koffi.config(), async_stack_size: 2 << 20 });
  } catch {
    // The application has used koffi already, and has made its own choice.
  }
  try {
    return koffi.load(LIBRARY);
  } catch (error) {
    const remedy = "Install libgssapi-krb5-2 (Debian, Ubuntu) or krb5-libs (Red Hat, Alpine).";
    throw new SecurityError(`Kerberos needs MIT's ${LIBRARY}: ${(error as Error).message}. ${remedy}`);
  }
}
const pointer = "void *";

/** A cell that C reads a pointer from, or leaves one in. */
type Handle = [bigint | null];
interface Bytes {
  length: number;
  value: Buffer | bigint | null;
}

function bind() {
  const koffi = loadKoffi();
  const library = loadLibrary(koffi);
  const status = koffi.out(koffi.pointer("uint32_t"));
  const handle = koffi.inout(koffi.pointer(pointer));
  const bytesType = koffi.struct({ length: "size_t", value: pointer });
  const input = koffi.pointer(bytesType);
  const output = koffi.out(input);
  const oid = koffi.pointer(koffi.struct({ length: "uint32_t", value: pointer }));
  const oidSet = koffi.pointer(koffi.struct({ count: "size_t", elements: oid }));
  const store = koffi.pointer(
    koffi.struct({ count: "uint32_t", elements: koffi.pointer(koffi.struct({ key: "str", value: "str" })) }),
  );
  const int = "uint32_t";

  type Parameter = string | ReturnType<typeof koffi.struct> | ReturnType<typeof koffi.out>;

  const declare = (name: string, ...parameters: Parameter[]) =>
    library.func(`gss_${name}`, int, [status, ...parameters]);

  const gss = {
    importName: declare("import_name", input, oid, handle),
    displayName: declare("display_name", pointer, output, pointer),
    displayStatus: declare("display_status", int, "int", pointer, koffi.inout(koffi.pointer(int)), output),
    acquire: declare("acquire_cred_from", pointer, int, oidSet, "int", store, handle, pointer, pointer),
    initiate: declare(
      "init_sec_context",
      pointer,
      handle,
      pointer,
      oid,
      int,
      int,
      pointer,
      input,
      pointer,
      output,
      pointer,
      pointer,
    ),
    accept: declare(
      "accept_sec_context",
      handle,
      pointer,
      input,
      pointer,
      handle,
      pointer,
      output,
      pointer,
      pointer,
      pointer,
    ),
    wrap: declare("wrap", pointer, "int", int, input, pointer, output),
    unwrap: declare("unwrap", pointer, input, output, pointer, pointer),
    releaseBuffer: declare("release_buffer", input),
    releaseName: declare("release_name", handle),
    releaseCredentials: declare("release_cred", handle),
    deleteContext: declare("delete_sec_context", handle, pointer),
  };
  return { koffi, library, handle, gss };
}

type Bindings = ReturnType<typeof bind>;
let bindings: Bindings | undefined;

/** Loads the native code at its first use, since a bundle may run this module whether Kerberos is used or not. */
function native(): Bindings {
  bindings ??= bind();
  return bindings;
}

/** Throws a `SecurityError` that says what to install, unless Kerberos can be used here. */
export function requireKerberos(): void {
  native();
}

const bytes = (value: Buffer): Bytes => ({ length: value.length, value });
const noBytes = (): Bytes => ({ length: 0, value: null });

const KERBEROS = bytes(Buffer.from("2a864886f712010202", "hex"));
const NAME_TYPES = {
  principal: bytes(Buffer.from("2a864886f71201020201", "hex")),
  hostService: bytes(Buffer.from("2a864886f71201020104", "hex")),
};
const USAGE = { initiate: 1, accept: 2 };
const MUTUAL_AND_INTEGRITY = 2 | 32;
const CONTINUE_NEEDED = 1;

export interface GssName {
  readonly type: keyof typeof NAME_TYPES;
  readonly text: string;
}

export interface GssStep {
  readonly token: Buffer;
  readonly isEstablished: boolean;
}

/** Copies bytes that the library has allocated, and gives them back. */
function take(filled: Bytes): Buffer {
  const copy = Buffer.from(
    filled.length === 0 ? [] : native().koffi.decode(filled.value, "uint8_t", Number(filled.length)),
  );
  native().gss.releaseBuffer([0], filled);
  return copy;
}

function check(major: number, [minor]: number[]): number {
  if (major === 0 || major === CONTINUE_NEEDED) return major;
  const describe = (code: number, kind: number): string => {
    const text = noBytes();
    native().gss.displayStatus([0], code, kind, null, [0], text);
    return take(text).toString();
  };
  const isVague = major >>> 16 === 13;
  const causes = [isVague ? "" : describe(major, 1), minor === 0 ? "" : describe(minor, 2)];
  throw new Error(causes.filter(Boolean).join(": "));
}

type GssFunction = Bindings["gss"]["wrap"];

function call(gssFunction: GssFunction, ...values: unknown[]): number {
  const minor = [0];
  return check(gssFunction(minor, ...values), minor);
}

/** Retries would otherwise pile up behind a KDC that does not answer. */
const MAX_WAIT_MS = 15_000;
/** Keeps the collector from what another thread is using. */
const inUse = new Set<unknown>();

/** Makes calls that may block on another thread, one at a time, since the log's writes need the same few threads. */
class Lane {
  private lastCall: Promise<unknown> = Promise.resolve();

  constructor(private readonly waitsFor: string) {}

  call(owner: GssContext, gssFunction: GssFunction, ...values: unknown[]): Promise<number> {
    const minor = [0];
    const used = [owner, values];
    inUse.add(used);
    const deadline = performance.now() + MAX_WAIT_MS;
    const result = this.lastCall.then(async () => {
      if (performance.now() > deadline) throw new Error(`earlier logins are still waiting for ${this.waitsFor}`);
      return check(await promisify(gssFunction.async)(minor, ...values), minor);
    });
    this.lastCall = result.catch(() => {}).then(() => inUse.delete(used));
    return result;
  }
}

// Accepting has a lane of its own, so that clients can log in while the KDC is silent.
const initiating = new Lane("the KDC");
const accepting = new Lane("the keytab or the replay cache");

class Handles {
  readonly context: Handle = [null];
  readonly credentials: Handle = [null];
  readonly ownName: Handle = [null];
  readonly peerName: Handle = [null];

  release(): void {
    native().gss.deleteContext([0], this.context, null);
    native().gss.releaseCredentials([0], this.credentials);
    native().gss.releaseName([0], this.ownName);
    native().gss.releaseName([0], this.peerName);
  }
}

// A login may be abandoned at any step, so the collector gives the library its memory back.
const abandoned = new FinalizationRegistry<Handles>((handles) => handles.release());

/** One security context, on either side. */
export class GssContext {
  private readonly handles = new Handles();

  /** `files` is MIT's credential store: `keytab`, `client_keytab` or `ccache`. */
  constructor(
    principal: string | undefined,
    private readonly files: Readonly<Record<string, string>>,
  ) {
    abandoned.register(this, this.handles);
    if (principal)
      call(native().gss.importName, bytes(Buffer.from(principal)), NAME_TYPES.principal, this.handles.ownName);
  }

  async prepareToAccept(): Promise<void> {
    await accepting.call(this, native().gss.acquire, ...this.acquisition(USAGE.accept));
  }

  async prepareToInitiate(server: GssName): Promise<void> {
    call(native().gss.importName, bytes(Buffer.from(server.text)), NAME_TYPES[server.type], this.handles.peerName);
    await initiating.call(this, native().gss.acquire, ...this.acquisition(USAGE.initiate));
  }

  async accept(token: Buffer): Promise<GssStep> {
    const { context, credentials, peerName } = this.handles;
    const reply = noBytes();
    try {
      const request = [context, credentials[0], bytes(token), null, peerName, null];
      const major = await accepting.call(this, native().gss.accept, ...request, reply, null, null, null);
      return { token: take(reply), isEstablished: major !== CONTINUE_NEEDED };
    } catch (error) {
      take(reply);
      throw error;
    }
  }

  async initiate(token: Buffer): Promise<GssStep> {
    const { context, credentials, peerName } = this.handles;
    const reply = noBytes();
    const request = [credentials[0], context, peerName[0], KERBEROS, MUTUAL_AND_INTEGRITY, 0, null, bytes(token)];
    const major = await initiating.call(this, native().gss.initiate, ...request, null, reply, null, null);
    return { token: take(reply), isEstablished: major !== CONTINUE_NEEDED };
  }

  peerName(): string {
    const name = noBytes();
    call(native().gss.displayName, this.handles.peerName[0], name, null);
    return take(name).toString();
  }

  wrap(message: Buffer): Buffer {
    const token = noBytes();
    call(native().gss.wrap, this.handles.context[0], 0, 0, bytes(message), null, token);
    return take(token);
  }

  unwrap(token: Buffer): Buffer {
    const message = noBytes();
    call(native().gss.unwrap, this.handles.context[0], bytes(token), message, null, null);
    return take(message);
  }

  private acquisition(usage: number): unknown[] {
    const elements = Object.entries(this.files).map(([key, value]) => ({ key, value }));
    const files = elements.length === 0 ? null : { count: elements.length, elements };
    const { ownName, credentials } = this.handles;
    return [ownName[0], 0, { count: 1, elements: KERBEROS }, usage, files, credentials, null, null];
  }
}

/** From krb5.conf. Empty if it names none. */
export function defaultRealm(): string {
  const { library, handle } = native();
  const context: Handle = [null];
  const realm: Handle = [null];
  if (library.func("krb5_init_context", "int", [handle])(context) !== 0) {
    throw new SecurityError(`The Kerberos settings in ${process.env.KRB5_CONFIG ?? "/etc/krb5.conf"} do not parse.`);
  }
  library.func("krb5_get_default_realm", "int", [pointer, handle])(context[0], realm);
  const name: string = realm[0] ? native().koffi.decode(realm[0], "char", -1) : "";
  library.func("krb5_free_default_realm", "void", [pointer, pointer])(context[0], realm[0]);
  library.func("krb5_free_context", "void", [pointer])(context[0]);
  return name;
}
