import { PASSWORD_BYTES } from "./codes.ts";

const SECRET = 0xb3415c00n;
/** The generator that the documentation of java.util.Random specifies. */
const MULTIPLIER = 0x5deece66dn;
const INCREMENT = 0xbn;

/** ZooKeeper stores no session passwords: it draws each from a generator that it seeds with the session's id. */
export function derivedPassword(sessionId: bigint): Buffer {
  const password = Buffer.alloc(PASSWORD_BYTES);
  let state = sessionId ^ SECRET ^ MULTIPLIER;
  for (let at = 0; at < PASSWORD_BYTES; at += 4) {
    state = BigInt.asUintN(48, state * MULTIPLIER + INCREMENT);
    password.writeUInt32LE(Number(state >> 16n), at);
  }
  return password;
}
