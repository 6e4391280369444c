"""Rows are added to a workbook, and nothing else of it changes."""

import io
import zipfile
from datetime import date, datetime

import pytest
from openpyxl import load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.worksheet.table import Table

from agentd.core.errors import Invalid
from agentd.support.formats import documents, excel_rows
from tests.support.model import call, say
from tests.support.owner import act, decide, fire, shared
from tests.tools.test_documents import xlsx


def receipts(book, sheet):
    sheet.append(["Date", "Shop", "Sum"])
    sheet.append([date(2026, 3, 1), "Bakery", 3.5])


def parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def last_line(file):
    return documents.parse("a", file.read_bytes()).text.splitlines()[-1]


def test_rows_take_their_columns_formats_and_the_rest_is_kept():
    def fill(book, sheet):
        receipts(book, sheet)
        sheet["E1"], sheet["C3"].number_format, sheet["A9"].number_format = "=SUM(C:C)", "0%", "0"
        sheet.add_table(Table(displayName="Receipts", ref="A1:C2"))
        (chart := BarChart()).add_data(Reference(sheet, 3, 1, 3, 2))
        sheet.add_chart(chart)
        book.create_sheet("Notes")

    old = xlsx(fill, (b"</f><v></v>", b"</f><v>3.5</v>"))
    text = 'Sheet Sheet:\n2026-03-02,"=1+1, <b>",19%\nsoon,007,-2.5'
    added = excel_rows.add("a", old, text)

    sheet = load_workbook(io.BytesIO(added.content)).active
    assert [[cell.value for cell in row[:3]] for row in sheet[3:4]] == [
        [datetime.fromisoformat("2026-03-02"), "=1+1, <b>", 0.19],
        ["soon", "007", -2.5],
    ]
    assert (sheet["B3"].data_type, sheet.tables["Receipts"].ref) == ("s", "A1:C4")
    assert (added.first, added.has_formulas) == (3, True)
    assert "Date,Shop,Sum,,3.5" in documents.parse("a", added.content).text
    before, after = parts(old), parts(added.content)
    changed = {name for name in before if before[name] != after[name]}
    assert changed <= {"xl/workbook.xml", "xl/worksheets/sheet1.xml", "xl/tables/table1.xml"}


@pytest.mark.parametrize(
    ("change", "text", "why"),
    [
        (lambda book: book.active.append(["", "", "=SUM(C2:C2)"]), "a", "row, 3, has a formula"),
        (lambda book: book.active.protection.enable(), "a", "protected. Offer the owner"),
        (lambda book: book.active.merge_cells("A3:B3"), "a", "merged cells"),
        (lambda book: book.create_sheet("Two"), "a", '"Sheet Sheet:", "Sheet Two:"'),
        (lambda book: None, "Sheet Two:\na", "must name a sheet"),
        (lambda book: None, '"a', "rows as CSV"),
        (lambda book: None, "\n", "at least one row"),
    ],
)
def test_what_would_go_wrong_is_refused(change, text, why):
    with pytest.raises(Invalid, match=why):
        excel_rows.add("a", xlsx(lambda book, sheet: [receipts(book, sheet), change(book)]), text)


async def test_an_approved_row_follows_the_owners_own_and_can_be_undone(agent, model, tmp_path):
    file = await shared(agent, tmp_path / "docs") / "receipts.xlsx"
    file.write_bytes(xlsx(receipts))
    row = "2026-03-02,Café,4"
    model.script(call("write_file", path=str(file), content=row, append=True), say("Added."))
    await agent.chat("Add it")
    [approval] = await agent.items("/approvals?state=pending")
    assert "+2026-03-02 | Café | 4" in approval["detail"]
    file.write_bytes(theirs := excel_rows.add("a", file.read_bytes(), "2026-03-01,Mine").content)
    await decide(agent)
    assert "Added row 4" in model.requests[-1].last and last_line(file) == row
    await act(agent, f"/actions/{approval['action']}/undo")
    assert file.read_bytes() == theirs


async def test_a_loops_value_stays_one_cell_of_text(agent, tmp_path):
    file = await shared(agent, tmp_path / "docs") / "receipts.xlsx"
    file.write_bytes(xlsx(receipts))
    arguments = {"path": str(file), "content": ",{{ event.title }},1", "append": True}
    do = [{"tool": "write_file", "arguments": arguments}]
    await agent.post("/loops", name="job", kind="webhook", do=do, batch="0s")
    await fire(agent, title='=A1,"b"')
    assert last_line(file) == ',"=A1,""b""",1'
