/** One whole check, from what the reader gave to the rows that the page shows. */

import { BUNDLE } from "./bundle.ts";
import { below, type Files, latin1 } from "./bytes.ts";
import type { Hasher } from "./hashing.ts";
import { consult } from "./history.ts";
import { type KeyInput, Keyring } from "./keys.ts";
import { openLog } from "./log.ts";
import { checkModel, type FileResult, type FileState, inFolder, type Model } from "./model.ts";
import { isKnown } from "./notices.ts";
import { type Tools, withheldFrom } from "./passport.ts";
import { NotChecked } from "./problems.ts";
import { everyRelease, openRelease, type Release } from "./release.ts";
import { openReport } from "./report.ts";
import { failed, type Result, type Row, type State, type Topic } from "./result.ts";
import { count, day } from "./words.ts";
import { unzipPassport } from "./zip.ts";

export interface Inputs {
  /** A PDF, a ZIP, a passport's folder, or a model's folder with its passport inside. */
  report?: File | Files;
  signer: KeyInput;
  others: KeyInput;
  model?: Model;
  /** The components that lie outside their system, by name. */
  parts: Map<string, Model>;
  log?: Files;
  /** Whether a ZIP or a folder may lack originals, as a PDF always may. */
  mayWithhold: boolean;
}

const HOUR = 3_600_000;
const OTHERS = "“Other people's keys”";

const row = (topic: Topic, state: State, text: string, fingerprint?: string): Row => ({
  topic,
  state,
  text,
  fingerprint,
});

function ofWithheld({ passport }: Release): Row[] {
  const { originals, releases } = withheldFrom(passport);
  const absent = [
    originals && `${count(originals, "original")} of its evidence`,
    releases && `its copy of ${count(releases, "earlier release")}`,
  ].filter(Boolean);
  const text = `The passport came without ${absent.join(" and ")}. If that is on purpose, as in a reply, tick the box in step 1 and check again. Otherwise ask for a whole copy.`;
  return absent.length ? [row("passport", "unchecked", text)] : [];
}

async function openSource({ report, model, mayWithhold }: Inputs, tools: Tools, rows: Row[]) {
  async function open(files: Files) {
    const release = await openRelease(files, tools);
    if (!mayWithhold) rows.push(...ofWithheld(release));
    return release;
  }
  const source = report ?? model;
  if (source instanceof Map) {
    const files = source.has(BUNDLE) ? source : below(source, "passport");
    if (files.size) return open(files);
    throw new NotChecked(`That folder holds no passport. A passport has a file named ${BUNDLE}.`);
  }
  if (!source) throw new NotChecked("Choose a PDF report or a passport in step 1.");
  const start = latin1(new Uint8Array(await source.slice(0, 5).arrayBuffer()));
  if (start === "%PDF-") return openRelease(await openReport(source, tools, rows), tools);
  if (start.startsWith("PK")) return open(await unzipPassport(source, source.name));
  throw new NotChecked(
    `${source.name} is neither a PDF nor a ZIP file. If it is part of a passport, choose the whole folder.`,
  );
}

function ofSigner({ name, passport: { signer, predicate } }: Release, keys: Keyring): Row {
  const what = name ? `The part “${name}”` : "The passport";
  const named = "fingerprint" in signer ? signer.fingerprint : undefined;
  const say = (state: State, text: string) =>
    row(name ? "part" : "signature", state, text, name && state === "good" ? undefined : named);
  if (signer.state === "keyless") {
    return say(
      "unchecked",
      `${what} has a keyless signature, which this page cannot check. Have it checked with attest.`,
    );
  }
  if (signer.state === "key-needed") {
    return say(
      "unchecked",
      `${what} names the fingerprint that you gave. To check this type of signature, the page needs the key itself. Ask the signer for their .pub file.`,
    );
  }
  if (signer.state === "verified" && (name || signer.key.releases)) {
    return say(
      "good",
      `${what} was signed with ${signer.key.name}. The signer dates it ${day(predicate.signed_at)}.`,
    );
  }
  if (!keys.given.some((key) => key.releases)) {
    return say(
      "unchecked",
      `${what} could be anybody's until you give the signer's key or fingerprint in step 2. Get that from the signer, and not from this page or the report.`,
    );
  }
  const next = name
    ? `If you know who signed it, add their key under ${OTHERS}.`
    : "Either you have the wrong key, or someone else made this passport.";
  return say("bad", `${what} was not signed with the key that you gave for the signer. ${next}`);
}

function ofContents(release: Release): Row[] {
  const endorsements = everyRelease(release).flatMap(({ passport, related }) =>
    [passport, ...related.map((other) => other.passport)].flatMap((one) => one.endorsements),
  );
  const doubts = [
    endorsements.some(({ act }) => !isKnown(act)) &&
      "A later statement is of a kind that this page does not know. Get a newer copy of this page.",
    endorsements.some(({ signer }) => signer.state === "keyless") &&
      "A later statement has a keyless signature, which this page cannot check. Have it checked with attest.",
    endorsements.some(({ signer }) => signer.state === "key-needed") &&
      "A later statement names a fingerprint that you gave. To check it, the page needs that person's .pub file.",
  ];
  return [
    row(
      "passport",
      "good",
      "The evidence and everything else in the passport are as they were signed.",
    ),
    ...doubts.flatMap((doubt) => (doubt ? row("passport", "unchecked", doubt) : [])),
  ];
}

export const partsElsewhere = (release: Release): Release[] =>
  everyRelease(release).filter((part) => part.name && part.path === undefined);

/** A missing and an added file can have names that look the same. */
function respelt(files: FileResult[]): string {
  const having = (state: FileState) => files.filter((file) => file.state === state);
  const added = new Set(having("added").map(({ path }) => path.normalize()));
  const [first, ...more] = having("missing").filter(({ path }) => added.has(path.normalize()));
  if (!first) return "";
  const others = more.length ? ` and ${more.length} more` : "";
  return ` The name of ${first.path}${others} is there in another Unicode form, which looks the same. macOS can do that to accented letters when it copies files. Ask for a copy with the names as they were signed.`;
}

function ofFiles(files: FileResult[], isFolder: boolean): Row[] {
  const tally = (state: FileState) => files.filter((file) => file.state === state).length;
  const say = (state: FileState, one: string, many: string) =>
    tally(state) ? [count(tally(state), one, many)] : [];
  const faults = [
    ...say("changed", "file was changed", "files were changed"),
    ...say("missing", "file is missing", "files are missing"),
    ...say("added", "file was added", "files were added"),
  ];
  const matching =
    tally("matches") === 1
      ? "The signed file matches."
      : `All ${count(tally("matches"), "signed file")} match.`;
  const summary = faults.length
    ? row(
        "model",
        "bad",
        `This is not the model that was signed: ${faults.join(", ")}.${respelt(files)}`,
      )
    : row("model", "good", matching);
  const hint =
    "Your browser hides symbolic links, which are a kind of shortcut. One in place of a signed file shows as missing, and an added one does not show.";
  const gap = "whether a symbolic link was added to the model, which a browser cannot see";
  return [
    isFolder ? { ...summary, hint, gap } : summary,
    ...say("unchecked", "unsigned file is", "unsigned files are").map((some) =>
      row(
        "model",
        "unchecked",
        `${some} named like those that git, macOS or a download leaves behind. Only attest can tell whether that is harmless. Check a copy of the folder without them.`,
      ),
    ),
    ...say("excluded", "file", "files").map((some) => ({
      ...row(
        "model",
        "skipped",
        `The signature does not cover ${some}, marked “Not signed” below. The signer excluded names like these, so anyone could have added or changed such a file since.`,
      ),
      gap: `${some} in the model that the signature does not cover`,
    })),
  ];
}

function ofOtherPassports(release: Release): Row[] {
  return everyRelease(release).flatMap(({ name, related }) =>
    related.flatMap(({ passport: { digest, signer }, folder }) => {
      if (!folder) return [];
      const holder = name ? `The folder of the part “${name}”` : "The model's folder";
      const isSigners = signer.state === "verified" && signer.key.releases;
      const caution = `${holder} holds another passport than the one that was checked, in ${folder}/.${isSigners ? "" : " It is not signed with the signer's key."}`;
      const text = `${caution} Its digest is ${digest}. The files were not compared with it.`;
      return { ...row("model", "skipped", text), caution };
    }),
  );
}

async function ofModel(release: Release, inputs: Inputs, tools: Tools, files: FileResult[]) {
  const { report, parts } = inputs;
  const holdsModel =
    report instanceof Map && !report.has(BUNDLE) && below(report, "passport").size < report.size;
  const model = inputs.model ?? (holdsModel ? report : undefined);
  const rows = everyRelease(release)
    .flatMap(({ passport }) => passport.predicate.release.hosted ?? [])
    .map(
      ({ provider, name }): Row => ({
        ...row(
          "model",
          "skipped",
          `It also uses “${name}”, which “${provider}” hosts. Nobody can check those weights.`,
        ),
        gap: `the hosted model “${name}”`,
      }),
    );
  if (!model) {
    const text = "You did not give the model, so its files were not compared.";
    return [{ ...row("model", "skipped", text), gap: "the model's files" }, ...rows];
  }
  for (const file of await checkModel(release, model, tools)) files.push(file);
  for (const part of partsElsewhere(release)) {
    const given = parts.get(part.name);
    if (!given) {
      rows.push(
        row(
          "model",
          "unchecked",
          `The part “${part.name}” lies outside the system's folder. Choose it in step 3, and check again.`,
        ),
      );
      continue;
    }
    for (const file of inFolder(part.name, await checkModel(part, given, tools))) files.push(file);
  }
  return [...ofFiles(files, model instanceof Map), ...ofOtherPassports(release), ...rows];
}

async function ofLog(release: Release, files: Files | undefined, tools: Tools): Promise<Row[]> {
  const named = release.passport.predicate.log;
  if (!files) {
    const text = named
      ? `The signer announces refusals and withdrawals in the log “${named}”. You did not give it, so a later one would not show here.`
      : "You gave no log, and the passport names none. A refusal or withdrawal that is newer than your copy would not show here.";
    return [
      { ...row("log", "skipped", text), gap: "whether it was withdrawn since this copy was made" },
    ];
  }
  const log = await openLog(files, tools.keys);
  const absent: string[] = [];
  for (const one of everyRelease(release)) {
    if (!(await consult(one, log, tools)))
      absent.push(one.name ? `the part “${one.name}”` : "this passport");
  }
  if (!log.keeper) {
    return [
      row(
        "log",
        "unchecked",
        `The log is not signed with a key that you gave, so entries could have been left out. Add its keeper's key under ${OTHERS}.`,
        log.fingerprint,
      ),
    ];
  }
  const age = Date.now() - log.freshAt;
  const doubts = [
    named &&
      named !== log.origin &&
      `The passport names the log “${named}”, and this one is “${log.origin}”.`,
    absent.length &&
      `The log does not hold ${absent.join(" or ")}, so it cannot show what became of it.`,
    age > log.maxAge &&
      `This copy of the log dates from ${day(log.freshAt)}, and is too old to show that nothing has happened since. Ask for a fresh one.`,
    age < -HOUR && "This copy of the log is dated later than this computer's clock.",
  ].flatMap((doubt) => (doubt ? row("log", "unchecked", doubt) : []));
  const cosigned =
    log.cosigners.map(({ name }) => ` It is cosigned with ${name}.`).join("") ||
    " No key that you gave has cosigned it, so that it is complete is its keeper's word.";
  const text = `The log is intact, holds this passport, and is signed with ${log.keeper.name}.${cosigned} It shows nothing after ${day(log.freshAt)}.`;
  return doubts.length ? doubts : [row("log", "good", text)];
}

function ofShortKeys(keys: Keyring): Row[] {
  const text =
    "You gave the short form of a fingerprint, which is 16 characters. That catches a mistake, but not a determined forger. Ask for all 64.";
  return keys.given.some(({ fingerprint }) => fingerprint.length < 64)
    ? [row("keys", "unchecked", text)]
    : [];
}

export async function check(inputs: Inputs, hasher: Hasher): Promise<Result> {
  const tools = { keys: new Keyring(), hasher };
  const [rows, files]: [Row[], FileResult[]] = [[], []];
  let release: Release;
  let topic: Topic = "keys";
  try {
    await tools.keys.trustSigner(inputs.signer);
    await tools.keys.trust(inputs.others, false);
    topic = "passport";
    release = await openSource(inputs, tools, rows);
  } catch (error) {
    return { rows: [failed(topic, error), ...rows], files };
  }
  const signed = ofSigner(release, tools.keys);
  if (signed.state === "bad") return { rows: [signed, ...rows], files };

  const ofLater = [
    ...(await ofModel(release, inputs, tools, files).catch((error) => [failed("model", error)])),
    ...(await ofLog(release, inputs.log, tools).catch((error) => [failed("log", error)])),
  ];
  const all = [
    ...ofShortKeys(tools.keys),
    ...everyRelease(release).map((one) => ofSigner(one, tools.keys)),
    ...ofContents(release),
    ...rows,
    ...ofLater,
  ];
  // What matches a signature that could be anybody's has not been shown to be authentic.
  const isSure = signed.state === "good" && !ofShortKeys(tools.keys).length;
  for (const one of isSure ? [] : all.filter(({ state }) => state === "good")) {
    Object.assign(one, {
      state: "unchecked",
      text: `${one.text} That counts only once the signer is confirmed.`,
    });
  }
  return { rows: all, release, files };
}
