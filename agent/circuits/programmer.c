/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One table is applied at a time, and the last that came is always applied
 * last. Nothing is saved: the broker sends a table on each connection. */
#include "agent/circuits/programmer.h"

#include "agent/circuits/tools.h"
#include "agent/work.h"
#include "common/circuit.h"
#include "daemon/channel.h"

enum {
    APPLY_TIMEOUT_S = 120
};

struct programmer {
    const struct switch_driver *driver;
    bool (*answer)(void *data, json_t *message);
    void *data;
    struct work *work;
    struct table *current, *next;
};

/* The child is a fork, so its constant texts are the parent's too. */
struct job {
    const struct switch_driver *driver;
    struct table *table;
    const char *faults[CIRCUIT_CABLES_MAX];
};

static void start_next(struct programmer *programmer);

const struct switch_driver *switch_driver_of(const struct conf_bridge *conf)
{
    static const struct switch_driver *const drivers[] = {
        [CONF_DRIVER_NONE] = nullptr,
        [CONF_DRIVER_BRIDGE] = &bridge_driver,
    };

    return drivers[conf->driver];
}

static const char *find_fault(const struct job *job, const json_t *link)
{
    json_t *flag = nullptr;
    size_t i = 0;

    if (!link)
        return "there is no such interface";
    json_array_foreach (json_object_get(link, "flags"), i, flag)
        if (g_strcmp0(json_string_value(flag), "LOWER_UP") == 0)
            return job->driver->fault(link);
    return "it is down, or has no carrier";
}

static bool apply(void *block, struct err *err)
{
    struct job *job = block;
    g_autoptr(json_t) list = tool_read_json("ip -details -json link show", err);
    g_autoptr(json_t) links = json_object();
    json_t *link = nullptr;
    size_t i = 0;

    if (!list)
        return false;
    json_array_foreach (list, i, link)
        json_object_set(
            links, json_string_value(json_object_get(link, "ifname")), link);
    for (i = 0; i < job->table->cable_count; i++) {
        struct cable *cable = &job->table->cables[i];

        job->faults[i] = cable->fault =
            find_fault(job, json_object_get(links, cable->name));
    }
    return job->driver->apply(job->table, links, err);
}

static void on_applied(void *owner, const void *block, const char *failure)
{
    struct programmer *programmer = owner;
    const struct table *table = programmer->current;
    const struct job *job = block;
    g_autofree char *text = failure ? g_utf8_make_valid(failure, -1) : nullptr;
    json_t *faults = json_object();

    for (size_t i = 0; i < table->cable_count; i++)
        if (job->faults[i])
            json_object_set_new(faults, table->cables[i].name,
                                json_string(job->faults[i]));
    programmer->answer(programmer->data,
                       json_pack("{s:s, s:I, s:o, s:s*}", "op", "programmed",
                                 "serial", table->serial, "faults", faults,
                                 "failure", text));
    programmer->work = nullptr;
    g_clear_pointer(&programmer->current, table_free);
    start_next(programmer);
}

static void start_next(struct programmer *programmer)
{
    static const struct work_kind kind = {"programming", WORK_PROCESS, apply,
                                          on_applied};

    if (programmer->work || !programmer->next)
        return;
    programmer->current = g_steal_pointer(&programmer->next);
    const struct job job = {.driver = programmer->driver,
                            .table = programmer->current};
    programmer->work =
        work_start(&kind, &job, sizeof(job), APPLY_TIMEOUT_S, programmer);
}

bool programmer_obey(struct programmer *programmer, json_t *message,
                     struct err *err)
{
    g_clear_pointer(&programmer->next, table_free);
    programmer->next = table_new(message, err);
    if (!programmer->next)
        return false;
    start_next(programmer);
    return true;
}

struct programmer *programmer_new(const struct switch_driver *driver,
                                  bool (*answer)(void *data, json_t *message),
                                  void *data)
{
    const struct programmer programmer = {
        .driver = driver, .answer = answer, .data = data};

    return g_memdup2(&programmer, sizeof(programmer));
}

void programmer_free(struct programmer *programmer)
{
    g_clear_pointer(&programmer->work, work_cancel);
    g_clear_pointer(&programmer->current, table_free);
    g_clear_pointer(&programmer->next, table_free);
    g_free(programmer);
}
