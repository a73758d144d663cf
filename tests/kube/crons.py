"""Schedules on which the models and the API server must agree."""

RIGHT = [
    {"schedule": text}
    for text in (
        "* * * * *",
        " @hourly ",
        "*/15 0-23/2 1,15,31 jan-Mar,12 MON-fri",
        "59\t023  ? * 7 ",
        "5/10 09 L * ?",
        "0 0 LW 10 0",
        "0 0 * * 5L,tue#2",
    )
] + [
    {"schedule": "@daily", "timeZone": zone}
    for zone in ("UTC", "Europe/Oslo", "Etc/GMT+5", "America/Argentina/Salta")
]

WRONG = [
    ({"schedule": text}, "schedule", complaint)
    for text, complaint in {
        "* * * * * *": "five cron fields",
        "@often": "five cron fields",
        "TZ=UTC 0 0 * * *": "five cron fields",
        "60 * * * *": "minute",
        "*/0 * * * *": "minute",
        "0 1,24 * * *": "hour",
        "0 0 0 * *": "month",
        "0 0 * 13 *": "month",
        "0 0 * * monday": "week",
    }.items()
] + [
    ({"schedule": "@daily", "timeZone": zone}, "timeZone", "IANA time zone")
    for zone in ("Mars/Olympus", "Local", "+02:00")
]
