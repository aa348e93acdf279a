"""A workbook as a page for each sheet: a line for each row, and each cell under its own name."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, fromstring

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import from_excel
from openpyxl.worksheet._reader import FORMULA_TAG
from openpyxl.worksheet.worksheet import Worksheet

from ruverbench_cli.core.attachments.content import MAX_PAGES, Page, over_limit
from ruverbench_cli.core.attachments.office_parts import Package
from ruverbench_cli.core.files.workbooks import RichTextParser, cell_text, prepare

_TRUE = {"1", "true"}
_PLAIN = re.compile(r'(General|\[Red]|[_*].|,[#0]|[-+E0#?.;()@\\" ])*')
"""A number format that adds no unit, currency or scale."""
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
_STALE = "[The file asks to be recalculated: a formula's stored result may be only a placeholder]"


class _FormulaParser(RichTextParser):
    """`iter_rows` gives a value or a formula, trusts the stated size, and fills every gap."""

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if (tag := element.find(FORMULA_TAG)) is not None:
            formula = self.parse_formula(element)  # type: ignore[no-untyped-call]
            if not isinstance(formula, str):
                formula = f"={tag.text or tag.get('t')} over {formula.ref}"
            cell["formula"] = formula
            if element.get("t") == "str" and element.find("{*}v") is not None:
                cell["value"] = cell["value"] or ""
        return cell


def sheet_pages(file: BinaryIO, package: Package, main: str) -> Iterator[Page]:
    reader = ExcelReader(file, read_only=True, keep_links=False)
    strings = prepare(reader)
    over_limit(len(reader.parser.sheets), MAX_PAGES, "sheets")
    blank: Any = Worksheet(reader.wb)
    style = cache(lambda number: ReadOnlyCell(blank, 1, 1, None, "n", number or 0))
    links, book = package.links(main), fromstring(package.archive.read(main))
    is_stale = any(each.get("fullCalcOnLoad") in _TRUE for each in book.iterfind("{*}calcPr"))
    for at, sheet in enumerate(reader.parser.sheets):
        part, has_result = links[sheet.id or ""].target, False
        package.write("[This sheet is hidden]" if sheet.state != "visible" else "")
        with package.archive.open(part) as source, warnings.catch_warnings(action="ignore"):
            parser = _FormulaParser(source, strings, data_only=True)
            for _, row in parser.parse():
                cells = [cell for cell in row if cell["value"] is not None or "formula" in cell]
                has_result |= any("formula" in cell and cell["value"] is not None for cell in cells)
                texts = (_cell(cell, style(cell["style_id"]), reader.wb.epoch) for cell in cells)
                package.write(" | ".join(map(package.counted, texts)), is_counted=True)
        package.write(_STALE if is_stale and has_result else "")
        for title, found in _layout(parser).items():
            package.write(", ".join(found), title)
        if at == 0:
            names = (f"{n.get('name')} = {n.text}" for n in book.iterfind("*/{*}definedName"))
            package.write("\n".join(n for n in names if not n.startswith("_xl")), "Workbook names")
        package.follow(part)
        yield package.page(f"sheet {sheet.name}")
    package.follow(main)  # pictures inside cells belong to the workbook
    if (rest := package.page("")).text:
        yield rest


def _layout(parser: _FormulaParser) -> dict[str, list[str]]:
    rows, columns = parser.row_dimensions.items(), parser.column_dimensions.items()
    return {
        "Merged cells": [each.ref for each in getattr(parser.merged_cells, "mergeCell", ())],
        "Hidden rows": [row for row, set_ in rows if set_.get("hidden") in _TRUE],
        "Hidden columns": [
            f"{first}:{get_column_letter(int(set_['max']))}"
            for first, set_ in columns
            if set_.get("hidden") in _TRUE
        ],
    }


def _cell(cell: dict[str, Any], style: Any, epoch: datetime) -> str:
    value = cell["value"]
    if isinstance(value, str):
        value = cell_text(value, style.font.strike)
        is_plain = value and not re.search(r'[|\n\r{]|^["=]', value)
        text = value if is_plain else json.dumps(value, ensure_ascii=False)
    elif type(value) in {int, float}:
        text = cell_text(_number(value, style.number_format, epoch), style.font.strike)
    else:
        text = "(no stored result)" if value is None else str(value).upper()
    formula = f" {{{cell['formula']}}}" if "formula" in cell else ""
    return f"{get_column_letter(cell['column'])}{cell['row']}: {text}{formula}"


def _number(value: float, form: str, epoch: datetime) -> str:
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if _PLAIN.fullmatch(form):
        return text if form.strip("0") else text.zfill(len(form))
    if is_date_format(form) and value >= 0:
        has_day = re.search("[dy]|mmm", _LITERAL.sub("", form), re.IGNORECASE)
        is_span = is_timedelta_format(form) or (value >= 1 and not has_day)
        with suppress(OverflowError, ValueError):
            moment = from_excel(value, epoch, is_span)
            return str(moment).removesuffix(" 00:00:00")
    if "%" in _LITERAL.sub("", form):
        return f"{value * 100:.15g}%"
    return f"{text} (format {form})"
