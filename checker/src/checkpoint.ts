/** Signed notes, and the tree that a log's checkpoint stands for. */

import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { base64 } from "@scure/base";
import { equal, utf8 } from "./bytes.ts";
import type { PublicKey } from "./keys.ts";
import { NotAuthentic } from "./problems.ts";

export interface Note {
  text: string;
  signatures: { name: string; data: Uint8Array }[];
}

export const damagedLog = (what: string) => new NotAuthentic(`The log was changed: ${what}.`);

export function parseNote(note: string): Note {
  const [, text, lines] =
    /^((?:[^\n]+\n)+)\n((?:— \S+ [A-Za-z0-9+/=]+\n){1,100})$/.exec(note) ?? [];
  try {
    if (!text || !lines) throw new Error();
    const signatures = [...lines.matchAll(/— (\S+) (\S+)\n/g)].map(([, name = "", data = ""]) => ({
      name,
      data: base64.decode(data),
    }));
    return { text, signatures };
  } catch {
    throw damagedLog("a signed note in it is malformed");
  }
}

export function parseCheckpoint(written: string) {
  const note = parseNote(written);
  const [, origin, size, root] = /^(.+)\n([1-9]\d{0,14})\n(\S{44})\n$/.exec(note.text) ?? [];
  if (!origin || !root) throw damagedLog("its checkpoint is malformed");
  return { ...note, origin, size: Number(size), root };
}

/** What follows the key's id in each signature line that names this key. */
function linesBy(note: Note, name: string, key: PublicKey, type: number): Uint8Array[] {
  const named = concatBytes(utf8(`${name}\n`), Uint8Array.of(type), key.der.subarray(-32));
  const id = sha256(key.isEd25519 ? named : key.der).subarray(0, 4);
  return note.signatures
    .filter((line) => line.name === name && equal(line.data.subarray(0, 4), id))
    .map((line) => line.data.subarray(4));
}

export async function signedBy(note: Note, origin: string, key: PublicKey): Promise<boolean> {
  const lines = linesBy(note, origin, key, 0x01);
  const results = await Promise.all(lines.map((line) => key.verifies(line, utf8(note.text))));
  return results.length > 0 && results.every(Boolean);
}

/** When this key cosigned the note, in milliseconds, if it did. */
export async function cosignedAt(note: Note, key: PublicKey): Promise<number | undefined> {
  const [line] = linesBy(note, `cosigner/${key.fingerprint.slice(0, 16)}`, key, 0x04);
  if (!line) return undefined;
  const seconds = line.subarray(0, 8).reduce((sum, byte) => sum * 256 + byte, 0);
  const message = utf8(`cosignature/v1\ntime ${seconds}\n${note.text}`);
  return (await key.verifies(line.subarray(8), message)) ? seconds * 1000 : undefined;
}

export const leafHash = (entry: Uint8Array) => sha256(concatBytes(Uint8Array.of(0), entry));

export function treeHash(hashes: Uint8Array[]): Uint8Array {
  let level = hashes;
  while (level.length > 1) {
    const above: Uint8Array[] = [];
    for (let at = 0; at < level.length; at += 2) {
      const pair = level.slice(at, at + 2);
      above.push(
        pair.length === 2 ? sha256(concatBytes(Uint8Array.of(1), ...pair)) : concatBytes(...pair),
      );
    }
    level = above;
  }
  return level[0] ?? sha256(new Uint8Array());
}

export const rootOf = (leaves: Uint8Array[], size: number): string =>
  base64.encode(treeHash(leaves.slice(0, size)));
