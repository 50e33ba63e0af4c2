/** SASL GSSAPI (RFC 4752) over Kerberos, for authentication alone. */
import { loadBytes, SecurityError } from "./files.ts";
import { GssContext, type GssName, requireKerberos } from "./gss-library.ts";
import type { KerberosSection } from "./jaas.ts";
import type { SaslClient, SaslClientStep, SaslServer, SaslServerStep } from "./sasl.ts";

export { defaultRealm } from "./gss-library.ts";

/** A bit mask of security layers, and three bytes for their largest message. */
const NO_SECURITY_LAYER = Buffer.from([1, 0, 0, 0]);

export type KerberosCredentials = Omit<KerberosSection, "mechanism">;

export class GssapiServer implements SaslServer {
  private readonly context: GssContext;
  private stage: "ticket" | "acknowledgement" | "layer" = "ticket";

  /** The principal `*` stands for any of the keytab's. */
  constructor(private readonly credentials: KerberosCredentials) {
    requireKerberos();
    const { principal, keytab } = credentials;
    this.context = new GssContext(principal === "*" ? undefined : principal, keytab ? { keytab } : {});
  }

  /** Throws unless the keytab has a key for the principal. */
  async readKeytab(): Promise<void> {
    try {
      await this.context.prepareToAccept();
    } catch (error) {
      const { principal, keytab } = this.credentials;
      if (keytab) await loadBytes(keytab, "keytab");
      const file = keytab ? `The keytab ${keytab}` : "The default keytab";
      throw new SecurityError(`${file} cannot serve ${principal ?? "anyone"}: ${(error as Error).message}`);
    }
  }

  async step(token: Buffer): Promise<SaslServerStep> {
    if (this.stage === "layer") {
      // What follows the choice is the name that the client would act as. It is ignored, as in ZooKeeper.
      if (this.context.unwrap(token)[0] !== NO_SECURITY_LAYER[0]) throw new Error("the client wants a security layer");
      return { token: null, user: this.context.peerName() };
    }
    if (this.stage === "ticket") {
      await this.readKeytab();
      const accepted = await this.context.accept(token);
      if (!accepted.isEstablished) throw new Error("the first token holds no Kerberos ticket");
      this.stage = "acknowledgement";
      // Only a client that asked for mutual authentication gets a reply to acknowledge.
      if (accepted.token.length > 0) return { token: accepted.token };
    }
    this.stage = "layer";
    return { token: this.context.wrap(NO_SECURITY_LAYER) };
  }
}

export class GssapiClient implements SaslClient {
  private context?: GssContext;
  private isEstablished = false;

  constructor(
    private readonly credentials: KerberosCredentials,
    private readonly server: GssName,
  ) {
    requireKerberos();
  }

  async step(token: Buffer): Promise<SaslClientStep> {
    try {
      this.context ??= await this.begin();
      if (this.isEstablished) {
        if (!(this.context.unwrap(token)[0] & NO_SECURITY_LAYER[0])) throw new Error("it wants a security layer");
        return { token: this.context.wrap(NO_SECURITY_LAYER), done: true };
      }
      const step = await this.context.initiate(token);
      this.isEstablished = step.isEstablished;
      return { token: step.token, done: false };
    } catch (error) {
      const { principal, keytab, ticketCache } = this.credentials;
      if (keytab) await loadBytes(keytab, "keytab");
      const source = keytab ? `the keytab ${keytab}` : `the ticket cache ${ticketCache ?? "of this user"}`;
      const login = `A Kerberos login to ${this.server.text}${principal ? ` as ${principal}` : ""}`;
      const { message } = error as Error;
      // The library speaks of its ticket cache even where it is the keytab that lacks the principal.
      const remedy = keytab ? ". Does `klist -k` list the principal?" : ". Has `kinit` been run?";
      const hint = /cache found|credential not found/.test(message) ? remedy : "";
      throw new SecurityError(`${login}, with ${source}, failed: ${message}${hint}`);
    }
  }

  private async begin(): Promise<GssContext> {
    const { principal, keytab, ticketCache } = this.credentials;
    const files: Record<string, string> = ticketCache ? { ccache: ticketCache } : {};
    // The library gets tickets with the keytab, and renews them. They stay in memory, apart from the user's own.
    if (keytab) Object.assign(files, { client_keytab: keytab, ccache: `MEMORY:${keytab}:${principal}` });
    const context = new GssContext(principal, files);
    await context.prepareToInitiate(this.server);
    return context;
  }
}
