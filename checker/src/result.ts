/** What a check found, and the one verdict that follows from it. */

import type { FileResult } from "./model.ts";
import { explain, NotAuthentic } from "./problems.ts";
import type { Release } from "./release.ts";

export type Topic = "keys" | "signature" | "part" | "passport" | "pages" | "model" | "log";

export type State =
  | "good"
  | "bad"
  /** The page was given this, and could not check it. */
  | "unchecked"
  /** A PDF's pages, when no key that the reader gave has sealed them. */
  | "unvouched"
  /** The reader did not give this, or it is beyond any check. */
  | "skipped";

export interface Row {
  topic: Topic;
  state: State;
  text: string;
  hint?: string;
  /** What the headline must list as not checked. */
  gap?: string;
  /** What the headline must add, although the verdict stands. */
  caution?: string;
  fingerprint?: string;
  /** The PDF as it was sealed. */
  save?: Blob;
}

export interface Result {
  rows: Row[];
  release?: Release;
  files: FileResult[];
}

export type Verdict = "authentic" | "passport-only" | "not-checked" | "not-authentic";

export function failed(topic: Topic, error: unknown): Row {
  return {
    topic,
    state: error instanceof NotAuthentic ? "bad" : "unchecked",
    text: explain(error),
  };
}

export function verdictOf({ rows }: Result): Verdict {
  const any = (state: State) => rows.some((row) => row.state === state);
  const holds = (topic: Topic) => rows.some((row) => row.topic === topic && row.state === "good");
  if (any("bad")) return "not-authentic";
  if (any("unchecked") || !holds("signature") || !holds("passport")) return "not-checked";
  return any("unvouched") ? "passport-only" : "authentic";
}
