"""Which kind an attribute holds, told from its first values."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from streamfuse.kinds.interface import KindName, Value
from streamfuse.kinds.number import MISSING, parse
from streamfuse.model.likeness import BOOLEANS

FIRST_REPORTS = 25
"""The kind follows the majority of an attribute's values, until it has had this many that tell."""
CODE = re.compile(r"\s*0\d+\s*")


def _form(value: Value) -> str | None:
    """None for what tells nothing: a missing number or an infinity is as likely among numbers as not."""
    if isinstance(value, bool):
        return "boolean"
    if not isinstance(value, str):
        return None if value is None else "bit" if value in (0, 1) else "number"
    word, number = value.strip().casefold(), parse(value)
    if word in MISSING or (isinstance(number, float) and not math.isfinite(number)):
        return None
    if number is None:
        return "boolean" if word in BOOLEANS else "word"
    if isinstance(number, float):
        return "number"
    return "code" if CODE.fullmatch(value) else "bit text" if word in BOOLEANS else "digits"


def tell_kind(values: Iterable[Value]) -> tuple[KindName | None, int]:
    """The kind of most of these values, or None in a tie; and how many of them tell for good: "0" may
    yet be rainfall."""
    forms = Counter(filter(None, map(_form, values)))
    labels = forms["word"] + forms["boolean"] + forms["code"]
    if forms["code"]:  # beside 02134, 90210 is a code too
        labels += forms["digits"]
    if not (forms["number"] or forms["digits"]):  # beside true, 1 is a boolean too
        labels += forms["bit text"] + (forms["bit"] if forms["boolean"] else 0)
    numbers = forms.total() - labels
    return None if numbers == labels else "number" if numbers > labels else "label", forms.total() - forms[
        "bit text"
    ]
