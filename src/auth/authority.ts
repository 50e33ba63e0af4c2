import { keyOf } from "../base/text-key.ts";
import { Permission } from "../protocol/codes.ts";
import type { Acl, Identity } from "../protocol/records.ts";
import { digestProvider } from "./digest.ts";
import { ipProvider } from "./ip.ts";
import { Login, type LoginPolicy, type SaslPolicy, SUPER_USER } from "./login.ts";
import type { AuthProvider, ClientPeer } from "./provider.ts";

export type { Login, SaslResult } from "./login.ts";
export type { AuthProvider, ClientPeer } from "./provider.ts";

export interface AuthorityOptions {
  readonly skipAcl?: boolean;
  /** `user:hash`, as in a `digest` ACL. */
  readonly superDigest?: string;
  /** Under Node's name for it. */
  readonly digestAlgorithm?: string;
  readonly digestEnabled?: boolean;
  /** They must not throw or reject: `guardProvider` sees to that for plug-ins. */
  readonly providers?: readonly AuthProvider[];
  readonly requiredSchemes?: readonly string[];
  /** Besides the super user, these may see and stop what clients do. Each is as in an ACL. */
  readonly operators?: readonly Identity[];
  readonly sasl?: SaslPolicy;
  readonly warn?: LoginPolicy["warn"];
  readonly resume?: LoginPolicy["resume"];
}

/** Each `auth` entry stands for all logins, so a short list could otherwise ask for a huge one. */
const MAX_EXPANSION_BYTES = 1 << 20;
const ENTRY_OVERHEAD_BYTES = 12;
/** One multi can name a node 50,000 times, so what a longer ACL grants is worked out once for each set of logins. */
const SHORT_ACL_ENTRIES = 16;

const isAnyone = ({ scheme, id }: Identity): boolean => scheme === "world" && id === "anyone";

function withoutDuplicates(acl: readonly Acl[]): Iterable<Acl> {
  if (acl.length === 1) return acl;
  return new Map(acl.map((entry) => [keyOf(JSON.stringify([entry.perms, entry.scheme, entry.id])), entry])).values();
}

/** Decides who a connection is, and what an ACL lets it do. It does no I/O and keeps no timers. */
export class Authority {
  private readonly skipAcl: boolean;
  private readonly providers = new Map<string, AuthProvider>();
  private readonly policy: LoginPolicy;
  private readonly operators: readonly Identity[];
  private readonly grants = new WeakMap<readonly Acl[], WeakMap<readonly Identity[], number>>();

  constructor(options: AuthorityOptions = {}) {
    const { digestEnabled = true, providers = [], requiredSchemes = [], sasl, warn = () => {} } = options;
    const digest = digestEnabled ? [digestProvider(options.superDigest, options.digestAlgorithm)] : [];
    for (const provider of [ipProvider, ...digest, ...providers]) this.providers.set(provider.scheme, provider);
    this.skipAcl = options.skipAcl ?? false;
    this.operators = options.operators ?? [];
    this.policy = { providers: this.providers, requiredSchemes, sasl, warn, resume: options.resume ?? queueMicrotask };
  }

  /** Whether the ACL grants any of the bits of `permission`. */
  permits(acl: readonly Acl[], permission: number, identities: readonly Identity[]): boolean {
    if (acl.length <= SHORT_ACL_ENTRIES) {
      for (const entry of acl) {
        if ((entry.perms & permission) !== 0 && (isAnyone(entry) || this.covers(entry, identities))) return true;
      }
    } else if ((this.granted(acl, identities) & permission) !== 0) return true;
    return this.skipAcl || acl.length === 0 || identities.some(({ scheme }) => scheme === SUPER_USER.scheme);
  }

  /** No ACL grants this, and neither does `skipACL`. */
  isOperator(identities: readonly Identity[]): boolean {
    return (
      identities.some(({ scheme }) => scheme === SUPER_USER.scheme) ||
      this.operators.some((operator) => this.covers(operator, identities))
    );
  }

  /** The list to store for one that a client sent, or undefined if it is invalid. */
  resolve(acl: readonly Acl[], identities: readonly Identity[]): readonly Acl[] | undefined {
    if (acl.length === 0) return undefined;
    if (acl.length === 1 && isAnyone(acl[0])) return acl;
    const resolved: Acl[] = [];
    let expansion = 0;
    for (const entry of withoutDuplicates(acl)) {
      if (entry.scheme !== "auth") {
        if (!this.isValid(entry)) return undefined;
        resolved.push(entry);
        continue;
      }
      const logins = identities.filter((identity) => this.isLogin(identity));
      for (const { scheme, id } of logins) {
        resolved.push({ perms: entry.perms, scheme, id });
        expansion += ENTRY_OVERHEAD_BYTES + scheme.length + Buffer.byteLength(id);
      }
      if (logins.length === 0 || expansion > MAX_EXPANSION_BYTES) return undefined;
    }
    return resolved;
  }

  /** What getACL shows: password hashes are for those with ADMIN. */
  visible(acl: readonly Acl[], identities: readonly Identity[]): readonly Acl[] {
    if (this.permits(acl, Permission.admin, identities)) return acl;
    return acl.map((entry) => (entry.scheme === "digest" ? { ...entry, id: entry.id.replace(/:.*/s, ":x") } : entry));
  }

  /** The identities by user name, with no secret in them. */
  whoAmI(identities: readonly Identity[]): Identity[] {
    return identities.map(({ scheme, id }) => ({
      scheme,
      id: this.providers.has(scheme) ? this.nameOf({ scheme, id }) : "",
    }));
  }

  /** An id without the secret, if any, that it holds. */
  nameOf({ scheme, id }: Identity): string {
    return this.providers.get(scheme)?.userName?.(id) ?? id;
  }

  login(peer: ClientPeer): Login {
    return new Login(this.policy, peer);
  }

  private granted(acl: readonly Acl[], identities: readonly Identity[]): number {
    const known = this.grants.get(acl) ?? new WeakMap<readonly Identity[], number>();
    let bits = known.get(identities);
    if (bits !== undefined) return bits;
    bits = 0;
    for (const entry of acl) {
      if ((entry.perms & ~bits) !== 0 && (isAnyone(entry) || this.covers(entry, identities))) bits |= entry.perms;
    }
    this.grants.set(acl, known.set(identities, bits));
    return bits;
  }

  private covers(entry: Identity, identities: readonly Identity[]): boolean {
    const provider = this.providers.get(entry.scheme);
    if (!provider) return false;
    for (const { scheme, id } of identities) {
      if (scheme === entry.scheme && (provider.matches?.(id, entry.id) ?? id === entry.id)) return true;
    }
    return false;
  }

  /** Whether an ACL could name it. */
  isValid(entry: Identity): boolean {
    const provider = this.providers.get(entry.scheme);
    return provider ? (provider.isValid?.(entry.id) ?? entry.id !== "") : isAnyone(entry);
  }

  private isLogin({ scheme }: Identity): boolean {
    const provider = this.providers.get(scheme);
    return provider !== undefined && !provider.anonymous;
  }
}
