// A task and its output as elements. What has the class `aside` is ours, and is not searched.

const FOLD_CHARS = 700;
const FOLD_LINES = 12;
const PREVIEW_CHARS = 200;
const LONG_TURNS = 20;
const RUN_TURNS = 10;

function fold(title, text, body) {
  const size = el("span", "quiet", `${number(text.length)} characters`);
  const preview = el("span", "preview", text.slice(0, PREVIEW_CHARS));
  return el("details", "", el("summary", "aside", el("b", "", title), " ", size, preview), body);
}

function foldIfLong(title, text, body) {
  const isLong = text.length > FOLD_CHARS || text.split("\n", FOLD_LINES + 1).length > FOLD_LINES;
  return isLong ? fold(title, text, body) : body;
}

const code = (text) => el("pre", "text", text);

/** What the outline leads to, and a search finds by its whole `name`. */
function nameTag(name) {
  const node = el("span", "aside quiet", name);
  node.dataset.name = name;
  return node;
}

const empty = () => el("p", "aside quiet", "Empty.");

/** Markdown keeps every character; its headings, tables and code only get a fitting type. */
function prose(text) {
  const runs = [];
  let isFenced = false;
  for (const line of text.split(/(?<=\n)/)) {
    const isFence = line.startsWith("```");
    const isCode = isFenced || isFence || line.startsWith("|");
    const style = isCode ? "fixed" : /^#{1,6} /.test(line) ? "heading" : "";
    isFenced = isFenced !== isFence;
    if (runs.at(-1)?.style === style) runs.at(-1).text += line;
    else runs.push({ style, text: line });
  }
  return el("div", "text", ...runs.map((run) => el("span", run.style, run.text)));
}

function toolCall(call) {
  const list = el("dl");
  for (const [name, value] of call.arguments) {
    list.append(el("dt", "text", name), el("dd", "", foldIfLong("Value", value, code(value))));
  }
  const title = el("p", "", nameTag(`Call ${call.number}`), " ", el("code", "text", call.name));
  return el("div", "call", title, list);
}

/** Names the call that a result belongs to, in enough words to tell it from its neighbours. */
function callOrigin({ number, gist }) {
  return el("p", "aside quiet origin", `Result of call ${number} `, gist && el("code", "", gist));
}

function turnText({ role, text }) {
  if (role === "tool") return foldIfLong("Result", text, code(text));
  const title = { system: "Prompt", program: "Text" }[role];
  return title ? foldIfLong(title, text, prose(text)) : prose(text);
}

/** `position` is what a citation calls it. The turns of a task have none. */
function turn(message, position, work) {
  const { role, speaker, subagent, remarks, tool, answers, reasoning, text, calls } = message;
  const who = [role, speaker, subagent && `subagent ${subagent}`].filter(Boolean).join(", ");
  const notes = remarks.map((remark) => el("span", `aside remark ${remark.split(" ")[0]}`, remark));
  const numbered = position && nameTag(`Turn ${position}`);
  const node = el(
    "div",
    `turn ${role}`,
    el("p", "role", el("span", "aside", who), tool && el("code", "text", tool), ...notes, numbered),
    answers && callOrigin(answers),
    reasoning && fold("Reasoning", reasoning, prose(reasoning)),
    text && turnText(message),
  );
  if (position) node.dataset.turn = position;
  for (const call of calls) node.append(toolCall(call));
  if (message.files.length) node.append(fileElements(message.files, work));
  return node;
}

function content(value, work, isOutput = false) {
  if (!value.length) return !(isOutput ? work.outputFiles : work.inputFiles).length && empty();
  if (typeof value === "string") {
    const node = prose(value);
    if (isOutput) node.dataset.turn = 1;
    return node;
  }
  const turns = value.map((message, index) => turn(message, isOutput && index + 1, work));
  if (turns.length <= LONG_TURNS) return el("div", "turns", ...turns);
  // In runs, of which the browser lays out only those in view.
  const runs = [];
  while (turns.length) runs.push(el("div", "run", ...turns.splice(0, RUN_TURNS)));
  return el("div", "turns", ...runs);
}

function workElements(work) {
  const { input, inputFiles, context, tools, output, outputFiles, whose } = work;
  const title = (text) => el("h3", "aside", text);
  const given = (node) => {
    node.dataset.turn = 0;
    return node;
  };
  const hasTask = input.length + inputFiles.length > 0;
  const noun = hasTask || typeof output === "string" ? "Output" : "Log";
  return [
    hasTask && title("Task"),
    // The files are first, or a long task would hide its figures.
    hasTask && given(el("div", "task", fileElements(inputFiles, work, "of-task"), content(input, work))),
    ...context.map(([name, text]) => given(fold(name, text, prose(text)))),
    el("h3", "aside output-title", whose ? `${noun} of ${whose}` : noun),
    content(output, work, true),
    fileElements(outputFiles, work, "of-output"),
    // Last, or a search would have to step through every tool's description first.
    ...(tools ? [title("Tools"), given(fold("Definitions", tools, code(tools)))] : []),
  ].filter(Boolean);
}

function turnTexts(content) {
  if (typeof content === "string") return [content];
  const ofCall = (call) => [call.name, call.arguments];
  const ofTurn = ({ tool, reasoning, text, calls, files }) => [tool, reasoning, text, calls.map(ofCall), files.map(pagesText)];
  return content.map((each) => ofTurn(each).flat(Infinity).join("\n"));
}

/** The text that a search of `workElements(work)` goes through, without making the elements. */
function workText({ input, inputFiles, context, tools, output, outputFiles }) {
  const texts = [turnTexts(input), context.map(([, text]) => text), turnTexts(output), tools];
  return [texts, [...inputFiles, ...outputFiles].map(pagesText)].flat(Infinity).join("\n");
}
