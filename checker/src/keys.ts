/** Public keys, and which of them the reader has vouched for. */

import { p256, p384 } from "@noble/curves/nist.js";
import { base64 } from "@scure/base";
import { type Bytes, digestOf, utf8 } from "./bytes.ts";
import { NotChecked } from "./problems.ts";

const SCHEMES = [
  { algorithm: { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" }, curve: p256 },
  { algorithm: { name: "ECDSA", namedCurve: "P-384", hash: "SHA-384" }, curve: p384 },
  { algorithm: { name: "Ed25519", hash: "SHA-512" }, curve: undefined },
] as const;
type Scheme = (typeof SCHEMES)[number];

export interface PublicKey {
  fingerprint: string;
  der: Bytes;
  /** The hash that goes with this key. */
  hash: Scheme["algorithm"]["hash"];
  isEd25519: boolean;
  verifies(signature: Uint8Array, message: Uint8Array): Promise<boolean>;
}

async function importKey(format: "spki" | "raw", data: Uint8Array, scheme: Scheme) {
  const { algorithm, curve } = scheme;
  const key = await crypto.subtle.importKey(format, data.slice(), algorithm, true, ["verify"]);
  const der = new Uint8Array(await crypto.subtle.exportKey("spki", key));
  const lines = base64.encode(der).replace(/.{1,64}/g, "$&\n");
  return {
    fingerprint: digestOf(utf8(`-----BEGIN PUBLIC KEY-----\n${lines}-----END PUBLIC KEY-----\n`)),
    der,
    hash: algorithm.hash,
    isEd25519: !curve,
    async verifies(signature, message) {
      let plain = signature;
      try {
        if (curve) plain = curve.Signature.fromBytes(signature, "der").toBytes("compact");
      } catch {
        return false;
      }
      return crypto.subtle.verify(algorithm, key, plain.slice(), message.slice());
    },
  } satisfies PublicKey;
}

export async function keyFromDer(der: Uint8Array): Promise<PublicKey> {
  return Promise.any(SCHEMES.map((scheme) => importKey("spki", der, scheme))).catch(() => {
    throw new NotChecked("This browser cannot use that key. It must be P-256, P-384 or Ed25519.");
  });
}

const PEM = /-----BEGIN PUBLIC KEY-----([\sA-Za-z0-9+/=]+)-----END PUBLIC KEY-----/g;

export async function keysFromPem(text: string): Promise<PublicKey[]> {
  const blocks = [...text.matchAll(PEM)].map(([, body = ""]) => body.replace(/\s/g, ""));
  return Promise.all(blocks.map((block) => keyFromDer(base64.decode(block))));
}

/** The keys under which an ECDSA signature holds. One counts only if its fingerprint was given. */
export async function recoverKeys(signature: Uint8Array, message: Bytes): Promise<PublicKey[]> {
  const recover = async (scheme: Scheme, bit: number) => {
    if (!scheme.curve) return [];
    const hash = new Uint8Array(await crypto.subtle.digest(scheme.algorithm.hash, message));
    const parsed = scheme.curve.Signature.fromBytes(signature, "der").addRecoveryBit(bit);
    return [await importKey("raw", parsed.recoverPublicKey(hash).toBytes(false), scheme)];
  };
  const attempts = SCHEMES.flatMap((scheme) => [0, 1].map((bit) => recover(scheme, bit)));
  return (await Promise.all(attempts.map((attempt) => attempt.catch(() => [])))).flat();
}

/** Fingerprints as attest prints them: all 64 digits, however they were wrapped, or the first 16. */
function fingerprintsIn(pasted: string): string[] {
  const text = pasted.replace(PEM, " ").toLowerCase();
  const squeezed = text.replace(/key id|key|fingerprint|sha-?256|[\s:.,-]/g, "");
  const short: string[] = text.match(/\b[0-9a-f]{16}\b/g) ?? [];
  const whole: string[] = text.match(/\b[0-9a-f]{64}\b/g) ?? [];
  if (!whole.length && /^[0-9a-f]{64}$/.test(squeezed)) return [squeezed];
  return [...whole, ...short.filter((start) => !whole.some((one) => one.startsWith(start)))];
}

/** What the reader gave in one of the two places for keys. */
export interface KeyInput {
  files: File[];
  pasted: string;
}

export interface GivenKey {
  /** How the page speaks of it. */
  name: string;
  fingerprint: string;
  /** Only a key that was given as the signer's may have signed the passport itself. */
  releases: boolean;
}

export class Keyring {
  readonly given: GivenKey[] = [];
  /** Keys from anywhere, by fingerprint. Being here earns a key no trust. */
  readonly known = new Map<string, PublicKey>();

  whose(fingerprint: string): GivenKey | undefined {
    return this.given.find((key) => fingerprint.startsWith(key.fingerprint));
  }

  learn(keys: PublicKey[]): void {
    for (const key of keys) this.known.set(key.fingerprint, key);
  }

  async trust({ files, pasted }: KeyInput, releases: boolean): Promise<void> {
    for (const file of files) {
      if (/^reference-key-/.test(file.name)) {
        throw new NotChecked(
          `${file.name} came out of a report, so it proves nothing about that report. Get the key or its fingerprint from the signer by another route.`,
        );
      }
      const text = await file.slice(0, 1 << 20).text();
      await this.add(text, [], file.name, `the key in ${file.name}`, releases);
    }
    if (pasted.trim()) {
      const name = releases ? "the key that you pasted" : "another person's key that you pasted";
      await this.add(pasted, fingerprintsIn(pasted), "What you pasted", name, releases);
    }
  }

  /** There is one signer. With two keys, a forger's would be enough. */
  async trustSigner(input: KeyInput): Promise<void> {
    await this.trust(input, true);
    const [key, ...more] = this.given.sort((a, b) => b.fingerprint.length - a.fingerprint.length);
    const other = more.find(({ fingerprint }) => !key?.fingerprint.startsWith(fingerprint));
    if (key && other) {
      const [one, two] = [key, other].map(({ name, fingerprint }) => `${fingerprint} (${name})`);
      throw new NotChecked(
        `Step 2 has different keys for the signer: ${one} and ${two}. One may be a forger's. Keep only the one that you got from the signer by another route.`,
      );
    }
    this.given.splice(1);
  }

  private async add(pem: string, bare: string[], source: string, name: string, releases: boolean) {
    if (pem.includes("PRIVATE KEY-----")) {
      throw new NotChecked(
        `${source} is a private key, which its owner must keep secret. Tell them, and ask for the public key.`,
      );
    }
    const keys = await keysFromPem(pem);
    if (!keys.length && !bare.length) {
      throw new NotChecked(
        `${source} is not a key. A key is a file that ends in .pub, and its fingerprint is 64 digits and letters, which you can paste.`,
      );
    }
    this.learn(keys);
    for (const fingerprint of [...keys.map((key) => key.fingerprint), ...bare]) {
      this.given.push({ name, fingerprint, releases });
    }
  }
}
