/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The commands that set a site up, and what they share. */
#pragma once

#include "broker/cli/site/files.h"

enum {
    SLOTS_DEFAULT = 8
};

extern const struct cli_command setup_command, check_command, selftest_command;

/* What `setup` was told of the fabric. Any but the url may be NULL. */
struct draft {
    char *url, *driver, *user, *password_file, *ca_file, *nodes;
    char **hosts, **types;
};

/* Asks the fabric, and returns the text of a hotgres.conf: the caller's. */
char *draft_conf(const struct draft *draft, const struct site *site,
                 GError **error);

void findings_print(FILE *file, const json_t *findings);
