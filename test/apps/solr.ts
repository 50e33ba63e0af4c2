import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { connect } from "../../src/client/index.ts";
import { freePort, HOST } from "../support/ports.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { Jvm, PATIENCE } from "./jvm.ts";
import type { SolrRelease } from "./solr-jars.ts";

const CONFIG_SET = {
  "solrconfig.xml": `<config>
    <luceneMatchVersion>LATEST</luceneMatchVersion>
    <schemaFactory class="ClassicIndexSchemaFactory"/>
    <updateHandler class="solr.DirectUpdateHandler2"><updateLog/></updateHandler>
    <requestHandler name="/select" class="solr.SearchHandler"/>
  </config>`,
  "schema.xml": `<schema name="numbers" version="1.7">
    <fieldType name="string" class="solr.StrField"/>
    <fieldType name="long" class="solr.LongPointField"/>
    <field name="id" type="string"/>
    <field name="_version_" type="long"/>
    <uniqueKey>id</uniqueKey>
  </schema>`,
};

/** Uploads the config set `numbers`, and gives a client with which to look at Solr's nodes. */
export async function prepareForSolr(hosts: string) {
  const zk = await connect(hosts, { consistency: "linearizable" });
  onTestFinished(() => zk.close());
  for (const [name, text] of Object.entries(CONFIG_SET)) {
    await zk.create(`/configs/numbers/${name}`, text, { parents: true });
  }
  return zk;
}

export async function startSolr(name: string, { classPath, java, settings = "" }: SolrRelease, zkHost: string) {
  const port = await freePort();
  const home = tempFolder({
    "solr.xml": `<solr><solrcloud>
      <str name="host">${HOST}</str>
      <int name="hostPort">${port}</int>
      ${settings}
      <str name="zkHost">${zkHost}</str>
      <int name="zkClientTimeout">20000</int>
    </solrcloud></solr>`,
  });
  const jvm = new Jvm(name, {
    classPath,
    java,
    main: ["SolrNode.java", home, port],
    flags: ["-Xmx512m"],
    properties: { zkHost, "solr.install.dir": home },
  });

  /** Repeats a request until it succeeds, since Solr refuses some while it has no connection to the ensemble. */
  const request = async (path: string, body?: unknown, timeout = PATIENCE) => {
    const post = body && {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    };
    const deadline = performance.now() + timeout;
    let cause: unknown;
    for (; performance.now() < deadline; await sleep(100)) {
      // After a reconnect, on ZooKeeper too, two nodes of Solr 10.0 may pass an update to and fro and never answer it.
      const signal = AbortSignal.timeout(body ? 15_000 : timeout);
      try {
        const reply = await fetch(`http://${HOST}:${port}/solr/${path}`, { ...post, signal });
        if (reply.ok) return await reply.json();
        cause = await reply.text();
      } catch (error) {
        cause = error;
      }
    }
    throw new Error(`${name} does not answer ${path}`, { cause });
  };
  return Object.assign(jvm, { address: `${HOST}:${port}`, request });
}
