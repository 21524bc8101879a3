/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A site's Slurm configuration, as lines that can be changed in memory. The
 * site owns its files and lines. Returned text is the caller's. */
#pragma once

#include "broker/cli/cli.h"

/* What `setup --write` leaves, so that it can be undone. */
#define MARK_NEW " # hotgres"
#define MARK_OLD "#hotgres# "

enum site_part {
    SITE_SLURM,
    SITE_GRES,
    SITE_CGROUP,
    SITE_PLUGSTACK,
    SITE_PARTS
};

struct site_file {
    char *path;
    GPtrArray *lines;
};

struct site_line {
    struct site_file *file;
    int number;
    char *raw;  /* as in the file, with continuations; NULL for a new line */
    char *text; /* without comments; several lines once a change has split it */
    bool changed;
};

struct site {
    GPtrArray *files;
    struct site_file *top[SITE_PARTS];
    GPtrArray *lines[SITE_PARTS]; /* as Slurm reads them, includes and all */
};

/* Reads $SLURM_CONF, or else the usual place. The other files may be absent. */
struct site *site_load(GError **error);
void site_free(struct site *site);

/* The last line that has the key, and its value there; or NULL. */
struct site_line *site_find(const struct site *site, enum site_part part,
                            const char *key);
char *site_value(const struct site *site, enum site_part part, const char *key);

/* These two take the text of a line. */
char *site_get(const char *text, const char *key);
char *site_with(const char *text, const char *key, const char *value);

/* Gives a line new text, which it takes. A NULL line adds one to the part. */
struct site_line *site_put(struct site *site, enum site_part part,
                           struct site_line *line, char *text);
