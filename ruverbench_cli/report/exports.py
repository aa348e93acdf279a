"""A document as JSON, CSV, Markdown or LaTeX, and gates as JUnit XML."""

import re
from collections.abc import Callable, Iterator, Sequence
from xml.etree import ElementTree

import orjson

from ruverbench_cli.analysis.gates import GateResult
from ruverbench_cli.core.files.sheets import guard, to_csv
from ruverbench_cli.report.document import Block, Document, Note, Table, one_line, visible

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?=.)")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_NUMBER = re.compile(r"[-+$<\d.,*% ]+(to [-+\d.]+)?")


def as_json(document: Document) -> str:
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(document.data, option=options).decode()


def as_csv(document: Document) -> str:
    names = (name for record in (document.columns, *document.records) for name in record)
    columns = list(dict.fromkeys(names))
    rows = ([record.get(name) for name in columns] for record in document.records)
    safe = ([guard(visible(x)) if isinstance(x, str) else x for x in row] for row in rows)
    return to_csv([columns, *safe])


def as_markdown(document: Document) -> str:
    return "\n\n".join("\n".join(_markdown(block)) for block in document.blocks) + "\n"


def as_latex(document: Document) -> str:
    blocks = ("\n".join(_latex(block)) for block in document.blocks)
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *blocks]) + "\n"


FORMATS: dict[str, Callable[[Document], str]] = {
    "json": as_json,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}
SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def as_junit(gates: Sequence[GateResult], seconds: float) -> bytes:
    """The gates are checked together, so each gets an equal share of the `seconds`."""
    counts = {"tests": str(len(gates)), "failures": str(sum(not gate.passed for gate in gates))}
    counts["time"] = f"{seconds:.3f}"
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(
        root, "testsuite", {"name": "ruverbench", "errors": "0"} | counts
    )
    for gate in gates:
        names = {"classname": visible(f"ruverbench.{gate.gate}"), "name": visible(gate.subject)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds / len(gates):.3f}")
        if gate.passed:
            ElementTree.SubElement(case, "system-out").text = visible(gate.message)
        else:
            message, _, details = visible(gate.message).partition("\n")
            ElementTree.SubElement(case, "failure", message=message).text = details
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _md(text: str) -> str:
    text = visible(one_line(text))
    if not _NUMBER.fullmatch(text):
        text = _MARKDOWN_SPECIAL.sub(lambda match: f"\\{match[0]}", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown(block: Block) -> Iterator[str]:
    if isinstance(block, Note):
        yield _md(block.text) if block.tone in {"plain", "aside"} else f"**{_md(block.text)}**"
        return
    yield f"### {_md(block.title)}\n"
    if isinstance(block, Table):
        rule = ["---" if at in block.text_columns else "--:" for at in range(len(block.columns))]
        rows = [list(map(_md, row)) for row in (block.columns, *block.rows)]
        yield from (f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
        return
    for heading, lines in block.entries:
        yield f"- **{_md(heading)}**"
        yield from (f"  - {_md(label)}: {_md(value)}" for label, value in lines.items())


def _tex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in visible(one_line(text)))


def _latex(block: Block) -> Iterator[str]:
    if isinstance(block, Note):
        yield f"% {_tex(block.text)}"
    elif isinstance(block, Table):
        alignment = "".join("rl"[at in block.text_columns] for at in range(len(block.columns)))
        header, *rows = (
            " & ".join(map(_tex, row)) + r" \\" for row in (block.columns, *block.rows)
        )
        if block.has_total:
            rows.insert(-1, r"\midrule")
        yield from (r"\begin{table}", r"\centering", rf"\caption{{{_tex(block.title)}}}")
        yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows)
        yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")
    else:
        yield rf"\paragraph{{{_tex(block.title)}}}"
        for heading, lines in block.entries:
            details = " ".join(rf"\emph{{{_tex(k)}:}} {_tex(v)}" for k, v in lines.items())
            yield rf"\par\textbf{{{_tex(heading)}}} {details}"
