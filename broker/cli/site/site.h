/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commands that set a site up, and what they share. */
#pragma once

#include "broker/cli/site/files.h"

enum {
    SLOTS_DEFAULT = 8
};

extern const struct cli_command setup_command, check_command, selftest_command,
    bench_command;

/* What `setup` was told of the fabric. Any may be NULL, but not both url and
 * command. */
struct draft {
    char *url, *driver, *user, *password_file, *ca_file, *nodes;
    char *apply_url, *command, *dialect;
    char **hosts, **types, **devices;
};

/* Asks the fabric, and returns the text of a hotgres.conf: the caller's. */
char *draft_conf(const struct draft *draft, const struct site *site,
                 GError **error);

/* Runs hotgres-survey with the arguments, which end with NULL, and returns its
 * listing: the caller's. */
json_t *site_survey(const char *const *arguments, GError **error);

void findings_print(FILE *file, const json_t *findings);
