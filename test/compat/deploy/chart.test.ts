import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { VERSION } from "../../../src/protocol/version.ts";
import { certify } from "../../support/certificates.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { ZABRA_MAIN } from "../../support/server-process.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";
import { ControlPlane } from "./control-plane.ts";

const DEPLOY = fileURLToPath(new URL("../../../deploy", import.meta.url));
const CHART = join(DEPLOY, "helm/zabra");
const EVERYTHING = {
  settings: { "jute.maxbuffer": 4194304, quorumListenOnAllIPs: false, secureClientPortAddress: HOST },
  superUser: { secretName: "super" },
  tls: { enabled: true, issuerRef: { name: "authority" } },
  networkPolicy: { scrapers: [] },
  metrics: { podMonitor: { enabled: true } },
  backup: { enabled: true, keep: 1 },
};

const folder = mkdtempSync(join(tmpdir(), "zabra-kubernetes-"));
const plane = new ControlPlane(folder);
const kubectl = (line: string, input?: object) =>
  plane.run("kubectl", ["-n", "apps", ...line.split(" ")], JSON.stringify(input));
const get = async (what: string) => JSON.parse(await kubectl(`get -o json ${what}`));
const install = (name: string, values: object) =>
  plane.run("helm", ["upgrade", "--install", "-n", "apps", name, CHART, "-f", "-"], JSON.stringify(values));
const podsOf = async (name: string) => (await get(`pods -l app.kubernetes.io/instance=${name}`)).items;

/** Only the kind is made known. Its fields belong to another project, and go unchecked. */
function customKind(kind: string, group: string) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const spec = {
    group,
    scope: "Namespaced",
    names: { kind, plural },
    versions: [{ name: "v1", served: true, storage: true, schema }],
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec,
  };
}

beforeAll(async () => {
  await plane.start();
  const labels = {
    "pod-security.kubernetes.io/enforce": "restricted",
    "pod-security.kubernetes.io/warn": "restricted",
  };
  const items = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "apps", labels } },
    customKind("Certificate", "cert-manager.io"),
    customKind("PodMonitor", "monitoring.coreos.com"),
  ];
  await kubectl("create -f -", { apiVersion: "v1", kind: "List", items });
  await kubectl("wait --for condition=established crd --all");
  await install("full", EVERYTHING);
});

afterAll(async () => {
  await plane.close();
  rmSync(folder, { recursive: true, force: true });
});

test("the chart passes helm's lint, and the bare manifest is still accepted", async () => {
  await plane.run("helm", ["lint", "--strict", "--kube-version", "1.34.0", CHART]);
  await kubectl(`apply --dry-run=server --validate=strict -f ${DEPLOY}/kubernetes.yaml`);
});

test("an upgrade restarts no pod, only one can be evicted, and the members change by one at a time", async () => {
  await install("zk", {});
  await until(async () => (await get("statefulset zk")).status.updatedReplicas === 3);
  const before = await podsOf("zk");
  expect(before[0].spec.containers[0].image).toBe(`zabra:${VERSION}`);
  await expect(install("zk", { replicas: 5 })).rejects.toThrow("one at a time");
  await install("zk", { replicas: 4 });
  await until(async () => (await get("statefulset zk")).status.replicas === 4);
  await expect(install("zk", { replicas: 5 })).rejects.toThrow("Some pods still run an earlier configuration");

  const ready = JSON.stringify({ status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] } });
  await kubectl(`patch pod zk-0 zk-1 zk-2 zk-3 --subresource status --type merge -p ${ready}`);
  await until(async () => (await get("pdb zk")).status.disruptionsAllowed === 1);
  const uids = (pods) => pods.slice(0, 3).map(({ metadata }) => metadata.uid);
  expect(uids(await podsOf("zk"))).toEqual(uids(before));
  const evict = (name: string) =>
    kubectl(`create --raw /api/v1/namespaces/apps/pods/${name}/eviction -f -`, {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name },
    });
  await evict("zk-2");
  await expect(evict("zk-1")).rejects.toThrow("disruption budget");

  await kubectl("delete pod zk-0 zk-1");
  await until(async () => (await get("statefulset zk")).status.updatedReplicas === 4);
  await install("zk", { replicas: 5 });
});

test.each([
  [{ backup: { enabled: true } }, "need superUser.secretName"],
  [{ settings: { dataDir: "/elsewhere" } }, "the chart decides the folders"],
  [{ tls: { enable: true } }, "enable"],
])("the chart refuses %j", async (values, reason) => {
  await expect(install("wrong", values)).rejects.toThrow(reason);
});

test("only servers reach the peer ports, an empty list admits nobody, and a backup is no server", async () => {
  const [policy, { spec: budget }, job] = (await get("networkpolicy/full pdb/full cronjob/full-backup")).items;
  const { labels } = job.spec.jobTemplate.spec.template.metadata;
  expect(labels).not.toMatchObject(budget.selector.matchLabels);
  expect(policy.spec.ingress.map(({ ports, from }) => [ports?.map(({ port }) => port), from])).toEqual([
    [undefined, [{ podSelector: budget.selector }]],
    [[8080], [{ podSelector: { matchLabels: labels } }]],
    [[2181, 2281], [{ podSelector: {} }]],
  ]);
});

test("the pods' own commands and zoo.cfg make an ensemble over TLS, which is scraped and backed up", async () => {
  const objects = await get("configmap/full statefulset/full cronjob/full-backup certificate/full");
  const [{ data }, servers, job, certificate] = objects.items;
  expect(data["zoo.cfg"]).toContain("jute.maxbuffer=4194304\n");
  const authority = certify("authority", { isAuthority: true });
  const own = certify(certificate.spec.commonName, { issuer: authority, hosts: certificate.spec.dnsNames });
  const root = tempFolder({
    "tls/tls-combined.pem": own.pem,
    "tls/ca.crt": authority.cert,
    "client-ca/ca.crt": authority.cert,
    "backups/other": "",
  });
  const ports: Record<string, number>[] = [{}, {}, {}];
  for (const pod of ports) for (const port of [2281, 2888, 3888, 7000, 8080]) pod[port] = await freePort();
  // On one machine, each pod needs ports and folders of its own.
  const localised = (text: string) =>
    text
      .replace(/full-(\d)[\w.-]+(:\d+)+/g, (address, pod) =>
        address.replace(/:(\d+)/g, (_, port) => `:${ports[pod][port]}`),
      )
      .replace(/(?<=^|=)\/(tls|client-ca|backups)\b/gm, `${root}$&`);
  const env = { NODE_OPTIONS: `--import=${new URL("cluster-names.js", import.meta.url)}`, SUPER_PASSWORD: "secret" };

  const pods = ports.map((port, index) => {
    const config = localised(data["zoo.cfg"])
      .replace("=/data", "=$DIR")
      .replace(/=(2281|7000)$/gm, (_, usual) => `=${port[usual]}`);
    const home = tempFolder({
      "zoo.cfg": `${config}\nadmin.serverPort=${port[8080]}\nadmin.serverAddress=${HOST}\nmetricsProvider.httpHost=${HOST}`,
      entrypoint: `echo "$ZOO_MY_ID" >$DIR/myid; exec node ${ZABRA_MAIN} server "$@" $DIR/zoo.cfg`,
    });
    const command = servers.spec.template.spec.containers[0].command.map((word) =>
      word.replaceAll("$$", "$").replace("/entrypoint.sh", `sh ${home}/entrypoint`),
    );
    const pod = new Program(command, { ...env, HOSTNAME: `full-${index}` });
    onTestFinished(() => pod[Symbol.asyncDispose]());
    return pod;
  });
  for (const pod of pods) await pod.waitFor(/"event":"serving"/);
  expect(pods[0].output).not.toMatch(/zoo\.cfg:\d/);
  expect((await fetch(`http://${HOST}:${ports[0][7000]}/readyz`)).status).toBe(200);
  expect(await (await fetch(`http://${HOST}:${ports[0][7000]}/metrics`)).text()).toContain("zabra_serving 1");

  async function zabra(args: string[]): Promise<void> {
    const program = new Program([process.execPath, ZABRA_MAIN, ...args], { ...env, ZABRA_ADMIN_PASSWORD: "secret" });
    expect(await program.finish(), program.output).toBe(0);
  }
  const login = `--server=full.apps.svc:${ports[1][2281]} --trust-store=/tls/ca.crt --key-store=/tls/tls-combined.pem`;
  await zabra(["create", "/private", "value", "auth::cdrwa", ...localised(login).split(" ")]);
  const backup = job.spec.jobTemplate.spec.template.spec.containers[0].command.slice(1).map(localised);
  await zabra(backup);
  await pods[0][Symbol.asyncDispose]();
  // As the job does, it tries again while the others elect a leader.
  await until(() =>
    zabra(backup).then(
      () => true,
      () => false,
    ),
  );
  const files = readdirSync(join(root, "backups")).map((name) => name.replace(/\d+T\d+Z/, "TIME"));
  expect(files.sort()).toEqual(["other", "zabra-TIME.backup", "zabra-backup.prom"]);
});
