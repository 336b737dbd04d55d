/** Writes the page as one file. Nothing in it depends on the time, the machine or the folder. */

import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = dirname(fileURLToPath(import.meta.url));
const out = resolve(process.argv[2] ?? join(here, "../dist/attest-check.html"));
const libraries = new Set();

/** These two do not declare that their modules have no side effects, and most of each is unused. */
const onlyWhatIsUsed = {
  name: "only-what-is-used",
  setup({ onResolve }) {
    onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) =>
      /[/\\](pdf-lib|zip\.js)[/\\]/.test(resolveDir)
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    );
  },
};

async function bundle(entry, define = {}) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: here,
    entryPoints: [entry],
    bundle: true,
    minify: true,
    write: false,
    metafile: true,
    legalComments: "none",
    target: "es2023",
    define,
    plugins: [onlyWhatIsUsed],
  });
  for (const [path, { bytesInOutput }] of Object.entries(
    Object.values(metafile.outputs)[0].inputs,
  )) {
    const [library] = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path) ?? [];
    if (library && bytesInOutput) libraries.add(library);
  }
  const { text } = outputFiles[0];
  if (/<\/(script|style)|<script/i.test(text))
    throw new Error(`${entry} would end its own element`);
  return text;
}

function licenceOf(library) {
  const folder = join(here, library);
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const file = readdirSync(folder)
    .sort()
    .find((one) => /^licen[cs]e/i.test(one));
  const text = file ? readFileSync(join(folder, file), "utf8") : "";
  return `${name} ${version} (${license})\n\n${text.replaceAll("\r", "").replaceAll("--", "- -")}`;
}

const sha256 = (text, form) => createHash("sha256").update(text).digest(form);
const style = await bundle("src/ui/page.css");
const script = await bundle("src/ui/app.tsx", {
  HASH_WORKER: JSON.stringify(await bundle("src/hash-worker.ts")),
});
const policy = [
  "default-src 'none'",
  `script-src 'sha256-${sha256(script, "base64")}' 'wasm-unsafe-eval'`,
  `style-src 'sha256-${sha256(style, "base64")}'`,
  "worker-src blob:",
  "base-uri 'none'",
  "form-action 'none'",
].join("; ");
const licences = [...libraries].sort().map(licenceOf).join("\n\n");
const parts = { policy, style, script, licences };
const template = readFileSync(join(here, "src/ui/page.template"), "utf8").replaceAll("\r", "");
const page = template.replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]);

mkdirSync(dirname(out), { recursive: true });
writeFileSync(out, page);
console.log(`${sha256(page, "hex")}  ${out}`);
