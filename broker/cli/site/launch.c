/* SPDX-License-Identifier: GPL-2.0-or-later */
/* No shell sees a job's words. */
#include "broker/cli/site/launch.h"

#include <gio/gio.h>

char *launch_partition;
int launch_patience = 60;

static GPtrArray *command_line(const char *name, const char *const *words)
{
    GPtrArray *line = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(line, g_strdup("srun"));
    g_ptr_array_add(line, g_strconcat("--job-name=hotgres-", name, nullptr));
    g_ptr_array_add(line, g_strdup("--time=10"));
    g_ptr_array_add(line, g_strdup("--chdir=/"));
    g_ptr_array_add(line, g_strdup_printf("--immediate=%d", launch_patience));
    if (launch_partition)
        g_ptr_array_add(line,
                        g_strconcat("--partition=", launch_partition, nullptr));
    for (; *words; words++)
        g_ptr_array_add(line, g_strdup(*words));
    g_ptr_array_add(line, nullptr);
    return line;
}

char *launch_job(const char *name, const char *const *words)
{
    g_autoptr(GPtrArray) line = command_line(name, words);
    g_autoptr(GError) error = nullptr;
    g_autoptr(GSubprocess) srun = g_subprocess_newv(
        (const char *const *)line->pdata,
        G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE,
        &error);
    char *said = nullptr;

    if (!srun || !g_subprocess_communicate_utf8(srun, nullptr, nullptr, &said,
                                                nullptr, &error))
        return g_strdup(error->message);
    return said;
}

json_t *launch_for_report(const char *name, const char *const *words,
                          char **problem)
{
    g_autofree char *said = launch_job(name, words);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(said), "\n", -1);

    for (char **line = lines; *line; line++) {
        json_t *report =
            **line == '{' ? json_loads(*line, 0, nullptr) : nullptr;

        if (report)
            return report;
    }
    *problem = *lines ? g_strjoinv(" ", lines) : g_strdup("it printed nothing");
    return nullptr;
}
