/** Certificate revocation lists, from where the certificates say that they are. */
import type { X509Certificate } from "node:crypto";
import { fileURLToPath } from "node:url";
import { loadBytes, MAX_FILE_BYTES, SecurityError } from "./files.ts";
import { RevocationList } from "./revocation-list.ts";
import { distributionNames } from "./x509.ts";

const FETCH_TIMEOUT_MS = 10_000;

async function download(url: string): Promise<Buffer> {
  if (url.startsWith("file:")) return loadBytes(fileURLToPath(url), "file");
  const response = await fetch(url, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES >> 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Each `X509 CRL` block of PEM text. */
export function listsInPem(text: string): RevocationList[] {
  const blocks = [...text.matchAll(/-----BEGIN X509 CRL-----([^-]*)/g)];
  return blocks.map(([, base64]) => new RevocationList(Buffer.from(base64, "base64")));
}

async function fetchList(url: string): Promise<RevocationList[]> {
  try {
    const bytes = await download(url);
    if (bytes.includes("-----BEGIN X509 CRL-----")) return listsInPem(bytes.toString());
    if (bytes[0] !== 0x30) throw new Error("it is not a revocation list");
    return [new RevocationList(bytes)];
  } catch (error) {
    const { message, cause } = error as Error;
    throw new Error(`${url}: ${cause instanceof Error ? cause.message : message}`);
  }
}

/** A certificate's several addresses are mirrors: any one will do. */
export async function fetchRevocationLists(certificates: readonly X509Certificate[]): Promise<RevocationList[]> {
  const mirrors = certificates.map((certificate) =>
    distributionNames(certificate)
      .map((name) => name.uniformResourceIdentifier ?? "")
      .filter((url) => /^(https?|file):/.test(url)),
  );
  const distinct = new Map(mirrors.filter((urls) => urls.length > 0).map((urls) => [urls.join(" "), urls]));
  try {
    return (await Promise.all([...distinct.values()].map((urls) => Promise.any(urls.map(fetchList))))).flat();
  } catch (error) {
    const causes = (error as AggregateError).errors.map(({ message }) => message);
    throw new SecurityError(`Cannot get the revocation list at ${causes.join(", or at ")}.`);
  }
}
