/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres why: puts Slurm's view of a job beside the broker's view of the pool.
 * It blames the pool only where the counts show it, and takes the expected
 * start from Slurm, whose backfill counts the pool. */
#include <string.h>

#include "broker/cli/formats.h"
#include "broker/cli/queue.h"
#include "broker/cli/records.h"
#include "broker/cli/words.h"

enum {
    ROWS_MAX = 20,
    EVENTS = 1000,
};

struct inquiry {
    const struct conf *conf;
    const json_t *job, *queue, *devices, *events;
    const json_t *wished; /* the broker's word on its wishes */
    json_t *answer;       /* as in schema/cli/why.json */
};

/* The devices that could serve the job. */
struct supply {
    json_int_t need;
    int total, idle, pinned, leased, out;
};

static const struct column holder_columns[] = {
    {"HELD BY JOB", "id", 0, nullptr},
    {"USER", "user", 0, nullptr},
    {"NODES", "nodes", 0, nullptr},
    {"DEVICES", "devices", SCOLS_FL_NOEXTREMES, words_fold},
    {"ENDS BY", "end", 0, format_time},
    {},
};

static const struct column ahead_columns[] = {
    {"AHEAD: JOB", "id", 0, nullptr},
    {"USER", "user", 0, nullptr},
    {"NEEDS", "needs", 0, nullptr},
    {"STARTS BY", "start", 0, format_time},
    {},
};

static const struct column obstacle_columns[] = {
    {"SET ASIDE", "name", 0, nullptr},
    {"STATE", "state", 0, nullptr},
    {"PIN", "pin", 0, nullptr},
    {"REASON", "reason", SCOLS_FL_NOEXTREMES, nullptr},
    {},
};

G_GNUC_PRINTF(3, 4)
static void conclude(const struct inquiry *q, const char *cause,
                     const char *format, ...)
{
    va_list args;

    va_start(args, format);
    json_object_set_new(q->answer, "explanation", json_vsprintf(format, args));
    va_end(args);
    json_object_set_new(q->answer, "cause", json_string(cause));
}

/* Of a pool type, or of what stands for any in a class; else -1. */
static int class_of(const struct inquiry *q, const char *asked)
{
    const int type = conf_find_type(q->conf, asked);

    if (type >= 0)
        return (int)q->conf->types[type].class;
    return asked && !*asked ? DEVICE_GPU : class_find(asked);
}

static bool is_any(const struct inquiry *q, const char *asked)
{
    return conf_find_type(q->conf, asked) < 0 && class_of(q, asked) >= 0;
}

static bool serves(const struct inquiry *q, const char *asked, const char *type)
{
    return is_any(q, asked) ? class_of(q, asked) == class_of(q, type)
                            : type && g_ascii_strcasecmp(asked, type) == 0;
}

/* How many pool devices of a type the job may take. */
static json_int_t need_of(const struct inquiry *q, const json_t *job,
                          const char *type)
{
    const char *asked = nullptr;
    const json_t *count = nullptr;
    json_int_t need = 0;

    json_object_foreach (json_object_get(job, "asks"), asked, count)
        if (serves(q, asked, type) || serves(q, type, asked))
            need += json_integer_value(count);
    return need;
}

static bool waits_its_turn(const json_t *job)
{
    return record_is(job, "state", "PENDING") &&
           (record_is(job, "reason", "Resources") ||
            record_is(job, "reason", "Priority") ||
            record_is(job, "reason", "None"));
}

static struct supply count_supply(const struct inquiry *q, const char *type)
{
    struct supply supply = {.need = need_of(q, q->job, type)};

    FOR_JSON (device, q->devices) {
        if (!serves(q, type, record_text(device, "type")))
            continue;
        supply.total++;
        if (record_text(device, "reason"))
            supply.out++;
        else if (record_is_leased(device))
            supply.leased++;
        else if (record_text(device, "pin"))
            supply.pinned++;
        else
            supply.idle++;
    }
    return supply;
}

/* The type of which the job is shortest, or NULL if it asks for none. */
static const char *scarcest_type(const struct inquiry *q)
{
    const char *scarcest = nullptr;
    const char *type = nullptr;
    const json_t *count = nullptr;
    json_int_t worst = 0;

    json_object_foreach (json_object_get(q->job, "asks"), type, count) {
        const struct supply supply = count_supply(q, type);

        if (class_of(q, type) >= 0 &&
            (!scarcest || supply.need - supply.idle > worst)) {
            scarcest = type;
            worst = supply.need - supply.idle;
        }
    }
    return scarcest;
}

static int compare_ends(const void *left, const void *right)
{
    /* No end wraps round to the latest. */
    const uint64_t a = (uint64_t)record_number(left, "end") - 1;
    const uint64_t b = (uint64_t)record_number(right, "end") - 1;

    return (a > b) - (a < b);
}

/* The names of the devices that each job has, by its number as text. */
static json_t *devices_by_job(const struct inquiry *q, const char *type)
{
    json_t *held = json_object();

    FOR_JSON (device, q->devices)
        FOR_JSON (job, json_object_get(device, "jobs")) {
            g_autofree char *id = output_text(job);

            if (serves(q, type, record_text(device, "type")))
                json_array_append(record_list(held, id),
                                  json_object_get(device, "name"));
        }
    return held;
}

static json_t *part_of(const json_t *job, const char *time)
{
    return json_pack("{sO sO sO sO}", "job", json_object_get(job, "job"), "id",
                     json_object_get(job, "id"), "user",
                     json_object_get(job, "user"), time,
                     json_object_get(job, time));
}

static void find_holders(const struct inquiry *q, const char *type)
{
    g_autoptr(json_t) held = devices_by_job(q, type);
    g_autoptr(GList) holders = nullptr;

    FOR_JSON (job, q->queue) {
        g_autofree char *id = output_text(json_object_get(job, "job"));

        if (!json_object_get(held, id))
            continue;
        holders = g_list_prepend(holders, part_of(job, "end"));
        json_object_set(holders->data, "nodes", json_object_get(job, "nodes"));
        json_object_set(holders->data, "devices", json_object_get(held, id));
    }
    holders = g_list_sort(holders, compare_ends);
    for (const GList *holder = holders; holder; holder = holder->next)
        json_array_append_new(record_list(q->answer, "holders"), holder->data);
    FOR_JSON (device, q->devices)
        if (serves(q, type, record_text(device, "type")) &&
            (record_text(device, "reason") || record_text(device, "pin")))
            json_array_append(record_list(q->answer, "obstacles"), device);
}

/* Returns how many devices they ask for. */
static json_int_t find_ahead(const struct inquiry *q, const char *type)
{
    json_int_t total = 0;

    FOR_JSON (job, q->queue) {
        const json_int_t need = need_of(q, job, type);
        const json_int_t lead =
            record_number(job, "priority") - record_number(q->job, "priority");

        if (!need || !waits_its_turn(job) || lead < 0 ||
            (lead == 0 &&
             record_number(job, "job") >= record_number(q->job, "job")))
            continue;
        json_t *rival = part_of(job, "start");
        json_object_set_new(rival, "needs", json_integer(need));
        json_array_append_new(record_list(q->answer, "ahead"), rival);
        total += need;
    }
    return total;
}

static void explain_wait(const struct inquiry *q, const char *type)
{
    const struct supply s = count_supply(q, type);
    const json_int_t ahead = find_ahead(q, type);
    g_autofree char *counts = g_strdup_printf(
        "It needs %lld of the pool's %d %s%sdevices: %d idle, %d in jobs, %d "
        "pinned, %d out of service.",
        s.need, s.total, type, *type ? " " : "", s.idle, s.leased, s.pinned,
        s.out);

    if (s.need > s.idle)
        find_holders(q, type);
    if (s.need > s.total - s.out) {
        conclude(q, "service", "%s It waits for devices to return to service.",
                 counts);
    } else if (s.need > s.idle + s.pinned) {
        conclude(q, "devices", "%s It waits for jobs to release devices.",
                 counts);
    } else if (s.need > s.idle) {
        conclude(q, "pins", "%s Pinned devices serve only their own nodes.",
                 counts);
    } else if (s.need + ahead > s.idle) {
        find_holders(q, type);
        conclude(q, "queue", "%s The idle ones are kept for jobs ahead of it.",
                 counts);
    } else {
        conclude(
            q, "nodes",
            "%s So it waits for nodes that can take them, or for its turn.",
            counts);
    }
}

static void explain_wishes(const struct inquiry *q)
{
    json_t *kept = json_object_get(q->wished, "kept");
    g_autofree char *names = words_fold(kept);

    json_object_set(q->answer, "kept", kept);
    if (json_array_size(kept) > 0)
        conclude(q, "wishes",
                 "%s. It waits for %s, which no other job will get.",
                 record_text(q->wished, "reason"), names);
    else
        conclude(q, "wishes",
                 "%s. It waits for enough of them, for nodes, or for its turn.",
                 record_text(q->wished, "reason"));
}

static void explain_run(const struct inquiry *q)
{
    g_autoptr(json_t) names = json_array();
    bool attaching = false;

    FOR_JSON (device, q->devices)
        if (list_has(json_object_get(device, "jobs"),
                     json_object_get(q->job, "job"))) {
            json_array_append(names, json_object_get(device, "name"));
            attaching = attaching || !record_is(device, "state", "busy");
        }
    g_autofree char *list = words_fold(names);
    if (attaching)
        conclude(q, "attaching", "Its tasks wait until %s is plugged in.",
                 list);
    else if (json_array_size(names) > 0)
        conclude(q, "none", "It waits for nothing, and has %s.", list);
    else
        conclude(q, "none", "It has no pool device.");
}

static void explain(const struct inquiry *q, const char *broker_trouble)
{
    const bool pending = record_is(q->job, "state", "PENDING");
    const char *type = scarcest_type(q);

    if (pending && !type)
        conclude(q, "slurm", "It asks for no pool device.");
    else if (pending && record_text(q->wished, "never"))
        conclude(q, "wishes", "Its wishes cannot be met: %s.",
                 record_text(q->wished, "never"));
    else if (pending && !waits_its_turn(q->job))
        conclude(q, "slurm", "That is Slurm's own reason, not the pool's.");
    else if (!pending && !q->devices)
        conclude(q, "unknown", "Its devices cannot be listed: %s.",
                 broker_trouble);
    else if (pending && broker_trouble)
        conclude(q, "broker", "No job can get pool devices now: %s.",
                 broker_trouble);
    else if (pending && record_text(q->wished, "reason"))
        explain_wishes(q);
    else if (pending)
        explain_wait(q, type);
    else
        explain_run(q);
    FOR_JSON (event, q->events)
        if (record_is(event, "action", "aborted"))
            json_array_append(record_list(q->answer, "faults"), event);
}

static void print_rows(const struct column *columns, json_t *rows)
{
    const size_t all = json_array_size(rows);

    while (json_array_size(rows) > ROWS_MAX)
        json_array_remove(rows, json_array_size(rows) - 1);
    format_section(columns, rows);
    if (all > ROWS_MAX)
        printf("and %zu more\n", all - ROWS_MAX);
}

static void print_answer(json_t *answer)
{
    const bool pending = record_is(answer, "state", "PENDING");
    g_autofree char *start = format_time(json_object_get(answer, "start"));

    output_line(stdout, "Job %s is %s%s%s%s.", record_text(answer, "id"),
                record_text(answer, "state"), pending ? " (" : "",
                pending ? record_text(answer, "reason") : "",
                pending ? ")" : "");
    output_line(stdout, "%s", record_text(answer, "explanation"));
    FOR_JSON (note, json_object_get(answer, "notes"))
        output_line(stdout, "%s", json_string_value(note));
    if (pending && record_number(answer, "start"))
        output_line(stdout, "Slurm expects it to start by %s.", start);
    else if (pending)
        puts("Slurm has no estimate of its start.");
    print_rows(holder_columns, json_object_get(answer, "holders"));
    print_rows(ahead_columns, json_object_get(answer, "ahead"));
    print_rows(obstacle_columns, json_object_get(answer, "obstacles"));
    print_rows(event_columns, json_object_get(answer, "faults"));
}

static void add_notes(json_t *notes, const json_t *info, const json_t *pong)
{
    const json_t *away = json_object_get(pong, "away");
    g_autofree char *nodes = words_fold(away);

    FOR_JSON (fabric, json_object_get(info, "fabrics"))
        if (!json_is_true(json_object_get(fabric, "up")))
            json_array_append_new(
                notes, json_sprintf("Fabric %s is down, so its devices cannot "
                                    "move to other nodes.",
                                    record_text(fabric, "name")));
    if (json_array_size(away) > 0)
        json_array_append_new(
            notes, json_sprintf("No pool job starts on %s: no agent is there.",
                                nodes));
    FOR_JSON (stale, json_object_get(pong, "stale"))
        json_array_append_new(notes,
                              json_sprintf("No pool job starts on %s: %s.",
                                           record_text(stale, "node"),
                                           record_text(stale, "reason")));
}

/* A broker that does not answer is an answer. */
static void inquire(struct cli *cli, struct inquiry *q, GError **trouble)
{
    g_autoptr(json_t) info = *trouble ? nullptr : client_info(cli, trouble);
    g_autoptr(json_t) pong = info ? client_ping(cli, trouble) : nullptr;
    g_autoptr(json_t) devices = pong ? records_all(cli, trouble) : nullptr;
    g_autoptr(json_t) events =
        devices ? client_gather(cli,
                                json_pack("{ss sI si}", "op", "history", "job",
                                          record_number(q->job, "job"), "last",
                                          EVENTS),
                                "events", nullptr, trouble)
                : nullptr;
    g_autoptr(json_t) wished =
        events ? client_ask(cli,
                            json_pack("{ss sI}", "op", "wished", "job",
                                      record_number(q->job, "job")),
                            "wished", CLIENT_PATIENCE, trouble)
               : nullptr;

    q->wished = wished;
    q->devices = devices;
    q->events = events;
    if (record_is(q->job, "state", "PENDING"))
        add_notes(record_list(q->answer, "notes"), info, pong);
    if (*trouble)
        explain(q, (*trouble)->message);
    else if (!json_is_true(json_object_get(info, "controller")))
        explain(q, "slurmctld is not connected to the broker");
    else
        explain(q, nullptr);
}

static bool run_why(struct cli *cli, GError **error)
{
    const char *id = cli->arguments[0];
    g_autoptr(GError) trouble = nullptr;

    if (!queue_is_id(id))
        return cli_fail(error, CLI_USAGE,
                        "\"%s\" is not a job such as 42, 42_7 or 42+1", id);
    if (!client_open(cli, &trouble) && !cli->conf)
        return cli_fail(error, CLI_FAILED, "%s", trouble->message);
    g_autoptr(json_t) found = queue_read(id, error);
    const json_t *job = queue_choose(found, id);
    if (!job)
        return found && cli_fail(error, CLI_FAILED,
                                 "Slurm shows no job %s; for one that has "
                                 "ended, try hotgres history",
                                 id);
    g_autoptr(json_t) queue =
        waits_its_turn(job) ? queue_read(nullptr, error) : json_array();
    if (!queue)
        return false;
    g_autoptr(json_t) answer =
        json_pack("{s[] s[] s[] s[] s[]}", "notes", "holders", "ahead",
                  "obstacles", "faults");
    json_object_update(answer, (json_t *)job);
    struct inquiry inquiry = {
        .conf = cli->conf, .job = job, .queue = queue, .answer = answer};
    inquire(cli, &inquiry, &trouble);
    if (cli->json)
        output_json(answer);
    else
        print_answer(answer);
    return true;
}

const struct cli_command why_command = {
    .name = "why",
    .arguments = "JOB",
    .summary = "Say what a job waits for, who holds it, and until when",
    .examples = "  hotgres why 42\n"
                "  hotgres why 42_7 --json | jq -r .cause",
    .run = run_why,
};
