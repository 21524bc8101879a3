/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the commands of `hotgres` share. */
#pragma once

#include <glib.h>

#include "common/conf.h"
#include "common/wire.h"

/* An error's code is the exit status. */
#define CLI_ERROR (cli_error_quark())
GQuark cli_error_quark(void);

enum cli_status {
    CLI_DONE,
    CLI_FAILED,
    CLI_USAGE,
    CLI_UNREACHABLE,
};

/* Sets the error and returns false. */
bool cli_fail(GError **error, enum cli_status status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* One run of a command. */
struct cli {
    char **arguments; /* as the command names them, and then NULL */
    char *conf_path;
    gboolean json;
    struct conf *conf; /* these once client_open() has succeeded */
    struct wire *wire;
    const char *host; /* of the broker that was reached; the configuration's */
};

struct cli_command {
    const char *name;
    const char *arguments; /* such as "DEVICE NODE", or "[NODES]" */
    const char *summary, *examples;
    const GOptionEntry *options; /* its own, or NULL */
    bool (*run)(struct cli *cli, GError **error);
};

/* Entries of `options`. A text is read as a file name, so that it is taken as
 * UTF-8 in any locale. */
#define CLI_TEXT(name, letter, target, help, value)                            \
    {name, letter, 0, G_OPTION_ARG_FILENAME, target, help, value}
#define CLI_FLAG(name, letter, target, help)                                   \
    {name, letter, 0, G_OPTION_ARG_NONE, target, help, nullptr}

/* A move, a resume, or a drain that unplugs and waits, for another command's
 * use. The node is NULL but for a move. */
bool change_quietly(struct cli *cli, const char *op, const char *device,
                    const char *node, const char *why, GError **error);

extern const struct cli_command why_command, top_command, topology_command,
    history_command, usage_command, ping_command, pin_command, unpin_command;
extern const struct cli_command map_command;
extern const struct cli_command circuits_command;
extern const struct cli_command info_command, list_command, show_command,
    drain_command, resume_command, move_command;
extern const struct cli_command match_command, set_command;
extern const struct cli_command reconcile_command, fence_command,
    backup_command, restore_command;
extern const struct cli_command lend_command, reclaim_command;
