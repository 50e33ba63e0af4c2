package org.apache.solr.client.solrj.io;

import org.apache.solr.client.solrj.impl.HttpSolrClientBase;

/**
 * Solr 10 makes one of these when it starts, for streaming expressions, which the tests do not use. It runs here with the
 * streaming jar of Solr 9, whose class has no such constructor.
 */
public class SolrClientCache {
  public SolrClientCache(HttpSolrClientBase client) {}

  public void setDefaultZKHost(String hosts) {}

  public void close() {}
}
