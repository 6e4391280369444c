import pytest

from connectors.models.written_calls import Preview, extract, json_or_none

CALL = '{"name": "look", "arguments": {"at": "sky"}}'


@pytest.mark.parametrize(
    ("text", "said", "count"),
    [
        (f"<tool_call>{CALL}</tool_call>", "", 1),
        (f"Sure.\n<tool_call>\n[{CALL}, {CALL}]\n</tool_call>\n", "Sure.", 2),
        (f"<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}", "", 2),
        (f" {CALL}\n", "", 1),
        (f"```json\r\n{CALL}\r\n```", "", 1),
        (CALL.replace("arguments", "parameters"), "", 1),
        (r'{"name": "look", "arguments": "{\"at\": \"sky\"}"}', "", 1),
    ],
)
def test_a_written_call_is_found_and_never_previewed(text, said, count):
    rest, calls = extract(text, {"look"})
    assert rest == said
    assert [(call.name, call.arguments) for call in calls] == [("look", '{"at": "sky"}')] * count
    assert previewed(text, rest).strip() == said


@pytest.mark.parametrize(
    "text",
    [
        f"You could send {CALL}, as 1 < 2 <tool",
        f"Like this:\n```json\n{CALL}\n```",
        f"<tool_call>{CALL.replace('look', 'other')}</tool_call>",
        '{"name": "look"}',
        '{"name": "look", "description": "Look.", "parameters": {}}',
        "[]",
        pytest.param("[" * 5000, id="deep"),
    ],
)
def test_other_text_stays_text(text):
    assert extract(text, {"look"}) == (text, [])
    assert previewed(text, text) == text


@pytest.mark.parametrize("block", [CALL[:-2], CALL.replace('"', "'"), '{"name": "look", "at": 1}'])
def test_a_broken_call_is_not_repaired(block):
    _, [call] = extract(f"<tool_call>{block}</tool_call>", {"look"})
    assert call.name == "look" and block in call.arguments
    assert json_or_none(call.arguments) is None


def previewed(text, final):
    shown = []
    preview = Preview(shown.append, may_call=True)
    for character in text:
        preview.add(character)
    preview.finish(final)
    return "".join(shown)
