/** The signed statements. The project's schemas decide what is known; these types name what is shown. */

import filesSchema from "../../schemas/attachment-files.schema.json";
import statesSchema from "../../schemas/attachment-hash-states.schema.json";
import runSchema from "../../schemas/attachment-run.schema.json";
import endorsementSchema from "../../schemas/endorsement-statement.schema.json";
import passportSchema from "../../schemas/passport-statement.schema.json";
import { reader } from "./json.ts";

type Maybe<T> = T | null | undefined;

interface Statement<Predicate> {
  subject: [{ name: string; digest: { sha256: string } }];
  predicate: Predicate;
}

export interface EvidenceEntry {
  file: string;
  kind: string;
  record: string;
  original: string;
  run?: Maybe<string>;
  private?: boolean;
  paired?: { items: number; broken: number; fixed: number }[];
}

export interface Component {
  name: string;
  passport: string;
  model: string;
  attachment: string;
  path?: Maybe<string>;
}

export interface PassportPredicate {
  release: {
    name?: Maybe<string>;
    version?: Maybe<string>;
    provider?: Maybe<string>;
    hosted?: { provider: string; name: string; version: string }[];
    upstream?: Maybe<{ signature?: Maybe<{ attachment: string }> }>;
  };
  signed_at: string;
  tool: string;
  shape: "file" | "folder";
  exclusions?: string[];
  evidence?: EvidenceEntry[];
  attachments: { files: string; hash_states?: Maybe<string> };
  parent?: Maybe<string>;
  ancestors?: string[];
  lineage?: { passport: string }[];
  carried?: { digest: string; by_releaser: boolean }[];
  dropped?: { file: string; reason: string }[];
  log?: Maybe<string>;
  baseline?: Maybe<string>;
  earlier?: string[];
  components?: Component[];
}

/** An endorsement carries exactly one of these. */
export interface Acts {
  evidence: EvidenceEntry[];
  sign_off: { person: string; role: string; scope: string; policy?: Maybe<string> };
  refusal: { person: string; role: string; reason: string };
  lift: { refusal: string; reason?: Maybe<string> };
  withdrawal: { reason: string };
  waiver: { message: string; justification: string; expires: string };
  review: { person: string; role: string; name: string };
  incident: {
    step: "record" | "update" | "resolve" | "final";
    of?: Maybe<string>;
    title?: Maybe<string>;
    category?: Maybe<string>;
    aware?: Maybe<string>;
    reported?: Maybe<string>;
    resolved?: Maybe<string>;
    regimes?: string[];
    account?: Maybe<string>;
    details?: string[];
  };
  finding: { step: "raise" | "answer" | "close"; of?: Maybe<string>; person: string; text: string };
}

export type EndorsementPredicate = { [Act in keyof Acts]?: Maybe<Acts[Act]> } & {
  signed_at: string;
  after?: string[];
  supersedes?: string[];
};

interface Run {
  exit_status: number | null;
  reports: Record<string, string>;
  written?: Maybe<{ original: string; objection?: Maybe<string> }[]>;
  before?: string[];
}

/** Whether a run accounts for the entry that names it. */
export function wrote({ exit_status, reports, written, before }: Run, entry: EvidenceEntry) {
  const { kind, original, run } = entry;
  if (kind === "attempt" && original === run) return true;
  if (exit_status === 0 && Object.values(reports).includes(original)) return true;
  if (written) return written.some((one) => one.original === original && one.objection);
  return exit_status !== 0 && !before?.includes(original);
}

/** The rules on an endorsement that its schema does not express. */
export function isWellFormed({ supersedes, evidence, incident, finding }: EndorsementPredicate) {
  if (supersedes?.length && !evidence?.length) return false;
  if (finding) return (finding.step === "raise") === !finding.of;
  if (!incident) return true;
  const { step, of, title, category, aware, regimes, resolved, reported } = incident;
  const days = [aware, resolved, reported].flatMap((day) => day ?? []);
  return (
    (step === "record" ? !of && title && category && aware && regimes?.length : of) &&
    (step === "resolve") === Boolean(resolved) &&
    (step !== "final" || reported) &&
    !incident.account === !incident.details?.length &&
    days.every((day) => day >= "1970" && day < "9000")
  );
}

export const readPassportStatement = reader<Statement<PassportPredicate>>(passportSchema);
export const readEndorsementStatement = reader<Statement<EndorsementPredicate>>(endorsementSchema);
export const readFileTable = reader<{ sizes: number[]; types: string[] }>(filesSchema);
export const readRun = reader<Run>(runSchema);
export const readHashStates = reader<{ segment_bytes: number; states: Record<string, string[]> }>(
  statesSchema,
);
