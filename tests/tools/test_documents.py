"""PDF, Word and Excel files as text."""

import io
import zipfile
from datetime import date, datetime, time, timedelta

import PIL.Image
import pytest
from openpyxl import Workbook
from pypdf import PdfWriter
from pypdf.generic import NameObject

from agentd.core.errors import Invalid, TooLarge
from agentd.support.formats import documents
from connectors.mail import attachments
from tests.connectors.mail.test_attachments import carrying, pdf
from tests.support.model import call, say
from tests.support.owner import shared
from tests.support.pictures import opened, picture, sizes

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
OLD = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def docx(body, footer=""):
    def link(kind, target):
        return (
            '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
            f'<Relationship Id="a" Type="{OFFICE}/{kind}" Target="{target}"/></Relationships>'
        )

    names = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    return zipped(
        {
            "_rels/.rels": link("officeDocument", "word/document.xml"),
            "word/_rels/document.xml.rels": link("footer", "footer1.xml"),
            "word/document.xml": f"<w:document {names}><w:body>{body}</w:body></w:document>",
            "word/footer1.xml": f"<w:ftr {names}>{paragraph(footer)}</w:ftr>",
        }
    )


def xlsx(fill, *replacements):
    book, file = Workbook(), io.BytesIO()
    fill(book, book.active)
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for old, new in replacements:
        assert old in parts["xl/worksheets/sheet1.xml"]
        parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].replace(old, new)
    return zipped(parts)


def test_word_has_its_tables_changes_and_footer():
    gone = "<w:del><w:r><w:delText>May</w:delText></w:r></w:del>"
    body = f"<w:p>{run('Due in ')}{gone}<w:ins>{run('June')}</w:ins></w:p>"
    body += table(["Item", "Note", "Price"], ["Tea", "", "3 €"])
    body += f"<w:sdt><w:sdtContent>{paragraph('Signed')}</w:sdtContent></w:sdt>"
    assert documents.parse("a", docx(body, "Account 12")).text == (
        "Due in June\n| Item | Note | Price |\n| Tea |  | 3 € |\nSigned\n\nFooter:\nAccount 12"
    )


def test_excel_has_its_sheets_dates_and_values():
    def fill(book, sheet):
        sheet.append([date(2026, 3, 1), datetime.fromisoformat("2026-03-01 09:30"), time(8)])
        sheet.append([timedelta(hours=26), True, 0.1 + 0.2, None, "a, b"])
        sheet.append([0.19, 1067, "=1+2", "=2+2", '=""'])
        sheet["A3"].number_format, sheet["B3"].number_format = "0%", "00000"
        book.create_sheet("Old").sheet_state = "hidden"
        book["Old"]["B900"] = "Größe"

    content = xlsx(
        fill,
        (b"<f>1+2</f><v></v>", b"<f>1+2</f><v>3</v>"),
        (b'<c r="E3">', b'<c r="E3" t="str">'),
        (b'ref="A1:E3"', b'ref="A1"'),
    )
    assert documents.parse("a", content).text.splitlines() == [
        "Sheet Sheet:",
        "2026-03-01,2026-03-01 09:30:00,08:00:00",
        '26:00:00,TRUE,0.3,,"a, b"',
        "19%,01067,3,=2+2 (not calculated)",
        "",
        "Sheet Old (hidden):",
        ",Größe",
    ]
    assert documents.parse("a", content, 20).text.endswith("There is more.)")


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (OLD, "old Office format"),
        (OLD + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        (docx("<w:p>"), "damaged"),
        (docx("")[:-30], "damaged"),
    ],
    ids=["old", "encrypted", "broken", "cut"],
)
def test_what_cannot_be_read_says_why(content, why):
    with pytest.raises(Invalid, match=why):
        documents.parse("a", content)


def test_what_unpacks_to_too_much_is_not_unpacked(monkeypatch):
    monkeypatch.setattr(documents, "MOST_UNPACKED", 2**20)
    with pytest.raises(TooLarge, match="1 MiB when unpacked"):
        documents.parse("a", docx(" " * 2**20))


def test_other_files_are_not_taken_for_documents():
    assert documents.form_of(b"A PDF begins with %PDF-1.7.") is None
    assert documents.form_of(zipped({"a.txt": "a"})) is None
    assert documents.form_of(b"\xef\xbb\xbf" + pdf()) == "PDF"


async def test_a_document_is_read_from_anywhere_and_never_written(agent, model, tmp_path):
    async def use(tool, **arguments):
        model.script(call(tool, path=str(file), **arguments), say("Done."))
        await agent.chat("Go")
        return model.requests[-1].last

    file = await shared(agent, tmp_path / "docs") / "offer"
    file.write_bytes(content := docx(paragraph("Größe")))
    assert await use("read_file") == "Größe"
    assert await attachments.read(carrying(content, "a.docx"), 1) == ["a.docx:\nGröße"]
    assert "cannot be changed as text" in await use("write_file", content="a", encoding="utf-8")
    assert "cannot be changed as text" in await use("write_file", content="a", append=True)
    file = file.with_name("new.xlsx")
    assert "text does not make a .xlsx file" in await use("write_file", content="a,b")


def scan(mode="RGB"):
    PIL.Image.new(mode, (400, 300)).save(file := io.BytesIO(), "PDF")
    return file.getvalue()


def bound(*files, change=lambda pages: None):
    writer = PdfWriter()
    for file in files:
        writer.append(io.BytesIO(file))
    change(writer.pages)
    writer.write(whole := io.BytesIO())
    return whole.getvalue()


async def test_a_scan_is_shown_from_a_folder_and_a_mail(agent, model, tmp_path):
    file = await shared(agent, tmp_path / "docs") / "a.pdf"
    file.write_bytes(scan())
    model.script(call("read_file", path=str(file)), say("Seen."))
    await agent.chat("Read it")
    assert sizes(model.requests[-1]) == [(400, 300)]
    text, image = await attachments.read(carrying(scan(), "a.pdf"), 1)
    assert (text, opened(image.data).size) == ("a.pdf:\n[Page 1: see image 1.]", (400, 300))


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK"])
def test_a_scanned_page_among_others_is_shown_upright(mode):
    content = bound(pdf(), scan(mode), picture(format="PDF"), change=lambda p: p[1].rotate(90))
    text, [image] = documents.parse("a", content)
    assert (text, opened(image).size) == ("Total: 42 EUR\n\n[Page 2: see image 1.]", (300, 400))


def test_scanned_pages_that_are_not_shown_are_named():
    def damage(pages):
        [image] = pages[0]["/Resources"]["/XObject"].values()
        image.get_object()[NameObject("/Filter")] = NameObject("/Unknown")

    text, scans = documents.parse("a", bound(*[scan()] * 12, change=damage))
    assert "page=12.]\n\n[Page 1 has a picture that cannot be decoded.]" in text
    assert len(scans) == 10 and "[Page 12 has more, past the limit" in text


async def test_a_long_scan_is_read_on_from_a_page(agent, model, tmp_path):
    file = await shared(agent, tmp_path / "docs") / "a.pdf"
    file.write_bytes(bound(*[scan()] * 12))
    model.script(*(call("read_file", path=str(file), page=n) for n in (1, 11, 13)), say("Seen."))
    await agent.chat("Read it")
    assert "go on with read_file, page=11" in model.requests[1].text
    assert "[Page 11: see image 1.]\n\n[Page 12: see image 2.]" in model.requests[2].text
    assert sizes(model.requests[2])[-2:] == [(400, 300)] * 2
    assert "has fewer than 13 pages" in model.requests[3].last


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pptx", zipped({"ppt/presentation.xml": "a"})),
        ("slides", zipped({"ppt/presentation.xml": "a"})),
        ("offer", docx(paragraph("a"))),
        ("a.pdf", scan()),
    ],
    ids=["pptx", "archive", "word", "pdf"],
)
async def test_no_text_gets_into_a_document(agent, model, tmp_path, name, content):
    file = await shared(agent, tmp_path / "docs") / name
    file.write_bytes(content)
    given = {"path": str(file), "encoding": "windows-1252"}
    for step in (
        call("write_file", content="%PDF-1.4", **given),
        call("write_file", content="%PDF-1.4", append=True, **given),
        call("edit_file", old="P", new="Q", **given),
    ):
        model.script(step, say("No."))
        await agent.chat("Go")
        assert "write a text or CSV file beside it" in model.requests[-1].last
    assert file.read_bytes() == content


async def test_a_search_names_the_documents_that_it_passed_over(agent, model, tmp_path):
    folder = await shared(agent, tmp_path / "papers", "read")
    (folder / "a.pdf").write_bytes(b"%PDF-1.4\nBT /F1 12 Tf (The quote) Tj ET\n")
    (folder / "b.docx").write_bytes(docx(paragraph("The quote")))
    (folder / "c.txt").write_text("The quote")
    model.script(call("search_files", path=str(folder), words="quote"), say("Done."))
    await agent.chat("Find the quote")
    result = model.requests[-1].last
    assert "c.txt:1: The quote" in result and "Tf" not in result
    assert f"not searched; read_file shows it: {folder}/a.pdf, {folder}/b.docx.]" in result
