/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads what users type, as Slurm's own commands would. */
#pragma once

#include "broker/cli/cli.h"

/* The others call this when they need it. */
bool words_load_slurm(GError **error);

/* Fails with "there is no KIND WORD", and suggests the one of the known words
 * that is nearest, if it is near. They end with NULL. */
bool words_unknown(GError **error, enum cli_status status, const char *kind,
                   const char *word, const char *const *known);

/* The index of the word among the known ones, in any letter case. Otherwise -1,
 * and the error of words_unknown(). */
int words_find(GError **error, enum cli_status status, const char *kind,
               const char *word, const char *const *known);

/* These return new arrays of at least one word, or NULL with the error. */
char **words_hostlist(const char *text, GError **error);
/* The same, for names that must be known. They come in the known spelling. */
char **words_choose(const char *text, enum cli_status status, const char *kind,
                    const char *const *known, GError **error);
char **words_nodes(const struct conf *conf, const char *text, GError **error);
char **words_types(const struct conf *conf, const char *text, GError **error);

/* A moment, such as now-2hours, in seconds since 1970. */
bool words_time(const char *text, json_int_t *time, GError **error);
/* A duration, such as 1-12:00:00, in seconds. A bare number is minutes. */
bool words_duration(const char *text, int *seconds, GError **error);

bool words_job(const char *text, json_int_t *job, GError **error);
/* A user's name or number. */
bool words_user(const char *text, json_int_t *uid, GError **error);

/* New text for some names, as a hostlist where Slurm's library is at hand. */
char *words_fold(const json_t *names);
