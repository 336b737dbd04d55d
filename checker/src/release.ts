/** A passport with those of its components, at every depth. */

import { type Files, latin1 } from "./bytes.ts";
import { addEndorsements, openPassport, type Passport, type Tools } from "./passport.ts";
import { NotAuthentic, within } from "./problems.ts";
import type { Component } from "./statements.ts";
import { isPlainPath } from "./sums.ts";
import { unzipPassport } from "./zip.ts";

export interface Release {
  passport: Passport;
  /** Empty at the top, and `search/reranker` for a component of a component. */
  name: string;
  /** Where a component lies in the system that holds it. */
  path?: string;
  parts: Release[];
  /** Other passports that bear on this one, such as an earlier one of the same weights. */
  related: { passport: Passport; relation: string; folder?: string }[];
}

export const everyRelease = (release: Release): Release[] => [
  release,
  ...release.parts.flatMap(everyRelease),
];

/** Whether the system lists, at the component's place, exactly the component's own files. */
function listsExactly(system: Passport, path: string, part: Passport): boolean {
  const inside = [...system.files.keys()].filter((one) => `${one}/`.startsWith(`${path}/`));
  return (
    isPlainPath(path) &&
    inside.length === part.files.size &&
    [...part.files].every(([name, { digest }]) => {
      const place = part.predicate.shape === "file" ? path : `${path}/${name}`;
      return system.files.get(place)?.digest === digest;
    })
  );
}

async function openPart(system: Release, component: Component, tools: Tools, depth: number) {
  within(4, depth, "The nesting of the system's parts");
  const name = system.name ? `${system.name}/${component.name}` : component.name;
  const title = `The passport of the part “${name}”`;
  const archive = system.passport.attachments.get(component.attachment) ?? new Blob();
  const passport = await openPassport(await unzipPassport(archive, title), tools, true, title);
  const path = component.path ?? undefined;
  if (
    passport.digest !== component.passport ||
    passport.model !== component.model ||
    (path !== undefined && !listsExactly(system.passport, path, passport))
  ) {
    throw new NotAuthentic(`${title} is not the one that the system was signed with.`);
  }
  return withParts({ passport, name, path, parts: [], related: [] }, tools, depth);
}

async function withParts(release: Release, tools: Tools, depth: number): Promise<Release> {
  const components = release.passport.predicate.components ?? [];
  within(100, components.length, "The number of the system's parts");
  if (new Set(components.map(({ name }) => name)).size < components.length) {
    throw new NotAuthentic("The passport gives two parts the same name.");
  }
  for (const component of components) {
    release.parts.push(await openPart(release, component, tools, depth + 1));
  }
  await addLaterCopies(release, release.passport, tools);
  return release;
}

/** A report keeps a component's later endorsements in an attachment that no statement names. */
async function addLaterCopies(release: Release, holder: Passport, tools: Tools): Promise<void> {
  for (const digest of release.parts.length ? holder.unnamed : []) {
    const archive = holder.attachments.get(digest) ?? new Blob();
    if (latin1(new Uint8Array(await archive.slice(0, 2).arrayBuffer())) !== "PK") continue;
    const title = "A later copy of a part's passport";
    const copy = await openPassport(await unzipPassport(archive, title), tools, true, title);
    for (const part of everyRelease(release)) {
      if (part.passport.digest !== copy.digest) continue;
      addEndorsements(part.passport, copy.endorsements);
      await addLaterCopies(part, copy, tools);
    }
  }
}

export async function openRelease(files: Files, tools: Tools) {
  const passport = await openPassport(files, tools, true);
  return withParts({ passport, name: "", parts: [], related: [] }, tools, 0);
}
