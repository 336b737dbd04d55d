/** What a log holds about a release, its weights and its ancestors. */

import { digestOf, utf8 } from "./bytes.ts";
import { damagedLog } from "./checkpoint.ts";
import type { Entry, Log } from "./log.ts";
import {
  addEndorsements,
  byEndorsement,
  openEndorsement,
  openPassport,
  type Passport,
  type Tools,
} from "./passport.ts";
import type { Release } from "./release.ts";
import { unzipPassport } from "./zip.ts";

type Published = Extract<Entry, { type: "passport" }>;

async function objectOf(log: Log, digest: string, { hasher }: Tools) {
  const file = log.files.get(`objects/${digest}`);
  if (!file || (await hasher.digest(file)) !== digest) {
    throw damagedLog(`the file of an entry is missing or edited (objects/${digest})`);
  }
  return unzipPassport(file, "A file of the log");
}

async function addLogged(passport: Passport, log: Log, tools: Tools): Promise<void> {
  for (const entry of log.entries) {
    if (entry.type !== "endorsement" || entry.passport !== passport.digest) continue;
    const [folders] = byEndorsement(await objectOf(log, entry.object, tools));
    const files = folders.get(entry.endorsement) ?? new Map();
    const endorsement = await openEndorsement(files, entry.endorsement, tools, true);
    if (endorsement.about !== passport.digest)
      throw damagedLog("an entry names the wrong passport");
    addEndorsements(passport, [endorsement]);
  }
}

function relationTo({
  predicate,
  model,
  files,
}: Passport): (entry: Published) => string | undefined {
  const older = predicate.tool.match(/\b[0-9a-f]{64}\b/g) ?? [];
  const lineage = (predicate.lineage ?? []).map((ancestor) => ancestor.passport);
  const ancestors = new Set([
    predicate.parent,
    ...(predicate.ancestors ?? []),
    ...lineage,
    ...older,
  ]);
  const starts = new Set([...files.values()].map(({ digest }) => digest.slice(0, 16)));
  return ({ passport, model: other, weights = [] }) => {
    if ([passport, other, digestOf(utf8(weights.join(" ")))].some((one) => ancestors.has(one))) {
      return "a model that this one was made from";
    }
    const shares = other === model || weights.some((start) => starts.has(start));
    return shares ? "another release with some of the same weights" : undefined;
  };
}

/** Adds the log's news to the release, and says whether the log holds its passport. */
export async function consult(release: Release, log: Log, tools: Tools): Promise<boolean> {
  const relationOf = relationTo(release.passport);
  const parts = new Set((release.passport.predicate.components ?? []).map((part) => part.passport));
  let isLogged = false;
  for (const entry of log.entries) {
    if (entry.type !== "passport" || parts.has(entry.passport)) continue;
    const relation = relationOf(entry);
    const isSame = entry.passport === release.passport.digest;
    if (!relation && !isSame) continue;
    const files = await objectOf(log, entry.object, tools);
    const passport = await openPassport(files, tools, true, "A passport in the log");
    if (passport.digest !== entry.passport) throw damagedLog("an entry names the wrong passport");
    if (isSame) {
      isLogged = true;
      addEndorsements(release.passport, passport.endorsements);
    } else if (relation) {
      await addLogged(passport, log, tools);
      release.related.push({ passport, relation });
    }
  }
  await addLogged(release.passport, log, tools);
  return isLogged;
}
