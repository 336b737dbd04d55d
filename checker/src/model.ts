/** Compares a model's files with the signed list. */

import { below, type Files } from "./bytes.ts";
import { isDesktopLitter, TOOL_FILES } from "./litter.ts";
import { addEndorsements, openPassport, type SignedFile, type Tools } from "./passport.ts";
import { explain, NotAuthentic, NotChecked } from "./problems.ts";
import type { Release } from "./release.ts";

/** A folder, or a model that is one file. */
export type Model = Files | File;

export type FileState = "matches" | "changed" | "missing" | "added" | "excluded" | "unchecked";

export interface FileResult {
  path: string;
  state: FileState;
}

/** An exclusion: `*` and `?` cross `/`, and a folder takes all that is in it. */
function excluding(glob: string): RegExp {
  const pattern = glob.replace(/\/+$/, "").replace(/\*+|\?|\[!?\]?[^\]]*\]|[^\w/]/gu, (token) => {
    if (token[0] === "*") return ".*";
    if (token === "?") return ".";
    if (token[0] !== "[" || token.length < 3) return token.replace(/[\\^$.+()[\]{}|]/g, "\\$&");
    const set = token.slice(1, -1).replace(/[\\^[\]]/g, "\\$&");
    return `[${set.replace(/^!/, "^")}]`;
  });
  return new RegExp(`^${pattern}(/|$)`, "su");
}

const extension = (name: string) => /(?<=.)\.[^.]*$/.exec(name)?.[0] ?? "";
const folderOf = (path: string) => path.slice(0, path.lastIndexOf("/") + 1);

async function compare(file: Blob | undefined, signed: SignedFile, { hasher }: Tools) {
  if (!file) return "missing";
  if (file.size !== signed.size) return "changed";
  return (await hasher.digest(file, signed.saved)) === signed.digest ? "matches" : "changed";
}

async function checkOneFile(release: Release, file: File, tools: Tools): Promise<FileResult[]> {
  const results: FileResult[] = [];
  for (const [name, signed] of release.passport.files) {
    if (extension(name) !== extension(file.name)) {
      throw new NotAuthentic(`${name} was signed, and ${file.name} is another type of file.`);
    }
    results.push({ path: file.name, state: await compare(file, signed, tools) });
  }
  return results;
}

/** Takes a folder's files out of `files`. */
function takeFolder(files: Files, folder: string): Files {
  const inside = below(files, folder);
  for (const path of inside.keys()) files.delete(`${folder}/${path}`);
  return inside;
}

async function checkPartPassport(part: Release, files: Files, tools: Tools): Promise<void> {
  const title = `The passport of the part “${part.name}”`;
  const own = await openPassport(files, tools, false, title);
  if (own.digest !== part.passport.digest || own.signer.state !== part.passport.signer.state) {
    throw new NotAuthentic(`${title} is not the one that the system was signed with.`);
  }
  part.passport.evidence = own.evidence;
  addEndorsements(part.passport, own.endorsements);
}

/** The passports that lie in a model are not among its files, but they may hold news. */
async function readOwnPassports(release: Release, files: Files, tools: Tools): Promise<void> {
  const tops = new Set([...files.keys()].map((path) => /^[^/]*(?=\/)/.exec(path)?.[0] ?? ""));
  for (const top of tops) {
    if (top !== "passport" && !top.startsWith(".passport-")) continue;
    if ([...release.passport.files.keys()].some((path) => path.startsWith(`${top}/`))) continue;
    const title = `The passport in the model's folder (${top})`;
    const passport = await openPassport(takeFolder(files, top), tools, true, title).catch(
      (error) => {
        throw new NotChecked(explain(error));
      },
    );
    if (passport.digest === release.passport.digest) {
      addEndorsements(release.passport, passport.endorsements);
    } else {
      const relation = "another passport in the model's folder";
      release.related.push({ passport, relation, folder: top });
    }
  }
}

async function checkFolder(release: Release, given: Files, tools: Tools): Promise<FileResult[]> {
  const files = new Map(given);
  const signed = new Map(release.passport.files);
  const pending: (() => Promise<FileResult[]>)[] = [];
  if (release.name) await checkPartPassport(release, takeFolder(files, "passport"), tools);
  await readOwnPassports(release, files, tools);

  for (const part of release.parts) {
    const { path } = part;
    if (path === undefined) continue;
    if (part.passport.predicate.shape === "file") {
      await checkPartPassport(part, takeFolder(files, `${path}.passport`), tools);
      continue;
    }
    const inside = takeFolder(files, path);
    for (const name of part.passport.files.keys()) signed.delete(`${path}/${name}`);
    pending.push(async () => inFolder(path, await checkFolder(part, inside, tools)));
  }

  const exclusions = (release.passport.predicate.exclusions ?? []).map(excluding);
  const folders = new Set(["", ...[...signed.keys()].map(folderOf)]);
  const unsigned: FileResult[] = [];
  for (const [path, file] of files) {
    if (signed.has(path)) continue;
    if (exclusions.some((glob) => glob.test(path))) unsigned.push({ path, state: "excluded" });
    else if (!TOOL_FILES.test(path)) unsigned.push({ path, state: "added" });
    else if (
      // A loader may take `._model.onnx` for a model, so that name is for attest to judge.
      /(^|\/)\._/.test(path) ||
      !folders.has(folderOf(path)) ||
      !(await isDesktopLitter(path, file))
    ) {
      unsigned.push({ path, state: "unchecked" });
    }
  }
  for (const [path, expected] of signed) {
    pending.push(async () => [{ path, state: await compare(files.get(path), expected, tools) }]);
  }
  return [...(await Promise.all(pending.map((start) => start()))).flat(), ...unsigned];
}

/** In a model, even a passport's `.DS_Store` must hold what its name says. */
async function withPassportLitter(model: Files, results: FileResult[]): Promise<FileResult[]> {
  const listed = new Set(results.map(({ path }) => path));
  for (const [path, file] of model) {
    if (listed.has(path) || !path.endsWith("/.DS_Store")) continue;
    if (!(await isDesktopLitter(path, file))) results.push({ path, state: "unchecked" });
  }
  return results;
}

export const inFolder = (folder: string, results: FileResult[]): FileResult[] =>
  results.map(({ path, state }) => ({ path: `${folder}/${path}`, state }));

export async function checkModel(release: Release, model: Model, tools: Tools) {
  const { shape } = release.passport.predicate;
  if (shape === "file" && model instanceof File) return checkOneFile(release, model, tools);
  if (shape === "folder" && model instanceof Map) {
    return withPassportLitter(model, await checkFolder(release, model, tools));
  }
  const what = release.name ? `The part “${release.name}”` : "This model";
  throw new NotChecked(`${what} was signed as one ${shape}. Choose that ${shape}.`);
}
