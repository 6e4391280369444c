"""The formulas that follow new rows in a sheet: a total below them, and a column's own.

`sheet` and `cell` are openpyxl's, and `root` is the same sheet as XML.
"""

import re
import zipfile
from collections.abc import Iterator
from html import unescape
from itertools import chain
from typing import Any

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_TOTAL = re.compile(
    r"(=(?:(?:SUM|AVERAGE|MIN|MAX|COUNTA?)\(|SUBTOTAL\(\d+,)"
    r"\$?(?P<column>[A-Z]+)\$?(?P<first>\d+):\$?(?P=column)\$?)(?P<last>\d+)\)"
)
_ROW = re.compile(r"(?<![\w.])\$?[A-Z]{1,3}(\$?\d+)(?![\w(!])")
_WHOLE_ROWS = re.compile(r"(\d+):\$?(\d+)")
_COMPUTED = re.compile(r"\b(OFFSET|INDIRECT)\(")
_POINTER = re.compile(r"<(?:\w+:)?(?:f|formula\d?|definedName)\b[^>]*>([^<]+)")


def in_row(sheet: Any, row: int) -> list[Any]:
    return [cell for cell in sheet[row] if cell.data_type == "f"] if row else []


def is_total(cell: Any, end: int) -> bool:
    """Whether it sums up its own column down to the row `end`."""
    found = _TOTAL.fullmatch(str(cell.value))
    if not found or found["column"] != cell.column_letter:
        return False
    return int(found["first"]) <= end + 1 and end <= int(found["last"]) < cell.row


def is_of_its_row(cell: Any) -> bool:
    return isinstance(cell.value, str) and set(_ROW.findall(cell.value)) == {str(cell.row)}


def fills_down(cell: Any) -> bool:
    """Whether it reads its own row alone, or repeats the formula above it."""
    if re.search(rf":\$?[A-Z]+\${cell.row}\b", str(cell.value)):
        return False  # its fixed range would miss the new rows
    above = cell.offset(-1) if cell.row > 1 else None
    if above and above.data_type == "f" and isinstance(above.value, str):
        return is_of_its_row(cell) or moved(above, 1) == cell.value
    return is_of_its_row(cell)


def moved(cell: Any, by: int) -> str:
    from openpyxl.formula.translate import Translator

    return str(Translator(cell.value, cell.coordinate).translate_formula(row_delta=by))


def put(cell: Any, formula: str) -> None:
    """Into a cell's XML, with no saved value, which would be wrong."""
    cell.attrib.pop("t", None)
    cell[:] = [cell.makeelement(f"{MAIN}f")]
    cell[0].text = formula.removeprefix("=")


def make_room(root: Any, sheet: Any, end: int, total: int, count: int) -> None:
    """Move what is below the row `end` down, and have the totals take in the gap."""
    formulas = {}
    for cell in in_row(sheet, total):
        found = _TOTAL.fullmatch(cell.value) if is_total(cell, end) else None
        grown = f"{found[1]}{int(found['last']) + count})" if found else moved(cell, count)
        formulas[cell.coordinate] = grown
    for row in root.find(f"{MAIN}sheetData"):
        if (number := int(row.attrib["r"])) > end:
            row.set("r", str(number + count))
            for cell in row:
                if (place := cell.attrib["r"]) in formulas:
                    put(cell, formulas[place])
                cell.set("r", f"{place.rstrip('0123456789')}{number + count}")
    sheet.insert_rows(end + 1, count)


def points_at(archive: zipfile.ZipFile, root: Any, sheet: Any, total: int, rows: range) -> bool:
    """Whether anything but the row `total` may refer to one of `rows`."""
    for text in _references(archive, root, sheet, total):
        named = [*_ROW.findall(text), *chain(*_WHOLE_ROWS.findall(text))]
        if _COMPUTED.search(text) or any(int(each.lstrip("$")) in rows for each in named):
            return True
    return False


def _references(archive: zipfile.ZipFile, root: Any, sheet: Any, total: int) -> Iterator[str]:
    title = sheet.title.replace("'", "''").lower()
    for other in sheet.parent.worksheets:
        # `iter_rows` would make every cell of the rectangle.
        for cell in other._cells.values():
            text = str(getattr(cell.value, "text", cell.value)) if cell.data_type == "f" else ""
            if cell.row != total if other is sheet else title in text.lower():
                yield text
            if other is sheet and cell.comment:
                yield cell.coordinate
    yield from (table.ref for table in sheet.tables.values())
    for part in root:  # links, filters, validations and conditional formats
        if part.tag not in (f"{MAIN}sheetData", f"{MAIN}dimension", f"{MAIN}sheetViews"):
            yield from part.xpath(".//@ref | .//@sqref | .//text()")
    for name in archive.namelist():
        if name == "xl/workbook.xml" or "/charts/" in name:
            texts = map(unescape, _POINTER.findall(archive.read(name).decode(errors="replace")))
            yield from (text for text in texts if title in text.lower())
