"""HTML as the plain text that a reader would see."""

import re

_UNSEEN = ["head", "script", "style", "template", "noscript", "svg"]
_BLOCKS = (
    "address,article,aside,blockquote,br,dd,div,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,p,pre,section,table,tr"
)
_BREAK = "\ue000"  # stands for a line break while the source's own white space is collapsed


def html_to_text(html: str) -> str:
    """One line for each block, with white space collapsed."""
    if "<" not in html and "&" not in html:
        return " ".join(html.split())

    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(html)
    tree.strip_tags(_UNSEEN)
    for cell in tree.css("td,th"):
        cell.insert_after(" ")
    for block in tree.css(_BLOCKS):
        block.insert_before(_BREAK)
        block.insert_after(_BREAK)
    lines = re.sub(r"\s+", " ", tree.text()).split(_BREAK)
    return "\n".join(filter(None, map(str.strip, lines)))
