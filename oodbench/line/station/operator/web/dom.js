// Finds and fills elements. Strings always become text, never markup.

export function find(selector, within = document) {
  return within.querySelector(selector);
}

/** Returns a new copy of what a template holds. */
export function copyOf(template) {
  return find(template).content.cloneNode(true);
}

/** Returns a new element around this text or these nodes. */
export function wrap(tag, ...content) {
  const node = document.createElement(tag);
  node.append(...content);
  return node;
}
