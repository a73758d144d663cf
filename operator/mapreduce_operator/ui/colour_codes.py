"""What programs print for a terminal to obey, which a browser would show as text."""

import re

# A colour or a move of the cursor, which may have been cut short; or a title or a link's address.
_CODE = re.compile(r"\x1b(?:\[[0-?]*[@-~]?|\][^\x07\x1b\n]*\x07?|[(]B|\\)?")


def without_codes(value: object) -> object:
    """For all that a template shows. What is already markup has been through here."""
    return _CODE.sub("", value) if type(value) is str else value
