#include "core/types/time_zone.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdio.h>

enum { NAME_MAX_BYTES = 64, DAY = 86400 };

typedef struct {
    char *name;
    GTimeZone *rules;        /* NULL if this machine lacks them */
    GTimeZone *recent_rules; /* from 1996 on */
} Zone;

static GMutex lock;        /* guards the two tables, and additions to `zones` */
static GHashTable *listed; /* the names in tzdata */
static GHashTable *known;  /* from a name to its entry of `zones` */
static Zone zones[UINT16_MAX + 1];

/* ThreadSanitizer does not see a GMutex, but sees the order in which threads change this. */
static atomic_uint lock_changes;

void time_zones_lock(void) {
    g_mutex_lock(&lock);
    lock_changes++;
}

void time_zones_unlock(void) {
    lock_changes++;
    g_mutex_unlock(&lock);
}

static const char *directory(void) {
    const char *chosen = g_getenv("TZDIR");
    return chosen && *chosen ? chosen : "/usr/share/zoneinfo";
}

/* GLib would also take any file's path, or a made-up rule such as ABC5. So names are checked against
 * tzdata.zi, in which a zone is a line "Z NAME ..." and another name for one is "L TARGET NAME". */
static void list_names(void) {
    listed = g_hash_table_new(g_str_hash, g_str_equal);
    known = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(listed, g_strdup("UTC"));
    g_autofree char *path = g_build_filename(directory(), "tzdata.zi", NULL), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL)) return;
    char *rest, name[NAME_MAX_BYTES];
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if ((sscanf(line, "Z %63s", name) == 1 || sscanf(line, "L %*s %63s", name) == 1) &&
            !g_hash_table_contains(listed, name))
            g_hash_table_add(listed, g_strdup(name));
}

static GTimeZone *read_rules(const char *name) {
    if (strcmp(name, "UTC") == 0) return g_time_zone_new_utc();
    if (!g_hash_table_contains(listed, name)) return NULL;
    g_autofree char *path = g_build_filename(directory(), name, NULL);
    return g_time_zone_new_identifier(path);
}

/* Ireland's rule for the future makes winter the exception, with an offset of 0, which GLib takes for no
 * offset given and turns into two hours. Irish clocks show the same as British ones, whose rule GLib reads
 * well. */
static GTimeZone *recent_rules_for(GTimeZone *rules) {
    static const int64_t january_2100 = INT64_C(4103654400);
    if (!rules) return NULL;
    int winter = g_time_zone_find_interval(rules, G_TIME_TYPE_UNIVERSAL, january_2100);
    bool is_misread = strcmp(g_time_zone_get_abbreviation(rules, winter), "GMT") == 0 &&
                      g_time_zone_get_offset(rules, winter) != 0;
    GTimeZone *british = is_misread ? read_rules("Europe/London") : NULL;
    return british ? british : rules;
}

/* False if it is too long, or has a character that no zone's name has. */
static bool copy_name(Bytes name, char text[NAME_MAX_BYTES]) {
    if (name.size == 0 || name.size >= NAME_MAX_BYTES) return false;
    for (size_t i = 0; i < name.size; i++)
        if (!g_ascii_isalnum(name.data[i]) && !memchr("/_+-", name.data[i], 4)) return false;
    memcpy(text, name.data, name.size);
    text[name.size] = '\0';
    return true;
}

static TimeZone look_up(Bytes name, bool needs_rules) {
    char text[NAME_MAX_BYTES];
    if (!copy_name(name, text)) return 0;
    time_zones_lock();
    if (!listed) list_names();
    Zone *zone = g_hash_table_lookup(known, text);
    GTimeZone *rules = zone ? zone->rules : read_rules(text);
    if (!zone && (rules || !needs_rules) && g_hash_table_size(known) < UINT16_MAX) {
        zone = &zones[g_hash_table_size(known) + 1];
        *zone = (Zone){g_strdup(text), rules, recent_rules_for(rules)};
        g_hash_table_insert(known, zone->name, zone);
    }
    time_zones_unlock();
    return zone && (rules || !needs_rules) ? (TimeZone)(zone - zones) : 0;
}

TimeZone time_zone_find(Bytes name) {
    return look_up(name, true);
}

TimeZone time_zone_keep(Bytes name) {
    return look_up(name, false);
}

/* Finds a name that differs only in case or in its region, or has spaces for underscores. */
const char *time_zone_guess(Bytes name) {
    g_autofree char *typed =
        g_strdelimit(g_strstrip(g_strndup(name.data, MIN(name.size, NAME_MAX_BYTES))), " ", '_');
    const char *city = strrchr(typed, '/') ? strrchr(typed, '/') + 1 : typed, *guess = NULL;
    time_zones_lock();
    if (!listed) list_names();
    GHashTableIter names;
    g_hash_table_iter_init(&names, listed);
    for (gpointer key; g_hash_table_iter_next(&names, &key, NULL);) {
        const char *slash = strrchr(key, '/');
        if (bytes_compare(bytes_of(key), name) == 0) continue;
        if (g_ascii_strcasecmp(key, typed) == 0 ||
            (!guess && slash && g_ascii_strcasecmp(slash + 1, city) == 0))
            guess = key;
    }
    time_zones_unlock();
    return guess;
}

const char *time_zone_name(TimeZone zone) {
    return zones[zone].name;
}

bool time_zone_has_rules(TimeZone zone) {
    return zones[zone].rules;
}

int32_t time_zone_offset(TimeZone zone, int64_t instant, bool *is_daylight) {
    /* GLib works out a zone's changes up to the year 2999. The calendar repeats after 400 years. */
    static const int64_t year_1996 = 820454400, year_2500 = INT64_C(16725225600),
                         cycle = INT64_C(146097) * DAY;
    if (instant > year_2500) instant = year_2500 + (instant - year_2500) % cycle;
    GTimeZone *rules = instant < year_1996 ? zones[zone].rules : zones[zone].recent_rules;
    int interval = g_time_zone_find_interval(rules, G_TIME_TYPE_UNIVERSAL, instant);
    if (is_daylight) *is_daylight = g_time_zone_is_dst(rules, interval);
    int32_t offset = g_time_zone_get_offset(rules, interval);
    return (offset + (offset < 0 ? -30 : 30)) / 60 * 60;
}

/* No offset reaches a day, and no zone has changed its clocks twice within two days. */
Instants time_zone_instants(TimeZone zone, int64_t local) {
    int32_t before = time_zone_offset(zone, local - DAY, NULL),
            after = time_zone_offset(zone, local + DAY, NULL);
    Instants instants = {local - before, local - after};
    if (before == after) return instants;
    if (time_zone_offset(zone, instants.last, NULL) != after)
        return (Instants){instants.first, instants.first};
    if (time_zone_offset(zone, instants.first, NULL) != before) instants.first = instants.last;
    return instants;
}
