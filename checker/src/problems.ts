/** The two ways in which a check stops. Each message is written for the reader of the page. */

/** Something is not as it was signed. */
export class NotAuthentic extends Error {}

/** The page cannot tell. Any error that nobody expected counts as this too. */
export class NotChecked extends Error {}

export function explain(error: unknown): string {
  if (error instanceof NotAuthentic || error instanceof NotChecked) return error.message;
  if (/NotReadableError|NotFoundError/.test(String(error))) {
    return "A file has changed since you chose it, or cannot be read. Choose it again.";
  }
  return `This page could not read what it was given (${String(error)}). Choose it again, or have it checked with attest.`;
}

export function within(limit: number, amount: number, what: string): void {
  if (amount > limit) {
    throw new NotChecked(`${what} is more than this page reads. Have it checked with attest.`);
  }
}
