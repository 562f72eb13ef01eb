"""Writes markets.json: the open and close of every session in exchange_calendars from 2001 to 2026.

For each market, `hours` lists the distinct opens and closes in minutes after midnight UTC of the session's date,
and `days` has a character for each calendar day: a dot if closed, else a letter that indexes `hours`.
"""

import json
import string
from pathlib import Path

import exchange_calendars
import pandas as pd

CODES = "XNYS XNAS XSHG XIDX XHKG XTKS XLON XETR XPAR XBOM XKRX XTAI XASX XTSE"
FIRST, LAST = "2001-01-01", "2026-12-31"


def market(code: str) -> dict[str, object]:
    schedule = exchange_calendars.get_calendar(code, start=FIRST, end=LAST).schedule
    opens, closes = (
        (schedule[edge].dt.tz_localize(None) - schedule.index) // pd.Timedelta(minutes=1) for edge in ["open", "close"]
    )
    sessions = dict(zip(schedule.index, zip(opens, closes, strict=True), strict=True))
    hours = sorted(set(sessions.values()))
    days = [
        string.ascii_lowercase[hours.index(sessions[day])] if day in sessions else "."
        for day in pd.date_range(FIRST, LAST)
    ]
    return {"hours": hours, "days": "".join(days)}


if __name__ == "__main__":
    reference = {code: market(code) for code in CODES.split()}
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference, indent=0) + "\n")
