/** What the bodies of relayed messages must look like. A malformed one costs its sender the link, and stops no server. */
import { MAX_TOP_SECONDS, MEASURES } from "../../../protocol/control.ts";
import type { Shapes } from "./inquiries.ts";
import type { Services } from "./services.ts";

type Shape = (value: unknown) => boolean;

const text: Shape = (value) => typeof value === "string";
const flag: Shape = (value) => typeof value === "boolean";
const number: Shape = (value) => typeof value === "number";
const id: Shape = (value) => typeof value === "string" && /^0x[\da-f]{1,16}$/.test(value);
const between =
  (least: number, most: number): Shape =>
  (value) =>
    number(value) && Number(value) >= least && Number(value) <= most;
const oneOf =
  (...choices: readonly unknown[]): Shape =>
  (value) =>
    choices.includes(value);
const either =
  (...shapes: Shape[]): Shape =>
  (value) =>
    shapes.some((shape) => shape(value));
const optional = (shape: Shape): Shape => either(oneOf(undefined), shape);
const list =
  (shape: Shape): Shape =>
  (value) =>
    Array.isArray(value) && value.every(shape);
const record =
  (fields: Record<string, Shape>): Shape =>
  (value) =>
    typeof value === "object" &&
    value !== null &&
    Object.entries(fields).every(([name, shape]) => shape((value as Record<string, unknown>)[name]));

const COUNTS = { reads: number, writes: number, bytes: number, events: number, errors: number };
const WHEREABOUTS = { address: text, port: number, server: number, logins: list(text), connectedAt: number };
const ORDER = either(
  record({ act: oneOf("kill"), sessions: list(id), now: flag }),
  record({ act: oneOf("limit"), target: text, rate: between(0, Infinity), seconds: optional(number) }),
  record({ act: oneOf("lift"), target: text }),
  record({ act: oneOf("set"), name: text, value: optional(either(text, number, flag)) }),
);

export const SHAPES: Shapes<Services> = {
  count: {
    question: record({ seconds: between(1, MAX_TOP_SECONDS), sort: oneOf(...MEASURES), rows: number }),
    answer: either(
      oneOf(null),
      record({
        total: record(COUNTS),
        sessions: list(record({ ...COUNTS, session: id })),
        addresses: list(record({ ...COUNTS, address: text })),
        paths: list(record({ ...COUNTS, path: text })),
      }),
    ),
  },
  find: { question: list(id), answer: list(either(oneOf(null), record(WHEREABOUTS))) },
  settings: { question: oneOf(null), answer: record({}) },
  learn: { question: list(record({ 0: id, 1: record(WHEREABOUTS) })), answer: oneOf() },
  order: { question: record({ order: ORDER, operator: text }), answer: record({ code: optional(number) }) },
};
