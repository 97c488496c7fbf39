// The table of contents, made from the headings.

import { element } from "report/dom";

export function startContents() {
  const headings = [...document.querySelectorAll("h2")].filter((heading) => !heading.closest("#suspects[hidden]"));
  const links = headings.map((heading, index) => {
    heading.id = `section-${index + 1}`;
    return element("a", { href: `#${heading.id}` }, heading.textContent);
  });
  if (!links.length) return;
  const contents = document.querySelector("nav");
  contents.append(element("a", { href: "#top" }, document.querySelector(".answer") ? "Answer" : "Top"), ...links);
  contents.hidden = false;
}
