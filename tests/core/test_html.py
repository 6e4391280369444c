import pytest

from agentd.core.html import html_to_text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("", ""),
        (" plain\r\n text ", "plain text"),
        ("Fish &amp; chips&nbsp;&#8364;5", "Fish & chips €5"),
        ("1 < 2 & 3 > 2", "1 < 2 & 3 > 2"),
        ("un<b>believ</b>able", "unbelievable"),
        ("a<P>b\nc</P>d<br>e", "a\nb c\nd\ne"),
        ("<ul><li>a<li>b</ul>", "a\nb"),
        ("<table><tr><th>a<td>b<tr><td>c</table>", "a b\nc"),
        ("<title>t</title><style>p{}</style>a<script>b()</script><!-- c -->", "a"),
        ("<svg><style>p{}</style><svg><text>x</text></svg></svg>a", "a"),
        ("<div><p>never <i>closed", "never closed"),
        ("<frameset></frameset>", ""),
    ],
)
def test_html_reads_as_a_reader_sees_it(html, text):
    assert html_to_text(html) == text


def test_deep_nesting_keeps_its_text():
    assert html_to_text("a" + "<div>" * 200_000 + "b") == "a\nb"
