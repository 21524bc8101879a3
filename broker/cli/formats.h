/* SPDX-License-Identifier: GPL-2.0-or-later */
/* New text for one value, in the form that Slurm's commands would print. */
#pragma once

#include "broker/cli/output.h"

char *format_time(const json_t *seconds);
char *format_duration(const json_t *seconds);
/* For a uid, or a list of them. */
char *format_users(const json_t *uids);
/* For an object that counts by state. */
char *format_states(const json_t *states);
char *format_attributes(const json_t *attributes);

extern const struct column event_columns[], type_columns[], waiting_columns[];

/* Prints the records as a table, and nothing if there are none. */
void format_table(const struct column *columns, const json_t *records);
/* The same, after an empty line. */
void format_section(const struct column *columns, const json_t *records);
/* Prints {"KEY": records} with --json, and else the table. */
void format_list(bool json, const char *key, const struct column *columns,
                 json_t *records);
