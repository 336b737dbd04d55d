/** A passport's ZIP archive, refused if two programs could read it in two ways. */

import {
  BlobReader,
  BlobWriter,
  type Entry,
  ZipReader,
} from "@zip.js/zip.js/lib/zip-core-custom.js";
import { BUNDLE } from "./bundle.ts";
import { equal, type Files, MiB, utf8 } from "./bytes.ts";
import { NotChecked, within } from "./problems.ts";

const OPTIONS = {
  strictness: "strict",
  checkCrc32: true,
  checkOverlappingEntry: true,
  filenameEncoding: "utf-8",
  useWebWorkers: false,
} as const;
/** What the macOS Finder adds to an archive, for each file's attributes. It is never read. */
const FINDER = /^__MACOSX\/([^./\\][^/\\]*\/)*\._[^/\\]*$/;
const [STORED, DEFLATED] = [0, 8];
/** The flags for the level of compression, for sizes that follow the data, and for UTF-8. */
const PLAIN_FLAGS = 0x080e;
const NEWEST_VERSION = 63;
const [FILE_TYPE, REGULAR, FOLDER] = [0o170000, 0o100000, 0o040000];

function isPlain(entry: Entry): boolean {
  const type = (entry.externalFileAttributes >>> 16) & FILE_TYPE;
  return (
    equal(entry.rawFilename, utf8(entry.filename)) &&
    entry.directory === entry.filename.endsWith("/") &&
    [0, entry.directory ? FOLDER : REGULAR].includes(type) &&
    [STORED, DEFLATED].includes(entry.compressionMethod) &&
    !((entry.rawBitFlag ?? 0) & ~PLAIN_FLAGS) &&
    entry.version <= NEWEST_VERSION
  );
}

export async function unzipPassport(archive: Blob, name: string): Promise<Files> {
  const files: Files = new Map();
  try {
    const entries = await new ZipReader(new BlobReader(archive), OPTIONS).getEntries();
    within(20_000, entries.length, `The number of files in ${name}`);
    const size = entries.reduce((sum, entry) => sum + entry.uncompressedSize, 0);
    within(4096 * MiB, size, `What ${name} expands to`);
    const flat = entries.some((entry) => entry.filename === BUNDLE);
    for (const entry of entries) {
      const path = flat ? entry.filename : entry.filename.replace(/^passport\//, "");
      const outside = !flat && path === entry.filename;
      if (!isPlain(entry)) throw new Error(`${entry.filename} is not a plain file`);
      if (entry.directory || FINDER.test(entry.filename)) continue;
      if (outside) throw new Error(`${entry.filename} is outside the folder "passport"`);
      if (files.has(path)) throw new Error(`${path} is there twice`);
      files.set(path, await entry.getData(new BlobWriter()));
    }
  } catch (error) {
    if (error instanceof NotChecked) throw error;
    throw new NotChecked(
      `${name} is damaged, or is not a passport (${(error as Error).message}). Ask for it again.`,
    );
  }
  return files;
}
