/** Digests of files of any size, from a few workers. */

import { digestOf, MiB } from "./bytes.ts";
import type { Answer, Job } from "./hash-worker.ts";

/** The build puts the worker's code here, since a page from `file://` can load no other file. */
declare const HASH_WORKER: string;

const SMALL = MiB / 16;
const BLOCK = 64;
const WORKERS = Math.min(navigator.hardwareConcurrency || 2, 4);
const script = URL.createObjectURL(new Blob([HASH_WORKER], { type: "text/javascript" }));

/** A file stays hashed, so adding a key afterwards does not read a model again. */
const hashed = new WeakMap<Blob, string>();

export interface SavedStates {
  segmentBytes: number;
  states: string[];
}

export class Hasher {
  private readonly idle: Worker[] = [];
  private readonly waiting: ((worker: Worker) => void)[] = [];
  private readonly all: Worker[] = [];
  private turn: Promise<unknown> = Promise.resolve();
  private isStopped = false;
  private done = 0;
  private total = 0;

  constructor(private readonly progress: (done: number, total: number) => void) {}

  stop(): void {
    this.isStopped = true;
    for (const worker of this.all) worker.terminate();
  }

  async digest(file: Blob, saved?: SavedStates): Promise<string> {
    if (this.isStopped) throw new Error("stopped");
    // The browser refuses to read a file that has changed since it was chosen.
    if (hashed.has(file)) await file.slice(0, 1).arrayBuffer();
    const digest =
      hashed.get(file) ??
      (saved && (await this.inSegments(file, saved))) ??
      (await (file.size > SMALL ? this.run({ data: file, last: true }) : this.inTurn(file)));
    hashed.set(file, digest);
    return digest;
  }

  /** A small file is not worth a worker. One at a time keeps a great many out of memory. */
  private inTurn(file: Blob): Promise<string> {
    const digest = this.turn.then(async () => digestOf(new Uint8Array(await file.arrayBuffer())));
    this.turn = digest.catch(() => {});
    return digest;
  }

  /** Gives nothing unless each segment ends in the state from which the next one started. */
  private async inSegments(file: Blob, { segmentBytes, states }: SavedStates) {
    if (segmentBytes % BLOCK || Math.ceil(file.size / segmentBytes) !== states.length + 1) return;
    const ends = await Promise.all(
      [undefined, ...states].map((state, index) => {
        const offset = index * segmentBytes;
        const data = file.slice(offset, offset + segmentBytes);
        const resume = state ? { offset, state } : undefined;
        return this.run({ data, resume, last: index === states.length });
      }),
    );
    return states.every((state, index) => state === ends[index]) ? ends.at(-1) : undefined;
  }

  private async run(job: Job): Promise<string> {
    this.total += job.data.size;
    if (!this.idle.length && this.all.length < WORKERS) {
      const started = new Worker(script);
      this.all.push(started);
      this.idle.push(started);
    }
    const worker = this.idle.pop() ?? (await new Promise<Worker>((go) => this.waiting.push(go)));
    try {
      return await new Promise((resolve, reject) => {
        worker.onerror = (event) => reject(new Error(event.message));
        worker.onmessage = ({ data }: MessageEvent<Answer>) => {
          if ("result" in data) return resolve(data.result);
          if ("error" in data) return reject(new Error(data.error));
          this.done += data.read;
          this.progress(this.done, this.total);
        };
        worker.postMessage(job);
      });
    } finally {
      const next = this.waiting.pop();
      if (next) next(worker);
      else this.idle.push(worker);
    }
  }
}
