// Runs in the report. It only hides and shows what is there, so no text ever becomes markup.
const PAGE_SIZE = 100;
const [filters, search, namespace, rule, action, count, more, list] =
  'filters search namespace rule action count more workloads'.split(' ').map((id) => document.getElementById(id));
const entries = [...list.children].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
  findings: element.dataset.findings.split(' ').map((pair) => pair.split(':')),
}));
const fits = (select, value) => select.value === '' || select.value === value;

let limit = PAGE_SIZE;
let matches = entries;

function show() {
  const shown = new Set(matches.slice(0, limit));
  for (const entry of entries) entry.element.hidden = !shown.has(entry);
  count.textContent = `${matches.length} of ${entries.length} match${shown.size < matches.length ? `; showing ${shown.size}` : ''}`;
  more.hidden = shown.size === matches.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  matches = entries.filter(
    ({ element, text, findings }) =>
      fits(namespace, element.dataset.namespace) &&
      findings.some(([id, what]) => fits(rule, id) && fits(action, what)) &&
      words.every((word) => text.includes(word)),
  );
  limit = PAGE_SIZE;
  show();
}

/** A link's target may be filtered out, or beyond what is shown. */
function reveal(hash) {
  const element = entries.find((entry) => `#${entry.element.id}` === hash)?.element;
  if (!element) return;
  Object.assign(element, { hidden: false, open: true });
  element.querySelector('summary').focus();
}

async function copy(button) {
  const code = button.parentElement.querySelector('code');
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = 'Copied';
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    button.textContent = 'Selected';
  }
  setTimeout(() => (button.textContent = 'Copy'), 2000);
}

filters.addEventListener('input', filter);
more.addEventListener('click', () => {
  const next = matches[limit].element;
  limit += PAGE_SIZE;
  show();
  next.querySelector('summary').focus();
});
document.addEventListener('click', (event) => {
  const { target } = event;
  if (target.matches('.fix button')) copy(target);
  if (!target.matches('a[href^="#"]')) return;
  event.preventDefault();
  reveal(target.hash);
});
filters.hidden = false;
filter();
reveal(location.hash);
