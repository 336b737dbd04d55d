/** The seal on a PDF: a CMS signature over every byte but its own. */

import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { ContentInfo, SignedData } from "@peculiar/asn1-cms";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import { hex } from "@scure/base";
import { type Bytes, contains, equal, find, latin1, utf8 } from "./bytes.ts";
import { keyFromDer, type PublicKey } from "./keys.ts";
import { numbers, Pdf, textIn } from "./pdf.ts";
import { NotAuthentic, NotChecked } from "./problems.ts";

const FIELD = "AttestSeal";
const OID = {
  data: "1.2.840.113549.1.7.1",
  signedData: "1.2.840.113549.1.7.2",
  messageDigest: "1.2.840.113549.1.9.4",
  signingCertificate: "1.2.840.113549.1.9.16.2.47",
};
/** For each key's hash, the names of that hash and of the signature. */
const ALGORITHMS = {
  "SHA-256": ["2.16.840.1.101.3.4.2.1", "1.2.840.10045.4.3.2"],
  "SHA-384": ["2.16.840.1.101.3.4.2.2", "1.2.840.10045.4.3.3"],
  "SHA-512": ["2.16.840.1.101.3.4.2.3", "1.3.101.112"],
};

export interface Seal {
  key: PublicKey;
  /** The file as it was sealed. It is shorter than the whole if something was appended. */
  sealed: Bytes;
}

const der = (value: unknown) => new Uint8Array(AsnConvert.serialize(value));

/** DER's SET OF, around elements that are already encoded. */
function setOf(elements: Bytes[]): Bytes {
  const body = concatBytes(...elements);
  const digits = body.length.toString(16);
  const length = hex.decode(digits.padStart(digits.length + (digits.length % 2), "0"));
  const prefix = body.length < 0x80 ? [0x31] : [0x31, 0x80 + length.length];
  return concatBytes(Uint8Array.from(prefix), length, body);
}

/** The key whose signature over `covered` this is, if it holds. */
async function sealer(contents: Uint8Array, covered: Bytes): Promise<PublicKey | undefined> {
  const cms = AsnConvert.parse(AsnConvert.parse(contents, ContentInfo).content, SignedData);
  const [signer, ...others] = cms.signerInfos;
  const attributes = [...(signer?.signedAttrs ?? [])];
  const attribute = (type: string) =>
    new Uint8Array(attributes.find(({ attrType }) => attrType === type)?.attrValues[0] ?? []);
  const certificate = cms.certificates
    ?.flatMap((choice) => choice.certificate ?? [])
    .find((one) => contains(attribute(OID.signingCertificate), sha256(der(one))));
  if (!signer || !certificate) throw new Error("it names no signer");

  const { subjectPublicKeyInfo, issuer, serialNumber } = certificate.tbsCertificate;
  const key = await keyFromDer(der(subjectPublicKeyInfo));
  const digest = await crypto.subtle.digest(key.hash, covered);
  const holds =
    equal(attribute(OID.messageDigest), der(new OctetString(digest))) &&
    (await key.verifies(new Uint8Array(signer.signature.buffer), setOf(attributes.map(der))));
  if (!holds) return undefined;

  // Nothing signs the rest, so it must be just what attest writes.
  const encoded = der(new ContentInfo({ contentType: OID.signedData, content: der(cms).buffer }));
  const named = signer.sid.issuerAndSerialNumber;
  const [hash, signature] = ALGORITHMS[key.hash];
  const hashes = [signer.digestAlgorithm, ...cms.digestAlgorithms];
  const isUsual =
    equal(encoded, contents.subarray(0, encoded.length)) &&
    !others.length &&
    cms.version === 1 &&
    signer.version === 1 &&
    named &&
    equal(der(issuer), der(named.issuer)) &&
    equal(new Uint8Array(serialNumber), new Uint8Array(named.serialNumber)) &&
    cms.encapContentInfo.eContentType === OID.data &&
    !cms.encapContentInfo.eContent &&
    hashes.length === 2 &&
    hashes.every(({ algorithm, parameters }) => algorithm === hash && !parameters) &&
    signer.signatureAlgorithm.algorithm === signature;
  if (!isUsual) throw new Error("it is not in the usual form");
  return key;
}

/**
 * The PDF as it was sealed, if bytes follow an intact seal. Another program wrote those, so they
 * may be in a form that this page cannot read.
 */
export async function sealedRevision(data: Bytes): Promise<Pdf | undefined> {
  const at = find(data, utf8("/ByteRange ["));
  const [, resume, rest] =
    /^\S+ \[0 \d+ (\d+) (\d+)/.exec(latin1(data.subarray(at, at + 64))) ?? [];
  const end = Number(resume) + Number(rest);
  if (!(end < data.length)) return undefined;
  try {
    const pdf = await Pdf.open(data.subarray(0, end));
    return (await readSeal(pdf)) && pdf;
  } catch {
    return undefined;
  }
}

/** Nothing if the PDF was never sealed. Whose key it is, is for the caller to judge. */
export async function readSeal(pdf: Pdf): Promise<Seal | undefined> {
  const { data } = pdf;
  const broken = new NotAuthentic(
    "The PDF was changed or saved again after it was sealed. Ask for the original, and do not annotate, print or re-save it.",
  );
  const fields = [];
  for (const field of await pdf.formFields()) {
    if (textIn(await pdf.get(field, "T")) === FIELD) fields.push(field);
  }
  if (!fields.length) {
    if (!contains(data, utf8(`(${FIELD})`))) return undefined;
    throw new NotChecked(
      "The PDF has traces of a seal that is no longer in place. Ask for the original.",
    );
  }
  const range = numbers(await pdf.get(fields[0], "V", "ByteRange"));
  const [start, gap = 0, resume = 0, rest = 0] = range;
  const [, digits] = /^<((?:[0-9A-Fa-f]{2})+)>$/.exec(latin1(data.subarray(gap, resume))) ?? [];
  const contents = String(await pdf.get(fields[0], "V", "Contents"));
  const end = resume + rest;
  if (fields.length > 1 || range.length !== 4 || start !== 0 || end > data.length) throw broken;
  if (!digits || contents !== `<${digits}>`) throw broken;
  const covered = concatBytes(data.subarray(0, gap), data.subarray(resume, end));
  const key = await sealer(hex.decode(digits.toLowerCase()), covered).catch(() => {
    throw new NotChecked(
      "The seal is damaged, or is not as attest writes it. Ask for the original PDF.",
    );
  });
  if (!key) throw broken;
  return { key, sealed: data.subarray(0, end) };
}
