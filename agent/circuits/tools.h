/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs ip, bridge, tc and nft, without a shell. Calls block. A command is words
 * separated by spaces. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "common/err.h"

/* What the command prints, which is the caller's, or NULL. */
char *tool_read(const char *command, struct err *err);
json_t *tool_read_json(const char *command, struct err *err);

/* Gives the script to the command's standard input, unless it is empty. */
bool tool_feed(const char *command, const GString *script, struct err *err);

/* Replaces nftables' table "hotgres" of a family, in one transaction, with the
 * declarations and then the commands. NULL declarations remove it. */
bool tool_set_filter(const char *family, const char *declarations,
                     const GString *commands, struct err *err);
