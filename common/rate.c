/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A rate is read the same in every locale, and one whose unit could mean two
 * things is refused. */
#include "common/rate.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char prefixes[] = "kMGT";

/* Returns what follows the number, or NULL if there is none. */
static const char *read_number(const char *at, long double *number)
{
    long double scale = 1;
    bool found = false;

    *number = 0;
    for (; *at >= '0' && *at <= '9'; at++, found = true)
        *number = *number * 10 + (*at - '0');
    if (*at == '.')
        for (at++; *at >= '0' && *at <= '9'; at++, found = true)
            *number += (*at - '0') * (scale /= 10);
    return found ? at : nullptr;
}

static const char *read_prefix(const char *at, long double *number)
{
    for (int i = 0; prefixes[i]; i++) {
        if (tolower((unsigned char)*at) != tolower(prefixes[i]))
            continue;
        const bool binary = at[1] == 'i';
        for (int power = 0; power <= i; power++)
            *number *= binary ? 1024 : 1000;
        return at + 1 + binary;
    }
    return at;
}

static bool is_one_of(const char *at, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && strncasecmp(at, *words, length) == 0)
            return true;
    return false;
}

/* The bits in the unit, or 0. */
static int read_unit(const char *at)
{
    static const char *const bits[] = {"",      "bit",    "bits",
                                       "bit/s", "bits/s", nullptr};
    static const char *const bytes[] = {"byte/s", "bytes/s", nullptr};
    static const char *const either[] = {"b", "b/s", "bps", nullptr};
    size_t length = strlen(at);

    while (length > 0 && isspace((unsigned char)at[length - 1]))
        length--;
    if (is_one_of(at, length, either))
        return *at == 'B' ? 8 : 1;
    if (is_one_of(at, length, bytes))
        return 8;
    return is_one_of(at, length, bits);
}

bool rate_parse(const char *text, int64_t *rate, struct err *err)
{
    long double number = 0;
    const char *at = read_number(text + strspn(text, " \t"), &number);
    const char *unit = at ? at + strspn(at, " \t") : "";
    const int bits = at ? read_unit(read_prefix(unit, &number)) : 0;

    if (!bits || !*unit)
        return err_set(err,
                       "'%.40s' is not a rate: give a number and a unit, such "
                       "as 500M, 2.5Gbit/s or 1GB/s",
                       text);
    if (strstr(unit, "BPS"))
        return err_set(err, "'%.40s' may mean bits or bytes: say bit/s or B/s",
                       text);
    number = number * bits + 0.5L;
    if (number < RATE_MIN || number >= RATE_MAX + 1)
        return err_set(err, "the rate '%.40s' is not between %s and %s", text,
                       rate_format(RATE_MIN).text, rate_format(RATE_MAX).text);
    *rate = (int64_t)number;
    return true;
}

struct rate_text rate_format(int64_t rate)
{
    struct rate_text out;
    int64_t unit = 1;
    int power = 0;

    for (; prefixes[power] && rate / unit >= 1000; power++)
        unit *= 1000;
    int length = snprintf(out.text, sizeof(out.text), "%" PRId64 ".%0*" PRId64,
                          rate / unit, 3 * power, rate % unit);
    while (out.text[length - 1] == '0')
        length--;
    length -= out.text[length - 1] == '.';
    snprintf(out.text + length, sizeof(out.text) - length, " %.*sbit/s",
             power > 0, prefixes + (power > 0 ? power - 1 : 0));
    return out;
}
