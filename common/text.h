/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Files as editors save them. */
#pragma once

#include <string.h>

/* The length of the byte order mark that a text begins with, or 0. */
static inline size_t text_bom(const char *text)
{
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
