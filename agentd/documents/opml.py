"""A feed reader's list of subscriptions, as `feed` Loops and back. Its folders are tags."""

import html
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from agentd.core.errors import Invalid
from agentd.documents.reading import Document, Json
from agentd.documents.recipes import Input, slug
from agentd.support.tags import LONGEST_TAG, MOST_TAGS, as_tag
from agentd.support.text import one_line
from agentd.support.toml_files import decoded, read_text
from agentd.watch.previewing.naming import name_for

INPUTS = {"then": Input(description="notify, or record for a briefing", default="notify")}
# Readers also list saved searches and newsletters, which must not keep out the rest.
_WEB = re.compile(r"(?i)(https?://[^/?#\s@]+|[\w-]+(\.[\w-]+)+(:\d+)?)([/?#]|$)")
_NAME = "agentd:name"  # so that a Loop keeps its name through an export and an import
_NOT_XML = re.compile("[\ufffe\uffff]")


class Outline(NamedTuple):
    url: str
    title: str
    tags: list[str]
    line: int
    name: str  # if agentd exported it


class Subscriptions(NamedTuple):
    document: Document  # the feeds that are new
    retagged: list[Json]  # Loops that watch one already, with other tags
    unchanged: list[str]
    skipped: list[str]  # why


def watched(exported: list[Json], live: list[Json]) -> list[Json]:
    """An export hides a secret in an address, which would then look new."""
    sources = {loop["name"]: loop["source"] for loop in live}
    return [loop | {"source": sources.get(loop["name"], "")} for loop in exported]


def read(
    path: Path, loops: list[Json], exact: bool = False, upload: bytes | None = None
) -> Subscriptions:
    """The exported `loops` gain the file's tags, and if `exact` lose their others."""
    text = read_text(path, markup=True) if upload is None else decoded(upload, path, markup=True)
    watching = defaultdict(list)
    for loop in loops:
        if loop["kind"] == "feed":
            watching[_identity(loop["source"])].append(loop)
    taken, repeats = {loop["name"] for loop in loops}, Counter[str]()
    found = Subscriptions(document := Document(path, {"loop": []}), [], [], [])
    for identity, (url, title, tags, line, name) in _distinct(path, text).items():
        for loop in watching[identity]:
            own = loop.get("tags", [])
            # One outline cannot say which of several Loops on its feed has which tag.
            is_exact = exact and len(watching[identity]) == 1
            wanted = _united(tags if is_exact else own + tags)
            if {*wanted} == {*own} or _is_shared_out(tags, watching[identity]):
                found.unchanged.append(loop["name"])
            else:
                found.retagged.append(loop | {"tags": wanted})
        if watching[identity]:
            continue
        if not _WEB.match(url):
            why = "its xmlUrl is no web address, or holds a password"
            found.skipped.append(f"{path}, line {line}: skipped; {why}")
            continue
        about = {"about": one_line(title, 200)} if title and not name else {}
        name = name or title
        name = base = slug(name) if re.search("[A-Za-z]", name) else name_for(url, "feed")
        while name in taken:
            repeats[base] += 1
            name = f"{base}-{repeats[base] + 1}"
        taken.add(name)
        document.lines["loop", len(document.content["loop"]), ""] = line
        document.content["loop"].append(
            {"name": name, "kind": "feed", "source": url, "tags": tags, "then": "${then}"} | about
        )
    if not (document.content["loop"] or found.retagged or found.unchanged):
        raise Invalid(
            "\n".join(found.skipped) or f"{path} lists no feeds: no <outline> in it has an xmlUrl"
        )
    return found


def written(loops: list[Json], live: list[Json]) -> list[str]:
    """A feed is in the folder of its first tag, and `category` has them all."""
    folders, titles = defaultdict(list), {loop["name"]: loop.get("feed_title") for loop in live}
    for loop in (loop for loop in loops if loop["kind"] == "feed"):
        tags = loop.get("tags", [])
        title = _NOT_XML.sub("", titles.get(loop["name"]) or loop["name"])
        fields = {"type": "rss", "text": title, "xmlUrl": loop["source"], _NAME: loop["name"]}
        fields |= {"category": ",".join(tags)} if tags else {}
        attributes = " ".join(f'{name}="{html.escape(text)}"' for name, text in fields.items())
        folders[tags[0] if tags else ""].append(f"<outline {attributes}/>")
    body = folders.pop("", [])
    for tag, feeds in sorted(folders.items()):
        body += [f'<outline text="{html.escape(tag)}">', *_indented(feeds), "</outline>"]
    lines = ["<head><title>agentd feeds</title></head>", "<body>", *_indented(body), "</body>"]
    root = '<opml version="2.0" xmlns:agentd="urn:agentd">'
    lines = ['<?xml version="1.0"?>', root, *_indented(lines), "</opml>"]
    # In ASCII, so that it is right whatever the terminal's charset is.
    return [line.encode("ascii", "xmlcharrefreplace").decode() for line in lines]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _is_shared_out(tags: list[str], loops: list[Json]) -> bool:
    """Several Loops watch the feed, and have these tags between them."""
    return len(loops) > 1 and {*tags} <= {tag for loop in loops for tag in loop.get("tags", [])}


def _distinct(path: Path, text: str) -> dict[str, Outline]:
    """A feed that is in several folders has the tags of all."""
    feeds: dict[str, Outline] = {}
    for outline in _outlines(path, text):
        first = feeds.setdefault(identity := _identity(outline.url), outline)
        feeds[identity] = first._replace(tags=_united(first.tags + outline.tags))
    return feeds


def _united(labels: list[str]) -> list[str]:
    tags = (as_tag(as_tag(label)[:LONGEST_TAG]) for label in labels)
    return list(dict.fromkeys(filter(None, tags)))[:MOST_TAGS]


def _outlines(path: Path, text: str) -> list[Outline]:
    parser, found, folders = expat.ParserCreate(), list[Outline](), list[str]()

    def start(tag: str, attributes: dict[str, str]) -> None:
        fields = {name.lower(): value.strip() for name, value in attributes.items()}
        title = fields.get("title") or fields.get("text", "")
        if tag.lower() == "outline" and (url := fields.get("xmlurl")):
            url = re.sub(r"(?i)^feed:(?=https?:)", "", re.sub(r"(?i)^feed://", "https://", url))
            labels = folders[:MOST_TAGS] + re.split("[,/]", fields.get("category", ""))
            line = parser.CurrentLineNumber + blank
            found.append(Outline(url, title, labels, line, fields.get(_NAME, "")))
        folders.append(title if tag.lower() == "outline" and not fields.get("xmlurl") else "")

    def refuse(*_: object) -> NoReturn:
        raise Invalid(
            f"{path} declares XML entities or defaults, which are never expanded; "
            "remove its DOCTYPE"
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: folders.pop()
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    blank = text[: len(text) - len(text.lstrip())].count("\n")
    try:
        parser.Parse(re.sub(r"&(?!#)(\w+;)?", _repaired, text.lstrip()), True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise Invalid(f"{path}, line {error.lineno + blank}: not valid XML ({cause})") from None
    return found


def _repaired(entity: re.Match[str]) -> str:
    """Readers export bare ampersands and HTML's entities, neither of which is XML."""
    return html.escape(html.unescape(entity[0]))


def _identity(url: str) -> str:
    host, _, rest = re.sub(r"^\w+://", "", url).partition("#")[0].partition("/")
    return f"{host.lower()}/{rest.rstrip('/')}"
