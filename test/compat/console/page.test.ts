// The suites are one test file, so that they share a browser.
import "./browsing.ts";
import "./editing.ts";
import "./clients.ts";
import "./deleting.ts";
import "./undoing.ts";
import "./outages.ts";
import "./other-servers.ts";
