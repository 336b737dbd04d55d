/** The files that a computer leaves in a folder by itself. */

import { hex } from "@scure/base";
import { contains, equal, MiB } from "./bytes.ts";

const BEGINNINGS: [RegExp, string][] = [
  [/(^|\/)\.DS_Store$/, "0000000142756431"],
  [/(^|\/)Thumbs\.db$/, "d0cf11e0a1b11ae1"],
  [/(^|\/)\._[^/]*$/, "0005160700020000"],
];
/** A ZIP archive or HDF5 data can be loaded from behind any beginning. */
const LOADABLE = ["504b0506", "894844460d0a1a0a"].map((mark) => hex.decode(mark));

/** Whether a file's name and content both say that macOS or Windows wrote it. */
export async function isDesktopLitter(path: string, file: Blob): Promise<boolean> {
  const [, beginning] = BEGINNINGS.find(([name]) => name.test(path)) ?? [];
  if (!beginning || file.size > 16 * MiB) return false;
  const data = new Uint8Array(await file.arrayBuffer());
  return (
    equal(data.subarray(0, beginning.length / 2), hex.decode(beginning)) &&
    !LOADABLE.some((mark) => contains(data, mark))
  );
}

/** Names that attest may pass over, after a closer look than this page takes. */
export const TOOL_FILES =
  /^(\.git(\/|$)|\.cache\/huggingface\/|\.gitattributes$|model\.sig$)|(^|\/)(\._[^/]*|\.DS_Store|Thumbs\.db|registered_model_meta)$/;
