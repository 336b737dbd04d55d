/** Numbers, times and other people's text, as the page prints them. */

export const count = (amount: number, one: string, many = `${one}s`): string =>
  `${amount.toLocaleString("en-GB")} ${amount === 1 ? one : many}`;

export function day(time: string | number): string {
  const options = { dateStyle: "long", timeZone: "UTC" } as const;
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : date.toLocaleDateString("en-GB", options);
}

/** Spells out the characters that are invisible, or that would reorder the words around them. */
export const plain = (text: string): string =>
  text.replace(/[\n\t]/g, " ").replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return `[U+${code.toString(16).toUpperCase().padStart(4, "0")}]`;
  });

export const capital = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
