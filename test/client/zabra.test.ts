import { afterAll, expect } from "vitest";
import { clientAndRecipes } from "./suites/index.ts";

const warnings: string[] = [];
process.on("warning", ({ name, message }) => name === "ZabraWarning" && warnings.push(message));
// The helpers and the recipes must pass only options that the client knows.
afterAll(() => expect(warnings).toEqual([]));

clientAndRecipes("zabra");
