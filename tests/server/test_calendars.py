"""Named zones and cron texts against Python's zoneinfo, and case mapping against Python's."""
import json
import shutil
import unicodedata
from calendar import monthrange
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo, available_timezones

import pytest

from harness import slotdb

ODD_ZONES = [
    "America/New_York",
    "Australia/Lord_Howe",  # moves by half an hour
    "Pacific/Apia",  # skipped 30 December 2011
    "Pacific/Chatham",  # 45 minutes off the hour
    "America/Santiago",  # changes at midnight
    "America/Havana",  # repeats the first hour of a day
    "America/Nuuk",  # changes on the day before the one that its rule names
    "Europe/Dublin",  # its winter time is the exception
    "Africa/Casablanca",  # follows Ramadan
    "Asia/Gaza",
    "Antarctica/Troll",  # moves by two hours
]
YEARS = [2011, 2023, 2024, 2038, 2090]


def shown(moment):
    """As the zone's clocks really show it, which differs for a skipped time."""
    return datetime.fromtimestamp(moment.timestamp(), moment.tzinfo).isoformat().replace("+00:00", "Z")


@pytest.mark.parametrize("name", ODD_ZONES)
def test_every_day_is_as_zoneinfo_has_it(shared_db, name):
    for year in YEARS:
        for hour, minute in (0, 0), (1, 45), (2, 15), (23, 30):
            start = datetime(year, 1, 1, hour, minute, tzinfo=ZoneInfo(name))
            days, months, crons = shared_db.eval("""
                start := Date fromNumber(seconds) inZone(name); days := list; months := list; crons := list
                for(n, 0, 365, days append(start addDays(n) asIso8601))
                for(n, -13, 13, months append(start addDays(29) addMonths(n) asIso8601))
                time := start; 365 repeat(time = time nextCron(cron); crons append(time asIso8601))
                list(days, months, crons)""", seconds=start.timestamp(), name=name, cron=f"{minute} {hour} * * *")
            expected = [shown(start + timedelta(days=n)) for n in range(367)]
            assert days == expected[:366]
            assert crons == list(dict.fromkeys(expected))[1:366]
            places = [divmod(year * 12 + n, 12) for n in range(-13, 14)]
            assert months == [shown(start.replace(y, m + 1, min(30, monthrange(y, m + 1)[1]))) for y, m in places]


def test_every_zone_has_its_offsets(shared_db):
    times = [int(datetime(year, month, 15, tzinfo=timezone.utc).timestamp())
             for year in (1980, 2025, 2060, 5000) for month in (1, 7)]
    for name in available_timezones() - {"localtime"}:
        offsets = shared_db.eval("times map(t, Date fromNumber(t) inZone(name) gmtOffsetSeconds)",
                                 times=times, name=name)
        assert offsets == [datetime.fromtimestamp(t, ZoneInfo(name)).utcoffset().total_seconds() for t in times], name


@pytest.mark.parametrize("name, day", [
    ("America/New_York", "2024-03-10"), ("America/New_York", "2024-11-03"), ("Australia/Lord_Howe", "2024-04-07"),
    ("Australia/Lord_Howe", "2024-10-06"), ("Antarctica/Troll", "2024-10-27"), ("Pacific/Apia", "2011-12-30")])
def test_cron_from_any_moment_around_a_change(shared_db, name, day):
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(name))
    starts = [int(midnight.timestamp()) + 300 * n for n in range(-12, 72)]
    for cron, hours, folds in ("20,40 1-3 * * *", (1, 2, 3), [0]), ("20,40 * * * *", range(24), [0, 1]):
        times = [(midnight + timedelta(days=n, hours=hour, minutes=minute)).replace(fold=fold)
                 for n in range(-1, 3) for hour in hours for minute in (20, 40) for fold in folds]
        instants = [t.timestamp() for t in times if t.timestamp() >= t.replace(fold=0).timestamp()]
        found = shared_db.eval("starts map(t, Date fromNumber(t) inZone(name) nextCron(cron) asNumber)",
                               starts=starts, name=name, cron=cron)
        assert found == [min(t for t in instants if t > start) for start in starts]


def test_a_zone_outlasts_a_dump_and_a_machine_that_lacks_it(make_server, server, db, tmp_path):
    db.exec('due := Date fromIso8601("2024-03-09T14:00Z") inZone("America/New_York"); nil')
    dump = server.slotdb("dump").stdout
    assert "America/New_York" in [json.loads(line).get("zone") for line in dump.splitlines()]
    db.exec('Class define("Bill", slot("due")); Bill make(due := due); nil')
    exported = server.slotdb("export", "--class", "Bill")
    assert "2024-03-09T09:00:00-05:00" in exported.stdout and "named zones" in exported.stderr
    slotdb("--data", tmp_path / "copy", "load", "-", input=dump)
    (tmp_path / "zones").mkdir()
    shutil.copy("/usr/share/zoneinfo/tzdata.zi", tmp_path / "zones")
    copy = make_server(data=tmp_path / "copy", env={"TZDIR": tmp_path / "zones"})
    poor = copy.connect()
    assert poor.eval("due touched := true; list(due zone, due hour)") == ["America/New_York", 9]
    assert "tzdata lacks" in poor.fails("eval", "due addDays(1)").message
    copy.env = {}
    assert copy.restart().eval("due addDays(1) asIso8601") == "2024-03-10T09:00:00-04:00"


def test_case_is_mapped_as_python_does(shared_db):
    letters = [chr(code) for code in range(0x20000) if unicodedata.category(chr(code)) in ("Lu", "Ll", "Lt")]
    words = [*letters, "ΟΔΟΣ ΣΟΦΟΣ, Σ", "ΟΣ'Α", "Α\u0301Σ", "a\0ß"]
    assert shared_db.eval("words map(asUppercase)", words=words) == [word.upper() for word in words]
    assert shared_db.eval("words map(asLowercase)", words=words) == [word.lower() for word in words]
    assert shared_db.eval("words map(asCapitalized)", words=letters) == [word.title() for word in letters]
