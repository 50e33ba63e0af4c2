import { defineConfig } from "vitest/config";

/** Suites that start real peers run one file at a time, so that they do not starve each other. */
const withPeers = (name: string, testTimeout = 180_000) => ({
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    fileParallelism: false,
    testTimeout,
    hookTimeout: 120_000,
  },
});

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/apps/**", "test/compat/**", "test/faults/**", "test/package/**"],
          testTimeout: 60_000,
          hookTimeout: 60_000,
        },
      },
      withPeers("apps", 900_000),
      withPeers("compat"),
      withPeers("faults"),
      withPeers("package"),
    ],
    // Many tests mostly wait for servers, so even two cores keep three workers busy.
    maxWorkers: 3,
  },
});
