// Turns ./package-lock.json into ./manifests.json, from which the lab's registry answers,
// and prints NAME@VERSION for each of the packages that this machine can run.
const fs = require("node:fs");

/** @type {(list: string[] | undefined, own: string) => boolean} */
const fits = (list, own) => !list || list.includes(own) || (list.every((x) => x.startsWith("!")) && !list.includes("!" + own));

const manifests = [];
for (const [path, entry] of Object.entries(JSON.parse(fs.readFileSync("package-lock.json", "utf8")).packages)) {
  if (path === "" || entry.inBundle) continue;
  const name = entry.name ?? path.split("node_modules/").pop();
  manifests.push({ ...entry, name, resolved: undefined, optional: undefined });
  if (fits(entry.os, "linux") && fits(entry.cpu, process.arch) && fits(entry.libc, "glibc")) console.log(`${name}@${entry.version}`);
}
fs.writeFileSync("manifests.json", JSON.stringify(manifests));
