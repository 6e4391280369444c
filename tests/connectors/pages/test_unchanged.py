"""What is as it was at the last check is not worked out again, and no change is passed over."""

import base64
import random
import zlib

import pytest

from connectors.pages import reading, shops
from connectors.pages.extract import read
from connectors.pages.reading import MAX_PACKED, Asked, Reading

SHOP = """<title>Kettle</title>{head}<h1>Kettle</h1>{body}<button>Add to cart</button>"""
SHOWN = '<span class="price">€39.00</span>'
OFFER = '{"@type":"Product","name":"Kettle","offers":{"price":"@@","priceCurrency":"EUR"}}'


def twice(first, second, asked):
    old = Reading.load(read(first, "text/html", asked).dump())
    return old, read(second, "text/html", asked, old)


@pytest.mark.parametrize("asked", [Asked(price=True), Asked(select=".price")])
@pytest.mark.parametrize(
    "noise",
    [
        "<!-- made in @@ ms <b> -->",
        '<script nonce="@@">var request = "@@"; if (a<b) write("<!--")</script>',
        '<script src="/app.js?v=@@"></script>',
        '<script type="application/json">{"time": @@}</script>',
        '<style nonce="@@">.a@@ {}</style>',
        '<INPUT name=token value="@@" type=hidden>',
        '<meta content="@@" name="csrf-token">',
    ],
)
def test_a_new_token_does_not_have_the_product_looked_for_again(noise, asked, monkeypatch):
    page = SHOP.format(head="", body=SHOWN + noise)
    old = Reading.load(read(page.replace("@@", "1"), "text/html", asked).dump())
    monkeypatch.setattr(shops, "product", pytest.fail)

    assert read(page.replace("@@", "22"), "text/html", asked, old) == old
    assert old.number == 39


@pytest.mark.parametrize(
    "body",
    [
        '<span class="price">€@@.00</span>',
        f'<script type="application/LD+JSON">{OFFER}</script>',
        '<meta property="product:price:amount" content="@@" name="token">',
        '<p itemscope itemtype=Product><input type=hidden itemprop=price value="@@">',
        '<a title="<!--">a</a><span class="price">€@@.00</span><!-- -->',
        '<a title="<script>">a</a><span class="price">€@@.00</span><script></script>',
        '<a href=x <!-- note --></a><span class="price">€@@.00</span><!-- -->',
        '<a<script><span class="price">€@@.00</span><script></script>',
        '<iframe><!--</iframe><span class="price">€@@.00</span><!-- -->',
        '<svg><style/></svg><span class="price">€@@.00</span><style></style>',
        '<b class="price">€39.00</b><b class="price">€35.00</b><script>price = @@</script>',
    ],
)
def test_a_new_price_is_found_wherever_it_stands(body):
    page = SHOP.format(head="", body=body)
    old, new = twice(page.replace("@@", "39"), page.replace("@@", "35"), Asked(price=True))

    assert (old.number, new.number) == (39, 35)


def test_a_notice_that_is_no_longer_hidden_is_read():
    page = f"<h1>Kettle</h1>{SHOWN}<p hidden>Sold out</p>"
    old, new = twice(page, page.replace(" hidden", ""), Asked(price=True))

    assert (old.in_stock, new.in_stock) == (None, False)


def test_a_variant_in_a_script_is_read_again():
    row = '{"id":1,"title":"Red","available":true,"option1":"Red"}'
    page = SHOP.format(head=f'<script type="application/json">[{row}]</script>', body=SHOWN)
    old, new = twice(page, page.replace("true", "false"), Asked(variant="Red"))

    assert (old.in_stock, new.in_stock) == (True, False)


def test_a_selected_script_is_read_again():
    page = SHOP.format(head="<script id=a>€39.00</script>", body="")
    old, new = twice(page, page.replace("39", "35"), Asked(select="#a"))

    assert (old.number, new.number) == (39, 35)


def test_the_same_text_is_not_compressed_again(monkeypatch):
    stored = read("<p>Words<!-- 1 -->", "text/html", Asked()).dump()
    monkeypatch.setattr(reading.zstd, "compress", pytest.fail)

    new = read("<p>Words<!-- 2 -->", "text/html", Asked(), Reading.load(stored))

    assert new.dump()["text"] == stored["text"]


def test_a_text_that_an_earlier_release_packed_is_read():
    stored = read("<p>Café", "text/html", Asked()).dump()
    earlier = stored | {"text": base64.b64encode(zlib.compress("Café".encode())).decode()}

    assert Reading.load(earlier) == Reading.load(stored)
    assert Reading.load(earlier).text == "Café"


@pytest.mark.parametrize("length", [0, 5, 6000, 40_000, 300_000])
@pytest.mark.parametrize("letters", ["ab", "etaoin shrdlu", [*map(chr, range(0x20000, 0x2A000))]])
def test_as_much_of_a_text_is_kept_as_fits(length, letters):
    text = "".join(random.Random(1).choices(letters, k=length))
    fitting = text[: reading.MAX_KEPT]
    while len(reading._pack(fitting)) > MAX_PACKED:
        fitting = fitting[: len(fitting) * 3 // 4]

    stored = Reading.of("text", text, None, "", 1).dump()

    assert Reading.load(stored).text == fitting
    assert len(stored["text"]) <= MAX_PACKED
