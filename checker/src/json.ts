/** JSON as the format allows it, held to a schema. */

import { format, type Schema, Validator } from "@cfworker/json-schema";
import { parse, type ValueNode } from "@humanwhocodes/momoa";
import { textOf } from "./bytes.ts";
import { NotAuthentic, NotChecked, within } from "./problems.ts";

const MAX_DEPTH = 100;

// RFC 3339 also has leap seconds and the year 0, which the format does not.
const { date: isDate, "date-time": isTime } = format;
const isInRange = (text: string) => {
  const year = new Date(text.toUpperCase()).getUTCFullYear();
  return !text.startsWith("0000") && year >= 1 && year <= 9999;
};
format.date = (text) => Boolean(isDate?.(text)) && isInRange(text);
format["date-time"] = (text) => Boolean(isTime?.(text)) && isInRange(text);

/** `JSON.parse` lets the last of two equal keys win, and takes 5.0 for an integer. */
function checkSpelling(node: ValueNode, text: string, name: string, depth = 1): void {
  within(MAX_DEPTH, depth, `The nesting in ${name}`);
  if (node.type === "Object") {
    const keys = node.members.map(({ name }) => (name.type === "String" ? name.value : ""));
    if (new Set(keys).size < keys.length) {
      throw new NotAuthentic(`${name} repeats a field, so it can be read in two ways.`);
    }
  }
  if (node.type === "Number") {
    const written = text.slice(node.loc.start.offset, node.loc.end.offset);
    if (written !== String(node.value)) {
      throw new NotChecked(`${name} writes a number in a way that attest does not.`);
    }
  }
  const inner = node.type === "Object" ? node.members : node.type === "Array" ? node.elements : [];
  for (const { value } of inner) checkSpelling(value, text, name, depth + 1);
}

export function parseJson(data: Uint8Array, name: string): unknown {
  try {
    const text = textOf(data).replace(/^\uFEFF/, "");
    checkSpelling(parse(text).body, text, name);
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof NotAuthentic || error instanceof NotChecked) throw error;
    throw new NotAuthentic(`${name} is damaged: it is not JSON.`);
  }
}

/** Two things that the schemas mean, and that JavaScript would read more loosely. */
function tightened(key: string, value: unknown): unknown {
  if (key === "pattern" && value === "\\S") return "\\P{White_Space}";
  const hasPatterns = typeof value === "object" && value && "patternProperties" in value;
  return hasPatterns ? { ...value, additionalProperties: false } : value;
}

export function fits<T>(schema: object): (value: unknown) => value is T {
  const validator = new Validator(
    JSON.parse(JSON.stringify(schema), tightened) as Schema,
    "2020-12",
  );
  return (value): value is T => validator.validate(value).valid;
}

/** Reads something signed. What does not fit may be a later format, so it is not called forged. */
export function reader<T>(schema: object): (data: Uint8Array, name: string) => T {
  const isValid = fits<T>(schema);
  return (data, name) => {
    const value = parseJson(data, name);
    if (isValid(value)) return value;
    throw new NotChecked(
      `${name} holds something that this page does not know, which could be a condition on the release. Get a newer copy of this page.`,
    );
  };
}

/** The schema of an object with no other fields than these. */
export function exactly(required: Record<string, object>, optional: Record<string, object> = {}) {
  return {
    type: "object",
    properties: { ...required, ...optional },
    required: Object.keys(required),
    additionalProperties: false,
  };
}

export const TEXT = { type: "string" };
