/** Where the members of an ensemble take clients. */
import type { Member } from "../contracts/membership.ts";
import { isWildcard, parseMembership } from "../contracts/membership-text.ts";

export interface Target {
  readonly id?: number;
  readonly host: string;
  /** Missing where the membership does not tell. */
  readonly port?: number;
}

/** A member whose line has no client port is taken to use `usualPort`, unless it shares its host with another. */
export function targetsOf(members: readonly Member[], usualPort: number | undefined): Target[] {
  const hostOf = ({ client, addresses }: Member): string =>
    [client, ...addresses].find((address) => address && !isWildcard(address.host))?.host ?? "127.0.0.1";
  return members.map((member) => {
    const host = hostOf(member);
    const isAlone = members.filter((other) => hostOf(other) === host).length === 1;
    return { id: member.id, host, port: member.client?.port ?? (isAlone ? usualPort : undefined) };
  });
}

/** From the text of /zookeeper/config, which has no TLS ports. Empty unless every member's port is known. */
export function targetsInConfig(config: string, usualPort: number, overTls: boolean): Target[] {
  const listed = parseMembership(config).members.map((member) => ({
    ...member,
    client: overTls ? undefined : member.client,
  }));
  const targets = targetsOf(listed, usualPort);
  return targets.every(({ port }) => port !== undefined) ? targets : [];
}
