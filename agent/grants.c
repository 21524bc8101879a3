/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A grant's devices open together, once all are ready. They close only when it
 * is revoked or recalled and its last step has exited, and `released` follows
 * the reports of what was found in them. */
#include "agent/grants.h"

#include <errno.h>

#include "agent/cdi.h"
#include "agent/file.h"
#include "agent/map.h"
#include "agent/peers.h"
#include "agent/grant.h"
#include "agent/recall.h"
#include "agent/work.h"
#include "common/paths.h"
#include "daemon/channel.h"

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* The 22nd field of /proc/PID/stat, or 0. The second may hold spaces. */
static json_int_t start_time(int pid)
{
    g_autofree char *text = file_read("/proc/%d/stat", pid);
    const char *at = text ? strrchr(text, ')') : nullptr;

    for (int field = 2; at && field < 22; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, nullptr, 10) : 0;
}

static void free_step(void *data)
{
    struct step *step = data;

    g_source_remove(step->watch);
    g_free(step);
}

static gboolean on_step_exit(void *data)
{
    struct step *step = data;

    inventory_touch(step->grant->grants->inventory);
    g_ptr_array_remove_fast(step->grant->steps, step);
    return G_SOURCE_REMOVE;
}

static bool add_step(struct grant *grant, int pid, json_int_t start)
{
    for (guint i = 0; i < grant->steps->len; i++) {
        const struct step *known = grant->steps->pdata[i];

        if (known->pid == pid && known->start == start)
            return true;
    }
    g_autofree struct step *step = g_new(struct step, 1);
    *step = (struct step){grant, pid, start, 0};
    step->watch = work_watch_pid(pid, on_step_exit, step);
    if (!step->watch)
        return false;
    g_ptr_array_add(grant->steps, g_steal_pointer(&step));
    return true;
}

static void free_grant(void *data)
{
    struct grant *grant = data;

    g_clear_pointer(&grant->recall, recall_free);
    g_ptr_array_unref(grant->steps);
    peers_free(grant->peers);
    json_decref(grant->message);
    g_free(grant);
}

struct grant *grant_find(const struct grants *grants, const char *run)
{
    for (guint i = 0; i < grants->list->len; i++) {
        struct grant *grant = grants->list->pdata[i];

        if (strcmp(grant->run, run) == 0)
            return grant;
    }
    return nullptr;
}

static struct device *device_of(const struct grant *grant, const json_t *slot)
{
    return inventory_find(grant->grants->inventory, text_of(slot, "address"));
}

static bool check_grant(json_t *message, struct err *err)
{
    json_error_t error;
    json_int_t number = 0;
    json_int_t uid = 0;
    const char *text = nullptr;
    json_t *slots = nullptr;
    json_t *slot = nullptr;
    size_t i = 0;

    if (json_unpack_ex(message, &error, 0, "{s:s, s:I, s:I, s:o}", "run", &text,
                       "job", &number, "uid", &uid, "slots", &slots) != 0)
        return err_set(err, "grant: %s", error.text);
    if (number < 0 || uid < 0 || uid >= UINT32_MAX || !json_is_array(slots))
        return err_set(err, "grant: wrong job, uid or slots");
    json_array_foreach (slots, i, slot) {
        if (json_unpack_ex(slot, &error, 0, "{s:I, s:s, s:s, s:s}", "slot",
                           &number, "address", &text, "uuid", &text, "name",
                           &text) != 0)
            return err_set(err, "grant: %s", error.text);
        if (number < 0 || number >= SLOT_MAX)
            return err_set(err, "grant: a slot is out of range");
    }
    return true;
}

static struct grant *keep(struct grants *grants, json_t *message)
{
    struct grant *grant = grant_find(grants, text_of(message, "run"));

    if (!grant) {
        grant = g_new0(struct grant, 1);
        grant->grants = grants;
        grant->steps = g_ptr_array_new_with_free_func(free_step);
        g_ptr_array_add(grants->list, grant);
    }
    json_decref(grant->message);
    grant->message = json_incref(message);
    grant->run = text_of(message, "run");
    grant->slots = json_object_get(message, "slots");
    grant->job = number_of(message, "job");
    grant->uid = number_of(message, "uid");
    return grant;
}

static bool names(const struct grant *grant, const struct device *device)
{
    for (size_t i = 0; i < json_array_size(grant->slots); i++)
        if (device_of(grant, json_array_get(grant->slots, i)) == device)
            return true;
    return false;
}

void grant_close_devices(const struct grant *grant, bool all)
{
    const GPtrArray *devices = grant->grants->inventory->devices;

    for (guint i = 0; i < devices->len; i++)
        if (all || !names(grant, devices->pdata[i]))
            device_close(devices->pdata[i], grant->run);
}

/* The nodes that the job's containers need, as struct devnode. */
static GArray *container_nodes(const struct grant *grant)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct devnode));

    for (size_t i = 0; i < json_array_size(grant->slots); i++) {
        const struct device *device =
            device_of(grant, json_array_get(grant->slots, i));
        if (!device)
            continue;
        const struct devnodes own = device_job_nodes(device);

        g_array_append_vals(all, own.items, own.count);
        g_array_append_vals(all, device->facts.shared.items,
                            device->facts.shared.count);
    }
    return all;
}

/* The job runs without the description; only its containers miss it. */
static void describe_for_containers(const struct grant *grant)
{
    g_autoptr(GArray) all = container_nodes(grant);
    struct err err;

    if (all->len > 0 &&
        !cdi_write(grant->grants->inventory->root, grant->job, all, &err))
        g_warning("job %" JSON_INTEGER_FORMAT ": %s", grant->job, err.text);
}

/* The job runs without its map too. */
static void write_map(const struct grant *grant)
{
    struct err err;

    if (!map_write(grant->grants->inventory->root, grant->message,
                   peers_verdicts(grant->peers), &err))
        g_warning("job %" JSON_INTEGER_FORMAT ": %s", grant->job, err.text);
}

/* Another device may have taken the address since the broker last heard. */
static bool is_ready_for(const struct device *device, const json_t *slot)
{
    return device && device_is_ready(device) &&
           (!device->facts.uuid[0] ||
            strcmp(device->facts.uuid, text_of(slot, "uuid")) == 0);
}

static void try_to_open(struct grant *grant)
{
    json_t *slot = nullptr;
    size_t i = 0;

    json_array_foreach (grant->slots, i, slot)
        if (!is_ready_for(device_of(grant, slot), slot))
            return;
    if (!grant->peers)
        grant->peers = peers_check(grant->grants->inventory, grant->message);
    if (!peers_allow(grant->peers))
        return;
    json_array_foreach (grant->slots, i, slot) {
        device_of(grant, slot)->lent =
            json_is_true(json_object_get(slot, "lent"));
        if (!device_open(device_of(grant, slot), grant->run, grant->uid))
            return;
    }
    describe_for_containers(grant);
    write_map(grant);
    grant->stage = STAGE_OPEN;
    g_debug("job %" JSON_INTEGER_FORMAT " has its devices", grant->job);
}

static void drop_map(struct grant *grant)
{
    g_clear_pointer(&grant->peers, peers_free);
    map_remove(grant->grants->inventory->root, grant->message);
}

bool grants_grant(struct grants *grants, json_t *message, struct err *err)
{
    if (!check_grant(message, err))
        return false;
    struct grant *grant = grant_find(grants, text_of(message, "run"));
    if (grant && (grant->stage >= STAGE_REVOKED || grant->recall))
        return true;
    const bool same =
        grant && grant->uid == number_of(message, "uid") &&
        json_equal(grant->slots, json_object_get(message, "slots"));
    if (grant && !same)
        drop_map(grant);
    grant = keep(grants, message);
    if (!same) {
        grant_close_devices(grant, false);
        grant->stage = STAGE_WAITING;
        try_to_open(grant);
    }
    return true;
}

bool grants_deny(struct grants *grants, json_t *message, struct err *err)
{
    const char *run = text_of(message, "run");

    if (!run || !text_of(message, "reason") ||
        !json_is_integer(json_object_get(message, "job")))
        return err_set(err, "deny: run, job or reason is missing");
    json_object_set(grants->denials, run, message);
    json_object_del(grants->unconfirmed, run);
    return true;
}

static void send_released(const struct grants *grants, const char *run)
{
    inventory_send(grants->inventory,
                   json_pack("{s:s, s:s}", "op", "released", "run", run));
}

bool grants_revoke(struct grants *grants, json_t *message, struct err *err)
{
    const char *run = text_of(message, "run");

    if (!run)
        return err_set(err, "revoke: run is missing");
    struct grant *grant = grant_find(grants, run);
    json_object_del(grants->denials, run);
    if (!grant)
        send_released(grants, run);
    else if (grant->stage < STAGE_REVOKED)
        grant->stage = STAGE_REVOKED;
    inventory_touch(grants->inventory);
    return true;
}

/* A job that was requeued may have a newer grant, and its description. */
static void close_grant(struct grant *grant)
{
    const GPtrArray *list = grant->grants->list;
    bool described = false;

    drop_map(grant);
    grant_close_devices(grant, true);
    grant->stage = STAGE_CLOSED;
    if (grant->recall)
        recall_forget(grant->grants->inventory->root, grant->job);
    for (guint i = 0; i < list->len; i++) {
        const struct grant *other = list->pdata[i];

        described |= other->job == grant->job && other->stage == STAGE_OPEN;
    }
    if (!described)
        cdi_remove(grant->grants->inventory->root, grant->job);
    inventory_touch(grant->grants->inventory);
}

static bool has_settled(const struct grant *grant)
{
    for (size_t i = 0; i < json_array_size(grant->slots); i++) {
        const struct device *device =
            device_of(grant, json_array_get(grant->slots, i));

        if (device && !device->departure && !device_is_settled(device))
            return false;
    }
    return true;
}

void grants_advance(struct grants *grants)
{
    /* Releases come first: until they are sent, what the pass has reported
     * must not change. */
    for (guint i = grants->list->len; i-- > 0;) {
        const struct grant *grant = grants->list->pdata[i];

        if (grant->stage == STAGE_CLOSED && has_settled(grant)) {
            send_released(grants, grant->run);
            g_ptr_array_remove_index(grants->list, i);
        }
    }
    for (guint i = 0; i < grants->list->len; i++) {
        struct grant *grant = grants->list->pdata[i];

        if (grant->stage == STAGE_WAITING && !grant->recall)
            try_to_open(grant);
        else if (grant->stage == STAGE_REVOKED && grant->steps->len == 0)
            close_grant(grant);
    }
}

void grants_report_all(struct grants *grants)
{
    json_object_clear(grants->unconfirmed);
    json_object_update(grants->unconfirmed, grants->denials);
    for (guint i = 0; i < grants->list->len; i++) {
        const struct grant *grant = grants->list->pdata[i];

        inventory_send(grants->inventory, json_incref(grant->message));
    }
}

void grants_synced(struct grants *grants)
{
    const char *run = nullptr;
    json_t *denial = nullptr;

    json_object_foreach (grants->unconfirmed, run, denial)
        json_object_del(grants->denials, run);
    json_object_clear(grants->unconfirmed);
}

static json_t *find_slot(const struct grant *grant, const json_t *number)
{
    json_t *slot = nullptr;
    size_t i = 0;

    json_array_foreach (grant->slots, i, slot)
        if (json_equal(json_object_get(slot, "slot"), number))
            return slot;
    return nullptr;
}

static json_t *describe_slot(const json_t *slot, const struct device *device)
{
    const struct devnodes nodes = device_job_nodes(device);
    json_t *list = json_array();

    for (size_t i = 0; i < nodes.count; i++)
        json_array_append_new(
            list, json_pack("{s:i, s:i}", "major", major(nodes.items[i].number),
                            "minor", minor(nodes.items[i].number)));
    return json_pack("{s:I, s:s, s:s, s:o}", "slot", number_of(slot, "slot"),
                     "name", text_of(slot, "name"), "uuid",
                     text_of(slot, "uuid"), "nodes", list);
}

/* NULL unless the grant serves the step. If it has lost a device, the step
 * waits for the broker's denial, which comes once the job is dealt with. */
static json_t *describe_slots(const struct grant *grant, const json_t *step)
{
    const json_t *numbers = json_object_get(step, "slots");
    g_autoptr(json_t) list = json_array();

    if (grant->stage != STAGE_OPEN || grant->job != number_of(step, "job") ||
        grant->uid != number_of(step, "uid"))
        return nullptr;
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        const json_t *slot = find_slot(grant, json_array_get(numbers, i));
        const struct device *device = slot ? device_of(grant, slot) : nullptr;

        if (!device || !device_is_open_to(device, grant->run) ||
            device->awaited || device->fault)
            return nullptr;
        json_array_append_new(list, describe_slot(slot, device));
    }
    return g_steal_pointer(&list);
}

static json_t *refusal(const char *text)
{
    return json_pack("{s:s, s:s}", "op", "error", "message", text);
}

/* A pid of 0 holds nothing: a prolog only looks. */
static json_t *let_go(struct grant *grant, json_t *devices, int pid)
{
    g_autofree char *name = cdi_name(grant->job);
    g_autofree char *map = map_path(grant->message);
    g_autoptr(GArray) nodes = container_nodes(grant);
    g_autofree char *paths = cdi_paths(nodes);
    struct err err;

    if (pid && !add_step(grant, pid, start_time(pid))) {
        err_set(&err, "watch process %d: %s", pid, strerror(errno));
        return refusal(err.text);
    }
    return json_pack("{s:s, s:O, s:{s:s, s:s, s:s}}", "op", "go", "devices",
                     devices, "environment", "HOTGRES_CDI_DEVICE", name,
                     "HOTGRES_MAP", map, "HOTGRES_DEVICE_FILES", paths);
}

json_t *grants_answer(struct grants *grants, json_t *step, int pid)
{
    const char *run = nullptr;
    json_t *denial = nullptr;

    if (!json_is_integer(json_object_get(step, "job")) ||
        !json_is_integer(json_object_get(step, "uid")) ||
        !json_is_array(json_object_get(step, "slots")))
        return refusal("step: job, uid or slots is missing");
    if (json_is_false(json_object_get(step, "hold")))
        pid = 0;
    for (guint i = grants->list->len; i-- > 0;) {
        struct grant *grant = grants->list->pdata[i];
        g_autoptr(json_t) devices = describe_slots(grant, step);

        if (grant->recall && grant->stage < STAGE_REVOKED &&
            grant->job == number_of(step, "job"))
            return refusal(text_of(grant->message, "recalled"));
        if (devices && !json_object_get(grants->denials, grant->run))
            return let_go(grant, devices, pid);
        if (grant->stage == STAGE_WAITING && peers_refusal(grant->peers) &&
            grant->job == number_of(step, "job"))
            return refusal(peers_refusal(grant->peers));
    }
    json_object_foreach (grants->denials, run, denial)
        if (number_of(denial, "job") == number_of(step, "job"))
            return refusal(text_of(denial, "reason"));
    return nullptr;
}

json_t *grants_save(const struct grants *grants)
{
    json_t *list = json_array();

    for (guint i = 0; i < grants->list->len; i++) {
        const struct grant *grant = grants->list->pdata[i];
        json_t *steps = json_array();

        for (guint j = 0; j < grant->steps->len; j++) {
            const struct step *step = grant->steps->pdata[j];

            json_array_append_new(steps,
                                  json_pack("{s:i, s:I}", "pid", step->pid,
                                            "start", step->start));
        }
        json_array_append_new(list, json_pack("{s:O, s:i, s:o, s:I}", "grant",
                                              grant->message, "stage",
                                              grant->stage, "steps", steps,
                                              "deadline", grant->deadline));
    }
    return json_pack("{s:o, s:O}", "list", list, "denials", grants->denials);
}

static void restore(struct grants *grants, const json_t *saved)
{
    json_t *message = json_object_get(saved, "grant");
    json_t *step = nullptr;
    size_t i = 0;
    struct err err;

    if (!check_grant(message, &err)) {
        g_warning("saved %s", err.text);
        return;
    }
    struct grant *grant = keep(grants, message);
    grant->stage = MIN(number_of(saved, "stage"), STAGE_REVOKED);
    json_array_foreach (json_object_get(saved, "steps"), i, step) {
        const int pid = (int)number_of(step, "pid");

        if (start_time(pid) == number_of(step, "start"))
            add_step(grant, pid, number_of(step, "start"));
    }
    grant->deadline = number_of(saved, "deadline");
    if (text_of(message, "recalled"))
        grant_start_recall(grant, true);
}

struct grants *grants_new(struct inventory *inventory, json_t *saved)
{
    struct grants *grants = g_new(struct grants, 1);
    json_t *grant = nullptr;
    size_t i = 0;

    *grants =
        (struct grants){inventory, g_ptr_array_new_with_free_func(free_grant),
                        json_object(), json_object()};
    json_object_update(grants->denials, json_object_get(saved, "denials"));
    json_array_foreach (json_object_get(saved, "list"), i, grant)
        restore(grants, grant);
    inventory_touch(inventory);
    return grants;
}

void grants_free(struct grants *grants)
{
    g_ptr_array_unref(grants->list);
    json_decref(grants->denials);
    json_decref(grants->unconfirmed);
    g_free(grants);
}
