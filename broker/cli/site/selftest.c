/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres selftest runs two real jobs on each node. The first must be able to
 * open its pool GPUs. The second asks for none while they are still plugged in,
 * and must be able to open none. Nodes take turns, to spare the pool. Each
 * workload that is asked for is then one job on all the nodes. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "broker/cli/output.h"
#include "broker/cli/records.h"
#include "broker/cli/site/launch.h"
#include "broker/cli/site/site.h"
#include "broker/cli/words.h"
#include "common/paths.h"

#define PROBE_WORD "hotgres-probe "

enum {
    OPEN_DIRECTORIES = 16
};

static int gpus = 1;
static char *type, **workloads;
static gboolean inside;

static const GOptionEntry options[] = {
    {"gpus", 0, 0, G_OPTION_ARG_INT, &gpus, "GPUs for each node's job (1)",
     "N"},
    {"type", 0, 0, G_OPTION_ARG_STRING, &type,
     "Their type (the first in hotgres.conf)", "NAME"},
    {"workload", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &workloads,
     "Also run hotgres-workload with these words", "WORDS"},
    LAUNCH_OPTIONS,
    {"in-job", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &inside, nullptr,
     nullptr},
    {},
};

/* nftw() passes nothing to its callback. */
static json_t *guard;
static int reachable;

static bool guard_lists(const char *list, const char *first, const char *last,
                        dev_t number)
{
    const json_t *entry = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(guard, list), i, entry)
        if (json_integer_value(json_object_get(entry, "major")) ==
                major(number) &&
            json_integer_value(json_object_get(entry, first)) <=
                minor(number) &&
            json_integer_value(json_object_get(entry, last)) >= minor(number))
            return true;
    return false;
}

static int try_node(const char *path, const struct stat *status, int kind,
                    struct FTW *)
{
    if (kind != FTW_F || !S_ISCHR(status->st_mode) ||
        !guard_lists("ranges", "first", "last", status->st_rdev) ||
        guard_lists("exempt", "minor", "minor", status->st_rdev))
        return 0;
    const int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    /* Any other error comes from the driver, so the kernel let it through. */
    reachable +=
        fd >= 0 || (errno != EPERM && errno != EACCES && errno != ENOENT);
    if (fd >= 0)
        close(fd);
    return 0;
}

/* Inside a job: prints how many pool devices it can open, and its UUIDs. */
static bool probe(GError **error)
{
    const char *uuids = g_getenv("HOTGRES_GPUS");
    json_error_t failure;

    guard = json_load_file(GUARD_FILE, 0, &failure);
    if (!guard)
        return cli_fail(error, CLI_FAILED, "%s", failure.text);
    nftw("/dev", try_node, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
    json_decref(guard);
    printf(PROBE_WORD "%d %s\n", reachable, uuids ? uuids : "");
    return true;
}

static char *gres_option(int count)
{
    return count ? g_strdup_printf("--gres=gpu:%s:%d", type, count)
                 : g_strdup("--gres=none");
}

static char *run_job(const char *node, int count)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", nullptr);
    g_autofree char *where = g_strconcat("--nodelist=", node, nullptr);
    g_autofree char *gres = gres_option(count);

    return launch_job("selftest",
                      (const char *[]){"--ntasks=1", where, gres, self,
                                       "selftest", "--in-job", node, nullptr});
}

/* Returns what is wrong, or NULL. The job's UUIDs are added to `uuids`. */
static char *judge_job(const char *node, int count, json_t *uuids)
{
    g_autofree char *said = run_job(node, count);
    char *rest = strstr(said, PROBE_WORD);

    if (!rest)
        return g_strdup_printf("the job with %d GPUs did not run: %s", count,
                               g_strdelimit(g_strchomp(said), "\n", ' '));
    const long opened = strtol(rest + strlen(PROBE_WORD), &rest, 10);
    rest[strcspn(rest, "\n")] = '\0';
    g_auto(GStrv) given = g_strsplit(g_strstrip(rest), ",", -1);
    for (char **uuid = given; *uuid; uuid++)
        json_array_append_new(uuids, json_string(*uuid));
    /* One device may have several nodes. */
    if ((int)g_strv_length(given) == count &&
        (count ? opened >= count : opened == 0))
        return nullptr;
    return g_strdup_printf("a job that asked for %d GPUs was given %u, and "
                           "could open %ld device nodes",
                           count, g_strv_length(given), opened);
}

static json_t *test_node(const char *node)
{
    json_t *uuids = json_array();
    g_autofree char *reason = judge_job(node, gpus, uuids);

    if (!reason)
        reason = judge_job(node, 0, uuids);
    return json_pack("{ss sb so ss?}", "node", node, "passed", !reason, "gpus",
                     uuids, "reason", reason);
}

static json_t *run_workload(char **nodes, const char *text, char **problem)
{
    g_autofree char *list = g_strjoinv(",", nodes);
    g_autofree char *gres = gres_option(gpus);
    g_autofree char *line = g_strdup_printf(
        "--nodelist=%s --ntasks-per-node=1 --kill-on-bad-exit --mpi=%s %s "
        "hotgres-workload %s --json",
        list, nodes[1] ? "pmix" : "none", gres, text);
    g_auto(GStrv) words = g_regex_split_simple(" +", line, 0, 0);

    return launch_for_report("workload", (const char *const *)words, problem);
}

static void print_workload(const char *text, const json_t *report)
{
    const json_t *teps = json_object_get(report, "harmonic_mean_TEPS");

    output_line(stdout, "%s passed: %lld of %s", text,
                record_number(report, "devices"),
                record_text(report, "device"));
    if (teps)
        output_line(stdout, "  %.4g MTEPS, %.0f%% of the time communicating",
                    json_number_value(teps) / 1e6,
                    100 * json_number_value(
                              json_object_get(report, "communication_share")));
    FOR_JSON (run, json_object_get(report, "runs"))
        output_line(stdout, "  %s on %lld: %.3g s, speed-up %.2f",
                    record_text(run, "systems"), record_number(run, "devices"),
                    json_number_value(json_object_get(run, "seconds")),
                    json_number_value(json_object_get(run, "speedup")));
}

/* Returns how many failed. */
static guint test_workloads(const struct cli *cli, char **nodes,
                            json_t *document)
{
    guint failed = 0;

    for (char **text = workloads; text && *text; text++) {
        g_autofree char *problem = nullptr;
        json_t *report = run_workload(nodes, *text, &problem);

        failed += !report;
        if (!cli->json && report)
            print_workload(*text, report);
        else if (!cli->json)
            output_line(stdout, "%s failed: %s", *text, problem);
        json_array_append_new(record_list(document, "workloads"),
                              json_pack("{ss sb so? ss?}", "words", *text,
                                        "passed", !problem, "report", report,
                                        "reason", problem));
    }
    return failed;
}

static char **choose_nodes(struct cli *cli, GError **error)
{
    struct err err;

    if (!(cli->conf = conf_load(cli->conf_path, &err))) {
        cli_fail(error, CLI_FAILED, "%s", err.text);
        return nullptr;
    }
    for (size_t i = 0; !type && i < cli->conf->type_count; i++)
        if (cli->conf->types[i].class == DEVICE_GPU)
            type = cli->conf->types[i].section.name;
    if (conf_find_type_of(cli->conf, DEVICE_GPU, type) < 0) {
        cli_fail(error, CLI_FAILED, "%s has no [type %s] of GPUs",
                 cli->conf->path, type ? type : "NAME");
        return nullptr;
    }
    return words_nodes(cli->conf, cli->arguments[0], error);
}

static bool run_selftest(struct cli *cli, GError **error)
{
    g_autoptr(json_t) document = json_pack("{s[]}", "nodes");
    guint failed = 0;

    if (inside)
        return probe(error);
    if (gpus < 1 || gpus > SLOT_MAX || launch_patience < 1)
        return cli_fail(error, CLI_USAGE,
                        "--gpus takes 1 to %d, and --wait 1 or more", SLOT_MAX);
    for (char **text = workloads; text && *text; text++)
        if (!g_utf8_validate(*text, -1, nullptr))
            return cli_fail(error, CLI_USAGE, "--workload is not UTF-8");
    g_auto(GStrv) nodes = choose_nodes(cli, error);
    if (!nodes)
        return false;
    for (guint i = 0; nodes[i]; i++) {
        json_t *result = test_node(nodes[i]);
        const bool passed = json_is_true(json_object_get(result, "passed"));
        g_autofree char *detail =
            output_text(json_object_get(result, passed ? "gpus" : "reason"));

        failed += !passed;
        json_array_append_new(json_object_get(document, "nodes"), result);
        if (!cli->json)
            output_line(stdout, "%s %s: %s", nodes[i],
                        passed ? "passed" : "failed", detail);
        fflush(stdout);
    }
    const guint wrong = failed ? 0 : test_workloads(cli, nodes, document);
    if (cli->json)
        output_json(document);
    if (wrong > 0)
        return cli_fail(error, CLI_FAILED, "%u of %u workloads failed", wrong,
                        g_strv_length(workloads));
    return failed == 0 || cli_fail(error, CLI_FAILED, "%u of %u nodes failed",
                                   failed, g_strv_length(nodes));
}

const struct cli_command selftest_command = {
    .name = "selftest",
    .arguments = "NODES",
    .summary = "Run real jobs that test each node's GPUs and confinement",
    .examples = "  hotgres selftest 'n[1-4]'\n"
                "  hotgres selftest n1 --gpus 8 --type a100\n"
                "  hotgres selftest n1,n2 --workload nbody "
                "--workload 'bfs --scale 20'",
    .options = options,
    .run = run_selftest,
};
