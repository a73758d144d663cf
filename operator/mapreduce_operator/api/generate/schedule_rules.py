"""CEL rules with which the API server refuses a wrong `schedule` or `timeZone`.

They accept all that the models do. What a pattern cannot see, such as `5-1` or 30 February, is left
to the operator.
"""

from collections.abc import Collection

from mapreduce_operator.api.generate.structural_schema import Schema

_INCREMENT = "(/0*[1-9][0-9]*)?"
_WEEKDAY = "(0*[0-7]|SUN|MON|TUE|WED|THU|FRI|SAT)"
_MONTH = "(0*([1-9]|1[0-2])|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
# For each field: what it is, the pattern of one value, and its other forms.
_FIELDS = (
    ("the minute must be from 0 to 59", "0*[1-5]?[0-9]", ""),
    ("the hour must be from 0 to 23", "0*(1?[0-9]|2[0-3])", ""),
    ("the day of the month must be from 1 to 31", "0*([1-9]|[12][0-9]|3[01])", "|LW?"),
    ("the month must be from 1 to 12, or JAN to DEC", _MONTH, ""),
    ("the weekday must be from 0 to 7, or SUN to SAT", _WEEKDAY, f"|0*[0-7]L|{_WEEKDAY}#0*[1-5]"),
)

# Only an unknown zone makes getHours fail. It also takes the two forms that are not IANA names.
TIME_ZONE_RULES = [
    {
        "rule": "self != 'Local' && !self.contains(':')"
        " && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
        "message": "must be an IANA time zone, such as Europe/Oslo",
    }
]


def cron_rules(macros: Collection[str]) -> list[Schema]:
    five_fields = _matches(r"(\S+\s+){4}\S+")
    rules = [
        {
            "rule": f"{five_fields} || self.trim() in {list(macros)}",
            "message": "must be five cron fields or a macro such as @daily",
        }
    ]
    for index, (meaning, value, other_forms) in enumerate(_FIELDS):
        term = f"([*?]|{value}(-{value})?{other_forms}){_INCREMENT}"
        field = _matches(rf"(\S+\s+){{{index}}}{term}(,{term})*(\s+\S+)*")
        message = f"{meaning}, with any of * , - and /STEP"
        rules.append({"rule": f"!{five_fields} || {field}", "message": message})
    return rules


def _matches(pattern: str) -> str:
    return rf"self.matches(r'(?i)^\s*{pattern}\s*$')"
