/* Recognises numbers, booleans, dates and missing-value marks in the text of a cell. */
#include "clients/cli/import/cells.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <utf8proc.h>

enum { LONGEST_DATE = 48 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool skip(const char **text, const char *prefix) {
    size_t size = strlen(prefix);
    if (**text != *prefix || strncmp(*text, prefix, size) != 0) return false;
    *text += size;
    return true;
}

static size_t copy_digits(const char **text, char **out) {
    size_t count = 0;
    for (; is_digit(**text); count++) *(*out)++ = *(*text)++;
    return count;
}

/* Copies the groups of three digits that follow the first group. All must have the same separator. */
static bool copy_groups(const char **text, char decimal_mark, char **out) {
    const char *const marks[] = {decimal_mark == '.' ? "," : ".", "'", "’", " ", "\u00a0", "\u202f"};
    for (size_t i = 0; **text && i < LENGTH_OF(marks); i++) {
        if (!skip(text, marks[i])) continue;
        do
            if (copy_digits(text, out) != 3) return false;
        while (skip(text, marks[i]));
        break;
    }
    return true;
}

/* Whether `number`, written to as many digits as `plain` has, gives the digits of `plain` back. */
static bool keeps_digits(const char *plain, double number) {
    char digits[LONGEST_NUMBER + 1], again[LONGEST_NUMBER + 16];
    int count = 0;
    for (; *plain && *plain != 'e' && *plain != 'E'; plain++)
        if (is_digit(*plain) && (count || *plain != '0')) digits[count++] = *plain;
    while (count && digits[count - 1] == '0') count--;
    if (!count || (count <= DBL_DIG && isnormal(number))) return true;
    snprintf(again, sizeof again, "%.*e", count - 1, fabs(number));
    return again[0] == digits[0] && memcmp(again + 2, digits + 1, (size_t)count - 1) == 0;
}

/* For up to DBL_DIG digits. They and their power of ten are exact as doubles, so the one division rounds as
 * strtod would, in a tenth of its time. */
static SlotdbValue short_number(const char *plain, bool is_float, size_t decimals) {
    int64_t digits = 0, scale = 1, sign = *plain == '-' ? -1 : 1;
    for (; *plain; plain++)
        if (is_digit(*plain)) digits = 10 * digits + (*plain - '0');
    while (decimals--) scale *= 10;
    return is_float ? slotdb_float((double)sign * ((double)digits / (double)scale))
                    : slotdb_int(sign * digits);
}

bool cell_as_number(const char *text, char decimal_mark, bool insisted, NumberCell *number) {
    *number = (NumberCell){0};
    char *plain = number->digits, *out = plain;
    if (strnlen(text, sizeof number->digits) > LONGEST_NUMBER) return false;
    /* Accountants write a negative amount as (17.75) or 17.75-. */
    char last = strchr(text, decimal_mark) || (insisted && *text) ? text[strlen(text) - 1] : '\0';
    const char *ending = last == ')' && skip(&text, "(") ? ")" : last == '-' ? "-" : "";
    bool has_plus = !*ending && skip(&text, "+");
    if (*ending || (!has_plus && (skip(&text, "-") || skip(&text, "−")))) *out++ = '-';
    bool starts_with_zero = *text == '0';
    size_t whole_digits = copy_digits(&text, &out), fraction_digits = 0;
    /* Without a fraction, digits between plain spaces may well be a telephone number. */
    if (*text == ' ' && !insisted && !strchr(text, decimal_mark)) return false;
    if (starts_with_zero && whole_digits > 1 && !insisted) return false;
    const char *groups = text;
    if (whole_digits >= 1 && whole_digits <= 3 && !starts_with_zero &&
        !copy_groups(&text, decimal_mark, &out))
        return false;
    if (text > groups) {
        number->first_group = whole_digits;
        number->group_mark = *groups;
    }
    bool is_float = *text == decimal_mark;
    if (is_float) {
        text++;
        *out++ = '.';
        fraction_digits = copy_digits(&text, &out);
        if (!fraction_digits && !insisted) return false;
        number->is_padded = fraction_digits > 1 && text[-1] == '0';
    }
    if (!whole_digits && !fraction_digits) return false;
    bool has_exponent = *text == 'e' || *text == 'E';
    if (has_exponent) {
        *out++ = *text++;
        if (*text == '+' || *text == '-')
            *out++ = *text++;
        else if (!is_float && !insisted)
            return false;
        if (!copy_digits(&text, &out)) return false;
        is_float = true;
    }
    if (strcmp(text, ending) != 0 || (has_plus && !is_float && !insisted)) return false;
    *out = '\0';
    if (!has_exponent && (size_t)(out - plain) <= DBL_DIG) {
        number->value = short_number(plain, is_float, fraction_digits);
        return true;
    }
    errno = 0;
    if (!is_float) number->value = slotdb_int(strtoll(plain, NULL, 10));
    if (!is_float && (!errno || !insisted)) return !errno;
    number->value = slotdb_float(strtod(plain, NULL));
    if (!isfinite(number->value.via.f64)) return false;
    number->is_rounded = !keeps_digits(plain, number->value.via.f64);
    return insisted || !number->is_rounded;
}

static bool is_among(const char *text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(text, words[i]) == 0) return true;
    return false;
}

bool cell_as_bool(const char *text, bool insisted, SlotdbValue *value) {
    static const char *const truths[] = {"true", "yes", "y", "t", "1"}, *const lies[] = {"false", "no", "n",
                                                                                         "f", "0"};
    size_t count = insisted ? LENGTH_OF(truths) : 1;
    *value = slotdb_bool(is_among(text, truths, count));
    return value->via.boolean || is_among(text, lies, count);
}

bool cell_is_missing_mark(const char *text) {
    static const char *const marks[] = {"NA",  "N/A",  "#N/A", "NaN", "NaT", "null",
                                        "nil", "None", "\\N",  "-",   "–",   "—"};
    return !is_digit(*text) && strnlen(text, 5) < 5 && is_among(text, marks, LENGTH_OF(marks));
}

bool cell_is_infinity(const char *text) {
    text += *text == '-';
    return !is_digit(*text) && (strcasecmp(text, "inf") == 0 || strcasecmp(text, "infinity") == 0);
}

bool cell_is_total_label(const char *text) {
    static const char *const labels[] = {"Total",         "Totals",        "Total:", "Grand total",
                                         "Sum",           "Summe",         "Gesamt", "Gesamtergebnis",
                                         "Total général", "Total general", "Totale", "Totaal",
                                         "Итого",         "合計",          "合计"};
    return !is_digit(*text) && is_among(text, labels, LENGTH_OF(labels));
}

const char *cell_without_currency(const char *text, char rest[RESPELLED_BYTES]) {
    static const char *const signs[] = {"$", "€", "£", "¥", "₹"};
    for (size_t i = 0; i < LENGTH_OF(signs) && strnlen(text, RESPELLED_BYTES) < RESPELLED_BYTES; i++) {
        const char *start = strstr(text, signs[i]), *end = start;
        if (!start) continue;
        skip(&end, signs[i]);
        bool is_last = !*end || strcmp(end, ")") == 0;
        if (!is_last && start != text + strspn(text, "(-+")) return NULL;
        while (skip(&end, " ") || skip(&end, "\u00a0")) continue;
        while (start > text && start[-1] == ' ') start--;
        if (start - text >= 2 && memcmp(start - 2, "\u00a0", 2) == 0) start -= 2;
        snprintf(rest, RESPELLED_BYTES, "%.*s%s", (int)(start - text), text, end);
        return signs[i];
    }
    return NULL;
}

bool cell_is_formula(const char *text, size_t size) {
    size_t at = 0;
    while (at < size && text[at] == '\'') at++;
    if (at < size && (text[at] == '\t' || text[at] == '\r')) return true;
    while (at < size && (text[at] == ' ' || text[at] == '\n' || text[at] == '\t' || text[at] == '\r')) at++;
    return at < size && text[at] && strchr("=+-@", text[at]);
}

/* The size of the space that the text starts with, or 0. */
static size_t space_size(const char *text, size_t size) {
    if (!(*text & 0x80)) return *text == ' ';
    int32_t character;
    utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)size, &character);
    bool is_space = used > 0 && (utf8proc_category(character) == UTF8PROC_CATEGORY_ZS ||
                                 character == 0x200b || character == 0xfeff);
    return is_space ? (size_t)used : 0;
}

const char *cell_trim(const char *text, size_t *size) {
    for (size_t used; *size && (used = space_size(text, *size)); *size -= used) text += used;
    while (*size) {
        size_t last = *size - 1;
        while (last && (text[last] & 0xc0) == 0x80) last--;
        if (space_size(text + last, *size - last) != *size - last) break;
        *size = last;
    }
    return text;
}

bool cell_needs_quotes(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (text[i] && strchr(",;\t|\"\r\n", text[i])) return true;
    size_t trimmed = size;
    cell_trim(text, &trimmed);
    return trimmed != size;
}

static bool read_digits(const char **text, int least, int most, int *number) {
    int count = 0;
    for (*number = 0; count < most && is_digit(**text); count++) *number = *number * 10 + *(*text)++ - '0';
    return count >= least;
}

static const char *read_named_month(const char *text, struct tm *date) {
    static const char *const forms[] = {"%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"};
    for (size_t i = 0; i < LENGTH_OF(forms); i++) {
        const char *rest = strptime(text, forms[i], date);
        if (rest && date->tm_year >= 1000 - 1900) return rest;
    }
    return NULL;
}

/* Reads year, month and day. Gives the rest of the text, or NULL. */
static const char *read_day(const char *start, DateOrder order, struct tm *date) {
    const char *text = start;
    int first, second, third;
    if (!read_digits(&text, 1, 4, &first) || !*text || !strchr("-/.", *text) || !is_digit(text[1]))
        return read_named_month(start, date);
    bool year_first = text - start == 4;
    char divider = *text++;
    /* With dots, 2024.1.2 is more likely a version. */
    int least = year_first && divider == '.' ? 2 : 1;
    if (!read_digits(&text, least, 2, &second) || *text++ != divider) return NULL;
    if (!read_digits(&text, year_first ? least : 4, year_first ? 2 : 4, &third)) return NULL;
    if (!year_first && (order == ORDER_UNKNOWN || (divider == '.' && order == ORDER_MONTH_FIRST)))
        return NULL;
    date->tm_year = (year_first ? first : third) - 1900;
    date->tm_mon = (year_first || order == ORDER_DAY_FIRST ? second : first) - 1;
    date->tm_mday = year_first ? third : order == ORDER_DAY_FIRST ? first : second;
    return text;
}

static bool read_offset(const char *text, int32_t *seconds) {
    int hours, minutes = 0;
    skip(&text, " ");
    if (!*text || strcmp(text, "Z") == 0 || strcmp(text, "UTC") == 0) return true;
    char sign = *text++;
    if ((sign != '+' && sign != '-') || !read_digits(&text, 2, 2, &hours)) return false;
    if ((skip(&text, ":") || *text) && !read_digits(&text, 2, 2, &minutes)) return false;
    *seconds = (sign == '-' ? -60 : 60) * (60 * hours + minutes);
    return !*text && hours < 24 && minutes < 60;
}

/* Reads a time of day as seconds from midnight UTC. With an offset, the result may be negative or exceed a
 * day. */
static bool read_time(const char *text, RichDate *time) {
    int hour, minute, second = 0, nanoseconds = 0;
    if (!skip(&text, "T") && !skip(&text, " ") && !skip(&text, ", ")) return false;
    if (!read_digits(&text, 1, 2, &hour) || !skip(&text, ":") || !read_digits(&text, 2, 2, &minute))
        return false;
    if (skip(&text, ":") && !read_digits(&text, 2, 2, &second)) return false;
    if (skip(&text, ".")) {
        const char *start = text;
        if (!read_digits(&text, 1, 9, &nanoseconds)) return false;
        for (ptrdiff_t digits = text - start; digits < 9; digits++) nanoseconds *= 10;
    }
    bool is_afternoon = skip(&text, " PM") || skip(&text, " pm");
    if (is_afternoon || skip(&text, " AM") || skip(&text, " am")) {
        if (hour < 1 || hour > 12) return false;
        hour = hour % 12 + 12 * is_afternoon;
    }
    if (hour > 23 || minute > 59 || second > 59 || !read_offset(text, &time->offset_seconds)) return false;
    time->unix_seconds = 3600 * hour + 60 * minute + second - time->offset_seconds;
    time->nanoseconds = (uint32_t)nanoseconds;
    return true;
}

/* In days from 1970, for a year from 0 and a month from 0 to 12. timegm would take longer than all the rest
 * of a row. */
static int64_t first_of_month(int64_t year, int month) {
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { DAYS_TO_1970 = 719528 };
    int64_t februaries = year + (month >= 2);
    int64_t leap_days = (februaries + 3) / 4 - (februaries + 99) / 100 + (februaries + 399) / 400;
    return 365 * year + leap_days + days_before[month] - DAYS_TO_1970;
}

bool cell_as_date(const char *text, DateOrder order, RichDate *date) {
    struct tm day = {0};
    *date = (RichDate){0};
    const char *rest = strnlen(text, LONGEST_DATE) < LONGEST_DATE ? read_day(text, order, &day) : NULL;
    if (!rest || (*rest && !read_time(rest, date))) return false;
    if (day.tm_mon < 0 || day.tm_mon > 11 || day.tm_mday < 1) return false;
    int64_t days = first_of_month(day.tm_year + 1900, day.tm_mon) + day.tm_mday - 1;
    date->unix_seconds += days * 86400;
    return days < first_of_month(day.tm_year + 1900, day.tm_mon + 1);
}

bool cell_respell_date(const char *text, int first_year, char full[RESPELLED_BYTES]) {
    if (strnlen(text, LONGEST_DATE) == LONGEST_DATE) return false;
    if (strspn(text, "0123456789") == 8) {
        snprintf(full, RESPELLED_BYTES, "%.4s-%.2s-%.42s", text, text + 4, text + 6);
        return true;
    }
    int start = 0, year;
    (void)sscanf(text, "%*2[0-9]%*1[-/. ]%*3[0-9A-Za-z]%*1[-/. ]%n", &start);
    const char *rest = text + start;
    if (!first_year || !start || !read_digits(&rest, 2, 2, &year) || is_digit(*rest)) return false;
    year = first_year + (year + 100 - first_year % 100) % 100;
    snprintf(full, RESPELLED_BYTES, "%.*s%d%s", start, text, year, rest);
    return true;
}

bool cell_looks_typed(const char *text) {
    NumberCell number;
    RichDate date;
    if (!strpbrk(text, "0123456789")) return cell_as_bool(text, false, &number.value);
    return cell_as_number(text, '.', false, &number) || cell_as_number(text, ',', false, &number) ||
           cell_as_date(text, ORDER_DAY_FIRST, &date) || cell_as_date(text, ORDER_MONTH_FIRST, &date);
}
