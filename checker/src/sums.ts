/** SHA256SUMS, in the one spelling that the format allows. */

import { textOf } from "./bytes.ts";
import { NotAuthentic } from "./problems.ts";

const ESCAPES: Record<string, string> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r" };
const MEANINGS: Record<string, string> = { "\\\\": "\\", "\\n": "\n", "\\r": "\r" };

function line(digest: string, path: string): string {
  const escaped = path.replace(/[\\\n\r]/g, (character) => ESCAPES[character] ?? "");
  return `${escaped === path ? "" : "\\"}${digest}  ${escaped}\n`;
}

/** The order of UTF-8 bytes is that of code points, and not that of JavaScript's strings. */
function precedes(left: string, right: string): boolean {
  let at = 0;
  while (at < left.length && left[at] === right[at]) at++;
  return (left.codePointAt(at) ?? -1) < (right.codePointAt(at) ?? -1);
}

export const isPlainPath = (path: string): boolean =>
  !path.includes("\0") && path.split("/").every((part) => !["", ".", ".."].includes(part));

/** Each path with its digest, in the file's order. */
export function parseSums(data: Uint8Array): Map<string, string> {
  const malformed = new NotAuthentic("The passport's list of the model's files is malformed.");
  const sums = new Map<string, string>();
  let previous = "";
  for (const written of textOf(data).split(/(?<=\n)/)) {
    const [, digest, name] = /^\\?([0-9a-f]{64}) {2}(.+)\n$/s.exec(written) ?? [];
    if (!digest || !name) throw malformed;
    const path = name.replace(/\\[\\nr]/g, (escaped) => MEANINGS[escaped] ?? "");
    if (line(digest, path) !== written || !isPlainPath(path) || !precedes(previous, path)) {
      throw malformed;
    }
    sums.set(path, digest);
    previous = path;
  }
  return sums;
}
