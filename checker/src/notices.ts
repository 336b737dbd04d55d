/** What people have said about a release since it was signed, in plain words. */

import type { Endorsement, Passport } from "./passport.ts";
import { everyRelease, type Release } from "./release.ts";
import type { Acts } from "./statements.ts";
import { day } from "./words.ts";

export interface Notice {
  act: string;
  title: string;
  /** The signer's own words. */
  quote?: string;
  /** Set for a withdrawal or a refusal that stands, and for an incident or a finding that is open. */
  alarm?: string;
  isVerified: boolean;
  /** Who signed it, and when. */
  source: string;
  fingerprint?: string;
  /** What it is about, if that is not the release itself. */
  about?: string;
  time: number;
}

const INCIDENT_STEPS = {
  record: "Serious incident recorded",
  update: "Update on a serious incident",
  resolve: "Serious incident declared resolved",
  final: "Final report on a serious incident",
};
const FINDING_STEPS = { raise: "raised", answer: "answered", close: "closed" };

const WORDING: {
  [Act in keyof Acts]: (said: Acts[Act]) => [title: string, quote?: string | null];
} = {
  withdrawal: ({ reason }) => ["Withdrawn", reason],
  refusal: ({ person, role, reason }) => [`Refused by ${person}, ${role}`, reason],
  lift: ({ reason }) => ["Statement that lifts a refusal", reason],
  sign_off: ({ person, role, scope, policy }) => [
    `Signed off by ${person}, ${role}${policy ? `, under the policy ${policy.slice(0, 12)}` : ""}`,
    scope,
  ],
  waiver: ({ message, justification, expires }) => [
    `Objection waived until ${day(expires)}: ${message}`,
    justification,
  ],
  evidence: (entries) => [`Evidence added: ${entries.map(({ file }) => file).join(", ")}`],
  review: ({ person, role, name }) => [`${name} was reviewed by ${person}, ${role}`],
  incident: ({ step, title }) => [INCIDENT_STEPS[step], title],
  finding: ({ step, person, text }) => [`Finding ${FINDING_STEPS[step]} by ${person}`, text],
};

export const isKnown = (act: string): act is keyof Acts => Object.hasOwn(WORDING, act);

function wordsFor<Act extends keyof Acts>(act: Act, endorsement: Endorsement) {
  return WORDING[act](endorsement.predicate[act] as Acts[Act]);
}

const keyOf = ({ signer }: Endorsement | Passport) =>
  signer.state === "verified" ? signer.fingerprint : undefined;

/** Only a verified statement can end anything, and only one by the right person. */
function alarmFor(one: Endorsement, passport: Passport): string | undefined {
  const { withdrawal, refusal, incident, finding } = one.predicate;
  const endedBy = (ends: (other: Endorsement) => boolean, ...keys: (string | undefined)[]) =>
    passport.endorsements.some(
      (other) => ends(other) && keyOf(other) && keys.includes(keyOf(other)),
    );
  if (withdrawal) return "Withdrawn";
  if (refusal) {
    const lifts = ({ predicate }: Endorsement) => predicate.lift?.refusal === one.digest;
    return endedBy(lifts, keyOf(one)) ? undefined : "Refused";
  }
  if (incident?.step === "record") {
    const resolves = ({ predicate: { incident } }: Endorsement) =>
      incident?.step === "resolve" && incident.of === one.digest;
    return endedBy(resolves, keyOf(one), keyOf(passport)) ? undefined : "Open incident";
  }
  if (finding?.step === "raise") {
    const closes = ({ predicate: { finding } }: Endorsement) =>
      finding?.step === "close" && finding.of === one.digest;
    return endedBy(closes, keyOf(one)) ? undefined : "Open finding";
  }
  return undefined;
}

function noticesOf(passport: Passport, about?: string): Notice[] {
  return passport.endorsements.map((endorsement) => {
    const { act, signer, predicate, digest } = endorsement;
    const [title, quote] = isKnown(act)
      ? wordsFor(act, endorsement)
      : ["Statement of an unknown kind"];
    const alarm = alarmFor(endorsement, passport);
    const dated = `dated ${day(predicate.signed_at)}`;
    // The releaser's own bad news counts under a new key too, since the new passport vouches for it.
    const carried = passport.predicate.carried?.find((one) => one.digest === digest);
    const isVouched = Boolean(alarm && carried?.by_releaser && keyOf(passport));
    const source =
      signer.state === "verified"
        ? `Signed with ${signer.key.name}, ${dated}.`
        : isVouched
          ? `Signed with the releaser's earlier key, ${dated}.`
          : signer.state === "keyless"
            ? `It is ${dated}, and has a keyless signature, which this page cannot check.`
            : `It is ${dated}. You did not give the key that it names, so anyone could have written it. If you can get that key, add it under “Other people's keys”.`;
    const earlier =
      endorsement.about === passport.digest
        ? undefined
        : "an earlier passport, which this one replaced";
    return {
      act,
      title: act === "refusal" && !alarm ? `${title}, and since lifted` : title,
      quote: quote ?? undefined,
      alarm,
      isVerified: signer.state === "verified" || isVouched,
      source,
      fingerprint: signer.state === "stranger" ? signer.fingerprint : undefined,
      about: about ?? earlier,
      time: Date.parse(predicate.signed_at),
    };
  });
}

/** Every statement about the release and its parts, and the bad news about related ones. */
export function notices(release: Release): Notice[] {
  return everyRelease(release)
    .flatMap(({ name, passport, related }) => [
      ...noticesOf(passport, name ? `the part “${name}”` : undefined),
      ...related.flatMap(({ passport, relation }) => {
        const { name = "", version } = passport.predicate.release;
        const called = name ? ` (${[name, version ?? ""].join(" ").trim()})` : "";
        return noticesOf(passport, relation + called).filter(({ alarm }) => alarm);
      }),
    ])
    .sort((left, right) => left.time - right.time);
}
