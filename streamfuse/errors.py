"""Faults that the user can mend, and how their text is shown."""

import reprlib


class UserError(Exception):
    """Its message names the cause and the place. The command line prints it as one line."""


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
_brief.maxlevel = 2


def quoted(value: object) -> str:
    """A user's value as a message shows it: escaped, and cut short if long."""
    return _brief.repr(value)
