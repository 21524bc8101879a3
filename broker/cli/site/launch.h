/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs the jobs of selftest and bench, through srun. */
#pragma once

#include "broker/cli/client.h"

/* Set by LAUNCH_OPTIONS. */
extern char *launch_partition;
extern int launch_patience;

#define LAUNCH_OPTIONS                                                         \
    CLI_TEXT("partition", 'p', &launch_partition, "The jobs' partition",       \
             "NAME"),                                                          \
        {"wait",                                                               \
         0,                                                                    \
         0,                                                                    \
         G_OPTION_ARG_INT,                                                     \
         &launch_patience,                                                     \
         "How long a job may wait in the queue (60)",                          \
         "SECONDS"}

/* The words, which end with NULL, are srun's options and then the command.
 * Returns all that the job and srun said, or why it could not be started. */
char *launch_job(const char *name, const char *const *words);

/* Returns the JSON object that the job printed on a line. If there is none,
 * `problem` is new text: what was said instead, on one line. */
json_t *launch_for_report(const char *name, const char *const *words,
                          char **problem);
