// The labelling page's requests. Its own address holds the token and the labeller's name.

const addressQuery = () => new URLSearchParams(location.search);

/** `by` is who is making the rulings, or null if that is not known or nobody is. */
function putNameInAddress(name, by) {
  const query = addressQuery();
  query.set("annotator", name);
  if (by === null) query.delete("by");
  else query.set("by", by);
  history.replaceState(null, "", `?${query}`);
}

async function ask(method, path, { body, ...parameters } = {}) {
  const query = new URLSearchParams([...addressQuery(), ...Object.entries(parameters)]);
  const options = { method, body: JSON.stringify(body) };
  const response = await fetch(`${path}?${query}`, options).catch(() => null);
  if (!response) {
    throw new Error("The server has stopped. Run the same command again, and open its new link.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const server = {
  /** Null if nothing has changed `since` that version. */
  async state(since = "") {
    const response = await ask("GET", "state", { since });
    return response.status === 204 ? null : response.json();
  },

  async output(item) {
    const get = async (path) => (await ask("GET", `items/${item}/${path}`)).json();
    return { ...(await get("output")), loadPicture: (id) => get(`pictures/${id}`) };
  },

  /** Gives the id of the journal's new entry. `seen` is the one that the person was going by. */
  async save(item, change, seen) {
    const response = await ask("PUT", `labels/${item}`, { body: { ...change, seen } });
    return response.headers.get("Journal-Id");
  },

  undo: (entry) => ask("POST", `undo/${entry}`),
  claim: (annotator) => ask("POST", "claim", { annotator }),
};
