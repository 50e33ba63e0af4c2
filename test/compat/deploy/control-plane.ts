/** Kubernetes' API server and the controllers for StatefulSets and budgets, on loopback. No pod ever runs. */
import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { certify } from "../../support/certificates.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { until } from "../../support/until.ts";

const BIN = fileURLToPath(new URL("../../../node_modules/.cache/conda/bin", import.meta.url));

export class ControlPlane {
  private readonly programs: Program[] = [];

  constructor(private readonly folder: string) {}

  async start(): Promise<void> {
    if (!existsSync(BIN)) throw new Error("Install .ci/conda-packages first, as .ci/run does.");
    const file = (name: string, content: string) => {
      writeFileSync(join(this.folder, name), content, { mode: 0o600 });
      return join(this.folder, name);
    };
    const [store, peers, port] = [
      `http://${HOST}:${await freePort()}`,
      `http://${HOST}:${await freePort()}`,
      await freePort(),
    ];
    const { key, cert } = certify("kubernetes", { hosts: [HOST], isAuthority: true });
    const [keyFile, certFile] = [file("key.pem", key), file("cert.pem", cert)];
    const config = {
      clusters: [{ name: "test", cluster: { server: `https://${HOST}:${port}`, "certificate-authority": certFile } }],
      users: [{ name: "test", user: { token: "test" } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
      "current-context": "test",
    };
    const kubeconfig = file("kubeconfig", JSON.stringify(config));
    this.launch("etcd", {
      "data-dir": join(this.folder, "etcd"),
      "listen-client-urls": store,
      "advertise-client-urls": store,
      "listen-peer-urls": peers,
      "initial-advertise-peer-urls": peers,
      "initial-cluster": `default=${peers}`,
    });
    const server = this.launch("kube-apiserver", {
      "etcd-servers": store,
      "bind-address": HOST,
      "advertise-address": HOST,
      "endpoint-reconciler-type": "none",
      "secure-port": port,
      "tls-cert-file": certFile,
      "tls-private-key-file": keyFile,
      "token-auth-file": file("tokens.csv", "test,test,test,system:masters\n"),
      "service-account-issuer": "test",
      "service-account-key-file": keyFile,
      "service-account-signing-key-file": keyFile,
      "service-cluster-ip-range": "10.0.0.0/24",
    });
    const isReady = () => this.run("kubectl", ["get", "--raw", "/readyz"]).catch(() => false);
    await until(isReady, 90_000).catch((cause) => {
      throw new Error(`The API server is not ready:\n${server.output.slice(-3000)}`, { cause });
    });
    this.launch("kube-controller-manager", {
      kubeconfig,
      controllers: "statefulset,disruption,serviceaccount",
      "leader-elect": false,
      "secure-port": 0,
    });
  }

  /** Gives the standard output of helm or kubectl. It rejects if they fail, or if the API server warns. */
  run(program: string, args: string[], input = ""): Promise<string> {
    const env = { PATH: process.env.PATH, HOME: this.folder, KUBECONFIG: join(this.folder, "kubeconfig") };
    return new Promise((resolve, reject) => {
      const child = execFile(join(BIN, program), args, { env }, (error, out, err) =>
        error || /warning/i.test(err) ? reject(new Error(err || error?.message)) : resolve(out),
      );
      child.stdin?.on("error", () => {}).end(input);
    });
  }

  async close(): Promise<void> {
    for (const program of this.programs) await program[Symbol.asyncDispose]();
  }

  private launch(name: string, flags: object): Program {
    const program = new Program([
      join(BIN, name),
      ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
    ]);
    this.programs.push(program);
    return program;
  }
}
