import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.support.formats import nesting
from agentd.support.html import html_to_text, parse_html, text_within

PIECES = ["<div>", "</div>", "<DIV a=b>", "</div >", "</div", "<b>", "</b>", "</B>", "<b <"]
PIECES += ["<ſ>", "</ſ>", "<path/>", "</span>", "<span>", "<p>", "</p>", "<!--", "x", "<", ">"]


@settings(max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 2, 20, 21, 250, 501]))))
def test_the_quick_count_misses_nothing_that_is_too_deep(runs):
    html = "<br>" * 501 + "".join(piece * times for piece, times in runs[:12])

    assert nesting.limited(html) == nesting._without_deep_tags(html)


@pytest.mark.parametrize(
    "html",
    [
        "<div>" * 501,
        "</div>" * 600 + "<div>" * 501,
        "<div></span>" * 501,
        "".join(f"<x-{n}>" for n in range(2000)),
        "<br>" * 501 + "<b>" * 21,
    ],
    ids=["open", "closed first", "closed by another name", "all different", "styles"],
)
def test_tags_past_a_limit_are_dropped(html):
    assert nesting.limited(html).count("<") < html.count("<")


def test_a_long_usual_page_is_not_rewritten(monkeypatch):
    monkeypatch.setattr(nesting, "_without_deep_tags", pytest.fail)
    html = "<div><a href=x><img src=y><b>Name</b></a><p>Words<br></div>" * 2000

    assert nesting.limited(html) is html


def test_text_is_read_from_a_tree_without_changing_it():
    html = "<p>a<script>b</script><i>c</i></p>d<table><tr><td>e<td><b>f</b></table><svg>g</svg>"
    tree = parse_html(html)
    before = tree.html

    assert text_within(tree.body) == html_to_text(html) == "ac\nd\ne f"
    assert tree.html == before
