"""Amounts of money, as pages state and show them."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from price_parser._currencies import CURRENCIES, CURRENCY_CODES
from price_parser.parser import SAFE_CURRENCY_SYMBOLS, parse_number

MAX_PRICE = 10**12
_LONGEST_REMEMBERED = 100
_KNOWN_CODES = set(CURRENCY_CODES)
_CODES = {
    sign: code
    for code, signs in {
        "AUD": "a$ au$", "BGN": "лв", "BRL": "r$", "CAD": "c$ ca$", "CNY": "cn¥ rmb",
        "CZK": "kč", "EUR": "€ euro euros", "GBP": "£", "HKD": "hk$", "HUF": "ft", "IDR": "rp",
        "ILS": '₪ ש"ח nis', "INR": "₹", "JPY": "円", "KRW": "₩ 원", "KZT": "₸ тг тңг",
        "MXN": "mx$", "MYR": "rm", "NGN": "₦", "NZD": "nz$", "PHP": "₱", "PLN": "zł",
        "RON": "lei", "RUB": "₽", "SGD": "s$", "THB": "฿ บาท", "TRY": "₺ tl", "TWD": "nt$",
        "UAH": "₴ грн", "USD": "us$", "VND": "₫ đ",
    }.items()
    for sign in signs.split()
}  # fmt: skip
# A sign that fits several currencies is told as it stands.
_SIGNS = {*_CODES, *map(str.lower, SAFE_CURRENCY_SYMBOLS), "kr", "rs", "元", "kn", "fr.", "us $"}
_ANY_SIGN = "|".join(re.escape(sign.strip()) for sign in sorted(_SIGNS, key=len, reverse=True))
_ANY_CODE = "|".join(sorted(_KNOWN_CODES - {"ALL", "TOP", "CUP", "PEN", "XXX"}))
_SIGN = rf"(?i:{_ANY_SIGN})|{_ANY_CODE}|R(?=\s?$)"
_BEFORE = re.compile(rf"(?:(?<![A-Za-zА-я])|(?=\W))({_SIGN})\.? ?$")
_AFTER = re.compile(rf"(?:[.,] ?[-–—]+)? ?((?i:{_ANY_SIGN})|{_ANY_CODE}|:-)(?![A-Za-zА-я])")
_DIGITS = re.compile(
    r"(?<![\d.,])(?:\d{1,3}(?:,\d\d)*(?:[.,'’ ]\d{3}){1,3}|\d{1,12})(?:[.,]\d{1,2})?(?![.,]?\d)"
    r"|(?<=[^\W\d]\.)\d{1,3}(?:,?\d{2,3}){0,3}(?:\.\d\d)?(?![.,]?\d)"  # after a sign such as "Rs."
)
# Cents are often set apart from the whole, in an element of their own or behind the sign.
_BROKEN_AT_POINT = re.compile(r"(?<=\d) ?([.,]) ?(?=\d\d(?!\d))")
_SIGN_AS_POINT = re.compile(r"^([^\d€]*\d[\d .]{0,8}?) ?€(?=\d\d\b(?![.,]\d))")
_CENTS_APART = re.compile(
    r"(?<![\d.,])(\d{1,3}(?:[ .,]\d{3})*|\d{4,6}) ?(€?) (\d\d)(?![\d.,%]| ?[^\W\d]{4})"
)
_NO_CENTS = ("ARS", "CLP", "COP", "HUF", "IDR", "ISK", "JPY", "KRW", "PYG", "VND")  # in practice
_THREE_DECIMALS = ("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND")


class Amount(NamedTuple):
    price: float
    currency: str
    start: int  # in the text, with the sign
    end: int


def stated(value: Any, currency: str = "") -> float | None:
    """A price in structured data, which should be a plain number and often is not."""
    if type(value) not in (str, int, float):
        return None
    text = " ".join(str(value)[:100].split())
    is_grouped = currency in _NO_CENTS and re.fullmatch(r"\d{1,3}\.\d{3}", text)
    if re.fullmatch(r"\d+(\.\d+)?", text, re.ASCII) and not is_grouped:
        return float(text) if 0 < float(text) < MAX_PRICE else None
    found = [] if re.match(r"-|[\d.]+e[+-]?\d", text) else amounts_in(joined(text))
    priced = [amount for amount in found if amount.currency] or found
    return priced[0].price if priced else None


@lru_cache(512)  # the elements around an amount often have the same text
def joined(text: str) -> str:
    """Mends a price that was set in pieces: "19 , 99", "19 99 €" and "19€99"."""
    text = _BROKEN_AT_POINT.sub(r"\1", _SIGN_AS_POINT.sub(r"\1€ ", text))
    return _CENTS_APART.sub(lambda m: f"{re.sub(r'[ .,]', '', m[1])}.{m[3]}{m[2]}", text)


def amounts_in(text: str) -> list[Amount]:
    """Each number above 0, with the currency that stands next to it, if one does."""
    return list(_remembered(text) if len(text) <= _LONGEST_REMEMBERED else _found_in(text))


def _found_in(text: str) -> list[Amount]:
    found, taken = [], 0
    for match in _DIGITS.finditer(text):
        start, end = match.span()
        sign = ""
        if before := _BEFORE.search(text, max(taken, start - 6), start):
            sign, start = before[1], before.start()
        after = _AFTER.match(text, end)
        if after and (not sign or after[1] in _KNOWN_CODES):
            sign, end = after[1].replace(":-", "kr"), after.end()
        taken, currency = end, currency_of(sign)
        point = "." if currency in _THREE_DECIMALS and "." in match[0] else None
        price = parse_number(re.sub("['’ ]", "", match[0]), point)
        if price and price < MAX_PRICE:
            found.append(Amount(float(price), currency, start, end))
    return found


# An amount is read alone, with each element around it, and wherever the page repeats it.
_remembered = lru_cache(512)(_found_in)


def may_be_one_currency(one: str, other: str) -> bool:
    """Of two results of `currency_of`. "$" may be USD, but not EUR."""
    return one.lower() == other.lower() or bool(_codes_for(one) & _codes_for(other))


def _codes_for(currency: str) -> set[str]:
    if currency in _KNOWN_CODES:
        return {currency}
    return {
        code
        for code, known in CURRENCIES.items()
        for sign in (known["s"], known["sn"], *known.get("sn2", ()))
        if currency.lower() in sign.lower()
    }


def currency_of(sign: Any) -> str:
    """The code for a sign or code, the sign if it fits several, and else nothing."""
    if not isinstance(sign, str):
        return ""
    plain = sign.replace(" ", "").rstrip(".")
    if plain.upper() in _KNOWN_CODES:
        return plain.upper()
    known = plain == "R" or plain.lower() in _SIGNS or sign.lower() in _SIGNS
    return _CODES.get(plain.lower(), plain if known else "")
