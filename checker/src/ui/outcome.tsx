/** The result of a check: the worst first, then each thing that was checked. */

import type { FileResult, FileState } from "../model.ts";
import { type Notice, notices } from "../notices.ts";
import { everyRelease, type Release } from "../release.ts";
import {
  type Result,
  type Row,
  type State,
  type Topic,
  type Verdict,
  verdictOf,
} from "../result.ts";
import { capital, count, plain } from "../words.ts";
import { save } from "./choosing.ts";

type Tone = "good" | "bad" | "doubt" | "neutral";

const VERDICTS: Record<Verdict, [Tone, string, string]> = {
  authentic: ["good", "Authentic", "What this page checked is as it was signed."],
  "passport-only": [
    "doubt",
    "The PDF's pages are not checked",
    "The passport inside this PDF is authentic. The pages around it could have been edited.",
  ],
  "not-checked": ["doubt", "Not checked", "Do not rely on what you were sent yet."],
  "not-authentic": ["bad", "Not authentic", "Do not rely on what you were sent."],
};
const TOPICS: Record<Topic, string> = {
  keys: "Your keys",
  signature: "Who signed",
  part: "Who signed a part",
  passport: "The passport",
  pages: "The PDF's pages",
  model: "The model's files",
  log: "The log",
};
const STATES: Record<State, [Tone, string]> = {
  good: ["good", "Checked"],
  bad: ["bad", "Failed"],
  unchecked: ["doubt", "Not checked"],
  unvouched: ["doubt", "Not checked"],
  skipped: ["neutral", "Not checked"],
};
/** In the order in which files are listed. */
const FILE_STATES: Record<FileState, [Tone, string]> = {
  changed: ["bad", "Changed"],
  missing: ["bad", "Missing"],
  added: ["bad", "Added"],
  unchecked: ["doubt", "Not checked"],
  excluded: ["neutral", "Not signed"],
  matches: ["good", "Matches"],
};
const MOST_FILES = 1000;

const Badge = ({ is: [tone, label] }: { is: [Tone, string] }) => (
  <span class={`badge ${tone}`}>{label}</span>
);

const Fingerprint = ({ digits }: { digits?: string }) =>
  digits ? (
    <p class="hint">
      Fingerprint of the key that it names: <code>{plain(digits.slice(0, 64))}</code>
    </p>
  ) : null;

function Said({ notice }: { notice: Notice }) {
  const { title, quote, about, source, fingerprint, alarm } = notice;
  return (
    <>
      {title !== alarm && <p class="title">{plain(title)}</p>}
      {quote && <blockquote dir="auto">{plain(quote)}</blockquote>}
      <p>{plain(about ? `This is about ${about}. ${source}` : source)}</p>
      <Fingerprint digits={fingerprint} />
    </>
  );
}

function Alarm({ notice }: { notice: Notice }) {
  const { act, alarm, isVerified } = notice;
  const isGrave = isVerified && (act === "withdrawal" || act === "refusal");
  return (
    <div
      class={`banner ${isGrave ? "bad" : "doubt"}`}
      data-alarm={act}
      data-verified={String(isVerified)}
    >
      <h2>{isVerified ? alarm : `${alarm} (unverified)`}</h2>
      <Said notice={notice} />
    </div>
  );
}

function Headline({ result, isAlarmed }: { result: Result; isAlarmed: boolean }) {
  const verdict = verdictOf(result);
  const [tone, title, meaning] = VERDICTS[verdict];
  const { name, version, provider } = result.release?.passport.predicate.release ?? {};
  const cause = result.rows.find(({ state }) => state === (tone === "bad" ? "bad" : "unchecked"));
  const gaps = cause ? [] : result.rows.flatMap(({ gap }) => gap ?? []);
  const cautions = cause ? [] : result.rows.flatMap(({ caution }) => caution ?? []);
  const but = isAlarmed ? "see above" : cautions.length ? "read on" : "";
  const isQualified = tone === "good" && but;
  return (
    <div class={`banner ${isQualified ? "neutral" : tone}`} data-verdict={verdict}>
      <h2>{isQualified ? `${title}, but ${but}` : title}</h2>
      <p>{cause ? `${plain(cause.text)} ${meaning}` : meaning}</p>
      {cautions.map((caution) => (
        <p key={caution} class="title">
          {plain(caution)}
        </p>
      ))}
      {result.release && (
        <p>
          The passport says that it is for{" "}
          <bdi class="title">
            {plain([name ?? "a model with no name", version ?? ""].join(" ").trim())}
          </bdi>
          {provider && (
            <>
              , from <bdi class="title">{plain(provider)}</bdi>
            </>
          )}
          .
        </p>
      )}
      {gaps.length > 0 && <p>Not checked: {plain(gaps.join("; "))}.</p>}
    </div>
  );
}

function Checked({ row: { topic, state, text, hint, fingerprint, save: sealed } }: { row: Row }) {
  return (
    <li data-topic={topic} data-state={state}>
      <Badge is={STATES[state]} />
      <div>
        <p class="title">{TOPICS[topic]}</p>
        <p>{plain(text)}</p>
        {hint && <p class="hint">{hint}</p>}
        <Fingerprint digits={fingerprint} />
        {sealed && (
          <button type="button" onClick={() => save(sealed, "report-as-sealed.pdf")}>
            Save the PDF as it was sealed
          </button>
        )}
      </div>
    </li>
  );
}

function Statements({ said }: { said: Notice[] }) {
  const has = (act: string) => said.some((notice) => notice.act === act);
  const none = [
    ["sign_off", "sign-off"],
    ["refusal", "refusal"],
    ["withdrawal", "withdrawal"],
  ].flatMap(([act = "", word]) => (has(act) ? [] : `no ${word}`));
  return (
    <section id="statements">
      <h3>Sign-offs, refusals and other later statements</h3>
      {none.length > 0 && <p>What you gave holds {new Intl.ListFormat("en-GB").format(none)}.</p>}
      <ul class="rows">
        {said.map((notice) => (
          <li key={notice} data-act={notice.act}>
            <Badge is={notice.isVerified ? ["neutral", "Verified"] : ["doubt", "Unverified"]} />
            <div>
              <Said notice={{ ...notice, alarm: undefined }} />
            </div>
          </li>
        ))}
      </ul>
      {said.length > 0 && (
        <p class="hint">
          A signature shows which key was used. The names and job titles are the signer's own words.
        </p>
      )}
    </section>
  );
}

function ModelFiles({ files, isSure }: { files: FileResult[]; isSure: boolean }) {
  const order = Object.keys(FILE_STATES);
  const sorted = files.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const isWhole = files.every(({ state }) => state === "matches");
  return (
    <details id="files" open={!isWhole || files.length <= 10}>
      <summary>The model's files ({files.length.toLocaleString("en-GB")})</summary>
      <ul class="rows compact">
        {sorted.slice(0, MOST_FILES).map(({ path, state }) => (
          <li key={path} data-state={state}>
            <Badge
              is={state === "matches" && !isSure ? ["neutral", "Matches"] : FILE_STATES[state]}
            />
            <bdi>{plain(path)}</bdi>
          </li>
        ))}
      </ul>
      {files.length > MOST_FILES && (
        <p class="hint">
          The worst are listed first, and {count(files.length - MOST_FILES, "more is", "more are")}{" "}
          not listed.
        </p>
      )}
    </details>
  );
}

function EvidenceList({ release }: { release: Release }) {
  const pieces = everyRelease(release).flatMap(({ name, passport }) =>
    [passport, ...passport.endorsements].flatMap((statement) =>
      statement.evidence.map((piece) => ({
        ...piece,
        isVerified: statement.signer.state === "verified",
        notes: [name && `for the part “${name}”`, statement !== passport && "added later"],
      })),
    ),
  );
  return (
    <section id="evidence">
      <h3>Evidence</h3>
      {!pieces.length && <p>The passport holds no evidence.</p>}
      <ul class="rows evidence">
        {pieces.map(({ entry, original, isVerified, notes }) => (
          <li key={entry}>
            <div>
              <p class="title">
                <bdi>{plain(entry.file)}</bdi>{" "}
                {!isVerified && <Badge is={["doubt", "Unverified"]} />}
              </p>
              <p class="hint">
                {plain(
                  capital(
                    [
                      entry.kind.replace(/^sbom$/, "list of software").replaceAll("-", " "),
                      ...notes,
                    ]
                      .filter(Boolean)
                      .join(", "),
                  ),
                )}
              </p>
            </div>
            {original ? (
              <button
                type="button"
                aria-label={`Save ${plain(entry.file)}`}
                onClick={() => save(original, entry.file)}
              >
                Save
              </button>
            ) : (
              <span class="hint">
                {entry.private ? "Kept private" : "Not included"}. Ask the signer for it.
              </span>
            )}
          </li>
        ))}
      </ul>
      {release.passport.predicate.dropped?.map(({ file, reason }) => (
        <p key={file}>{plain(`The signer took back ${file}, saying: “${reason}”`)}</p>
      ))}
    </section>
  );
}

export function Outcome({ result }: { result: Result }) {
  const { rows, release, files } = result;
  const said = release ? notices(release) : [];
  const rank = ({ act, isVerified }: Notice) =>
    (isVerified ? 0 : 2) + (act === "withdrawal" ? 0 : act === "refusal" ? 1 : 4);
  const alarms = said.filter(({ alarm }) => alarm).sort((a, b) => rank(a) - rank(b));
  const isForged = verdictOf(result) === "not-authentic";
  const headline = <Headline result={result} isAlarmed={alarms.length > 0} />;
  return (
    <>
      {isForged && headline}
      {alarms.map((notice) => (
        <Alarm key={notice} notice={notice} />
      ))}
      {!isForged && headline}
      {release && (
        <p>
          This page checks only that things are authentic, which does not mean safe, approved or
          lawful. Verdicts on the evidence come from attest.
        </p>
      )}
      <h3>What was checked</h3>
      <ul class="rows">
        {rows.map((row) => (
          <Checked key={row} row={row} />
        ))}
      </ul>
      {release && <Statements said={said} />}
      {files.length > 0 && (
        <ModelFiles
          files={files}
          isSure={rows.some(({ topic, state }) => topic === "signature" && state === "good")}
        />
      )}
      {release && <EvidenceList release={release} />}
      {release && (
        <p class="hint digests">
          The report prints these two digests. They should be the same here.
          <br />
          Passport: <code>{release.passport.digest}</code>
          <br />
          Model: <code>{release.passport.model}</code>
        </p>
      )}
    </>
  );
}
