// Checks that our copy of uPlot is that of the package which package.json pins. With --write, copies it first.

import { copyFileSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import process from "node:process";

for (const file of ["LICENSE", "dist/uPlot.iife.min.js", "dist/uPlot.min.css"]) {
  const [original, copy] = [`node_modules/uplot/${file}`, `oodbench/report/web/uplot/${basename(file)}`];
  if (process.argv.includes("--write")) copyFileSync(original, copy);
  if (!readFileSync(original).equals(readFileSync(copy))) {
    console.error(`${copy} differs from ${original}. Run: npm run copy-uplot`);
    process.exitCode = 1;
  }
}
