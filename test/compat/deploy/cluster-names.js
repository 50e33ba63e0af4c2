// Preloaded into the programs that stand in for pods: every name in the cluster is this machine, and there is no other.
import dns from "node:dns";
import { isIP } from "node:net";

dns.promises.lookup = async (host, options) => {
  if (!isIP(host) && !host.endsWith(".svc")) throw Object.assign(new Error(`ENOTFOUND ${host}`), { code: "ENOTFOUND" });
  const found = { address: isIP(host) ? host : "127.0.0.1", family: 4 };
  return options?.all ? [found] : found;
};
dns.lookup = (host, options, done = options) =>
  dns.promises.lookup(host, options).then((found) => done(null, found.address ?? found, found.family), done);
