/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sensors run only while lending is allowed and within its hours. Every reading
 * is acted on as it comes, so a login waits for no timer. */
#include "agent/lender.h"

#include <pwd.h>

#include "agent/file.h"
#include "agent/policy.h"
#include "agent/sensor.h"
#include "common/hours.h"
#include "common/net.h"
#include "daemon/channel.h"

enum {
    CHECK_MS = 1000
};

struct lender {
    const struct conf_lender *conf;
    const char *node;
    char *consent_path;
    struct home home;
    struct inventory *inventory;
    struct grants *grants;
    struct sensor *logins, *usage;
    json_t *measured; /* the addresses that `usage` was started for */
    struct policy policy;
    struct policy_input input;
    char *complaints[POLICY_SENSES]; /* the last that were logged */
    guint timer;
};

json_t *lender_describe(const struct lender *lender)
{
    return json_pack("{s:s, s:s, s:b, s:b, s:s?}", "op", "lending", "node",
                     lender->node, "allowed", lender->input.allowed, "lent",
                     lender->policy.lent, "reason", lender->policy.reason);
}

/* Calls `visit` for each run that has one of the owner's devices here. */
static void visit_borrowers(struct lender *lender,
                            void (*visit)(struct lender *,
                                          const struct device *,
                                          const char *run, void *data),
                            void *data)
{
    const GPtrArray *devices = lender->inventory->devices;

    for (guint i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        const char *run = nullptr;
        json_t *uid = nullptr;

        if (device->at_home)
            json_object_foreach (device->runs, run, uid)
                visit(lender, device, run, data);
    }
}

static void recall(struct lender *lender, const struct device *device,
                   const char *run, void *)
{
    g_autofree char *reason = g_strdup_printf(
        "%s goes back to its owner: %s", device->name, lender->policy.reason);

    grants_recall(lender->grants, run, reason, lender->conf->grace);
}

static void decide(struct lender *lender)
{
    const struct policy before = lender->policy;

    lender->input.now = net_now();
    policy_decide(&lender->policy, &lender->input);
    lender->home.lent = lender->policy.lent;
    if (!lender->policy.lent)
        visit_borrowers(lender, recall, nullptr);
    if (lender->policy.reason == before.reason)
        return;
    if (lender->policy.lent)
        g_message("lending begins");
    else if (before.lent)
        g_message("lending ends: %s", lender->policy.reason);
    inventory_send(lender->inventory, lender_describe(lender));
    inventory_touch(lender->inventory);
}

/* A value is a number, null while there is none, or the text of a failure. */
static void take_reading(struct lender *lender, enum policy_sense sense,
                         const json_t *value, double limit, const char *failure)
{
    enum policy_reading *reading = &lender->input.readings[sense];

    if (!failure && !json_is_number(value) && !json_is_null(value))
        failure = json_is_string(value) ? json_string_value(value)
                                        : "a sensor's answer has no value";
    if (failure && g_strcmp0(failure, lender->complaints[sense]) != 0)
        g_warning("nothing is lent: %s", failure);
    g_free(lender->complaints[sense]);
    lender->complaints[sense] = g_strdup(failure);
    if (failure)
        *reading = POLICY_FAILED;
    else if (json_is_null(value))
        *reading = POLICY_PENDING;
    else
        *reading =
            json_number_value(value) > limit ? POLICY_BUSY : POLICY_QUIET;
}

static void on_logins(void *data, const json_t *answer, const char *failure)
{
    take_reading(data, POLICY_LOGINS, json_object_get(answer, "sessions"), 0,
                 failure);
    decide(data);
}

/* The agent's own clearing of a device takes memory and CPU. */
static bool is_clearing(const struct lender *lender)
{
    const GPtrArray *devices = lender->inventory->devices;

    for (guint i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];

        if (device->at_home && device->work)
            return true;
    }
    return false;
}

static void on_usage(void *data, const json_t *answer, const char *failure)
{
    struct lender *lender = data;

    take_reading(lender, POLICY_VRAM, json_object_get(answer, "vram"),
                 lender->conf->vram_limit, failure);
    take_reading(lender, POLICY_CPU, json_object_get(answer, "cpu"),
                 lender->conf->cpu_limit, failure);
    decide(lender);
}

static void stop_usage(struct lender *lender)
{
    sensor_stop(lender->usage);
    lender->input.readings[POLICY_VRAM] = POLICY_PENDING;
    lender->input.readings[POLICY_CPU] = POLICY_PENDING;
}

/* A vendor's library keeps GPUs open, which would block any one's removal. */
static bool is_removing(const struct lender *lender)
{
    const GPtrArray *devices = lender->inventory->devices;

    for (guint i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];

        if (device->departure && device->departure != DEPARTURE_STUCK)
            return true;
    }
    return false;
}

void lender_advance(struct lender *lender)
{
    if (is_removing(lender) || is_clearing(lender))
        stop_usage(lender);
}

static void add_job(struct lender *lender, const struct device *,
                    const char *run, void *jobs)
{
    g_autofree char *cgroup = grants_cgroup(lender->grants, run);

    if (cgroup)
        json_object_set_new(jobs, cgroup, json_true());
}

static void ask_usage(struct lender *lender)
{
    const GPtrArray *devices = lender->inventory->devices;
    json_t *addresses = json_array();
    json_t *jobs = json_object();

    for (guint i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];

        if (device->at_home && (device->owned || !device->awaited) &&
            (device->fixed || lender->conf->vram == CONF_ON))
            json_array_append_new(addresses, json_string(device->pci.address));
    }
    /* A library knows only the GPUs that were there when it started. */
    if (!json_equal(addresses, lender->measured))
        stop_usage(lender);
    json_decref(lender->measured);
    lender->measured = addresses;
    visit_borrowers(lender, add_job, jobs);
    sensor_ask(lender->usage,
               json_pack("{s:O, s:o}", "devices", addresses, "jobs", jobs));
}

static bool find_owner(struct lender *lender)
{
    if (lender->home.owner == 0) {
        const struct passwd *account = getpwnam(lender->conf->owner);

        if (!account)
            return false;
        lender->home.owner = account->pw_uid;
    }
    return true;
}

static void ask_sensors(struct lender *lender)
{
    if (!find_owner(lender)) {
        on_logins(lender, nullptr, "the owner has no account on this node");
        return;
    }
    sensor_ask(lender->logins,
               json_pack("{s:I}", "owner", (json_int_t)lender->home.owner));
    if (!is_removing(lender) && !is_clearing(lender))
        ask_usage(lender);
}

static gboolean check(void *data)
{
    struct lender *lender = data;
    const time_t now = time(nullptr);
    struct tm local;

    lender->input.in_hours = localtime_r(&now, &local) &&
                             hours_contain(&lender->conf->hours, &local);
    if (lender->input.allowed && lender->input.in_hours) {
        ask_sensors(lender);
    } else {
        stop_usage(lender);
        sensor_stop(lender->logins);
        lender->input.readings[POLICY_LOGINS] = POLICY_PENDING;
    }
    decide(lender);
    return G_SOURCE_CONTINUE;
}

static void restart_checks(struct lender *lender)
{
    g_clear_handle_id(&lender->timer, g_source_remove);
    if (lender->input.allowed)
        lender->timer = g_timeout_add(CHECK_MS, check, lender);
    check(lender);
}

/* A refusal counts even if it cannot be stored. */
json_t *lender_consent(struct lender *lender, bool allow)
{
    g_autoptr(json_t) record =
        json_pack("{s:s, s:b}", "owner", lender->conf->owner, "lend", allow);
    struct err err;

    if (!allow) {
        lender->input.allowed = false;
        restart_checks(lender);
    }
    const bool stored =
        file_replace_json(lender->consent_path, record, FILE_DURABLE, &err);
    if (stored && allow && !lender->input.allowed) {
        lender->input.allowed = true;
        restart_checks(lender);
    }
    json_t *answer = lender_describe(lender);
    json_object_set_new(answer, "asked", json_true());
    if (!stored)
        json_object_set_new(
            answer, "problem",
            json_sprintf("the choice cannot be stored: %s", err.text));
    return answer;
}

/* One owner's choice does not bind the next. */
static bool load_consent(const struct lender *lender)
{
    g_autoptr(json_t) record = file_load_json(lender->consent_path);

    if (g_strcmp0(json_string_value(json_object_get(record, "owner")),
                  lender->conf->owner) != 0)
        return lender->conf->lend == CONF_LEND_ON;
    return json_is_true(json_object_get(record, "lend"));
}

struct lender *lender_new(const char *root, const struct conf *conf,
                          const char *node, const json_t *saved)
{
    const int index = conf_find_node(conf, node);

    if (index < 0 || !conf->nodes[index].lender)
        return nullptr;
    struct lender *lender = g_new(struct lender, 1);
    *lender = (struct lender){
        .conf = conf->nodes[index].lender,
        .node = conf->nodes[index].name,
        .consent_path =
            g_strconcat(root, "/var/lib/hotgres-agent/consent.json", nullptr),
        .home = {g_ptr_array_new(), 0, json_is_true(saved)},
        .logins = sensor_new(root, "logins", on_logins, lender),
        .usage = sensor_new(root, "usage", on_usage, lender),
        .policy.lent = json_is_true(saved),
    };
    lender->input.settle = lender->conf->settle * INT64_C(1000);
    lender->input.allowed = load_consent(lender);
    find_owner(lender);
    for (size_t i = 0; i < conf->device_count; i++)
        if (conf_find_node(conf, conf->devices[i].home) == index)
            g_ptr_array_add(lender->home.devices, &conf->devices[i]);
    return lender;
}

void lender_start(struct lender *lender, struct inventory *inventory,
                  struct grants *grants)
{
    lender->inventory = inventory;
    lender->grants = grants;
    restart_checks(lender);
}

const struct home *lender_home(const struct lender *lender)
{
    return lender ? &lender->home : nullptr;
}

json_t *lender_save(const struct lender *lender)
{
    return json_boolean(lender && lender->policy.lent);
}

void lender_free(struct lender *lender)
{
    g_clear_handle_id(&lender->timer, g_source_remove);
    sensor_free(lender->logins);
    sensor_free(lender->usage);
    for (int i = 0; i < POLICY_SENSES; i++)
        g_free(lender->complaints[i]);
    g_ptr_array_unref(lender->home.devices);
    json_decref(lender->measured);
    g_free(lender->consent_path);
    g_free(lender);
}
