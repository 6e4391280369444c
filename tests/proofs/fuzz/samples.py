"""A small, clean document of each format."""

CONFIG = '''\
timezone = "Europe/Berlin"  # it's "here" [really]
listen = "127.0.0.1:7410"
rules = ["Grüße", """two
[lines]""",
  'C:\\']
[models.main]
model = "openai/m"
api_base = "https://a.example/v1"
timeout = "5m"
[attention]
quiet_hours = "22:00-07:00"
digest = ["08:00"]
[traces]
endpoint = "https://a.example"
headers = { key = "env:KEY" }
[mail.work]
address = "me@a.example"
imap = "imaps://a.example"
password = "secret:mail"
[channels.phone]
kind = "telegram"
token = "secret:bot"
[mcp.tools]
command = ["tool"]
'''
RECIPE = """\
description = "Café prices"
[input.most]
description = "the most to pay"
type = "number"
default = 40
[[task]]
name = "buy-${most}"
goal = "Tell me about the café"
deadline = 2027-04-01T09:00:00
check = "test $most"
[[task.grants]]
kind = "folder"
name = "./notes"
[[loop]]
name = "price"
kind = "page"
source = "https://a.example/café"
when = "event.data.new < ${most}"
options = { ignore = ["${most}"] }
"""
OPML = """\
<?xml version="1.0" encoding="UTF-8"?>
<opml version="2.0">
<body>
<outline text="News">
<outline text="Café &amp; more" xmlUrl="https://a.example/feed?a=1&amp;b=2"/>
<outline title="Blog" xmlUrl="feed://b.example/rss"/>
</outline>
</body>
</opml>
"""
SKILL = """\
---
name: notes
description: "Keeps notes: café style"
metadata:
  version: 1.0
allowed-tools: [read_file]
---
Write it down.
"""
RSS = """\
<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/">
<channel><title>Café</title>
<item><guid isPermaLink="false">1</guid><title>Grüße &amp; more</title><link>/a</link>
<description><![CDATA[<p>One</p>]]></description><category>food</category>
<dc:creator>Editor</dc:creator><pubDate>Thu, 01 Apr 2027 09:00:00 +0200</pubDate>
<enclosure url="https://a.example/a.mp3" length="1" type="audio/mpeg"/></item>
<item><guid>https://a.example/b</guid><title>Two</title></item>
</channel>
</rss>
"""
ATOM = """\
<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://a.example/">
<title type="html">Café</title>
<entry><id>urn:1</id><title>Grüße</title><link rel="alternate" href="a"/>
<link rel="enclosure" href="a.mp3"/><author><name>Editor</name></author><category term="food"/>
<updated>2027-04-01T09:00:00+02:00</updated><summary type="text">One</summary>
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>One</p></div></content></entry>
</feed>
"""
JSON_FEED = {
    "version": "https://jsonfeed.org/version/1.1",
    "title": "Café",
    "items": [
        {
            "id": "1",
            "url": "/a",
            "title": "Grüße",
            "content_html": "<p>One</p>",
            "date_published": "2027-04-01T09:00:00+02:00",
            "authors": [{"name": "Editor"}],
            "tags": ["food"],
            "attachments": [{"url": "a.mp3"}],
        }
    ],
}
MAIL = """\
From: =?utf-8?q?Caf=C3=A9?= <shop@a.example>
To: "Desk, front" <me@b.example>, team: you@b.example;
Subject: =?utf-8?b?R3LDvMOfZQ==?=
Date: Thu, 01 Apr 2027 09:00:00 +0200
Message-ID: <1@a.example>
Content-Type: multipart/mixed; boundary="b"

--b
Content-Type: text/html; charset=utf-8
Content-Transfer-Encoding: quoted-printable

<p>Zw=C3=B6lf</p>
--b
Content-Type: text/plain; charset*=utf-8''utf-8
Content-Disposition: attachment; filename*0*=utf-8''caf%C3%A9; filename*1=".txt"
Content-Transfer-Encoding: base64

YQ==
--b
Content-Type: message/rfc822; name="inner.eml"

Subject: Inner

Text
--b--
"""
CALENDAR = """\
BEGIN:VCALENDAR
X-WR-TIMEZONE:Europe/Berlin
BEGIN:VEVENT
UID:1
SUMMARY:Café
DTSTART;TZID=Europe/Berlin:20270401T090000
DURATION:PT1H
RRULE:FREQ=WEEKLY;COUNT=4;BYDAY=TH
EXDATE;TZID=Europe/Berlin:20270408T090000
ORGANIZER;CN=Desk:mailto:me@a.example
END:VEVENT
BEGIN:VEVENT
UID:2
DESCRIPTION:<b>All</b> day
DTSTART;VALUE=DATE:20270402
DTEND;VALUE=DATE:20270403
END:VEVENT
END:VCALENDAR
"""
PAGE = """\
<html><head><meta charset="utf-8"><title>Café</title><base href="/shop/">
<link rel="alternate" type="application/rss+xml" href="feed.xml">
<script type="application/ld+json">{"offers": [{"price": "1.299,00", "priceCurrency": "EUR"}]}
</script></head><body><nav><a href="next">Next</a></nav>
<main><table><tr><td class="price">€ 12,50</td></tr></table><svg><title>x</title></svg></main>
</body></html>
"""
