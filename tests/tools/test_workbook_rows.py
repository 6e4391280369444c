"""Rows are added to a workbook, and nothing else of it changes."""

import io
import zipfile
from datetime import date, datetime

import pytest
from openpyxl import load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.table import Table

from agentd.core.errors import Invalid
from agentd.support.formats import documents, excel_rows
from tests.support.model import call, say
from tests.support.owner import act, decide, fire, shared
from tests.tools.test_documents import xlsx, zipped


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
        (lambda book: book.active.append(["", "", "=C2*1.2"]), "a", "C3 is neither"),
        (lambda book: book.active.cell(2, 4, "=C2*2"), "a,b,1,2", "leave column D empty"),
        (
            lambda book: [book.active.cell(n, 4, f"=C{n}/SUM(C$1:C$2)") for n in (1, 2)],
            "a",
            "D2 is neither",
        ),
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


def fuel(book, sheet):
    sheet.append(["Day", "Litres", "Price", "Paid", "So far"])
    sheet.append(["Mon", 40, 1.5, "=B2*C2", "=SUM(D$2:D2)"])
    sheet.append(["Tue", 30, 1.6, "=B3*C3", "=SUM(D$2:D3)"])
    sheet.append(["Total", "=SUM(B2:B3)", "=D4/B4", "=SUBTOTAL(9,$D$2:$D$3)"])
    sheet["B4"].number_format = "@"


def test_rows_go_above_a_total_and_formulas_follow():
    old = parts(xlsx(fuel, (b"B3)</f><v></v>", b"B3)</f><v>70</v>")))
    old["xl/calcChain.xml"] = b"<calcChain/>"
    added = excel_rows.add("a", zipped(old), "Wed,20,1.7\nThu,10,1.8,")

    book = load_workbook(io.BytesIO(added.content))
    assert [*book.active.values][3:] == [
        ("Wed", 20, 1.7, "=B4*C4", "=SUM(D$2:D4)"),
        ("Thu", 10, 1.8, "=B5*C5", "=SUM(D$2:D5)"),
        ("Total", "=SUM(B2:B5)", "=D6/B6", "=SUBTOTAL(9,$D$2:$D$5)", None),
    ]
    assert (added.first, added.total, book.active["B6"].number_format) == (4, 6, "@")
    assert "Total,=SUM(B2:B5) (not calculated)" in documents.parse("a", added.content).text
    assert book.calculation.fullCalcOnLoad and "xl/calcChain.xml" not in parts(added.content)


@pytest.mark.parametrize(
    "change",
    [
        lambda book: book.active.cell(1, 7, "=D4"),
        lambda book: book.active.cell(1, 7, "=SUM(4:4)"),
        lambda book: book.create_sheet("Year").cell(1, 1, "=Sheet!$B$4"),
        lambda book: book.defined_names.add(DefinedName("All", attr_text="Sheet!$B$4")),
        lambda book: book.active.add_table(Table(displayName="Fuel", ref="A1:E4")),
    ],
)
def test_a_total_that_is_referred_to_is_not_moved(change):
    content = xlsx(lambda book, sheet: [fuel(book, sheet), change(book)])
    with pytest.raises(Invalid, match="total in row 4 would move"):
        excel_rows.add("a", content, "Sheet Sheet:\nWed,20,1.7")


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
