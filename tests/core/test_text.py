import pytest

from agentd.support.text import one_line, printable, unstyled


@pytest.mark.parametrize(
    "styled",
    [
        "\x1b[1;31mDisk\x1b[0m full",
        "\x1b[38:2::255:0:0mDisk\x1b(B\x1b[m full\x1b[K",
        "\x1b[?25l\x1b7Disk \x1b[2 qfull\x1b8",
        "\x1b]0;a window\x07Disk full",
        "\x1b]8;;file:///dev/sda\x1b\\Disk\x1b]8;;\x1b\\ full",
        "Disk full\x1b",
    ],
)
def test_terminal_escapes_go_whole(styled):
    assert one_line(styled) == unstyled(styled) == "Disk full"


def test_an_escape_that_never_ends_takes_no_text_with_it():
    assert unstyled("a\x1b]b\nc\x07 [31m") == "a]b\nc [31m"


def test_what_is_shown_for_approval_hides_nothing():
    assert printable("ls \x1b]; rm x\x07") == "ls ]; rm x"


def test_of_ascii_only_tabs_and_line_breaks_stay_beside_what_prints():
    for char in map(chr, range(128)):
        kept = char if char.isprintable() or char in "\t\n" else ""
        assert printable(f"a{char}z") == unstyled(f"a{char}z") == f"a{kept}z"
