"""What servers and senders write: values that can be stored, or one of agentd's own errors."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from urllib.parse import urlencode

from hypothesis import strategies as st

from agentd.core.errors import AgentdError, Invalid, Unauthorized
from agentd.core.http import Response, retry_after
from agentd.core.kinds import Delivery
from agentd.support.bounded_json import parse_json
from agentd.support.html import html_to_text, page_to_text
from agentd.support.outline import outline
from connectors import signatures
from connectors.bodies import read_body
from connectors.calendars.agenda import agenda
from connectors.calendars.occurrences import between
from connectors.feed_identity import identify, read_marked
from connectors.feeds import advertised_feeds, read_feed
from connectors.mail import parse as mail
from connectors.pages import extract, matches
from connectors.pages.prices import number_in
from connectors.pages.reading import Asked
from connectors.payloads import read_payload
from tests.proofs.fuzz import samples
from tests.proofs.fuzz.inputs import damaged, damaged_bytes, fuzz, reshaped, storable

NOW, URL = datetime(2027, 4, 1, tzinfo=UTC), "https://a.example/"
MEDIA = st.just("") | damaged("text/html; charset=utf-8", "text/xml; charset*=utf-8''utf-8")
WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20)
FORM = (
    "--b\r\nContent-Disposition: form-data; name=a; name*=utf-8''a\r\n"
    "Content-Type: text/plain; charset=utf-8\r\n\r\n+2AA-\r\n--b\r\n"
    "Content-Disposition: form-data; name=f; filename*0*=utf-8''+2AA-; filename*1=x\r\n\r\n"
    "x\r\n--b--"
)
SUBJECT = {"number": 1, "title": "A", "user": {"login": "a"}, "created_at": "2027-04-01T09:00Z"}
HOOKS = (
    {"repository": {"full_name": "o/r"}, "action": "opened", "issue": SUBJECT | {"labels": []}},
    {"repository": {"full_name": "o/r"}, "ref": "a", "after": "1", "commits": [{"message": "A"}]},
    {
        "project": {"path_with_namespace": "o/r"},
        "object_kind": "merge_request",
        "object_attributes": SUBJECT | {"action": "merge"},
    },
    {"groupKey": "a", "alerts": [{"labels": {"a": "b"}, "startsAt": "2027-04-01T09:00Z"}]},
    {"heartbeat": {"status": 0, "msg": "A"}, "monitor": {"name": "A", "url": URL}},
)


def answer(body, media=""):
    return Response(200, {"Content-Type": media}, body, URL)


@fuzz(st.binary() | damaged_bytes(samples.PAGE), MEDIA)
def test_any_answer_is_text(body, media):
    assert storable(answer(body, media).text())


@fuzz(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "text/xml", "text/xml; charset=utf-8", "text/xml; charset=zlib"]),
)
def test_an_answer_reads_back_even_if_its_labels_are_wrong(encoding, media):
    assert answer(samples.RSS.encode(encoding), media).text() == samples.RSS


@fuzz(damaged("120", "Thu, 01 Apr 2027 09:00:00 +0200"))
def test_retry_after(value):
    wait = retry_after({"Retry-After": value}, NOW)
    assert wait is None or timedelta(0) <= wait <= timedelta(days=1)


@fuzz(damaged_bytes(json.dumps(samples.JSON_FEED)))
def test_json_that_is_accepted_reads_back(raw):
    try:
        value = parse_json(raw)
    except Invalid:
        return
    assert parse_json(json.dumps(value, ensure_ascii=False, allow_nan=False).encode()) == value


@fuzz(
    damaged_bytes(samples.RSS, samples.ATOM, extra=["links", "tags", "title_detail"])
    | reshaped(samples.JSON_FEED).map(json.dumps).map(str.encode)
    | damaged_bytes(json.dumps(samples.JSON_FEED)),
    MEDIA,
    examples=80,
)
def test_a_feed(body, media):
    with suppress(AgentdError):
        if document := read_feed(answer(body, media).text(), URL):
            assert storable(document)
            marked = read_marked(answer(body, media))
            assert len(identify(marked, lambda key: False)[0]) <= len(document.entries)


@fuzz(damaged(samples.PAGE))
def test_a_page(html):
    assert storable([html_to_text(html), page_to_text(html, URL), outline(html)])
    assert all(url.lower().startswith("http") for url in advertised_feeds(html, URL))
    for select in ("", "td.price, title, meta"):
        with suppress(AgentdError):
            assert extract.read(html, "", Asked(select=select)).value != ""


@fuzz(damaged("main > td.price:nth-child(1)", "$.items[0].tags[0:1]", "$..[?(@.id =~ /1/)].url"))
def test_a_selector(select):
    for document in samples.PAGE, json.dumps(samples.JSON_FEED):
        with suppress(AgentdError):
            matches.vet_selector(select)
            assert extract.read(document, "", Asked(select=select)).text


@fuzz(damaged("€ 1.299,00", "-12.5 °C", "CHF 1'000.50", "₹1,00,000"))
def test_a_number(text):
    assert abs(number_in(text) or 0) < float("inf")


@fuzz(st.integers(0, 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_price_reads_back(cents, marks):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert number_in(f"{written} €") == cents / 100


@fuzz(damaged_bytes(samples.MAIL), st.integers(1, 2), examples=80)
def test_a_mail(raw, number):
    read = mail.parse(raw)
    assert storable(read)
    with suppress(Invalid):
        assert storable(mail.attachment(raw, number))


@fuzz(WORDS.filter(lambda x: "=?" not in x), st.sampled_from(["base64", "quoted-printable"]))
def test_a_mail_reads_back(words, transfer):
    message = EmailMessage()
    message["Subject"] = words
    message.set_content(words, cte=transfer)
    read = mail.parse(bytes(message))
    assert (read.subject, read.text) == (words, words)


@fuzz(damaged(samples.CALENDAR), examples=50)
def test_a_calendar(document):
    with suppress(AgentdError):
        span = between([document], NOW, NOW + timedelta(days=30), UTC, 5)
        assert storable(span) and agenda(span, NOW.date(), UTC)


@fuzz(
    st.tuples(st.just("multipart/form-data; boundary=b"), damaged_bytes(FORM))
    | st.tuples(damaged("multipart/form-data; boundary*=utf-8''b"), st.just(FORM.encode()))
    | st.tuples(
        damaged("application/x-www-form-urlencoded; charset=utf-8", "application/json"),
        damaged_bytes("a=%C3%A9&a=2", 'payload={"a": 1}', '{"a": [1]}'),
    ),
    examples=80,
)
def test_a_webhook_body(request_):
    with suppress(Invalid):
        assert storable(read_body(*request_))


@fuzz(st.dictionaries(st.sampled_from(["a", "b", "c[]"]), WORDS, min_size=1))
def test_a_form_reads_back(fields):
    assert read_body("application/x-www-form-urlencoded", urlencode(fields).encode()) == fields


@fuzz(reshaped(*HOOKS), st.sampled_from(["issues", "push", "Merge Request Hook", ""]))
def test_a_known_senders_payload(body, event):
    body = parse_json(json.dumps(body))
    assert all(item.title for item in read_payload({"X-GitHub-Event": event}, body))


@fuzz(st.sampled_from(sorted(signatures.SCHEMES)), damaged("t=1,v1=ab", "v1,YQ==", "Bearer a"))
def test_no_header_passes_without_the_secret(name, value):
    names = (*signatures.SCHEMES[name].headers, "webhook-timestamp", "X-Slack-Request-Timestamp")
    with suppress(Unauthorized):
        delivery = Delivery(dict.fromkeys(names, value), {}, b"{}")
        assert not signatures.verify(name, "whsec_c2VjcmV0", delivery, NOW)
