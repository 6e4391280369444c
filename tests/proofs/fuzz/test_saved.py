"""Files that the owner saves: their content, or a message that names the file."""

import tomllib
from contextlib import suppress
from xml.sax.saxutils import quoteattr

import pytest
import tomlkit
from hypothesis import strategies as st

from agentd.config.loading import load_settings
from agentd.core.errors import BadConfig, Invalid
from agentd.documents import opml, reading, recipes
from agentd.memory import skills
from agentd.support import toml_files
from tests.proofs.fuzz import samples
from tests.proofs.fuzz.inputs import AWKWARD, damaged, damaged_bytes, fuzz, reshaped

WORDS = st.lists(st.sampled_from(AWKWARD), max_size=6).map("".join)
TOML_VALUES = st.sampled_from([0, -1, 1e300, True, [], [[1]], [{}], {}, {"a": {"b": 1}}, *AWKWARD])


def toml(sample):
    tables = reshaped(tomllib.loads(sample), values=TOML_VALUES).filter(lambda x: type(x) is dict)
    return damaged_bytes(sample) | tables.map(tomlkit.dumps).map(str.encode)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@fuzz(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_reads_back_however_it_was_saved(path, text, encoding, newline):
    path.write_text(f"# {text}\n", encoding, newline=newline)
    assert toml_files.read_text(path) == f"# {text}\n"


@fuzz(st.lists(st.tuples(WORDS, st.booleans(), st.booleans()), max_size=5))
def test_each_statement_is_found_on_its_line(path, values):
    text, expected = "", []
    for number, (words, literal, multiline) in enumerate(values):
        with suppress(ValueError):  # not every text can be a literal string
            string = tomlkit.string(words.replace("\r", ""), literal=literal, multiline=multiline)
            statement = f"k{number} = [ # it's [\n{string.as_string()}]\n"
            expected.append((text.count("\n") + 1, tomllib.loads(statement)))
            text += statement
    assert toml_files.parse_toml(text, path) == tomllib.loads(text)
    assert list(toml_files.statements(text)) == expected


@fuzz(toml(samples.CONFIG))
def test_a_config(path, content):
    path.write_bytes(content)
    try:
        load_settings(path)
    except BadConfig as error:
        assert str(error).startswith(str(path))


@fuzz(toml(samples.RECIPE))
def test_a_recipe(path, content):
    path.write_bytes(content)
    try:
        document = reading.read(path)
        recipes.fill(document, recipes.values(recipes.inputs(document), {}))
        assert document.place("loop", 0, "source").startswith(f"{path}, line ")
    except Invalid as error:
        assert str(error).startswith((str(path), "input "))


def test_a_default_in_quotes_is_still_a_number(path):
    path.write_text(samples.RECIPE.replace("40", '"40"'))
    assert recipes.values(recipes.inputs(reading.read(path)), {}) == {"most": 40}


@fuzz(damaged_bytes(samples.OPML))
def test_opml(path, content):
    path.write_bytes(content)
    try:
        names = [loop["name"] for loop in opml.read(path, [])[0].content["loop"]]
        assert len(set(names)) == len(names) > 0
    except Invalid as error:
        assert str(error).startswith(str(path))


@fuzz(WORDS.filter(str.isprintable))
def test_an_address_in_opml_reads_back(path, words):
    url = f"https://a.example/?{words}&copy=1"
    path.write_text(f"<opml><outline xmlUrl={quoteattr(url)}/></opml>")
    assert opml.read(path, [])[0].content["loop"][0]["source"] == url


@fuzz(damaged(samples.SKILL, extra=["!!python/name:a", "&a ", "*a", "? ", "\\UFFFFFFFF", "|"]))
def test_a_skill(text):
    with suppress(Invalid):
        assert skills.parse("notes", text).name == "notes"
