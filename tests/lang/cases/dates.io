// The proto never moves.
before := Date asNumber; Date now; Date today; Date fromNumber(5); Date asNumber == before   // => true
Stamp := Date clone; Stamp now; Stamp asNumber   // => 0
d := Date clone; d now; d isToday        // => true

d = Date fromIso8601("2024-02-29T23:30:15.123456789-05:30"); nil
// sweep
// restart
list(d year, d month, d day, d hour, d minute, d second, d zone)   // => list(2024, 2, 29, 23, 30, 15.123456789, "-0530")
d clone convertToUTC asIso8601           // => "2024-03-01T05:00:15.123456789Z"
doString(d serialized) asIso8601         // => "2024-02-29T23:30:15.123456789-05:30"
d setYear(1); Exception raise("undone")  // raises: undone
d asString("%a %-d %b é%é %s %% %")      // => "Thu 29 Feb é%é 1709269215 % %"
d clone do(format := "%Y") asString      // => "2024"
d clone setDay(31) asString("%F %R")     // => "2024-03-02 23:30"
(d + Duration fromNumber(0.9)) asIso8601   // => "2024-02-29T23:30:16.023456789-05:30"
list(d < d + Duration fromNumber(1), d == d clone convertToUTC)   // => list(true, true)
d + 1                                    // raises: Duration

list("2024", "2024-03", "20240301T1200Z", " 2024-03-01 12:00:00,5+01 \r\n", "2016-12-31T23:59:60Z") map(t, Date fromString(t) asIso8601)   // => list("2024-01-01T00:00:00Z", "2024-03-01T00:00:00Z", "2024-03-01T12:00:00Z", "2024-03-01T12:00:00.500+01:00", "2017-01-01T00:00:00Z")
list("", "24-01-01", "2024-1-1", "2024-01-01T", "2024-01-01T10:00x", "2024-01-01T10:00+01:60") select(t, try(Date fromIso8601(t)) isNil)   // => list
Date fromIso8601("2023-02-29")           // raises: no such day
Date fromIso8601("2023-01-01T10:61")     // raises: no such day
Date fromString("12:00 +0200", "%H:%M %z") asNumber   // => 36000
Date fromString("noon", "%H")            // raises: does not fit
list(-1e11, 1e12) map(n, Date fromIso8601(Date fromNumber(n) asIso8601) asNumber)   // => list(-1e11, 1e12)
list(Date fromNumber(-0.5) asIso8601, Date fromNumber(1700000000.123) second)   // => list("1969-12-31T23:59:59.500Z", 20.123)
Date fromNumber(0 / 0)                   // raises: out of range
Date fromNumber(Number longMax) year     // raises: out of range
Date fromNumber(Number longMax) + Duration fromNumber(1)   // raises: out of range
Date clone setYear(1e10)                 // raises: out of range
Date clone setGmtOffset(1440)            // raises: less than a day
Date fromSerialization("short")          // raises: did not come from
f := method(Date secondsToRun(return 7); 8); f == 8   // => false

span := Duration fromNumber(-93784.5); list(span days, span hours, span minutes, span seconds)   // => list(-1, -2, -3, -4.5)
// restart
span asNumber                            // => -93784.5
Duration fromNumber(93784) asString      // => "0 years 01 days 02:03:4.000000"
Duration fromNumber(1 / 0)               // raises: finite
Duration fromNumber(59.9999999) asString("%M:%S")   // => "00:59.999999"

// A Duration keeps every nanosecond between two Dates.
early := Date fromIso8601("1024-01-01T00:00:00.000000001Z"); long := d - early; nil
// restart
list(early + long == d, d - long == early, long seconds)   // => list(true, true, 15.123456788)
// sweep
// restart
tick := Duration fromNumber(1e-9); list(long + tick > long, (long + tick - long) asNumber)   // => list(true, 1e-9)
list(doString(long serialized) == long, long clone setHours(1) seconds)   // => list(true, 15.123456788)
(Duration fromNumber(0.1) + Duration fromNumber(0.2)) asNumber   // => 0.3
(Duration fromNumber(1e-12) + Duration fromNumber(1e-12)) asNumber   // => 2e-12

// The day stays inside the month.
day := method(text, Date fromIso8601(text))
list(2, 4, 14, 0, -10) map(m, day("2027-01-31") setMonth(m) asString("%F"))   // => list("2027-02-28", "2027-04-30", "2028-02-29", "2026-12-31", "2026-02-28")
day("2027-01-31") setMonth(2) setDay(5) asString("%F")   // => "2027-02-05"
day("2024-02-29T23:00-05:00") setYear(2025) asIso8601   // => "2025-02-28T23:00:00-05:00"
Date clone setHour(1.5)                  // raises: fraction
Date clone setGmtOffset(5.5)             // raises: whole minutes
Date clone setGmtOffset(0 / 0)           // raises: whole minutes

// Text keeps the instant.
list(day("2024-01-31T10:00:00.25+02:00")) asJson   // => """["2024-01-31T10:00:00.250+02:00"]"""
Date fromIso8601(d asJson parseJson) == d   // => true
Date fromNumber(1e12) asJson             // raises: years 0 to 9999
list(1700000000, -0.5) map(n, Date fromNumber(n) asNumberString asNumber)   // => list(1700000000, -0.5)
d asString("%300d")                      // raises: at most 255
day("2024-01-01T10:00:00.1234567890Z") second   // => 0.123456789
day("2024-01-01T10:00:00.1234567891Z")   // raises: not an ISO 8601 date
day("2024-01-01T10:00:60Z")              // raises: no such day
day("2017-01-01T00:59:60+01:00") asIso8601   // => "2017-01-01T01:00:00+01:00"

// fromString uses all of the text, and every field.
read := method(text, format, Date fromString(text, format) asIso8601)
read(" Wed, 31 jan 2024  9:05:07 GMT\n", "%a, %d %b %Y %T %Z")   // => "2024-01-31T09:05:07Z"
list("12:30 AM", "12:30 pm", "1:30PM") map(t, read("1/31/24 " .. t, "%D %I:%M %p"))   // => list("2024-01-31T00:30:00Z", "2024-01-31T12:30:00Z", "2024-01-31T13:30:00Z")
list("68", "69") map(t, Date fromString(t, "%y") year)   // => list(2068, 1969)
read("19 05", "%C %y")                   // => "1905-01-01T00:00:00Z"
read("2024 366", "%Y %j")                // => "2024-12-31T00:00:00Z"
read("2025-W01-1", "%G-W%V-%u")          // => "2024-12-30T00:00:00Z"
read("2024 10", "%Y %W")                 // => "2024-03-04T00:00:00Z"
read("-1 +01:00", "%s %z")               // => "1970-01-01T00:59:59+01:00"
read("2024年1月2日 10:00:00.25", "%Y年%-m月%-d日 %T.%f")   // => "2024-01-02T10:00:00.250Z"
Date clone setGmtOffset(300) fromString("3600", "%s") asNumber   // => 3600
Date clone setGmtOffset(300) fromString("2024-01-31 UTC", "%F %Z") asIso8601   // => "2024-01-31T00:00:00Z"
formats := list("%F %T %Z", "%c%z", "%G %V %a %r %z", "%y %U %w %R:%S %z", "%Y %j %T %z", "%s %A %p %z"); nil
list(0, 1, 2, 3, 4, 5, 6, 7) map(y, list(-2, 0, 2, 59) map(n, Date fromNumber((y * 365 + n + 19723) * 86400 + 50000) setGmtOffset(90))) flatten select(one,
    formats detect(format, Date fromString(one asString(format), format) != one))   // => list
read("2024-01-31 11:00 PM", "%Y-%m-%d %H:%M")   // raises: expected the end of the text at "PM"
read("2024-01-31 10:00 PST", "%F %R %Z")   // raises: an offset such as -0800 at "PST"
read("2024-01-31 11:00 PM", "%F %R %p")  // raises: contradict
read("Mon 2024-01-31", "%a %F")          // raises: contradict
read("2024-01-31 032", "%F %j")          // raises: no such day
read("0 2024", "%s %Y")                  // raises: contradict
read("2024 23", "%Y %y")                 // raises: contradict
read("2024 2025", "%Y %Y")               // raises: two values
read("12:30", "%I:%M")                   // raises: %I and %p
read("Thu 10:00", "%a %R")               // raises: needs a year
read("2024 Mon", "%Y %a")                // raises: a week or a day
read("2025 01 1", "%Y %V %u")            // raises: %V and %G
read("31.02.2024", "%d.%m.%Y")           // raises: no such day
read("2023 366", "%Y %j")                // raises: no such day
read("31/01/24", "%d/%m/%Y")             // raises: expected %Y, from 0000 to 9999, at "24"
read("2024-01", "%F")                    // raises: expected "-"
read("2024", "%Y%")                      // raises: no directive
read("2024" .. 0 asCharacter .. "x", "%Y")   // raises: NUL
