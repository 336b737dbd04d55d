/** A PDF report: what its seal says of the pages, and the passport that it carries. */

import { type Bytes, contains, type Files, MiB, read, utf8 } from "./bytes.ts";
import { type Keyring, keysFromPem } from "./keys.ts";
import type { Tools } from "./passport.ts";
import { type Attachment, Pdf } from "./pdf.ts";
import { NotAuthentic, NotChecked, within } from "./problems.ts";
import { failed, type Row } from "./result.ts";
import { readSeal, type Seal, sealedRevision } from "./seal.ts";
import { unzipPassport } from "./zip.ts";

const PLACE = /^An original\. Its place in the passport: (.*)$/s;
const ORIGINAL = /^(endorsements\/[0-9a-f]{64}\/)?evidence\/([0-9a-f]{64})$/;
const TOPIC = "pages";

function ofPages(seal: Seal | undefined, whole: Bytes, keys: Keyring): Row {
  if (!seal) {
    const text =
      "This PDF is not sealed, so anyone could have edited what its pages say. Ask for a sealed one.";
    return { topic: TOPIC, state: "unvouched", text };
  }
  const key = keys.whose(seal.key.fingerprint);
  const added = whole.subarray(seal.sealed.length);
  if (added.length) {
    const save = key && new Blob([seal.sealed]);
    // Only a further signature, or the data to validate one, may follow a seal.
    return ["/ByteRange", "/DSS"].some((mark) => contains(added, utf8(mark)))
      ? {
          topic: TOPIC,
          state: "unchecked",
          text: "Something was added to the PDF after it was sealed. It may be a reviewer's signature, but this page cannot tell whether it also changes what you see.",
          save,
        }
      : { topic: TOPIC, state: "bad", text: "The PDF was changed after it was sealed.", save };
  }
  if (key) {
    const text = `The seal is intact. No page or attachment has changed since ${key.name} sealed them.`;
    const caution = `The PDF's pages are not sealed by the signer. They are the word of whoever holds ${key.name} (${seal.key.fingerprint.slice(0, 16)}).`;
    return { topic: TOPIC, state: "good", text, caution: key.releases ? undefined : caution };
  }
  return {
    topic: TOPIC,
    state: "unvouched",
    text: "The PDF is sealed, but not by a key that you gave. Anyone can edit the pages and seal them again. If you know the sealer, add their key under “Other people's keys”.",
    fingerprint: seal.key.fingerprint,
  };
}

async function passportIn(attachments: Attachment[], { hasher }: Tools): Promise<Files> {
  const names = attachments.flatMap((attachment) => attachment.names);
  const twice = names.find((name, at) => names.indexOf(name) !== at);
  if (twice !== undefined) {
    throw new NotChecked(`The PDF has two attachments named ${twice}. Ask for the original.`);
  }
  const archive = attachments.find(({ names }) => names.join() === "passport.zip");
  if (!archive) {
    throw new NotChecked(
      "This PDF carries no passport. Printing or re-saving a report drops it, so ask for the original.",
    );
  }
  const files = await unzipPassport(await archive.content(), "The passport in the PDF");
  const placed = new Set<string>();
  let size = 0;
  for (const { names, description, content } of attachments) {
    const [, path] = PLACE.exec(description) ?? [];
    if (path === undefined) continue;
    const original = await content();
    size += original.size;
    within(512 * MiB, size, "The size of the PDF's attachments");
    if (placed.has(path) || ORIGINAL.exec(path)?.[2] !== (await hasher.digest(original))) {
      throw new NotAuthentic(
        `The PDF's attachment ${names[0]} is not the original that was signed.`,
      );
    }
    placed.add(path);
    if (!files.has(path)) files.set(path, original);
  }
  return files;
}

/** Adds the row on the pages to `rows`, so that it stands even if the passport cannot be read. */
export async function openReport(file: File, tools: Tools, rows: Row[]): Promise<Files> {
  const data = await read(file, 512 * MiB, file.name);
  try {
    let pdf = (await sealedRevision(data)) ?? (await Pdf.open(data));
    const seal = await readSeal(pdf).then(
      (found) => {
        rows.push(ofPages(found, data, tools.keys));
        return found;
      },
      (error) => void rows.push(failed(TOPIC, error)),
    );
    if (seal) tools.keys.learn([seal.key]);
    if (seal && seal.sealed.length < data.length) pdf = await Pdf.open(seal.sealed);
    const attachments = await pdf.attachments();
    for (const { names, content } of attachments) {
      // These serve only as the key behind a fingerprint that the reader gave.
      if (!names[0]?.startsWith("reference-key-")) continue;
      const pem = content().then((key) => key.slice(0, MiB).text());
      tools.keys.learn(await pem.then(keysFromPem).catch(() => []));
    }
    return await passportIn(attachments, tools);
  } catch (error) {
    if (error instanceof NotAuthentic || error instanceof NotChecked) throw error;
    throw new NotChecked(
      `${file.name} is damaged, or is not as attest wrote it (${(error as Error).message}). Ask for the original.`,
    );
  }
}
