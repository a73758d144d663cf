// Makes an element match a newer copy of it by changing only what differs, so that scrolling,
// focus, open details, selected text and drawn charts all outlast an update.

export function patch(shown, fresh) {
  if (shown.nodeType === Node.TEXT_NODE) {
    patchText(shown, fresh.data);
  } else if (shown.nodeType === Node.ELEMENT_NODE && !shown.hasAttribute("data-drawn")) {
    patchAttributes(shown, fresh);
    patchChildren(shown, fresh);
  }
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function patchText(shown, text) {
  if (shown.data === text) return;
  if (!isSelected(shown)) shown.data = text;
  else if (shown.data.endsWith("\n") && text.startsWith(shown.data)) {
    shown.appendData(text.slice(shown.length));
  }
}

function patchAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    // Whether details are open is the reader's choice.
    if (name === "open") continue;
    const value = fresh.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
}

// A child is known by its id, its data-key or else its kind, and by how many such came before it.
function childrenByKey(parent) {
  const counts = new Map();
  const children = new Map();
  for (const child of parent.childNodes) {
    if (isIndentation(child)) continue;
    const kind = child.id ? `#${child.id}` : (child.dataset?.key ?? child.nodeName);
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    children.set(`${counts.get(kind)} ${kind}`, child);
  }
  return children;
}

// Counted as text, it would pair each node with the wrong one once a sibling is added.
function isIndentation(node) {
  const inText = node.parentNode.nodeName === "PRE";
  return node.nodeType === Node.TEXT_NODE && !inText && /^\s*\n\s*$/.test(node.data);
}

function patchChildren(shown, fresh) {
  const present = childrenByKey(shown);
  const wanted = childrenByKey(fresh);
  for (const [key, child] of present) {
    if (!wanted.has(key) && !isSelected(child)) child.remove();
  }
  let previous = null;
  for (const [key, freshChild] of wanted) {
    const child = present.get(key) ?? freshChild;
    if (child !== freshChild) patch(child, freshChild);
    // Moving a node takes its focus and selection away, so one in order stays where it is.
    if (child === freshChild || (previous && precedes(child, previous))) {
      if (previous) previous.after(child);
      else shown.prepend(child);
    }
    previous = child;
  }
}

function precedes(node, other) {
  if (node.previousElementSibling === other) return false;
  return Boolean(node.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING);
}
