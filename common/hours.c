/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A span that cannot be read contains no time. */
#include "common/hours.h"

#include <ctype.h>
#include <string.h>

enum {
    DAYS = 7,
    DAY = 24 * 60,
};

struct span {
    int first, last; /* days, as in tm_wday */
    int from, to;    /* minutes of the day */
};

/* These move past what they have read. */
static bool skip(const char **text, char expected)
{
    if (**text != expected)
        return false;
    ++*text;
    return true;
}

static bool read_day(const char **text, int *day)
{
    static const char names[DAYS][4] = {"sun", "mon", "tue", "wed",
                                        "thu", "fri", "sat"};

    for (*day = 0; *day < DAYS; ++*day) {
        if (strncasecmp(*text, names[*day], 3) == 0) {
            *text += 3;
            return true;
        }
    }
    return false;
}

static bool read_digits(const char **text, int *number)
{
    const char *at = *text;

    if (!isdigit((unsigned char)at[0]) || !isdigit((unsigned char)at[1]))
        return false;
    *number = (at[0] - '0') * 10 + at[1] - '0';
    *text += 2;
    return true;
}

static bool read_time(const char **text, int *minutes)
{
    int hour = 0;
    int minute = 0;

    if (!read_digits(text, &hour) || !skip(text, ':') ||
        !read_digits(text, &minute))
        return false;
    *minutes = hour * 60 + minute;
    return minute < 60 && *minutes <= DAY;
}

static bool read_span(const char *text, struct span *span)
{
    *span = (struct span){.last = DAYS - 1, .to = DAY};
    if (!isdigit((unsigned char)*text)) {
        if (!read_day(&text, &span->first))
            return false;
        span->last = span->first;
        if (skip(&text, '-') && !read_day(&text, &span->last))
            return false;
        if (!skip(&text, '/'))
            return !*text;
    }
    return read_time(&text, &span->from) && skip(&text, '-') &&
           read_time(&text, &span->to) && !*text && span->from < DAY &&
           span->from != span->to;
}

bool hours_check(const char *span, struct err *err)
{
    struct span parsed;

    return read_span(span, &parsed) ||
           err_set(err,
                   "hours must look like 19:00-07:00, Sat-Sun or "
                   "Mon-Fri/19:00-07:00, not \"%s\"",
                   span);
}

static bool has_day(const struct span *span, int day)
{
    return (day - span->first + 2 * DAYS) % DAYS <=
           (span->last - span->first + DAYS) % DAYS;
}

static bool has_time(const struct span *span, const struct tm *time)
{
    const int minute = time->tm_hour * 60 + time->tm_min;
    const bool overnight = span->to < span->from;

    if (minute >= span->from)
        return (overnight || minute < span->to) && has_day(span, time->tm_wday);
    return overnight && minute < span->to && has_day(span, time->tm_wday - 1);
}

bool hours_contain(const struct conf_list *spans, const struct tm *time)
{
    struct span span;

    for (size_t i = 0; i < spans->count; i++)
        if (read_span(spans->items[i], &span) && has_time(&span, time))
            return true;
    return spans->count == 0;
}
