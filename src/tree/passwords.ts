import { timingSafeEqual } from "node:crypto";

/** Compares with a session's password, which is kept as a byte string. */
export function isPassword(given: Buffer | null, password: string | undefined): boolean {
  return (
    password !== undefined &&
    given?.length === password.length &&
    timingSafeEqual(given, Buffer.from(password, "latin1"))
  );
}
