/** The tests, as `Class.method`, that ZooKeeper passes and Zabra fails on purpose. docs/compatibility.md has each reason. */
export const DELIBERATE: Record<string, string> = {
  "KeyAuthClientTest.testAuth": "It needs KeyAuthenticationProvider, a sample of a Java plug-in. Zabra runs none.",
};
