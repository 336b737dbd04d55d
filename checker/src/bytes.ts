/** Bytes, text and sets of files. */

import { sha256 } from "@noble/hashes/sha2.js";
import { hex } from "@scure/base";
import { within } from "./problems.ts";

export type Bytes = Uint8Array<ArrayBuffer>;

/** A folder or an archive, by each file's `/`-separated path. */
export type Files = Map<string, Blob>;

export const MiB = 1024 * 1024;

export const utf8 = (text: string): Bytes => new TextEncoder().encode(text);

export const digestOf = (data: Uint8Array): string => hex.encode(sha256(data));

/** Throws if the bytes are not UTF-8. */
export const textOf = (data: Uint8Array): string =>
  new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data);

export const latin1 = (data: Uint8Array): string => new TextDecoder("latin1").decode(data);

export function equal(left: Uint8Array, right: Uint8Array): boolean {
  return left.length === right.length && left.every((byte, at) => byte === right[at]);
}

/** Where `part` first occurs, or -1. */
export function find(data: Uint8Array, part: Uint8Array): number {
  const first = part[0] ?? 0;
  for (let at = data.indexOf(first); at >= 0; at = data.indexOf(first, at + 1)) {
    if (data[at + 1] === part[1] && equal(data.subarray(at, at + part.length), part)) return at;
  }
  return -1;
}

export const contains = (data: Uint8Array, part: Uint8Array): boolean => find(data, part) >= 0;

export async function read(file: Blob, limit: number, name: string): Promise<Bytes> {
  within(limit, file.size, `The size of ${name}`);
  return new Uint8Array(await file.arrayBuffer());
}

/** The files in one subfolder, by their paths from there. */
export function below(files: Files, folder: string): Files {
  const found: Files = new Map();
  for (const [path, file] of files) {
    if (path.startsWith(`${folder}/`)) found.set(path.slice(folder.length + 1), file);
  }
  return found;
}
