/** A Sigstore bundle: its payload, and who signed that. */

import { concatBytes } from "@noble/hashes/utils.js";
import { base64 } from "@scure/base";
import { digestOf, MiB, read, utf8 } from "./bytes.ts";
import { exactly, fits, parseJson, TEXT } from "./json.ts";
import { type GivenKey, type Keyring, recoverKeys } from "./keys.ts";
import { NotAuthentic } from "./problems.ts";

export const BUNDLE = "passport.sigstore.json";
const PAYLOAD_TYPE = "application/vnd.in-toto+json";
const ED25519_SIGNATURE_BYTES = 64;

export type Signer =
  | { state: "verified"; fingerprint: string; key: GivenKey }
  /** The reader gave this fingerprint, and the key itself is nowhere to be had. */
  | { state: "key-needed"; fingerprint: string }
  | { state: "stranger"; fingerprint: string }
  | { state: "keyless" };

interface Bundle {
  verificationMaterial: {
    publicKey?: { hint: string };
    timestampVerificationData?: { rfc3161Timestamps?: { signedTimestamp: string }[] } | null;
  };
  dsseEnvelope: { payload: string; signatures: [{ sig: string }] };
}

const orNull = (schema: object) => ({ anyOf: [schema, { type: "null" }] });
const listOf = (items: object) => ({ type: "array", items });
const stamps = { rfc3161Timestamps: listOf(exactly({ signedTimestamp: TEXT })) };
const beside = {
  tlogEntries: listOf({ type: "object" }),
  timestampVerificationData: orNull(exactly({}, stamps)),
};
const isBundle = fits<Bundle>(
  exactly({
    mediaType: { const: "application/vnd.dev.sigstore.bundle.v0.3+json" },
    verificationMaterial: {
      oneOf: [
        exactly({ publicKey: exactly({ hint: TEXT }) }, beside),
        exactly({ certificate: exactly({ rawBytes: TEXT }) }, beside),
      ],
    },
    dsseEnvelope: exactly({
      payload: TEXT,
      payloadType: { const: PAYLOAD_TYPE },
      signatures: {
        ...listOf(exactly({ sig: TEXT }, { keyid: orNull(TEXT) })),
        minItems: 1,
        maxItems: 1,
      },
    }),
  }),
);

function decode(wrapped: string, name: string): Uint8Array {
  const text = wrapped.replaceAll("\n", "");
  try {
    const data = base64.decode(text);
    if (data.length && base64.encode(data) === text) return data;
  } catch {
    // It is refused below.
  }
  throw new NotAuthentic(`${name} is damaged: it holds malformed base64.`);
}

async function signerOf(
  hint: string,
  signature: Uint8Array,
  payload: Uint8Array,
  keys: Keyring,
  name: string,
): Promise<Signer> {
  const header = utf8(`DSSEv1 ${PAYLOAD_TYPE.length} ${PAYLOAD_TYPE} ${payload.length} `);
  const message = concatBytes(header, payload);
  if (keys.given.some(({ fingerprint }) => !keys.known.has(fingerprint))) {
    keys.learn((await recoverKeys(signature, message)).filter((k) => keys.whose(k.fingerprint)));
  }
  for (const [fingerprint, candidate] of keys.known) {
    const key = keys.whose(fingerprint);
    if (key && (await candidate.verifies(signature, message))) {
      if (fingerprint === hint) return { state: "verified", fingerprint, key };
      throw new NotAuthentic(`${name} was changed after signing: it names another key.`);
    }
  }
  if (!keys.whose(hint)) return { state: "stranger", fingerprint: hint };
  if (!keys.known.has(hint) && signature.length === ED25519_SIGNATURE_BYTES) {
    return { state: "key-needed", fingerprint: hint };
  }
  throw new NotAuthentic(`${name} was changed after signing: its signature does not match.`);
}

export async function openBundle(file: Blob | undefined, keys: Keyring, name: string) {
  if (!file) throw new NotAuthentic(`${name} has no signature: ${BUNDLE} is missing.`);
  const bundle = parseJson(await read(file, 8 * MiB, BUNDLE), name);
  if (!isBundle(bundle)) throw new NotAuthentic(`${name} has a malformed signature file.`);
  const { publicKey, timestampVerificationData } = bundle.verificationMaterial;
  const payload = decode(bundle.dsseEnvelope.payload, name);
  const signature = decode(bundle.dsseEnvelope.signatures[0].sig, name);
  for (const stamp of timestampVerificationData?.rfc3161Timestamps ?? []) {
    decode(stamp.signedTimestamp, name);
  }
  const signer: Signer = publicKey
    ? await signerOf(publicKey.hint, signature, payload, keys, name)
    : { state: "keyless" };
  return { payload, digest: digestOf(payload), signer };
}
