// Attached files as elements. A picture is loaded when it comes into view, and can be enlarged.

const CHUNK = /[^]{1,10000}.*\n?/g;

const placeName = (file, place) => [file, place].filter(Boolean).join(", ");
const warning = (text) => el("p", "aside note warning", text);
const pagesText = ({ name, pages }) => [name, pages.map((page) => page.text)];

/** One at a time, so that a label never waits behind a hundred pages. */
let loading = Promise.resolve();
const inView = new WeakSet();
const pictureWatcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    inView[isIntersecting ? "add" : "delete"](target);
    loading = loading.then(() => inView.has(target) && target.isConnected && target.load());
  }
});

function enlarge(image, event) {
  // Or the Space that is meant to scroll would press the button again.
  if (event.detail > 0) image.closest(".work").focus({ preventScroll: true });
  byId("enlarged-title").textContent = image.alt;
  byId("enlarged-image").replaceChildren(Object.assign(new Image(), { src: image.src, alt: image.alt }));
  byId("enlarged").showModal();
}
byId("enlarged").querySelector(".close").addEventListener("click", () => byId("enlarged").close());

/** Each page has its own `loadPicture`, which gives a `url` or a `failure`. */
function picture({ id, width, height }, alt, work) {
  const image = Object.assign(new Image(), { alt });
  const node = button("picture", (event) => image.src && enlarge(image, event), image);
  Object.assign(node, { title: "Enlarge" }).dataset.picture = id;
  // Its room is kept, so that nothing moves when it comes.
  Object.assign(node.style, { aspectRatio: width / height, maxWidth: `${width}px` });
  node.load = async () => {
    if (image.src || node.disabled) return;
    const { url, failure } = await work.loadPicture(id).catch((error) => ({ failure: error.message }));
    if (url) image.src = url;
    else Object.assign(node, { disabled: true, title: "" }).replaceChildren(warning(failure));
  };
  pictureWatcher.observe(node);
  return node;
}

function filePage(name, { place, text, pictures, unshown }, work) {
  const title = placeName(name, place);
  const alt = (at) => (pictures.length > 1 ? `${title}, picture ${at + 1} of ${pictures.length}` : title);
  // In chunks, of which the browser lays out only those in view.
  const chunks = text.match(CHUNK) ?? [];
  const body = el("div", chunks.length > 1 ? "chunks" : "", ...chunks.map(code));
  const node = el(
    "div",
    pictures.length === 1 ? "page tile" : "page",
    el("p", "file-name", name, place && el("span", "aside", `, ${place}`)),
    ...pictures.map((each, at) => picture(each, alt(at), work)),
    unshown && warning(`A picture is not shown: ${title} ${unshown}.`),
    text ? (pictures.length ? fold : foldIfLong)("Text", text, body) : !pictures.length && !unshown && empty(),
  );
  Object.assign(node.dataset, { file: name, place });
  return node;
}

/** Single pictures come first, so that no long document hides a figure. */
function fileElements(files, work, side = "") {
  const isFigure = ({ pages }) => pages.length === 1 && pages[0].pictures.length > 0;
  const parts = files.toSorted((a, b) => isFigure(b) - isFigure(a)).flatMap(({ name, failure, pages }) => {
    if (failure) return warning(`Not shown: ${name} ${failure}.`);
    const first = pages.map((page) => filePage(name, page, work));
    const rest = first.splice(work.firstPages);
    const title = el("summary", "aside", el("b", "", `The rest of ${name}`), ` (${number(rest.length)} more)`);
    return [...first, rest.length > 0 && el("details", "", title, el("div", "files", ...rest))];
  });
  return files.length > 0 && el("div", `files ${side}`, ...parts);
}
