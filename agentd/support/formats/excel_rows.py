"""Adding rows to an Excel workbook. Call this through `confined`.

openpyxl only reads here: on saving it drops charts and the saved value of every formula. So the
rows go into the sheet's XML, and the rest of the archive is copied.
"""

import csv
import io
import posixpath
import re
import zipfile
from contextlib import suppress
from copy import copy
from datetime import datetime
from typing import Any, NamedTuple

from agentd.core.errors import Invalid
from agentd.support.formats import documents, excel_formulas

INSTEAD = "Offer the owner the rows in a message, or in a CSV file beside it"
MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 2**20, 2**14, 2**15 - 1  # Excel's own limits
_BOOK = "xl/workbook.xml"
_MAIN = excel_formulas.MAIN
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_HEADING = re.compile(r"Sheet (.+?)(?: \(hidden\))?:(?:\r?\n|\Z)")  # as a workbook is read
_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]{0,10})(?:\.[0-9]+)?)(%?)")  # a longer one is an id
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?")
_ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Added(NamedTuple):
    content: bytes
    sheet: str
    rows: list[list[str]]
    first: int  # the number of the first new row
    has_formulas: bool
    total: int  # the row of totals that now follows them, or 0


def add(name: str, content: bytes, text: str) -> Added:
    """`text` is CSV, after a line that names the sheet if there are several."""
    heading = _HEADING.match(text)
    rows = _rows_in(text[heading.end() :] if heading else text)
    with documents.unpacking(name, content) as archive:
        return _add(name, archive, heading and heading[1], rows)


def _rows_in(text: str) -> list[list[str]]:
    try:
        rows = [row for row in csv.reader(io.StringIO(text, newline=""), strict=True) if any(row)]
    except csv.Error as error:
        raise Invalid(f"content: a workbook takes rows as CSV ({error})") from None
    if not rows:
        raise Invalid("content: give at least one row, as CSV")
    if any(len(row) > MOST_COLUMNS or max(map(len, row)) > LONGEST_CELL for row in rows):
        raise Invalid("content: a row or a cell is longer than Excel allows")
    return rows


def _add(name: str, archive: zipfile.ZipFile, title: str | None, rows: list[list[str]]) -> Added:
    from lxml import etree
    from openpyxl import load_workbook

    parser = etree.XMLParser(resolve_entities=False)
    book = load_workbook(archive.fp, keep_links=False)
    sheet, parts = _sheet(name, book, title), {}

    def part(path: str) -> Any:
        """To be changed."""
        parts[path] = etree.fromstring(archive.read(path), parser)
        return parts[path]

    def linked(source: str, element: Any) -> str:
        folder, file = posixpath.split(source)
        links = etree.fromstring(archive.read(f"{folder}/_rels/{file}.rels"), parser)
        [target] = (each.get("Target") for each in links if each.get("Id") == element.get(_LINK))
        return posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")

    index = part(_BOOK)
    [entry] = (each for each in index.iter(f"{_MAIN}sheet") if each.get("name") == sheet.title)
    root = part(path := linked(_BOOK, entry))
    last, total = _ends(root, sheet)
    why = _obstacle(archive, sheet, last, len(rows), total)
    if why := why or _formula_obstacle(archive, root, sheet, last, len(rows), total):
        raise Invalid(f"no row can be added to {name}, since {why}. {INSTEAD}")
    if total:
        excel_formulas.make_room(root, sheet, last, total, len(rows))
        # Excel calls a file damaged if this optional list names a cell that has no formula.
        for listing in (part("[Content_Types].xml"), part("xl/_rels/workbook.xml.rels")):
            listing[:] = [e for e in listing if "calcChain" not in " ".join(e.attrib.values())]
    _fill(root.find(f"{_MAIN}sheetData"), sheet, last, rows)
    for size in root.findall(f"{_MAIN}dimension"):  # it is optional, and now too small
        root.remove(size)
    for each in (root, *(part(linked(path, t)) for t in root.iter(f"{_MAIN}tablePart"))):
        _extend(each, last, last + len(rows))
    _recalculate_on_load(index)

    sheets = (archive.read(each) for each in archive.namelist() if "/worksheets/" in each)
    has_formulas = any(re.search(rb"<(\w+:)?f[ >]", each) for each in sheets)
    changed = {at: etree.tostring(x, encoding="UTF-8", standalone=True) for at, x in parts.items()}
    content = _repacked(archive, changed, without="xl/calcChain.xml" if total else "")
    return Added(content, sheet.title, rows, last + 1, has_formulas, total and total + len(rows))


def _recalculate_on_load(index: Any) -> None:
    if index.find(f"{_MAIN}calcPr") is None:
        before = ("sheets", "functionGroups", "externalReferences", "definedNames")
        *_, previous = index.iterchildren(*(_MAIN + each for each in before))
        previous.addnext(index.makeelement(f"{_MAIN}calcPr"))
    index.find(f"{_MAIN}calcPr").set("fullCalcOnLoad", "1")


def _repacked(archive: zipfile.ZipFile, changed: dict[str, bytes], without: str) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for each in archive.infolist():
            if each.filename != without:
                new.writestr(copy(each), changed.get(each.filename) or archive.read(each))
    return file.getvalue()


def _sheet(name: str, book: Any, title: str | None) -> Any:
    visible = [each for each in book.worksheets if each.sheet_state == "visible"]
    found = [each for each in book.worksheets if each.title == title] if title else visible
    if len(found) != 1:
        lines = ", ".join(f'"Sheet {each.title}:"' for each in visible[:20])
        raise Invalid(f"content: its first line must name a sheet of {name}: {lines}")
    return found[0]


def _ends(root: Any, sheet: Any) -> tuple[int, int]:
    """The last row of data, and the row of totals or 0. Empty rows may be formatted already."""
    held = root.iter(f"{_MAIN}v", f"{_MAIN}is", f"{_MAIN}f")
    rows = (row for each in held for row in each.iterancestors(f"{_MAIN}row"))
    *_, before, last = 0, 0, *sorted({int(row.attrib["r"]) for row in rows})
    if any(excel_formulas.is_total(cell, before) for cell in excel_formulas.in_row(sheet, last)):
        return before, last
    return last, 0


def _obstacle(archive: zipfile.ZipFile, sheet: Any, last: int, count: int, total: int) -> str:
    if any(each.startswith("_xmlsignatures/") for each in archive.namelist()):
        return "it is signed"
    if sheet.protection.sheet:
        return "its sheet is protected"
    reach = (total or last) + count
    if reach > MOST_ROWS:
        return "its sheet is full"
    if any(table.totalsRowCount for table in sheet.tables.values()):
        return "its table ends in a row of totals"
    if any(each.max_row > last and each.min_row <= reach for each in sheet.merged_cells):
        return "there are merged cells below its last row"
    return ""


def _formula_obstacle(
    archive: zipfile.ZipFile, root: Any, sheet: Any, last: int, count: int, total: int
) -> str:
    unclear = [c for c in excel_formulas.in_row(sheet, last) if not excel_formulas.fills_down(c)]
    for cell in excel_formulas.in_row(sheet, total):
        if not (excel_formulas.is_total(cell, last) or excel_formulas.is_of_its_row(cell)):
            unclear.append(cell)
    if unclear:
        return f"the formula in {unclear[0].coordinate} is neither a plain total nor one per row"
    moving = range(last + 1, total + count + 1)
    if total and excel_formulas.points_at(archive, root, sheet, total, moving):
        return f"its total in row {total} would move, and something else may refer to it"
    return ""


def _fill(data: Any, sheet: Any, last: int, rows: list[list[str]]) -> None:
    """A cell keeps its own format, or takes the one above unless that is the first row's."""
    from openpyxl.utils import get_column_letter

    lines = {int(row.attrib["r"]): row for row in data}
    above = {cell.get("r"): cell.get("s") for cell in lines[last]} if last > 1 else {}
    formulas = {cell.column: cell for cell in excel_formulas.in_row(sheet, last)}
    for number, values in enumerate(rows, last + 1):
        if (line := lines.get(number)) is None:
            line = lines[number] = data.makeelement(f"{_MAIN}row", r=str(number))
        line.attrib.pop("spans", None)
        cells = {cell.attrib["r"]: cell for cell in line}
        for column, text in enumerate(values + [""] * (max(formulas, default=0) - len(values)), 1):
            letter, like = get_column_letter(column), number
            if (cell := cells.get(place := f"{letter}{number}")) is None:
                cell = cells[place] = line.makeelement(f"{_MAIN}c", r=place)
            if not cell.get("s") and (style := above.get(f"{letter}{last}")):
                cell.set("s", style)
                like = last
            if column in formulas:
                if text:
                    raise Invalid(f"content: leave column {letter} empty; its formula fills it")
                excel_formulas.put(cell, excel_formulas.moved(formulas[column], number - last))
            elif text:
                _put(cell, text, _number(text, sheet.cell(like, column)))
        line[:] = [cells[each] for each in sorted(cells, key=lambda each: (len(each), each))]
    data[:] = [lines[each] for each in sorted(lines)]


def _number(text: str, like: Any) -> float | None:
    """Only where a cell with the format of `like` shows it as what it is."""
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import to_excel

    form = like.number_format
    if is_date_format(form):
        with suppress(ValueError):
            if _DATE.fullmatch(text):
                return float(to_excel(datetime.fromisoformat(text), like.base_date))
    elif form != "@" and (found := _NUMBER.fullmatch(text)) and ("%" in form or not found[2]):
        return float(found[1]) / (100 if found[2] else 1)
    return None


def _put(cell: Any, text: str, number: float | None) -> None:
    """Text stays text, also if it begins like a formula."""
    from lxml.etree import SubElement

    cell.set("t", "inlineStr" if number is None else "n")
    if number is None:
        inner = SubElement(SubElement(cell, f"{_MAIN}is"), f"{_MAIN}t")
        inner.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        inner.text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    else:
        SubElement(cell, f"{_MAIN}v").text = f"{number:.15g}"


def _extend(root: Any, last: int, to: int) -> None:
    """A table or filter that the new rows reach takes them in."""
    for each in root.iter(f"{_MAIN}table", f"{_MAIN}autoFilter"):
        found = re.fullmatch(r"(.+:[A-Z]+)(\d+)", each.get("ref", ""))
        if found and last <= int(found[2]) < to:
            each.set("ref", f"{found[1]}{to}")
