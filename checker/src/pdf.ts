/**
 * A PDF's attachments and form fields, found through its cross-references as a viewer finds them.
 * pdf-lib's own loader ignores those and repairs damage, so only its parser of objects is used.
 */

import {
  PDFArray,
  PDFContext,
  PDFDict,
  PDFHexString,
  PDFName,
  PDFNumber,
  type PDFObject,
  PDFObjectParser,
  PDFRawStream,
  PDFRef,
  PDFString,
} from "@cantoo/pdf-lib";
import { type Bytes, latin1, MiB } from "./bytes.ts";

const MAX_REVISIONS = 30;
const MAX_OBJECTS = 5_000_000;
const MAX_STREAM = 384 * MiB;
const context = PDFContext.create();

type Place = { offset: number } | { stream: number; index: number } | undefined;

export interface Attachment {
  /** Its key in the tree of names, and its file names. A viewer may show any of them. */
  names: string[];
  description: string;
  content(): Promise<Blob>;
}

function must<T>(
  value: unknown,
  type: { prototype: T; [Symbol.hasInstance](v: unknown): boolean },
): T {
  if (value instanceof type) return value as T;
  throw new Error("an object is missing or of the wrong type");
}

const field = (dict: PDFDict, name: string) => dict.get(PDFName.of(name));
const number = (value: unknown) => must(value, PDFNumber).asNumber();
export const numbers = (value: unknown) => must(value, PDFArray).asArray().map(number);

export function textIn(value: unknown): string | undefined {
  const isText = value instanceof PDFString || value instanceof PDFHexString;
  return isText ? value.decodeText() : undefined;
}

async function inflate({ dict, contents }: PDFRawStream): Promise<Blob> {
  const stored = new Blob([contents as Bytes]);
  if (field(dict, "DecodeParms") || number(field(dict, "Length")) !== contents.length) {
    throw new Error("a stream has a predictor or a wrong length");
  }
  if (!field(dict, "Filter")) return stored;
  if (field(dict, "Filter") !== PDFName.of("FlateDecode")) throw new Error("an unknown filter");
  let size = 0;
  const bounded = new TransformStream<Bytes, Bytes>({
    transform(chunk, output) {
      size += chunk.length;
      if (size > MAX_STREAM) throw new Error("a stream is too large");
      output.enqueue(chunk);
    },
  });
  const stream = stored.stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream.pipeThrough(bounded)).blob().catch(() => {
    throw new Error("a stream is corrupt or too large");
  });
}

const bytesOf = async (stream: PDFRawStream) =>
  new Uint8Array(await (await inflate(stream)).arrayBuffer());

/** Of two equal keys in a dictionary, pdf-lib takes the last and other readers the first. */
function parseAt(data: Bytes, offset: number): PDFObject {
  const parser = PDFObjectParser.forBytes(data.subarray(offset), context);
  const parseObject = parser.parseObject.bind(parser);
  // How many values each open dictionary or array has had.
  const counts: number[] = [];
  parser.parseObject = () => {
    counts.push((counts.pop() ?? 0) + 1, 0);
    const object = parseObject();
    const count = counts.pop();
    const dict = object instanceof PDFRawStream ? object.dict : object;
    if (dict instanceof PDFDict && dict.keys().length !== count)
      throw new Error("a key is repeated");
    return object;
  };
  return parser.parseObject();
}

export class Pdf {
  private readonly places = new Map<number, Place>();
  private readonly streams = new Map<number, { data: Bytes; first: number; index: number[] }>();
  private readonly inRevision = new Set<number>();
  private trailer?: PDFDict;

  private constructor(readonly data: Bytes) {}

  static async open(data: Bytes): Promise<Pdf> {
    const pdf = new Pdf(data);
    const end = /[\r\n]startxref[\r\n]+(\d+)[\r\n]+%%EOF\s*$/.exec(latin1(data.subarray(-1024)));
    if (!end) throw new Error("it does not end as a PDF does");
    let offset: number | undefined = Number(end[1]);
    for (let revisions = 1; offset !== undefined; revisions++) {
      if (revisions > MAX_REVISIONS) throw new Error("it has too many revisions");
      const isTable = pdf.textAt(offset, 4) === "xref";
      const trailer: PDFDict = isTable ? pdf.readTable(offset) : await pdf.readStream(offset);
      if (field(trailer, "Encrypt") || field(trailer, "XRefStm")) {
        throw new Error("it is encrypted, or has two sets of cross-references");
      }
      pdf.trailer ??= trailer;
      pdf.inRevision.clear();
      offset = field(trailer, "Prev") && number(field(trailer, "Prev"));
    }
    return pdf;
  }

  private textAt(offset: number, length: number): string {
    return latin1(this.data.subarray(offset, offset + length));
  }

  private objectAt(offset: number, wanted?: number): PDFObject {
    const [header, found] = /^(\d+) 0 obj\s/.exec(this.textAt(offset, 24)) ?? [];
    if (!header || (wanted ?? Number(found)) !== Number(found)) {
      throw new Error("a cross-reference is wrong");
    }
    return parseAt(this.data, offset + header.length);
  }

  /** The newest revision is read first, and its word stands. */
  private note(id: number, place: Place): void {
    if (this.places.size > MAX_OBJECTS) throw new Error("it has too many objects");
    if (this.inRevision.has(id)) throw new Error("an object has two places");
    this.inRevision.add(id);
    if (!this.places.has(id)) this.places.set(id, place);
  }

  private readTable(start: number): PDFDict {
    let at = start + "xref".length;
    for (;;) {
      const [end] = /^\s*trailer/.exec(this.textAt(at, 16)) ?? [];
      if (end) return must(parseAt(this.data, at + end.length), PDFDict);
      const [header, first, count] = /^\s*(\d+) (\d+)\s+/.exec(this.textAt(at, 32)) ?? [];
      if (!header) throw new Error("its table of cross-references is malformed");
      at += header.length;
      for (let row = 0; row < Number(count); row++, at += 20) {
        const [, offset, use] = /^(\d{10}) \d{5} ([nf])\s\s$/.exec(this.textAt(at, 20)) ?? [];
        if (!use) throw new Error("its table of cross-references is malformed");
        this.note(Number(first) + row, use === "n" ? { offset: Number(offset) } : undefined);
      }
    }
  }

  private async readStream(start: number): Promise<PDFDict> {
    const stream = must(this.objectAt(start), PDFRawStream);
    const { dict } = stream;
    const data = await bytesOf(stream);
    const widths = numbers(field(dict, "W"));
    const size = number(field(dict, "Size"));
    const ranges = field(dict, "Index") ? numbers(field(dict, "Index")) : [0, size];
    const malformed = new Error("its stream of cross-references is malformed");
    if (field(dict, "Type") !== PDFName.of("XRef") || widths.length !== 3) throw malformed;
    if (!widths.every((width) => Number.isInteger(width) && width > 0 && width <= 8))
      throw malformed;
    let at = 0;
    const next = (width: number) => {
      at += width;
      if (at > data.length) throw malformed;
      return data.subarray(at - width, at).reduce((sum, byte) => sum * 256 + byte, 0);
    };
    while (ranges.length) {
      const [first = 0, count = 0] = ranges.splice(0, 2);
      for (let id = first; id < first + count; id++) {
        const [type, second = 0, third = 0] = widths.map(next);
        const packed = type === 2 ? { stream: second, index: third } : undefined;
        this.note(id, type === 1 ? { offset: second } : packed);
      }
    }
    if (at !== data.length) throw malformed;
    return dict;
  }

  private async objectStream(id: number) {
    const known = this.streams.get(id);
    if (known) return known;
    const place = this.places.get(id);
    const stream = must(
      place && "offset" in place && this.objectAt(place.offset, id),
      PDFRawStream,
    );
    const [data, first] = [await bytesOf(stream), number(field(stream.dict, "First"))];
    const index = latin1(data.subarray(0, first)).trim().split(/\s+/).map(Number);
    const count = number(field(stream.dict, "N"));
    const ids = new Set(index.filter((_, at) => at % 2 === 0));
    if (
      field(stream.dict, "Type") !== PDFName.of("ObjStm") ||
      index.length !== 2 * count ||
      ids.size !== count
    ) {
      throw new Error("a stream of objects is malformed");
    }
    this.streams.set(id, { data, first, index });
    return { data, first, index };
  }

  private async resolve(value: PDFObject | undefined): Promise<PDFObject | undefined> {
    if (!(value instanceof PDFRef)) return value;
    const id = value.objectNumber;
    const place = this.places.get(id);
    if (!place || value.generationNumber) throw new Error("an object is missing");
    if ("offset" in place) return this.objectAt(place.offset, id);
    const { data, first, index } = await this.objectStream(place.stream);
    const [found, offset = 0] = index.slice(2 * place.index, 2 * place.index + 2);
    if (found !== id) throw new Error("a cross-reference is wrong");
    return parseAt(data, first + offset);
  }

  /** Follows keys from dictionary to dictionary. */
  async get(from: PDFObject | undefined, ...keys: string[]): Promise<PDFObject | undefined> {
    let value = await this.resolve(from);
    for (const key of keys) value = value && (await this.resolve(field(must(value, PDFDict), key)));
    return value;
  }

  private async list(from: PDFObject | undefined, ...keys: string[]): Promise<PDFObject[]> {
    const value = await this.get(from, ...keys);
    return value ? must(value, PDFArray).asArray() : [];
  }

  formFields(): Promise<PDFObject[]> {
    return this.list(this.trailer, "Root", "AcroForm", "Fields");
  }

  async attachments(): Promise<Attachment[]> {
    const tree = await this.get(this.trailer, "Root", "Names", "EmbeddedFiles");
    if (await this.get(tree, "Kids")) throw new Error("its attachments are nested");
    const pairs = await this.list(tree, "Names");
    const found: Attachment[] = [];
    for (let at = 0; at < pairs.length; at += 2) {
      const file = must(await this.get(pairs[at + 1]), PDFDict);
      const names = [pairs[at], await this.get(file, "F"), await this.get(file, "UF")];
      const streams = must(await this.get(file, "EF"), PDFDict).values();
      if (new Set(streams).size !== 1) throw new Error("an attachment has two contents");
      found.push({
        names: [...new Set(names.flatMap((name) => textIn(name) ?? []))],
        description: textIn(await this.get(file, "Desc")) ?? "",
        content: async () => inflate(must(await this.get(file, "EF", "F"), PDFRawStream)),
      });
    }
    return found;
  }
}
