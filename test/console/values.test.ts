import { expect, test } from "vitest";
import { fromBase64, fromHex, indentJson, toBase64, toHex, toText, visible } from "../../src/console/page/values.ts";

test("every byte survives hex and base64", () => {
  const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
  expect(fromBase64(toBase64(fromHex(toHex(bytes))))).toEqual(bytes);
  expect(fromHex(" 0102\r\n\tFF ")).toEqual(Uint8Array.of(1, 2, 255));
  for (const bad of ["abc", "0x41", "zz", "1 2 3 4", "012 3"]) expect(() => fromHex(bad)).toThrow("pairs");
});

test("text keeps its byte order mark, and shows its control characters", () => {
  expect(toText(Uint8Array.of(0xef, 0xbb, 0xbf, 65))).toBe("\ufeffA");
  expect(toText(Uint8Array.of(0xff))).toBeUndefined();
  expect(visible("a\u202e\0\n\tb")).toBe("a\\u202e\\u0000\n\tb");
});

test("indenting JSON changes nothing but the space between tokens", () => {
  expect(indentJson('{"id":9007199254740993, "id":["a\\",{ ",{}]}')).toBe(
    '{\n  "id": 9007199254740993,\n  "id": [\n    "a\\",{ ",\n    {}\n  ]\n}',
  );
});
