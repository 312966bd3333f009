on := method(text, Date fromIso8601(text) inZone("America/New_York")); nil
Class define("Bill", slot("due")); nil
d := on("2024-03-09T14:00Z"); bill := Bill make(due := d); nil
// sweep
// restart
list(d zone, bill due zone, d hour, d isDST, d addDays(1) isDST)   // => list("America/New_York", "America/New_York", 9, false, true)
d == d inZone("Asia/Tokyo")                                   // => true
doString(d serialized) zone                                   // => "America/New_York"
Date fromSerialization(d asSerialization) addDays(1) hour     // => 9
d convertToUTC; Exception raise("undone")                     // raises: undone
d zone                                                        // => "America/New_York"

// Every way to move a Date follows its zone.
(d + Duration clone setDays(1)) asIso8601                     // => "2024-03-10T10:00:00-04:00"
d clone setMonth(7) asIso8601                                 // => "2024-07-09T09:00:00-04:00"
d clone setDay(10) setHour(2) asIso8601                       // => "2024-03-10T03:00:00-04:00"
d clone fromNumber(1720000000) gmtOffset                      // => "-0400"
d clone fromString("2024-07-01 09:00", "%F %R") asIso8601     // => "2024-07-01T09:00:00-04:00"
d clone fromString("2024-07-01 +0100", "%F %z") zone          // => "+0100"
d clone fromIso8601("2024-07-01T00:00Z") hasNamedZone         // => false
d clone setGmtOffset(300) addMonths(4) gmtOffset              // => "-0500"
list(d today hour, d today zone, d today isToday)             // => list(0, "America/New_York", true)

// The second 01:30 of a night stays the second.
on("2024-11-03T06:30Z") setMinute(45) asIso8601               // => "2024-11-03T01:45:00-05:00"
on("2024-11-03T06:30Z") addDays(0) asIso8601                  // => "2024-11-03T01:30:00-05:00"
on("2024-11-04T06:30Z") addDays(-1) asIso8601                 // => "2024-11-03T01:30:00-04:00"

d inZone("America/NewYork")                // raises: no time zone 'America/NewYork'
d inZone("europe/paris")                   // raises: try Europe/Paris
d inZone("Europe/Paris ")                  // raises: try Europe/Paris
d inZone("New York")                       // raises: try America/New_York
d inZone("ABC5")                           // raises: no time zone
d inZone("/usr/share/zoneinfo/UTC")        // raises: no time zone
d inZone("tzdata.zi")                      // raises: no time zone
d inZone("")                               // raises: no time zone
d addDays(1.5)                             // raises: addDays
d addMonths(1e12)                          // raises: out of range
Date fromNumber(9e18) nextCron("@daily")   // raises: out of range

next := method(cron, d nextCron(cron) asString("%a %F %R")); nil
next("0 9 * * *")                          // => "Sun 2024-03-10 09:00"
next(" */20\t9-17 * * MON-fri\n")          // => "Mon 2024-03-11 09:00"
next("5/25 * * * *")                       // => "Sat 2024-03-09 09:05"
next("0 0 L apr *")                        // => "Tue 2024-04-30 00:00"
next("0 0 29 2 *")                         // => "Tue 2028-02-29 00:00"
next("0 0 13 * 2")                         // => "Tue 2024-03-12 00:00"
next("0 0 */2 * 2")                        // => "Tue 2024-03-19 00:00"
list(next("0 0 * * 7"), next("0 0 * * sat-sun"), next("@weekly")) unique   // => list("Sun 2024-03-10 00:00")
next("0 0 9 * * *")                        // raises: five fields
next("")                                   // raises: five fields
next("60 * * * *")                         // raises: minute
next("*/90 * * * *")                       // raises: minute
next("*/0 * * * *")                        // raises: minute
next("1,,2 * * * *")                       // raises: minute
next("0 22-2 * * *")                       // raises: hour
next("0 0 0 * *")                          // raises: day
next("0 0 * * monday")                     // raises: weekday
next("0 0 30 2 *")                         // raises: such a day

(d - d) > 86400                            // raises: cannot compare a Duration with a Number
5 <= d                                     // raises: cannot compare a Number with a Date
d > "2030-01-01"                           // raises: cannot compare
d < (d - d)                                // raises: cannot compare
list(d < d addDays(1), d == 5)             // => list(true, false)
