import json
from datetime import UTC, datetime

import pytest

from agentd.core.errors import TooLarge
from agentd.core.http import Response
from connectors.feed_identity import read_marked
from connectors.feeds import (
    MAX_ELEMENTS,
    MAX_ENTRIES,
    MAX_TEXT,
    Entry,
    advertised_feeds,
    read_feed,
)
from tests.support.web import post, rss, rss_of

RSS = """<rss version="2.0"><channel><title>News</title><item><guid>urn:1</guid>
<title>Fish &amp; chips</title><link>/1</link><author>Desk</author>
<description><![CDATA[<p>Hot <b>now</b></p>]]></description>
<pubDate>Mon, 03 Dec 2029 11:00:00 +0100</pubDate></item></channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><title>News</title><entry><id>urn:1</id>
<title type="html">Fish &amp;amp; chips</title><link rel="edit" href="/edit"/><link href="/1"/>
<author><name>Desk</name></author><updated>2029-12-03T10:00:00Z</updated><content type="xhtml">
<div xmlns="http://www.w3.org/1999/xhtml">Hot <b>now</b></div></content></entry></feed>"""
RDF = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
xmlns="http://purl.org/rss/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/">
<channel><title>News</title></channel><item rdf:about="urn:1"><title>Fish &amp; chips</title>
<link>/1</link><description>Hot now</description><dc:creator>Desk</dc:creator>
<dc:date>2029-12-03T10:00:00Z</dc:date></item></rdf:RDF>"""
JSON = """{"version": "https://jsonfeed.org/version/1.1", "title": "News",
"authors": [{"name": "Desk"}], "items": [{"id": "urn:1", "title": "Fish & chips", "url": "/1",
"content_html": "<p>Hot <b>now</b>", "date_published": "2029-12-03T11:00:00+01:00"}]}"""


def answer(body, content_type="text/plain"):
    body = body.encode() if isinstance(body, str) else body
    response = Response(200, {"Content-Type": content_type}, body, "https://news.example/feed")
    return response.text(), response.url


def json_feed(*items):
    return json.dumps({"version": "https://jsonfeed.org/version/1", "items": items})


@pytest.mark.parametrize("document", [RSS, ATOM, RDF, JSON], ids=["rss", "atom", "rdf", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_format_reads_alike_however_it_was_saved(document, encoding):
    feed = read_feed(*answer(f"\n{document}".replace("\n", "\r\n").encode(encoding)))
    time = datetime(2029, 12, 3, 10, tzinfo=UTC)
    assert feed.title == "News"
    assert feed.entries == [
        Entry("urn:1", "https://news.example/1", "Fish & chips", "Hot now", "Desk", time)
    ]


@pytest.mark.parametrize(
    ("title", "encoding", "declared", "content_type"),
    [
        ("Привет", "cp1251", "windows-1251", "text/xml"),
        ("Привет", "koi8-r", "utf-8", "text/html; charset=KOI8-R"),
        ("Café", "latin-1", "", "application/xml"),
    ],
)
def test_charsets(title, encoding, declared, content_type):
    body = rss(title).replace("utf-8", declared).encode(encoding)
    assert read_feed(*answer(body, content_type)).entries[0].title == title


def test_a_letter_that_is_not_in_the_declared_charset_spoils_no_other():
    latin, mixed = rss("Café").encode("latin-1"), rss("Café ?").encode().replace(b" ?", b" \xe9")
    titles = [read_feed(*answer(body)).entries[0].title for body in (latin, mixed)]
    assert titles == ["Café", "Café \ufffd"]


def test_a_feed_that_is_wrapped_in_a_page_is_read():
    assert read_feed(*answer(f"<html><body>{RSS}</body></html>")) == read_feed(*answer(RSS))


def test_json_items_of_the_wrong_shape_spoil_no_other():
    odd = {"id": 7, "title": [], "tags": 1, "authors": "x", "date_published": "?", "attachments": 1}
    feed = read_feed(*answer(json_feed(None, "x", odd, {"id": "8", "title": "Fine"})))
    assert feed.entries == [Entry("7"), Entry("8", title="Fine")]


def test_only_web_links_and_printable_text_get_through():
    item = {"id": "1", "url": "javascript:void(0)", "title": "A\x1b\u202eB\ud83d"}
    assert read_feed(*answer(json_feed(item))).entries == [Entry("1", title="AB\ufffd")]


def test_an_episode_without_a_page_links_to_its_file():
    body = '<rss><channel><item><enclosure url="/1.mp3" type="audio/mpeg"/></item></channel></rss>'
    [entry] = read_feed(*answer(body)).entries
    assert (entry.link,) == entry.enclosures == ("https://news.example/1.mp3",)


@pytest.mark.parametrize("body", ["", "Hello", "<html><feed></feed></html>", "[]", b"\x89PNG\xff"])
def test_other_documents_are_no_feed(body):
    assert read_feed(*answer(body)) is None


def test_a_document_cannot_have_a_local_file_read(tmp_path):
    file = tmp_path / "local.xml"
    file.write_text(rss("Local"))
    assert read_feed(*answer(str(file))) is None
    doctype = f'<!DOCTYPE rss [<!ENTITY x SYSTEM "{file.as_uri()}">]>'
    assert "Local" not in repr(read_feed(*answer(doctype + RSS.replace("Fish", "&x;"))))


@pytest.mark.parametrize(
    "body",
    [
        '<!DOCTYPE rss [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><rss>&b;</rss>',
        f"<rss>{'<item/>' * (MAX_ENTRIES + 1)}</rss>",
        f"<rss>{'<a>' * MAX_ELEMENTS}</rss>",
        json_feed(*[{}] * (MAX_ENTRIES + 1)),
    ],
    ids=["entities", "entries", "elements", "json entries"],
)
def test_a_document_past_a_limit_is_refused(body):
    with pytest.raises(TooLarge):
        read_feed(*answer(body))


def test_long_text_is_clipped():
    [entry] = read_feed(*answer(rss_of(post("A", description="word " * MAX_TEXT)))).entries
    assert len(entry.text) == MAX_TEXT


def test_advertised_feeds_follow_the_base_and_skip_other_links():
    html = """<base href="/blog/"><link rel=stylesheet type=text/css href=a.css>
    <link rel=alternate type=text/html href=fr><link rel=alternate type href>
    <link rel="home alternate" type="Application/Atom+XML" href="atom?a=1&amp;b=2">
    <link rel=alternate type=application/rss+xml href="file:///rss">
    <link rel=alternate type=application/feed+json href=//cdn.example/feed.json>"""
    assert advertised_feeds(*answer(html)) == [
        "https://news.example/blog/atom?a=1&b=2",
        "https://cdn.example/feed.json",
    ]


CAPTION = "<m:content url='/1.jpg'><m:description type='plain'>A lawn</m:description></m:content>"
OWN = "<description>Frost</description>"


@pytest.mark.parametrize(
    ("inside", "title", "text"),
    [
        (OWN + CAPTION, "", "Frost"),
        (CAPTION + OWN, "", "Frost"),
        (OWN + CAPTION * 3, "", "Frost"),
        (f"<m:title>IMG 1</m:title><m:description/>{OWN}", "", "Frost"),
        (
            f"<title>A</title>{OWN}<image><title>B</title><description>C</description></image>",
            "A",
            "Frost",
        ),
        (f"<title>Video</title><m:group>{CAPTION}</m:group>", "Video", "A lawn"),
        ("<m:title>Photo</m:title>", "Photo", ""),
    ],
)
def test_a_caption_stands_in_only_where_an_entry_has_no_text(inside, title, text):
    body = f'<rss xmlns:m="http://search.yahoo.com/mrss/"><channel><item>{inside}</item></channel></rss>'
    assert read_feed(*answer(body)).entries == [Entry(title=title, text=text)]


@pytest.mark.parametrize(
    "body",
    [
        f"<!-- not <html>, but a <feed> -->{RSS}",
        RSS.removesuffix("</rss>"),
        RSS.removesuffix("</rss>").partition(">")[2],
        f'<!DOCTYPE html><html><head/><body id="x"><?xml version="1.0"?>{RSS}</body></html>',
        f"{JSON}<!-- from the cache -->",
        f"\ufeff\ufeff{JSON}",
        JSON.replace('"version"', '"feed_url"').replace("jsonfeed.org", "news.example"),
    ],
    ids=["comment", "unclosed", "no root", "in a page", "footer", "two marks", "no version"],
)
def test_a_slightly_wrong_feed_is_read(body):
    assert read_feed(*answer(body)) == read_feed(*answer(RSS))


@pytest.mark.parametrize("flaw", ["", "&nbsp;", OWN + CAPTION])
@pytest.mark.parametrize("document", [RSS, ATOM], ids=["rss", "atom"])
def test_a_bare_ampersand_stands_for_itself(document, flaw):
    link = "/1?a=1&lang=de&copy=2&amp;b=3"
    document = document.replace("Fish", "B&B at M&S &#8211;").replace("/1", link)
    (entry,) = read_feed(*answer(document.replace("<author>", f"{flaw}<author>"))).entries
    assert entry.title == "B&B at M&S \u2013 & chips"
    assert entry.link == "https://news.example/1?a=1&lang=de&copy=2&b=3"


def test_an_ampersand_in_cdata_is_left_alone():
    document = RSS.replace("/1", "<![CDATA[/1?a&b]]>").replace(
        "Fish &amp; chips", "<![CDATA[B&B]]>"
    )
    (entry,) = read_feed(*answer(document.replace("News", "R&D"))).entries
    assert (entry.title, entry.link) == ("B&B", "https://news.example/1?a&b")


@pytest.mark.parametrize(
    "count",
    ["%d comments", "1,20%d. Views", "%d reply", "%d votes", "Points: %d", "replies (%d)"],
)
def test_a_count_is_no_part_of_an_entry_s_marks(count):
    bodies = (rss_of(post("A", description=f"So far {count % n}")).encode() for n in (1, 2))
    one, other = (read_marked(Response(200, {}, body, "")).entries[0] for body in bodies)
    assert one.marks == other.marks and one.entry != other.entry
