import { describe, expect, test } from "vitest";
import {
  checkMembership,
  formatMember,
  formatMembership,
  MembershipError,
  parseMember,
  parseMembership,
} from "../../src/contracts/membership-text.ts";

describe("a server line", () => {
  test.each([
    ["a:1:2", "a:1:2:participant"],
    [" Zk-1.example.com:2888:3888:OBSERVER ", "Zk-1.example.com:2888:3888:observer"],
    ["a:1:2;3", "a:1:2:participant;0.0.0.0:3"],
    ["a:1:2;", "a:1:2:participant"],
    ["[2001:db8::1]:1:2:observer|b:3:4;[::]:5", "[2001:db8::1]:1:2|b:3:4:observer;[::]:5"],
  ])("%s is written as %s", (spec, written) => {
    expect(formatMember(parseMember(1, spec))).toBe(written);
    expect(parseMember(1, written)).toEqual(parseMember(1, spec));
  });

  test.each([
    ["", "not of the form"],
    ["a:1", "not of the form"],
    ["2001:db8::1:1:2", "brackets"],
    ["a:1:2;3;4", "not of the form"],
    ["a\nserver.2=b:1:2", "not of the form"],
    ["a:1:1", "different quorum and election ports"],
    ["a:1:65536", "outside 1 to 65535"],
    ["a:1:2:voter", "role other than"],
    ["a:1:2:observer|b:1:2:participant", "different roles"],
  ])("%j is refused", (spec, reason) => {
    expect(() => parseMember(1, spec)).toThrow(MembershipError);
    expect(() => parseMember(1, spec)).toThrow(reason);
  });
});

describe("a membership", () => {
  test("is written in one order, with every weight", () => {
    const text = formatMembership(
      parseMembership("weight.2=3\nserver.10=b:1:2\ngroup.1=10:2\nserver.2=a:1:2\nversion=1A"),
    );
    expect(text).toBe(
      "server.2=a:1:2:participant\nserver.10=b:1:2:participant\ngroup.1=2:10\nweight.2=3\nweight.10=1\nversion=1a",
    );
    expect(formatMembership(parseMembership(text))).toBe(text);
  });

  test.each([
    ["server.1=a:1:2:observer", "must be a participant"],
    ["server.x=a:1:2", "server id"],
    ["tickTime=5", "is not a server.N"],
    [
      "server.1=a:1:2 server.2=A:2:3",
      "a:2 is both the election address of server 1 and the quorum address of server 2",
    ],
    ["server.1=a:1:2 server.2=b:1:2 group.1=1", "Server 2 is in no group"],
    ["server.1=a:1:2 weight.1=2", "Server 1 is in no group"],
    ["server.1=a:1:2 group.1=1 group.2=1", "listed twice"],
    ["server.1=a:1:2 group.1=1:2", "not a participant"],
    ["server.1=a:1:2 group.1=1 weight.1=0", "Every weight is 0"],
  ])("%s is refused", (lines, reason) => {
    expect(() => checkMembership(parseMembership(lines.replaceAll(" ", "\n")))).toThrow(reason);
  });

  test("may repeat wildcard and loopback client addresses", () => {
    const text = "server.1=a:1:2;3\nserver.2=b:1:2;3\nserver.3=c:1:2;localhost:3\nserver.4=d:1:2;localhost:3";
    expect(() => checkMembership(parseMembership(text))).not.toThrow();
  });
});
