/** Opens a passport: its signature, every part that a statement names, and nothing besides. */

import { BUNDLE, openBundle, type Signer } from "./bundle.ts";
import { below, type Files, MiB, read } from "./bytes.ts";
import type { Hasher, SavedStates } from "./hashing.ts";
import type { Keyring } from "./keys.ts";
import { isDesktopLitter } from "./litter.ts";
import { NotAuthentic, NotChecked, within } from "./problems.ts";
import {
  type EndorsementPredicate,
  type EvidenceEntry,
  isWellFormed,
  type PassportPredicate,
  readEndorsementStatement,
  readFileTable,
  readHashStates,
  readPassportStatement,
  readRun,
  wrote,
} from "./statements.ts";
import { parseSums } from "./sums.ts";

export interface Tools {
  keys: Keyring;
  hasher: Hasher;
}

export interface Evidence {
  entry: EvidenceEntry;
  /** The very bytes that were checked, if they came with the passport. */
  original?: Blob;
}

export interface Endorsement {
  digest: string;
  /** The digest of the passport that it was made for. */
  about: string;
  act: string;
  signer: Signer;
  predicate: EndorsementPredicate;
  evidence: Evidence[];
}

export interface SignedFile {
  digest: string;
  size: number;
  saved?: SavedStates;
}

export interface Passport {
  digest: string;
  model: string;
  signer: Signer;
  predicate: PassportPredicate;
  files: Map<string, SignedFile>;
  evidence: Evidence[];
  endorsements: Endorsement[];
  /** Every attachment, by its digest, also one that no statement names. */
  attachments: Files;
  unnamed: string[];
}

const DIGEST = "[0-9a-f]{64}";
const PARTS = "(records|evidence|attachments)";
const LEFTOVER = new RegExp(`^${PARTS}/(${DIGEST})$`);
/** Where a desktop may leave a file of its own in a passport. */
const LITTER = new RegExp(
  `^(__MACOSX/(passport/)?)?((${PARTS}|endorsements|${DIGEST})/)*` +
    `(\\.DS_Store|Thumbs\\.db|\\._(${PARTS}|${DIGEST}|endorsements|SHA256SUMS|\\.DS_Store|passport(\\.sigstore\\.json)?))$`,
);
/** In a passport's own folders this name is enough, since nothing ever reads the file. */
const FINDER = new RegExp(`^((${PARTS}|endorsements)/)?\\.DS_Store$`);
const COMMON_FIELDS = ["signed_at", "tool", "nonce", "after", "supersedes"];

/** The files beside one statement. Each is held to its digest as it is taken. */
class Parts {
  private readonly taken = new Set([BUNDLE]);

  constructor(
    private readonly files: Files,
    private readonly hasher: Hasher,
    private readonly owner: string,
  ) {}

  async take(path: string, digest: string, what: string): Promise<Blob> {
    const file = this.files.get(path);
    if (!file) throw new NotAuthentic(`${this.owner} has lost ${what} (${path}).`);
    if ((await this.hasher.digest(file)) !== digest) {
      throw new NotAuthentic(`${this.owner} was changed after signing, in ${what} (${path}).`);
    }
    this.taken.add(path);
    return file;
  }

  attachment(digest: string): Promise<Blob> {
    return this.take(`attachments/${digest}`, digest, "an attachment");
  }

  async parsed<T>(digest: string, parse: (data: Uint8Array, name: string) => T): Promise<T> {
    const data = await read(await this.attachment(digest), 192 * MiB, "an attachment");
    return parse(data, "An attachment of the passport");
  }

  async evidence(entries: EvidenceEntry[], mayWithhold: boolean): Promise<Evidence[]> {
    within(2000, entries.length, "The number of pieces of evidence");
    const found: Evidence[] = [];
    for (const entry of entries) {
      if (entry.paired?.some(({ items, broken, fixed }) => broken + fixed > items)) {
        throw new NotAuthentic(`${this.owner} is malformed in what it says of ${entry.file}.`);
      }
      await this.take(`records/${entry.record}`, entry.record, `the record of ${entry.file}`);
      if (entry.run && !wrote(await this.parsed(entry.run, readRun), entry)) {
        throw new NotAuthentic(`${this.owner} ties ${entry.file} to a run that did not write it.`);
      }
      const path = `evidence/${entry.original}`;
      if (this.files.has(path)) {
        const original = await this.take(path, entry.original, `the original of ${entry.file}`);
        found.push({ entry, original });
      } else if (mayWithhold || entry.private) {
        found.push({ entry });
      } else {
        throw new NotChecked(
          `${this.owner} lacks the original of ${entry.file}. Ask for a whole copy, or have it checked with attest.`,
        );
      }
    }
    return found;
  }

  async untaken(): Promise<[string, Blob][]> {
    const rest: [string, Blob][] = [];
    for (const [path, file] of this.files) {
      if (this.taken.has(path) || FINDER.test(path)) continue;
      if (!(LITTER.test(path) && (await isDesktopLitter(path, file)))) rest.push([path, file]);
    }
    return rest;
  }

  unsigned(path: string): Error {
    const text = `${this.owner} holds a file that nobody signed (${path}).`;
    return path.endsWith("/.DS_Store")
      ? new NotChecked(`${text} macOS leaves files of that name. Check a copy without it.`)
      : new NotAuthentic(text);
  }
}

export async function openEndorsement(
  files: Files,
  folder: string,
  { keys, hasher }: Tools,
  mayWithhold: boolean,
): Promise<Endorsement> {
  const name = `The later statement ${folder.slice(0, 12)}`;
  const { payload, digest, signer } = await openBundle(files.get(BUNDLE), keys, name);
  if (digest !== folder) throw new NotAuthentic(`${name} was changed or renamed after signing.`);
  const { subject, predicate } = readEndorsementStatement(payload, name);
  const [act, ...more] = Object.entries(predicate)
    .filter(([field]) => !COMMON_FIELDS.includes(field))
    .filter(([, value]) => (Array.isArray(value) ? value.length : value))
    .map(([field]) => field);
  if (!act || more.length || !isWellFormed(predicate) || subject[0].name !== "passport") {
    throw new NotAuthentic(`${name} is malformed.`);
  }
  const parts = new Parts(files, hasher, name);
  const evidence = await parts.evidence(predicate.evidence ?? [], mayWithhold);
  for (const [path] of await parts.untaken()) throw parts.unsigned(path);
  return { digest, about: subject[0].digest.sha256, act, signer, predicate, evidence };
}

/** The files of each endorsement, by its folder, and the files that are in none. */
export function byEndorsement(files: Files): [Map<string, Files>, Files] {
  const [folders, rest]: [Map<string, Files>, Files] = [new Map(), new Map()];
  for (const [path, file] of files) {
    const [, folder, inner] = /^endorsements\/([0-9a-f]{64})\/(.+)$/s.exec(path) ?? [];
    if (folder && inner) folders.set(folder, (folders.get(folder) ?? new Map()).set(inner, file));
    else rest.set(path, file);
  }
  within(1000, folders.size, "The number of later statements");
  return [folders, rest];
}

function checkChain(passport: string, predicate: PassportPredicate, endorsements: Endorsement[]) {
  const carried = (predicate.carried ?? []).map(({ digest }) => digest);
  const named = [...carried];
  for (const { digest, about, predicate } of endorsements) {
    if (about === passport) named.push(...(predicate.after ?? []));
    else if (!carried.includes(digest)) {
      throw new NotAuthentic(
        `The later statement ${digest.slice(0, 12)} is about another passport.`,
      );
    }
  }
  const lost = named.find((digest) => !endorsements.some((one) => one.digest === digest));
  if (lost) {
    throw new NotAuthentic(
      `The later statement ${lost.slice(0, 12)} was taken out of the passport. It could be a refusal or a withdrawal.`,
    );
  }
}

async function signedFiles(parts: Parts, model: string, { attachments, shape }: PassportPredicate) {
  const listing = await parts.take("SHA256SUMS", model, "the list of the model's files");
  const sums = [...parseSums(await read(listing, 192 * MiB, "the list of the model's files"))];
  const { sizes, types } = await parts.parsed(attachments.files, readFileTable);
  const saved = attachments.hash_states
    ? await parts.parsed(attachments.hash_states, readHashStates)
    : undefined;
  const oneName = sums.length === 1 && !sums[0]?.[0].includes("/");
  if (
    sizes.length !== sums.length ||
    types.length !== sums.length ||
    (shape === "file" && !oneName)
  ) {
    throw new NotAuthentic("The passport's list of the model's files contradicts its statement.");
  }
  return new Map<string, SignedFile>(
    sums.map(([path, digest], index) => {
      const states = saved?.states[digest];
      const size = sizes[index] ?? 0;
      return [
        path,
        { digest, size, saved: states && { segmentBytes: saved.segment_bytes, states } },
      ];
    }),
  );
}

const earlierReleases = ({ baseline, earlier = [] }: PassportPredicate) =>
  baseline && baseline !== "none" ? [baseline, ...earlier] : earlier;

/** Whom to accept as the signer is for the caller to say. */
export async function openPassport(
  files: Files,
  tools: Tools,
  mayWithhold: boolean,
  name = "The passport",
): Promise<Passport> {
  within(20_000, files.size, "The number of files in the passport");
  const { payload, digest, signer } = await openBundle(files.get(BUNDLE), tools.keys, name);
  const { subject, predicate } = readPassportStatement(payload, name);
  if (subject[0].name !== "SHA256SUMS") throw new NotAuthentic(`${name} is not about a model.`);
  const model = subject[0].digest.sha256;

  const [folders, own] = byEndorsement(files);
  const parts = new Parts(own, tools.hasher, name);
  const signed = await signedFiles(parts, model, predicate);
  const evidence = await parts.evidence(predicate.evidence ?? [], mayWithhold);
  const { components = [], release } = predicate;
  for (const attachment of [
    ...earlierReleases(predicate).filter((one) => !mayWithhold || own.has(`attachments/${one}`)),
    release.upstream?.signature?.attachment,
    ...components.map((component) => component.attachment),
  ]) {
    if (attachment) await parts.attachment(attachment);
  }

  const endorsements: Endorsement[] = [];
  for (const [folder, inner] of folders) {
    endorsements.push(await openEndorsement(inner, folder, tools, mayWithhold));
  }
  checkChain(digest, predicate, endorsements);

  const unnamed: string[] = [];
  for (const [path, file] of await parts.untaken()) {
    const [, kind, claimed] = LEFTOVER.exec(path) ?? [];
    if (!claimed || claimed !== (await tools.hasher.digest(file))) throw parts.unsigned(path);
    if (kind === "attachments") unnamed.push(claimed);
  }
  const attachments = below(own, "attachments");
  return {
    digest,
    model,
    signer,
    predicate,
    files: signed,
    evidence,
    endorsements,
    attachments,
    unnamed,
  };
}

/** What is absent from a passport, and may be only if it was withheld on purpose. */
export function withheldFrom({ predicate, evidence, endorsements, attachments }: Passport) {
  const pieces = [evidence, ...endorsements.map((one) => one.evidence)].flat();
  return {
    originals: pieces.filter(({ entry, original }) => !original && !entry.private).length,
    releases: earlierReleases(predicate).filter((digest) => !attachments.has(digest)).length,
  };
}

/** Adds endorsements from another copy. Of two with one digest, one whose signature holds stays. */
export function addEndorsements(passport: Passport, more: Endorsement[]): void {
  for (const endorsement of more) {
    const at = passport.endorsements.findIndex(({ digest }) => digest === endorsement.digest);
    if (at < 0) passport.endorsements.push(endorsement);
    else if (passport.endorsements[at]?.signer.state !== "verified") {
      passport.endorsements[at] = endorsement;
    }
  }
}
