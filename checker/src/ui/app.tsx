/** The form, and the check that it starts. */

import { render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { check, type Inputs, partsElsewhere } from "../check.ts";
import { Hasher } from "../hashing.ts";
import { failed, type Result } from "../result.ts";
import { plain } from "../words.ts";
import type { Chosen } from "./choosing.ts";
import { Outcome } from "./outcome.tsx";
import { Picker } from "./picker.tsx";

interface Form {
  /** By the id of each picker, and of each box for pasting. */
  chosen: Record<string, Chosen[]>;
  pasted: Record<string, string>;
  ticked: Record<string, boolean>;
}

const EMPTY: Form = { chosen: {}, pasted: {}, ticked: {} };

interface Part {
  name: string;
  shape: "file" | "folder";
}

function inputsOf({ chosen, pasted, ticked }: Form, parts: Part[]): Inputs {
  const one = (id: string) => {
    const [first] = chosen[id] ?? [];
    return first instanceof File ? first : first?.files;
  };
  const keys = (id: string) => ({
    files: (chosen[id] ?? []).filter((file) => file instanceof File),
    pasted: pasted[id] ?? "",
  });
  const log = one("log");
  return {
    report: one("report"),
    signer: keys("signer"),
    others: keys("others"),
    model: one("model"),
    parts: new Map(
      parts.flatMap(({ name }) => {
        const given = one(`part-${name}`);
        return given ? [[name, given] as const] : [];
      }),
    ),
    mayWithhold: ticked.withheld ?? false,
    log: log instanceof Map ? log : undefined,
  };
}

const megabytes = (bytes: number) => Math.round(bytes / 1e6).toLocaleString("en-GB");

function App() {
  const [form, setForm] = useState<Form>(EMPTY);
  const [parts, setParts] = useState<Part[]>([]);
  const [progress, setProgress] = useState<{ done: number; total: number }>();
  const [result, setResult] = useState<Result>();
  const running = useRef<Hasher | undefined>(undefined);
  const outcome = useRef<HTMLElement>(null);

  useEffect(() => {
    if (!result) return;
    outcome.current?.focus({ preventScroll: true });
    outcome.current?.scrollIntoView();
  }, [result]);

  /** A result never outlives what it was about. */
  function reset() {
    running.current?.stop();
    running.current = undefined;
    setProgress(undefined);
    setResult(undefined);
  }

  function change<Kind extends keyof Form>(kind: Kind, id: string, value: Form[Kind][string]) {
    reset();
    if (id === "report") setParts([]);
    setForm((before) => ({ ...before, [kind]: { ...before[kind], [id]: value } }));
  }

  function clear() {
    reset();
    setParts([]);
    setForm(EMPTY);
    document.getElementById("report-file")?.focus();
  }

  async function start(event: Event) {
    event.preventDefault();
    reset();
    const hasher = new Hasher((done, total) => {
      if (running.current === hasher) setProgress({ done, total });
    });
    running.current = hasher;
    setProgress({ done: 0, total: 0 });
    const found = await check(inputsOf(form, parts), hasher).catch(
      (error): Result => ({ rows: [failed("passport", error)], files: [] }),
    );
    hasher.stop();
    if (running.current !== hasher) return;
    reset();
    setResult(found);
    const elsewhere = found.release ? partsElsewhere(found.release) : [];
    if (elsewhere.length) document.getElementById("more")?.setAttribute("open", "");
    setParts(elsewhere.map(({ name, passport }) => ({ name, shape: passport.predicate.shape })));
  }

  const [report] = [...(form.chosen.report ?? []), ...(form.chosen.model ?? [])];
  const bound = (id: string) => ({
    id,
    chosen: form.chosen[id] ?? [],
    onChange: (chosen: Chosen[]) => change("chosen", id, chosen),
  });
  const keys = (id: string, label: string) => (
    <>
      <Picker {...bound(id)} file="Choose a key file" many={id === "others"} />
      <label for={`${id}-text`}>{label}</label>
      <textarea
        id={`${id}-text`}
        rows={2}
        spellcheck={false}
        autocomplete="off"
        value={form.pasted[id] ?? ""}
        onInput={({ currentTarget }) => change("pasted", id, currentTarget.value)}
      />
    </>
  );

  return (
    <>
      <form onSubmit={start}>
        <fieldset>
          <legend>1. The report</legend>
          <p class="hint">
            The PDF as it was sent to you. Or the passport, which is the signed record inside it, as
            a ZIP file or a folder.
          </p>
          <Picker
            {...bound("report")}
            file="Choose a PDF or ZIP"
            folder="Choose a passport folder"
          />
          {report && !report.name.toLowerCase().endsWith(".pdf") && (
            <label class="tick">
              <input
                type="checkbox"
                id="withheld"
                checked={form.ticked.withheld ?? false}
                onChange={({ currentTarget }) =>
                  change("ticked", "withheld", currentTarget.checked)
                }
              />
              It was sent without the originals of its evidence
            </label>
          )}
        </fieldset>
        <fieldset>
          <legend>2. The signer's public key</legend>
          <p class="hint">
            Get it from the signer by another route, such as a call or your contract. A key or a
            fingerprint that came with the report proves nothing.
          </p>
          {keys("signer", "Or paste its fingerprint, which attest also calls the key id")}
        </fieldset>
        <details id="more">
          <summary>3. If you have them: the model, the log and other keys</summary>
          <fieldset>
            <legend>The model</legend>
            <p class="hint">
              To compare each file with what was signed. Your browser may say “upload”, but nothing
              leaves this computer.
            </p>
            <Picker
              {...bound("model")}
              file="Choose a one-file model"
              folder="Choose the model's folder"
            />
          </fieldset>
          {parts.map(({ name, shape }) => (
            <fieldset key={name}>
              <legend>{plain(`The part “${name}”`)}</legend>
              <Picker {...bound(`part-${name}`)} {...{ [shape]: `Choose its ${shape}` }} />
            </fieldset>
          ))}
          <fieldset>
            <legend>A copy of the log</legend>
            <p class="hint">To see refusals and withdrawals that came after your copy was made.</p>
            <Picker {...bound("log")} folder="Choose the log's folder" />
          </fieldset>
          <fieldset>
            <legend>Other people's keys</legend>
            <p class="hint">Of those who signed off, refused, sealed the PDF or keep the log.</p>
            {keys("others", "Or paste their fingerprints, one to a line")}
          </fieldset>
        </details>
        <button type="submit" class="primary">
          Check
        </button>
      </form>
      {progress && (
        <div class="progress">
          <label for="progress">
            {progress.total > 1e6
              ? `Reading: ${megabytes(progress.done)} of ${megabytes(progress.total)} MB`
              : "Checking…"}
          </label>
          <progress id="progress" max={progress.total || 1} value={progress.done} />
          <button type="button" onClick={reset}>
            Stop
          </button>
        </div>
      )}
      <section id="outcome" aria-label="Result" tabIndex={-1} ref={outcome}>
        {result && <Outcome result={result} />}
        {result && (
          <button type="button" id="again" onClick={clear}>
            Check another report
          </button>
        )}
      </section>
    </>
  );
}

// A file that misses its target would otherwise take this page's place.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

const root = document.getElementById("app") as HTMLElement;
root.replaceChildren();
render(<App />, root);
