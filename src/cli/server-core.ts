/** What `zabra server` runs. The build joins it with its imports, since Node takes long to load some 200 small modules. */
export { loadConfig } from "../config/config.ts";
export { NodeServer } from "../server/server.ts";
