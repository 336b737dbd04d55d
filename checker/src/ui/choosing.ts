/** Files and folders, in and out of the page. */

import type { Files } from "../bytes.ts";

export interface Folder {
  name: string;
  files: Files;
}

export type Chosen = File | Folder;

export function fromDialog(list: FileList | null, isFolder: boolean): Chosen[] {
  const picked = [...(list ?? [])];
  if (!isFolder || !picked[0]) return picked;
  const [name = ""] = picked[0].webkitRelativePath.split("/");
  const paths = picked.map(
    (file) => [file.webkitRelativePath.slice(name.length + 1), file] as const,
  );
  return [{ name, files: new Map(paths) }];
}

/** Offers bytes as a download, under a type that no browser displays. */
export function save(data: Blob, name: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  link.download = name.replace(/^.*[/\\]/s, "").replace(/[\p{Cc}\p{Cf}]/gu, "_");
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
