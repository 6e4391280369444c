"""Amounts as people type them: 39,99 or €1 200 or 1,200.50."""

import re
import unicodedata

from agentd.core.errors import Invalid

_CURRENCY = re.compile(r"(?i)eur(os?)?|usd|gbp|chf|cad|aud|[sdn][eko]k|pln|jpy|inr|kr|zł|dollars?")
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,' ])(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,](\d+))?")
_EITHER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # thousands in one country, decimals in the next


def plain(typed: str, is_price: bool = False) -> str:
    """Digits, and at most one point. What could mean two amounts is refused."""
    text = unicodedata.normalize("NFKC", typed[:100]).replace("−", "-").replace("’", "'")
    text = "".join(c for c in _CURRENCY.sub("", text) if unicodedata.category(c) != "Sc")
    found = re.fullmatch(r"(-?) *([0-9.,' ]*[0-9])(?:[.,]-)? *(?:%|°[CF]?)?", text.strip())
    sign, digits = found.groups() if found else ("", "")
    # Fuel costs 1.799, but nobody writes a price of 1.2 as 1.200.
    if _EITHER.fullmatch(digits) and not (is_price and digits.endswith("0")):
        small = digits.replace(",", ".")
        other = unmistakable(small.rstrip("0").rstrip("."))
        large = small.replace(".", "")
        raise Invalid(f"{digits} can be read in two ways; write {sign}{large} or {sign}{other}")
    if grouped := _GROUPED.fullmatch(digits):
        digits = re.sub(r"\D", "", grouped[1]) + (f".{grouped[3]}" if grouped[3] else "")
    digits = re.sub(r"^0*(?=\d)", "", re.sub(r"^\.", "0.", digits.replace(",", ".")))
    if not re.fullmatch(r"\d{1,15}(\.\d{1,15})?", digits):
        raise Invalid("write a number, such as 1200 or 39.99")
    is_padded = digits.endswith("0") and _EITHER.fullmatch(digits[:-1])
    return sign + (digits[:-1] if is_padded else digits)


def unmistakable(number: str) -> str:
    """A plain number, written so that `plain` reads it back."""
    return f"{number}0" if _EITHER.fullmatch(number) else number
