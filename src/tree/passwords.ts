import { timingSafeEqual } from "node:crypto";
import { isClosing } from "./closing-sessions.ts";

/** Compares with a session's password, which is kept as a byte string. */
export function isPassword(given: Buffer | null, password: string | undefined): boolean {
  return (
    password !== undefined &&
    !isClosing(password) &&
    given?.length === password.length &&
    timingSafeEqual(given, Buffer.from(password, "latin1"))
  );
}
