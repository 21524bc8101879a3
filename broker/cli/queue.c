/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs squeue, so that `hotgres` works with whichever Slurm is installed and
 * sees just what PrivateData lets its caller see. Only fields that hold no
 * user's text are read. */
#include "broker/cli/queue.h"

#include <gio/gio.h>
#include <string.h>

#include "broker/cli/records.h"
#include "broker/cli/words.h"

enum field {
    JOB,
    ID,
    USER,
    STATE,
    PRIORITY,
    START,
    END,
    NODES,
    NODE_COUNT,
    TASKS,
    PER_JOB,
    PER_NODE,
    PER_SOCKET,
    PER_TASK,
    REASON,
    FIELDS
};

static const char format[] =
    "--Format=JobID:|,JobArrayID:|,UserName:|,State:|,PriorityLong:|,"
    "StartTime:|,EndTime:|,"
    "NodeList:|,NumNodes:|,NumTasks:|,tres-per-job:|,tres-per-node:|,"
    "tres-per-socket:|,tres-per-task:|,Reason:";

/* 0 for a word such as N/A. */
static json_int_t number(const char *text)
{
    return CLAMP(g_ascii_strtoll(text, nullptr, 10), 0, UINT32_MAX);
}

/* Reads a list such as gres:gpu:a100:2 or gres/gpu=2, each `times` over. */
static void add_asks(json_t *asks, const char *list, json_int_t times)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);

    for (char **item = items; *item; item++) {
        g_auto(GStrv) words = g_strsplit_set(*item, ":/=", -1);
        char **word = words + (g_strcmp0(*words, "gres") == 0);
        const bool shard = g_strcmp0(*word, "shard") == 0;
        const int class = shard ? DEVICE_GPU : class_find(*word);
        const char *type = class == DEVICE_GPU ? "" : *word;
        json_int_t count = 1;

        if (class < 0)
            continue;
        while (*++word) {
            if ((*word)[strspn(*word, "0123456789")])
                type = *word;
            else
                count = number(*word);
        }
        count = shard ? 1 : MIN(count, INT16_MAX) * MAX(times, 1);
        if (count > record_number(asks, type))
            json_object_set_new(asks, type, json_integer(count));
    }
}

static json_t *read_line(const char *line)
{
    g_auto(GStrv) f = g_strsplit(line, "|", FIELDS);

    if (g_strv_length(f) != FIELDS)
        return nullptr;
    json_t *asks = json_object();
    add_asks(asks, f[PER_JOB], 1);
    add_asks(asks, f[PER_NODE], number(f[NODE_COUNT]));
    add_asks(asks, f[PER_SOCKET], number(f[NODE_COUNT]));
    add_asks(asks, f[PER_TASK], number(f[TASKS]));
    return json_pack(
        "{sI ss ss ss ss sI so? so? ss? so}", "job", number(f[JOB]), "id",
        f[ID], "user", f[USER], "state", f[STATE], "reason", f[REASON],
        "priority", number(f[PRIORITY]), "start",
        number(f[START]) ? json_integer(number(f[START])) : nullptr, "end",
        number(f[END]) ? json_integer(number(f[END])) : nullptr, "nodes",
        *f[NODES] ? f[NODES] : nullptr, "asks", asks);
}

/* The caller's defaults for squeue would hide jobs. */
static char **environment(void)
{
    g_auto(GStrv) names = g_listenv();
    char **variables =
        g_environ_setenv(g_get_environ(), "SLURM_TIME_FORMAT", "%s", true);

    for (char **name = names; *name; name++)
        if (g_str_has_prefix(*name, "SQUEUE_"))
            variables = g_environ_unsetenv(variables, *name);
    return variables;
}

json_t *queue_read(const char *id, GError **error)
{
    g_autofree char *jobs = id ? g_strconcat("--jobs=", id, nullptr) : nullptr;
    const char *words[] = {"squeue", "--noheader",
                           "--all",  "--sort=-p,i",
                           format,   id ? "--states=all" : nullptr,
                           jobs,     nullptr};
    g_auto(GStrv) variables = environment();
    g_autoptr(GError) failure = nullptr;
    g_autofree char *output = nullptr;
    g_autofree char *complaint = nullptr;
    int status = 0;

    if (!g_spawn_sync(nullptr, (char **)words, variables, G_SPAWN_SEARCH_PATH,
                      nullptr, nullptr, &output, &complaint, &status,
                      &failure) ||
        (status != 0 && !strstr(complaint, "Invalid job id"))) {
        cli_fail(error, CLI_FAILED, "cannot ask squeue: %s",
                 failure ? failure->message : g_strstrip(complaint));
        return nullptr;
    }
    g_autofree char *text = g_utf8_make_valid(output, -1);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    json_t *found = json_array();
    for (char **line = lines; *line; line++)
        json_array_append_new(found, read_line(*line));
    return found;
}

bool queue_is_id(const char *text)
{
    return g_regex_match_simple("^[1-9][0-9]{0,8}([_+][0-9]{1,8})?$", text,
                                G_REGEX_DOLLAR_ENDONLY, 0);
}

/* squeue answers the number of an array, or of a heterogeneous job, with all
 * its parts. */
json_t *queue_choose(const json_t *found, const char *id)
{
    FOR_JSON (job, found) {
        g_autofree char *own =
            g_strdup_printf("%lld", record_number(job, "job"));

        if (strcmp(own, id) == 0 || record_is(job, "id", id))
            return job;
    }
    return json_array_get(found, 0);
}

bool queue_number(const char *text, json_int_t *job, GError **error)
{
    if (!strpbrk(text, "_+") || !queue_is_id(text))
        return words_job(text, job, error);
    g_autoptr(json_t) found = queue_read(text, error);

    *job = record_number(queue_choose(found, text), "job");
    return found && (*job || cli_fail(error, CLI_FAILED,
                                      "Slurm shows no job %s; for one that has "
                                      "ended, give the JobIDRaw of sacct",
                                      text));
}
