/** A test keeps this equal to the version in package.json. */
export const VERSION = "0.1.0";

/** Clients and scripts choose features by the ZooKeeper release that it starts with. */
export const FULL_VERSION = `3.9.5-zabra-${VERSION}`;
