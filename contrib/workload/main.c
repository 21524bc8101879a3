/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-workload: a report is printed only once its answer has been checked,
 * and only by the first rank. */
#include <stdio.h>

#include "contrib/workload/workload.h"
#include "hotgres-config.h"

#define USAGE "usage: hotgres-workload nbody|bfs [--help] [OPTION...]\n"

enum {
    EXIT_USAGE = 2
};

static const struct workload *const workloads[] = {&nbody_workload,
                                                   &bfs_workload};
static gboolean cpu, json;

static const GOptionEntry options[] = {
    {"cpu", 0, 0, G_OPTION_ARG_NONE, &cpu,
     "Use OpenCL's CPU devices instead of the job's GPUs", nullptr},
    {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", nullptr},
    {},
};

/* Prints "KEY: VALUE", with a line for each element of an array. */
static void print_field(const char *key, json_t *value, const char *end)
{
    const char *name = nullptr;
    json_t *item = nullptr;
    size_t i = 0;

    json_array_foreach (value, i, item)
        print_field(key, item, end);
    json_object_foreach (value, name, item)
        print_field(name, item, ++i < json_object_size(value) ? "  " : end);
    if (json_is_string(value))
        printf("%s: %s%s", key, json_string_value(value), end);
    else if (json_is_integer(value))
        printf("%s: %lld%s", key, json_integer_value(value), end);
    else if (json_is_real(value))
        printf("%s: %.6g%s", key, json_real_value(value), end);
}

static void print_report(json_t *report)
{
    const char *key = nullptr;
    json_t *value = nullptr;

    if (json) {
        json_dumpf(report, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
        putchar('\n');
        return;
    }
    json_object_foreach (report, key, value)
        print_field(key, value, "\n");
}

static bool run(const struct workload *workload, size_t most, GError **error)
{
    json_t *report = nullptr;
    struct team team;
    bool ok = team_join(&team, cpu, workload->kernels, most, error);

    if (ok) {
        report = json_pack("{ss ss sI si ss*}", "workload", workload->name,
                           "device", ((struct accel *)*team.own->pdata)->name,
                           "devices", (json_int_t)team.total, "ranks",
                           team.ranks, "transport", team.transport);
        ok = workload->run(&team, report, error);
    }
    ok = team_leave(&team, ok, error);
    if (ok && team.rank == 0) {
        json_object_set_new(report, "validation", json_string("passed"));
        print_report(report);
    }
    json_decref(report);
    return ok && (fflush(stdout) == 0 ||
                  accel_fail(error, "cannot write the report"));
}

static bool parse(const struct workload *workload, int argc, char **argv,
                  GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    g_autofree char *name =
        g_strconcat("hotgres-workload ", workload->name, nullptr);

    g_set_prgname(name);
    g_option_context_set_summary(context, workload->summary);
    g_option_context_add_main_entries(context, workload->options, nullptr);
    g_option_context_add_main_entries(context, options, nullptr);
    return g_option_context_parse(context, &argc, &argv, error) &&
           (argc == 1 || accel_fail(error, "%s is not an option", argv[1]));
}

static int start(const struct workload *workload, int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    size_t most = 0;
    const bool usable =
        parse(workload, argc, argv, &error) && workload->plan(&most, &error);

    if (usable && run(workload, most, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "hotgres-workload: %s\n", error->message);
    return usable ? EXIT_FAILURE : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "";

    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++)
        if (strcmp(word, workloads[i]->name) == 0)
            return start(workloads[i], argc - 1, argv + 1);
    if (strcmp(word, "--version") == 0)
        return puts("hotgres-workload " PACKAGE_VERSION) < 0;
    if (strcmp(word, "--help") == 0)
        return fputs(USAGE, stdout) < 0;
    fputs(USAGE, stderr);
    return EXIT_USAGE;
}
