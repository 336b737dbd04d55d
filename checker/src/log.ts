/** A copy of the release log: every entry against the checkpoint, and the checkpoint against a key. */

import { concatBytes } from "@noble/hashes/utils.js";
import { equal, type Files, MiB, read } from "./bytes.ts";
import {
  cosignedAt,
  damagedLog,
  leafHash,
  parseCheckpoint,
  parseNote,
  rootOf,
  signedBy,
  treeHash,
} from "./checkpoint.ts";
import { exactly, reader, TEXT } from "./json.ts";
import { type GivenKey, type Keyring, keysFromPem, type PublicKey } from "./keys.ts";
import { NotChecked, within } from "./problems.ts";

const WIDTH = 256;
const HASH_BYTES = 32;

export type Entry = { time: string } & (
  | { type: "start"; key: string; max_age_hours: number }
  | { type: "rotation"; previous: string; key: string; note: string }
  | { type: "passport"; passport: string; model: string; weights?: string[]; object: string }
  | { type: "endorsement"; passport: string; endorsement: string; object: string }
  | { type: "heartbeat" | "run" | "receipt" }
);

const DIGEST = { type: "string", pattern: "^[0-9a-f]{64}$" };
const TIME = { type: "string", format: "date-time" };
const TEXTS = { type: "array", items: TEXT };
const MAYBE_TEXT = { type: ["string", "null"] };
const entry = (type: string, required: Record<string, object>, optional = {}) =>
  exactly({ type: { const: type }, time: TIME, ...required }, optional);
const readEntry = reader<Entry>({
  anyOf: [
    entry("start", { key: TEXT, max_age_hours: { type: "number" } }),
    entry("heartbeat", {}),
    entry("rotation", { previous: TEXT, key: TEXT, note: TEXT }),
    entry(
      "passport",
      { passport: DIGEST, model: DIGEST, object: DIGEST },
      { name: MAYBE_TEXT, version: MAYBE_TEXT, weights: TEXTS, signatures: TEXTS },
    ),
    entry(
      "endorsement",
      { passport: DIGEST, endorsement: DIGEST, object: DIGEST },
      { signatures: TEXTS },
    ),
    entry("run", { files: DIGEST, run: TEXT }, { weights: TEXTS }),
    entry("receipt", {
      passport: DIGEST,
      deployment: MAYBE_TEXT,
      stage: TEXT,
      allowed: { type: "boolean" },
      issued: TIME,
      object: DIGEST,
    }),
  ],
});

export interface Log {
  origin: string;
  entries: Entry[];
  leaves: Uint8Array[];
  /** The log's key, if the reader gave it. */
  keeper?: GivenKey;
  fingerprint: string;
  cosigners: GivenKey[];
  /** In milliseconds: the oldest of the last entry and the cosignatures, and how long that lasts. */
  freshAt: number;
  maxAge: number;
  files: Files;
}

/** A partial tile may be gone once the full one exists. */
async function tile(files: Files, level: string, index: number, width: number) {
  const digits = String(index).padStart(3 * Math.ceil(String(index).length / 3), "0");
  const path = `tile/${level}/${digits.replace(/\d{3}(?!$)/g, "x$&/")}`;
  const partial = files.get(`${path}.p/${width}`);
  const file = partial ?? files.get(path);
  if (!file) throw damagedLog(`${path} is missing`);
  return { data: await read(file, 17 * MiB, path), isExact: Boolean(partial) || width === WIDTH };
}

async function readEntries(files: Files, size: number): Promise<Uint8Array[]> {
  const entries: Uint8Array[] = [];
  for (let index = 0; entries.length < size; index++) {
    const width = Math.min(WIDTH, size - entries.length);
    const { data, isExact } = await tile(files, "entries", index, width);
    let at = 0;
    for (let count = 0; count < width; count++) {
      const end = at + 2 + (data[at] ?? 0) * 256 + (data[at + 1] ?? 0);
      entries.push(data.subarray(at + 2, end));
      at = end;
    }
    if (isExact ? at !== data.length : at > data.length)
      throw damagedLog("its entries are malformed");
  }
  return entries;
}

async function checkTiles(files: Files, leaves: Uint8Array[]): Promise<void> {
  for (let level = 0, hashes = leaves; hashes.length; level++) {
    const above: Uint8Array[] = [];
    for (let at = 0; at < hashes.length; at += WIDTH) {
      const row = hashes.slice(at, at + WIDTH);
      const { data, isExact } = await tile(files, String(level), at / WIDTH, row.length);
      if (!equal(isExact ? data : data.subarray(0, row.length * HASH_BYTES), concatBytes(...row))) {
        throw damagedLog("its entries do not match its hashes");
      }
      if (row.length === WIDTH) above.push(treeHash(row));
    }
    hashes = above;
  }
}

async function keyIn(pem: string): Promise<PublicKey> {
  const [key] = await keysFromPem(pem);
  if (!key) throw damagedLog("an entry names no key");
  return key;
}

/** Each key that the log has had, the newest first. */
async function keyHistory(origin: string, entries: Entry[], leaves: Uint8Array[]) {
  const history: PublicKey[] = [];
  for (const [index, entry] of entries.entries()) {
    if ((entry.type === "start") !== (index === 0)) throw damagedLog("it does not start once");
    if (entry.type === "start") history.unshift(await keyIn(entry.key));
    if (entry.type !== "rotation") continue;
    const [previous, key] = [await keyIn(entry.previous), await keyIn(entry.key)];
    const note = parseNote(entry.note);
    const lines = ["attest log rotation v1", origin, index, rootOf(leaves, index), key.fingerprint];
    if (
      previous.fingerprint !== history[0]?.fingerprint ||
      note.text !== `${lines.join("\n")}\n` ||
      !(await signedBy(note, origin, previous)) ||
      !(await signedBy(note, origin, key))
    ) {
      throw damagedLog("it was not properly handed to a new key");
    }
    history.unshift(key);
  }
  return history;
}

async function checkpointIn(file: Blob) {
  const data = await read(file, MiB, "the log's checkpoint");
  return parseCheckpoint(new TextDecoder("utf-8", { ignoreBOM: true }).decode(data));
}

/** Whether the log holds all that it held at an earlier checkpoint. */
export function continues(log: Log, earlier: { origin: string; size: number; root: string }) {
  const { origin, size, root } = earlier;
  return origin === log.origin && size <= log.leaves.length && rootOf(log.leaves, size) === root;
}

async function addCosigners(log: Log, keys: Keyring): Promise<void> {
  for (const [fingerprint, key] of keys.known) {
    const [given, file] = [keys.whose(fingerprint), log.files.get(`cosigned/${fingerprint}`)];
    if (!given || !file) continue;
    const seen = await checkpointIn(file);
    const time = await cosignedAt(seen, key);
    if (time === undefined || !continues(log, seen)) {
      throw damagedLog(`it is not the log that ${given.name} cosigned`);
    }
    log.cosigners.push(given);
    log.freshAt = Math.min(log.freshAt, time);
  }
}

export async function openLog(files: Files, keys: Keyring): Promise<Log> {
  const file = files.get("checkpoint");
  if (!file) throw new NotChecked("That folder is not a log. A log has a file named “checkpoint”.");
  const checkpoint = await checkpointIn(file);
  const { origin, size, root } = checkpoint;
  within(1_000_000, size, "The number of entries in the log");
  const written = await readEntries(files, size);
  const leaves = written.map(leafHash);
  if (rootOf(leaves, size) !== root) throw damagedLog("its entries do not match its checkpoint");
  await checkTiles(files, leaves);

  const entries = written.map((data) => readEntry(data, "An entry of the log"));
  const history = await keyHistory(origin, entries, leaves);
  const [first, last] = [entries[0], entries.at(-1)];
  const signers = history.slice(0, last?.type === "rotation" ? 2 : 1);
  const signed = await Promise.all(signers.map((key) => signedBy(checkpoint, origin, key)));
  if (first?.type !== "start" || !last || !signed.includes(true)) {
    throw damagedLog("its checkpoint is not signed by its own key");
  }
  const log: Log = {
    origin,
    entries,
    leaves,
    keeper: history.map((key) => keys.whose(key.fingerprint)).find(Boolean),
    fingerprint: history[0]?.fingerprint ?? "",
    cosigners: [],
    freshAt: Date.parse(last.time),
    maxAge: first.max_age_hours * 3_600_000,
    files,
  };
  await addCosigners(log, keys);
  return log;
}
