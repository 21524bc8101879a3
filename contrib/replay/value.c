/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Numbers, dates, durations and sizes as spreadsheets and sacct write them. */
#include "contrib/replay/value.h"

#include <math.h>
#include <string.h>

#define SPACE "[ '\\x{a0}\\x{202f}\\x{2009}\\x{2019}]"

struct unit {
    const char *names;
    double size;
};

/* Patterns are constants, and each is compiled once. */
static bool matches(const char *pattern, const char *text, GMatchInfo **parts)
{
    static GHashTable *compiled;

    if (!compiled)
        compiled = g_hash_table_new(nullptr, nullptr);
    if (!g_hash_table_contains(compiled, pattern))
        g_hash_table_insert(compiled, (void *)pattern,
                            g_regex_new(pattern,
                                        G_REGEX_CASELESS | G_REGEX_ANCHORED, 0,
                                        nullptr));
    return g_regex_match(g_hash_table_lookup(compiled, pattern), text, 0,
                         parts);
}

static double find_unit(const struct unit *units, const char *name)
{
    g_autofree char *word = g_strconcat(" ", name, " ", nullptr);

    while (units->names && !strstr(units->names, word))
        units++;
    return units->size;
}

double value_time_unit(const char *name)
{
    static const struct unit units[] = {
        {" ms ", 0.001},
        {" s sec secs second seconds ", 1},
        {" m min mins minute minutes ", 60},
        {" h hr hrs hour hours ", 3600},
        {" d day days ", 86400},
        {},
    };

    return find_unit(units, name);
}

/* Powers of two, as in Slurm. */
double value_memory_unit(const char *name)
{
    static const struct unit units[] = {
        {" b bytes ", 1.0 / 1048576},
        {" k kb kib ", 1.0 / 1024},
        {" m mb mib ", 1},
        {" g gb gib ", 1024},
        {" t tb tib ", 1048576},
        {},
    };

    return find_unit(units, name);
}

const char *value_number(const char *text, const struct spelling *how,
                         double unit, double *value)
{
    const bool point = matches("\\+?(\\d*|[1-9]\\d{0,2}((,|" SPACE ")\\d{3})+)"
                               "(\\.\\d+|(?<=\\d)\\.?)(e[-+]?\\d+)?$",
                               text, nullptr) &&
                       (how->decimal != ',');
    const bool comma =
        matches("\\+?(\\d+|[1-9]\\d{0,2}((\\.|" SPACE ")\\d{3})+)"
                "(,\\d+)?(e[-+]?\\d+)?$",
                text, nullptr) &&
        (how->decimal != '.');
    g_autoptr(GString) digits = g_string_new(nullptr);

    if (!point && !comma)
        return matches("-[\\d.]", text, nullptr) ? "is negative"
                                                 : "is not a number";
    if (point && comma && strpbrk(text, how->commas ? "," : ".,"))
        return "has two readings: give --decimal . or --decimal ,";
    for (const char *c = text; *c; c++)
        if (*c == (point ? '.' : ','))
            g_string_append_c(digits, '.');
        else if (g_ascii_isalnum(*c) || *c == '-')
            g_string_append_c(digits, *c);
    *value = g_ascii_strtod(digits->str, nullptr) * unit;
    return isfinite(*value) ? nullptr : "is too large";
}

static const char *read_date(const char *text, double *value)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GMatchInfo) parts = nullptr;

    if (!matches("(\\d{4})[-/](\\d\\d)[-/](\\d\\d)[T ]+(\\d\\d:\\d\\d)"
                 "(:\\d\\d(?:[.,]\\d+)?|) ?(?:UTC|(Z|[-+][\\d:]+|))$",
                 text, &parts))
        return "is neither a number nor a time such as 2024-02-01T09:30:00: "
               "give --time-format";
    g_autofree char *seconds = g_match_info_fetch(parts, 5);
    g_autofree char *iso = g_match_info_expand_references(
        parts, *seconds ? "\\1-\\2-\\3T\\4\\5\\6" : "\\1-\\2-\\3T\\4:00\\6",
        nullptr);
    g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(iso, utc);
    if (!date)
        return "is not in the calendar";
    *value = (double)g_date_time_to_unix(date) +
             g_date_time_get_microsecond(date) / 1e6;
    return nullptr;
}

const char *value_time(const char *text, const struct spelling *how,
                       double unit, double *value)
{
    struct tm fields = {};

    if (!how->time_format)
        return matches(".*(:|/|\\d-)|\\d+\\.\\d\\d?\\.", text, nullptr)
                   ? read_date(text, value)
                   : value_number(text, how, unit, value);
    const char *end = strptime(text, how->time_format, &fields);
    const long offset = fields.tm_gmtoff;
    *value = (double)(timegm(&fields) - offset);
    return end && !*end ? nullptr : "does not fit --time-format";
}

static const char *with_unit(const char *text, const struct spelling *how,
                             double unit, double (*unit_of)(const char *),
                             double *value)
{
    size_t length = strlen(text);

    while (length > 0 && g_ascii_isalpha(text[length - 1]))
        length--;
    g_autofree char *name = g_ascii_strdown(text + length, -1);
    g_autofree char *number = g_strchomp(g_strndup(text, length));
    if (*name && length > 0 && unit_of(name) == 0)
        return "has an unknown unit";
    return value_number(number, how, *name ? unit_of(name) : unit, value);
}

const char *value_duration(const char *text, const struct spelling *how,
                           double unit, double *value)
{
    static const double seconds[] = {86400, 3600, 60, 1};
    g_autoptr(GMatchInfo) parts = nullptr;

    if (!strchr(text, ':'))
        return with_unit(text, how, unit, value_time_unit, value);
    if (!matches("(?:(\\d{1,9})(?:-| days?,? ))?(\\d{1,9}):([0-5]\\d):"
                 "([0-5]\\d(?:\\.\\d+)?)$",
                 text, &parts))
        return "is not [DAYS-]HOURS:MINUTES:SECONDS";
    *value = 0;
    for (int i = 0; i < (int)G_N_ELEMENTS(seconds); i++) {
        g_autofree char *part = g_match_info_fetch(parts, i + 1);

        *value += g_ascii_strtod(part, nullptr) * seconds[i];
    }
    return nullptr;
}

const char *value_memory(const char *text, const struct spelling *how,
                         double unit, double *value)
{
    return with_unit(text, how, unit, value_memory_unit, value);
}
