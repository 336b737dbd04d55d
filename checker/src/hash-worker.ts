/** Streams one file, or one segment of it, through SHA-256. WebCrypto cannot stream. */

import { hex } from "@scure/base";
import { createSHA256 } from "hash-wasm";

export interface Job {
  data: Blob;
  /** Where a segment starts in its file, and the hash's state there. */
  resume?: { offset: number; state: string };
  /** Answer with the digest, and not with the state. */
  last: boolean;
}
export type Answer = { read: number } | { result: string } | { error: string };

const CHUNK = 1024 * 1024;
const REPORT_EVERY = 16 * CHUNK;
// Where hash-wasm saves the length so far and the eight words, each in little-endian order.
const [LENGTH, WORDS] = [68, 76];

const swapped = (words: Uint8Array) => words.map((_, at) => words[at ^ 3] ?? 0);
const answer = (message: Answer) => postMessage(message);
const ready = createSHA256();

async function run({ data, resume, last }: Job): Promise<string> {
  const hash = (await ready).init();
  if (resume) {
    const saved = hash.save();
    new DataView(saved.buffer).setBigUint64(LENGTH, BigInt(resume.offset), true);
    saved.set(swapped(hex.decode(resume.state)), WORDS);
    hash.load(saved);
  }
  // One buffer is filled again and again. Fresh ones would pile up until they were collected.
  const reader = data.stream().getReader({ mode: "byob" });
  let [buffer, unreported] = [new ArrayBuffer(CHUNK), 0];
  for (;;) {
    const { value, done } = await reader.read(new Uint8Array(buffer));
    if (done) break;
    hash.update(value);
    buffer = value.buffer;
    unreported += value.length;
    if (unreported < REPORT_EVERY) continue;
    answer({ read: unreported });
    unreported = 0;
  }
  answer({ read: unreported });
  return last ? hash.digest() : hex.encode(swapped(hash.save().slice(WORDS, WORDS + 32)));
}

self.onmessage = ({ data }: MessageEvent<Job>) =>
  run(data).then(
    (result) => answer({ result }),
    (error) => answer({ error: String(error) }),
  );
