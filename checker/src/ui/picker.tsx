/** One place to give files: buttons for the keyboard, and a target for drops. */

import { useState } from "preact/hooks";
import { count, plain } from "../words.ts";
import { type Chosen, fromDialog } from "./choosing.ts";

interface Props {
  id: string;
  /** The labels of the buttons. What has none cannot be given here. */
  file?: string;
  folder?: string;
  many?: boolean;
  chosen: Chosen[];
  onChange(chosen: Chosen[]): void;
}

export function Picker({ id, file, folder, many, chosen, onChange }: Props) {
  const [isOver, setOver] = useState(false);
  const [problem, setProblem] = useState("");

  function take(given: Chosen[]) {
    setProblem("");
    if (given.length) onChange(many ? [...chosen, ...given] : given);
  }

  // A page from `file://` cannot list a dropped folder whole. So the folder's input covers the
  // target during a drag, and the browser itself hands it the files.
  function drop(event: DragEvent) {
    const items = [...(event.dataTransfer?.items ?? [])];
    const folders = items.filter((item) => item.webkitGetAsEntry()?.isDirectory).length;
    const files = items.flatMap((item) => item.getAsFile() ?? []);
    setTimeout(() => setOver(false));
    if (folder && folders === 1 && items.length === 1 && event.target instanceof HTMLInputElement) {
      event.stopPropagation();
    } else if (file && !folders && (many || files.length === 1)) {
      take(files);
    } else {
      setProblem(
        `Drop one ${[file && "file", folder && "folder"].filter(Boolean).join(" or ")} here, or use the button.`,
      );
    }
  }

  const button = (label: string, isFolder: boolean) => (
    <label class="button">
      {label}
      <input
        type="file"
        id={`${id}-${isFolder ? "folder" : "file"}`}
        multiple={many}
        ref={(input) => void input?.toggleAttribute("webkitdirectory", isFolder)}
        onChange={({ currentTarget }) => {
          take(fromDialog(currentTarget.files, isFolder));
          currentTarget.value = "";
        }}
      />
    </label>
  );

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: The buttons inside do the same by keyboard.
    <div
      id={id}
      class={isOver ? "picker over" : "picker"}
      onDragOver={(event) => {
        setOver(true);
        if (folder && event.target instanceof HTMLInputElement) event.stopPropagation();
      }}
      onDragLeave={(event) => setOver(event.currentTarget.contains(event.relatedTarget as Node))}
      onDrop={drop}
    >
      <div class="buttons">
        {file && button(file, false)}
        {folder && button(folder, true)}
        <span class="hint drop">or drop it here</span>
      </div>
      <ul aria-live="polite">
        {chosen.map((one, at) => (
          <li key={one}>
            <span>
              <bdi>{plain(one.name)}</bdi>
              {!(one instanceof File) && ` (${count(one.files.size, "file")})`}
            </span>
            <button
              type="button"
              class="link"
              aria-label={`Remove ${plain(one.name)}`}
              onClick={() => onChange(chosen.toSpliced(at, 1))}
            >
              Remove
            </button>
          </li>
        ))}
      </ul>
      {problem && <p role="alert">{problem}</p>}
    </div>
  );
}
