/** JAAS login files: `Section { module.Class required key="value" ...; };` */
import { EOL, homedir, tmpdir, userInfo } from "node:os";
import { delimiter, sep } from "node:path";
import { readBytes, SecurityError } from "./files.ts";
import { type Entry, JaasSyntaxError, parseJaas } from "./jaas-syntax.ts";

export interface DigestSection {
  readonly mechanism: "DIGEST-MD5";
  /** Whom a server lets in: passwords by user name. */
  readonly users: ReadonlyMap<string, string>;
  /** Who a client is. */
  readonly username?: string;
  readonly password?: string;
}

export interface KerberosSection {
  readonly mechanism: "GSSAPI";
  readonly principal?: string;
  readonly keytab?: string;
  readonly ticketCache?: string;
}

export type JaasSection = DigestSection | KerberosSection;

const KERBEROS_MODULE = /^com\.(sun|ibm)\.security\.auth\.module\.Krb5LoginModule$/;
/** Kafka's guides put its own modules in ZooKeeper's sections, where they too only carry passwords. */
const PASSWORD_MODULES = [
  "org.apache.zookeeper.server.auth.DigestLoginModule",
  "org.apache.kafka.common.security.plain.PlainLoginModule",
  "org.apache.kafka.common.security.scram.ScramLoginModule",
];
const PASSWORD_OPTION = /^(user_.+|username|password|debug|serviceName)$/;

/** The properties that Java sets by itself, as far as they mean something without it. */
const BUILT_IN_PROPERTIES = new Map<string, () => string>([
  ["user.name", () => userInfo().username],
  ["user.home", homedir],
  ["user.dir", () => process.cwd()],
  ["java.io.tmpdir", tmpdir],
  ["file.separator", () => sep],
  ["path.separator", () => delimiter],
  ["line.separator", () => EOL],
]);
/** Java leaves `${{...}}` as it is, and all that follows a `${{` or `${` that is never closed. */
const REFERENCE = /\$\{(?:\{.*?(?:\}\}|$)|([^}]*)\}|.*)/gs;

/** Messages give line numbers and never quote a value, which might be a password. */
export class JaasFile {
  private readonly sections: ReadonlyMap<string, readonly Entry[]>;
  private readonly warned = new Set<string>();

  /** `property` gives the values of `${name}`, which Java takes from its `-D` options. */
  constructor(
    readonly path: string,
    private readonly property: (name: string) => string | undefined = () => undefined,
    private readonly warn: (message: string) => void = () => {},
  ) {
    try {
      const { sections, doubts } = parseJaas(new TextDecoder().decode(readBytes(path, "JAAS file")));
      this.sections = sections;
      for (const { line, message } of doubts) this.doubt(line, message);
    } catch (error) {
      throw error instanceof JaasSyntaxError ? this.fault(error.line, error.message) : error;
    }
  }

  has(name: string): boolean {
    return this.sections.has(name);
  }

  section(name: string): JaasSection {
    const entries = this.sections.get(name);
    if (!entries) {
      const known = [...this.sections.keys()].join(", ") || "none";
      throw new SecurityError(`The JAAS file ${this.path} has no section named ${name}. It has: ${known}.`);
    }
    const stranger = entries.find(({ module }) => !KERBEROS_MODULE.test(module) && !PASSWORD_MODULES.includes(module));
    if (stranger) {
      const known = `${PASSWORD_MODULES[0]} or com.sun.security.auth.module.Krb5LoginModule`;
      throw this.fault(stranger.line, `Zabra does not know the login module ${stranger.module}. Use ${known}`);
    }
    // As in ZooKeeper, a section with a Kerberos principal speaks GSSAPI alone.
    const kerberos = entries.find(({ module }) => KERBEROS_MODULE.test(module));
    return kerberos ? this.kerberosSection(kerberos) : this.digestSection(entries);
  }

  private kerberosSection({ options }: Entry): KerberosSection {
    const option = (key: string): string | undefined => {
      const found = options.get(key);
      return found && this.expand(found.value, found.line);
    };
    return {
      mechanism: "GSSAPI",
      principal: option("principal"),
      keytab: option("useKeyTab")?.toLowerCase() === "false" ? undefined : option("keyTab")?.replace(/^file:/i, ""),
      ticketCache: option("ticketCache"),
    };
  }

  private digestSection(entries: readonly Entry[]): DigestSection {
    const values = new Map<string, string>();
    const users = new Map<string, string>();
    for (const [key, { value, line }] of entries.flatMap(({ options }) => [...options])) {
      if (key.startsWith("user_") && value === "") this.doubt(line, "a user has the empty password");
      if (!PASSWORD_OPTION.test(key))
        this.doubt(line, "an option is not user_<name>, username or password, and is ignored");
      else if (key.startsWith("user_")) users.set(key.slice("user_".length), this.expand(value, line));
      else values.set(key, this.expand(value, line));
    }
    return { mechanism: "DIGEST-MD5", users, username: values.get("username"), password: values.get("password") };
  }

  private expand(value: string, line: number): string {
    const expanded = value.replace(REFERENCE, (text, name: string | undefined) => {
      if (name === undefined) return text;
      const found = name === "/" ? sep : (this.property(name) ?? builtInProperty(name));
      if (found === undefined) throw this.fault(line, "a value refers to a property that no -D option sets");
      return found;
    });
    if (expanded === "" && value !== "")
      throw this.fault(line, "a value is empty, since the property that it names is");
    return expanded;
  }

  private doubt(line: number, cause: string): void {
    const { message } = this.fault(line, cause);
    if (!this.warned.has(message)) this.warn(message);
    this.warned.add(message);
  }

  private fault(line: number, cause: string): SecurityError {
    return new SecurityError(`The JAAS file ${this.path}, line ${line}: ${cause}.`);
  }
}

function builtInProperty(name: string): string | undefined {
  try {
    return BUILT_IN_PROPERTIES.get(name)?.();
  } catch {
    // In a container, the user may have no name.
    return undefined;
  }
}
