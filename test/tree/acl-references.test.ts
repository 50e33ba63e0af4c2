import { expect, test } from "vitest";
import { Code } from "../../src/protocol/codes.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { Transactions } from "../../src/tree/transactions.ts";
import { create, multi, remove, setData } from "../support/requests.ts";
import { Bench } from "./bench.ts";

const longAcl = (user: string) => [...OPEN_ACL, { perms: 1, scheme: "digest", id: `${user.repeat(10_000)}:x` }];
const [A, B] = [longAcl("a"), longAcl("b")];

function lastLogged({ applied }: Bench) {
  const acls = [];
  for (const transaction = new Transactions(applied.at(-1)); transaction.next(); ) {
    for (let change = transaction.nextChange(); change; change = transaction.nextChange())
      acls.push(change.acl.entries);
  }
  return { acls, bytes: applied.at(-1).transactions.length };
}

function benchWithNodes(): Bench {
  const bench = new Bench().openSession(1n);
  const nodes = Object.entries({ "/a1": A, "/a2": A, "/b": B, "/open": OPEN_ACL });
  bench.run(multi(nodes.map(([path, acl]) => create(path, "", { acl, flags: 1 }))), bench.header(1n));
  return bench;
}

test("a multi logs each long ACL once, and every change reads back with its own", () => {
  const bench = benchWithNodes();
  const paths = Array(50).fill(["/a1", "/b", "/open", "/a2"]).flat();
  bench.run(multi([...paths.map((path) => setData(path, "x")), remove("/b")]));
  const { acls, bytes } = lastLogged(bench);
  expect(acls).toEqual([...Array(50).fill([A, B, OPEN_ACL, A]).flat(), B]);
  expect(bytes).toBeLessThan(31_000);
  expect(acls[3]).toBe(acls[0]);
});

test("a node that the multi creates anew has its new ACL in the changes after that", () => {
  const bench = benchWithNodes();
  const anew = [remove("/a1"), create("/a1", "", { acl: B })];
  bench.run(multi([setData("/a1", ""), ...anew, setData("/a1", ""), setData("/a2", ""), remove("/a1")]));
  expect(lastLogged(bench).acls).toEqual([A, A, B, B, A, B]);
});

test("no change refers to another transaction, or to a refused one", () => {
  const bench = benchWithNodes();
  const refused = bench.submit(multi([setData("/a1", "long enough to move the ACL"), remove("/missing")]));
  bench.submit(setData("/a1", ""));
  bench.submit(setData("/a2", ""));
  expect(bench.closeSession(1n).drain().outcomes.get(refused).code).toBe(Code.NoNode);
  const { acls, bytes } = lastLogged(bench);
  expect(acls).toEqual([A, A, A, A, B, OPEN_ACL]);
  expect(Math.floor(bytes / 10_000)).toBe(4);
});
