/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Spans of the week, written DAYS, FROM-TO or DAYS/FROM-TO, as in Sat-Sun and
 * Mon-Fri/19:00-07:00. A span that passes midnight belongs to the day on which
 * it begins. */
#pragma once

#include <time.h>

#include "common/conf.h"

bool hours_check(const char *span, struct err *err);

/* Whether one of the spans has this local time. An empty list has every time.
 */
bool hours_contain(const struct conf_list *spans, const struct tm *time);
