import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { SMALL_JVM } from "../../support/server-process.ts";

export const STORE_PASSWORD = "planted-store-secret";

const CA_CONFIG = `
[ca]
default_ca = own
[own]
database = index.txt
new_certs_dir = .
rand_serial = yes
certificate = ca.crt
private_key = ca.key
default_md = sha256
default_days = 2
default_crl_days = 2
unique_subject = no
copy_extensions = copy
policy = any
[any]
commonName = optional
`;

/** A certificate authority made with the real `openssl` and `keytool`. Files are named within its folder. */
export class Pki {
  /** Where the certificates say that their revocation list is. */
  listAddress: string;

  constructor(
    readonly folder: string,
    name = "Test CA",
  ) {
    this.listAddress = pathToFileURL(this.path("ca.crl")).href;
    mkdirSync(folder, { recursive: true });
    writeFileSync(this.path("ca.cnf"), CA_CONFIG);
    writeFileSync(this.path("index.txt"), "");
    this.openssl("req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -days 2 -subj", `/CN=${name}`);
    this.openssl("ca -config ca.cnf -gencrl -out ca.crl");
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  read(name: string): string {
    return readFileSync(this.path(name), "utf8");
  }

  openssl(words: string, ...more: string[]): void {
    execFileSync("openssl", [...words.split(" "), ...more], { cwd: this.folder, stdio: "pipe" });
  }

  keytool(words: string, ...more: string[]): string {
    const common = ["-noprompt", "-storepass", STORE_PASSWORD, ...SMALL_JVM.map((flag) => `-J${flag}`)];
    return String(
      execFileSync("keytool", [...words.split(" "), ...more, ...common], { cwd: this.folder, stdio: "pipe" }),
    );
  }

  /** Writes `name.key`, `name.crt` and the key store `name.pem`, whose path it returns. */
  issue(name: string, { subject = `/CN=${name}`, hosts = "", expired = false, rsa = false } = {}): string {
    const key = rsa ? "rsa:2048" : "ec -pkeyopt ec_paramgen_curve:P-256";
    const extensions = [`crlDistributionPoints=URI:${this.listAddress}`];
    if (hosts) extensions.push(`subjectAltName=${hosts}`);
    const request = `req -newkey ${key} -nodes -utf8 -multivalue-rdn -keyout ${name}.key -out ${name}.csr -subj`;
    this.openssl(request, subject, ...extensions.flatMap((extension) => ["-addext", extension]));
    const dates = expired ? " -startdate 20200101000000Z -enddate 20200102000000Z" : "";
    this.openssl(`ca -config ca.cnf -batch -preserveDN -notext -in ${name}.csr -out ${name}.crt${dates}`);
    writeFileSync(this.path(`${name}.pem`), this.read(`${name}.key`) + this.read(`${name}.crt`));
    return this.path(`${name}.pem`);
  }

  /** An issued key as `name.p12`. */
  toPkcs12(name: string, ...flags: string[]): string {
    const files = `-inkey ${name}.key -in ${name}.crt -certfile ca.crt -out ${name}.p12`;
    this.openssl(`pkcs12 -export ${files} -name ${name} -passout pass:${STORE_PASSWORD}`, ...flags);
    return this.path(`${name}.p12`);
  }

  toJks(name: string): string {
    const source = ["-srckeystore", this.toPkcs12(name), "-srcstorepass", STORE_PASSWORD];
    this.keytool(`-importkeystore -deststoretype JKS -destkeystore ${name}.jks`, ...source);
    return this.path(`${name}.jks`);
  }

  trustStore(type: "JKS" | "PKCS12"): string {
    const file = type === "JKS" ? "trust.jks" : "trust.p12";
    this.keytool(`-importcert -alias ca -file ca.crt -storetype ${type} -keystore ${file}`);
    return this.path(file);
  }

  revoke(name: string): void {
    this.openssl(`ca -config ca.cnf -revoke ${name}.crt`);
    this.openssl("ca -config ca.cnf -gencrl -out ca.crl.pem");
    this.openssl("crl -in ca.crl.pem -outform DER -out ca.crl");
  }
}

/** The settings, under `prefix`, for two stores. */
export function storeSettings(prefix: string, keyStore: string | undefined, trustStore: string) {
  const stores = Object.entries({ keyStore, trustStore }).filter(([, file]) => file);
  return Object.fromEntries(
    stores.flatMap(([store, file]) => [
      [`${prefix}${store}.location`, file],
      /\.(pem|crt)$/.test(file) ? [`${prefix}${store}.type`, "PEM"] : [`${prefix}${store}.password`, STORE_PASSWORD],
    ]),
  );
}
