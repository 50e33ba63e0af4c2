import type { Command } from "commander";
import { serverOf } from "./connection-flags.ts";
import { addSecurityFlags } from "./security-flags.ts";

const STATUS_EXAMPLES = `
Examples:
  zabra status zk1:2181,zk2:2181,zk3:2181
  zabra status zk1                          that server, and the others in its /zookeeper/config
  zabra status /etc/zookeeper/conf/zoo.cfg  the servers that the file lists

The exit status is 0 if every server serves, with a quorum, and 1 otherwise.`;

export function registerAdminCommands(program: Command): void {
  const status = program
    .command("status")
    .description("show each server's role, zxid, lag and clients")
    .argument("[servers]", "a connect string or a zoo.cfg (default: $ZABRA_SERVER, or 127.0.0.1:2181)")
    .option("--json", "print one JSON array")
    .option("--allow-different-voters", "exit with 0 even if the servers disagree on who votes")
    .addHelpText("after", STATUS_EXAMPLES);
  addSecurityFlags(status).action(async (servers: string | undefined) => {
    const flags = status.optsWithGlobals();
    const { printStatus } = await import("./admin/status.ts");
    await printStatus(servers ?? serverOf(flags), flags);
  });

  program
    .command("hand-over")
    .description("make the leader pass leadership to another server")
    .option("--to <id>", "the server that is to lead (default: the one that is furthest along)")
    .option("--admin <url>", "the leader's admin.commandURL", "http://127.0.0.1:8080/commands")
    .option("--user <name>", "log in with digest ($ZABRA_ADMIN_PASSWORD)")
    .option("--trust-store <file>", "https: whom to trust; PEM, PKCS12 or JKS ($ZABRA_TRUST_STORE_PASSWORD)")
    .option("--key-store <file>", "https: log in with this certificate ($ZABRA_KEY_STORE_PASSWORD)")
    .action(async (flags) => (await import("./admin/hand-over.ts")).handOver(flags));
}
