/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Liqid's Director. A machine's devices change in an edit, which takes effect
 * when the fabric is reprogrammed. The Director may list what an open edit only
 * intends, so a listing first cancels each edit that a failed call, or a broker
 * before this one, may have left open. Only configured machines are touched. */
#include "broker/fabric/http.h"

struct liqid {
    const struct fabric *fabric;
    struct http *http;
    GMutex lock;         /* of these two; held while edits are cancelled */
    bool recovered;      /* from whatever an earlier process left */
    GHashTable *unsure;  /* names of machines that may have an edit open */
    json_t *unsure_pool; /* the same for a group; only a transaction uses it */
};

/* A host's note has "machine" and its "group". A device's has its "status" and,
 * unless it is in none, its "group". */

static json_t *part(const json_t *reply, const char *key)
{
    return json_object_get(json_object_get(reply, "response"), key);
}

static char *explain(const json_t *body)
{
    const json_t *first = json_array_get(part(body, "errors"), 0);

    return g_strdup(reply_text(first, "message"));
}

static void *open_liqid(struct fabric *fabric, GError **error)
{
    static const struct http_vendor vendor = {.explain = explain};
    struct http *http =
        http_new(fabric, "url", fabric->section->url, &vendor, error);

    if (!http)
        return nullptr;
    struct liqid *liqid = g_new0(struct liqid, 1);
    liqid->fabric = fabric;
    liqid->http = http;
    liqid->unsure =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_mutex_init(&liqid->lock);
    return liqid;
}

static void close_liqid(void *state)
{
    struct liqid *liqid = state;

    http_free(liqid->http);
    g_hash_table_unref(liqid->unsure);
    json_decref(liqid->unsure_pool);
    g_mutex_clear(&liqid->lock);
    g_free(liqid);
}

/* A failure comes inside an HTTP 200 as well. */
static bool unwrap(const struct liqid *liqid, const http_call *call,
                   GError **error)
{
    const json_t *code = part(call->reply, "code");

    if (!json_is_integer(code))
        fabric_fail(error,
                    call->method ? FABRIC_ERROR_UNKNOWN : FABRIC_ERROR_DOWN,
                    "the reply has no response.code");
    else if (json_integer_value(code) > 0 ||
             json_array_size(part(call->reply, "errors")) > 0)
        http_fail(liqid->http, call->reply,
                  call->method ? FABRIC_ERROR_REFUSED : FABRIC_ERROR_DOWN,
                  error);
    else if (!call->method && !json_is_array(part(call->reply, "data")))
        fabric_fail(error, FABRIC_ERROR_DOWN, "the reply has no response.data");
    else
        return true;
    g_prefix_error(error, "%s %s: ", call->method ? call->method : "GET",
                   call->path);
    return false;
}

/* Returns the array of data, which is the caller's. */
static json_t *get(const struct liqid *liqid, const char *path, GError **error)
{
    g_auto(http_call) call = {.path = path};

    if (http_send(liqid->http, &call, error) && unwrap(liqid, &call, error))
        return json_incref(part(call.reply, "data"));
    (*error)->code = FABRIC_ERROR_DOWN;
    return nullptr;
}

static bool has_state(const http_call *poll, const char *state)
{
    return reply_is(json_array_get(part(poll->reply, "data"), 0),
                    "command_execution_state", state);
}

/* The Director forgets a command that has succeeded. */
static bool has_ended(const http_call *poll)
{
    return poll->status == 404 || has_state(poll, "SUCCESS") ||
           has_state(poll, "FAILURE");
}

static bool change(const struct liqid *liqid, const char *method,
                   const char *path, const json_t *body, GError **error)
{
    g_auto(http_call) call = {.method = method, .path = path, .body = body};

    if (!http_send(liqid->http, &call, error) || !unwrap(liqid, &call, error))
        return false;
    if (call.status != 202)
        return true;
    const json_t *links =
        json_object_get(json_array_get(part(call.reply, "data"), 0), "links");
    g_auto(http_call)
        poll = {.link = reply_text(json_array_get(links, 0), "href")};
    if (!poll.link)
        return fabric_fail(error, FABRIC_ERROR_UNKNOWN,
                           "%s was accepted, with no link to its result", path);
    return http_await(liqid->http, &poll, has_ended, error) &&
           (!has_state(&poll, "FAILURE") ||
            fabric_fail(error, FABRIC_ERROR_REFUSED, "%s has failed", path));
}

static bool is_configured(const struct liqid *liqid, const json_t *machine)
{
    const struct conf *conf = liqid->fabric->conf;
    const char *name = reply_text(machine, "mach_name");

    for (size_t i = 0; i < conf->port_count; i++)
        if (&conf->fabrics[conf->ports[i].fabric] == liqid->fabric->section &&
            fabric_same_id(conf->ports[i].id, name))
            return true;
    return false;
}

static void suspect(struct liqid *liqid, const char *machine)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&liqid->lock);

    g_hash_table_add(liqid->unsure, g_strdup(machine));
}

/* The pool of a group, or of a machine's group, as its calls name it. */
static json_t *pool_of(const struct liqid *liqid, const json_t *record,
                       GError **error)
{
    g_autoptr(json_t) place = get(liqid, "/coordinates", error);

    return place ? json_pack("{sO? sO? sO?}", "grp_id",
                             json_object_get(record, "grp_id"), "fabr_id",
                             json_object_get(record, "fabr_id"), "coordinates",
                             json_array_get(place, 0))
                 : nullptr;
}

/* An open edit of a pool wires nothing, but would block the next. */
static void cancel_pool(const struct liqid *liqid, const json_t *record)
{
    g_autoptr(GError) failure = nullptr;
    g_autoptr(json_t) pool = pool_of(liqid, record, &failure);

    if (pool)
        change(liqid, "POST", "/pool/cancel", pool, &failure);
}

/* A refusal says that the machine has no edit open. */
static bool cancel_edits(struct liqid *liqid, const json_t *machines,
                         GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&liqid->lock);
    const bool all = liqid->fabric->in_charge && !liqid->recovered;

    REPLY_EACH (machine, machines) {
        const char *name = reply_text(machine, "mach_name");
        g_autoptr(GError) failure = nullptr;

        if (!g_hash_table_contains(liqid->unsure, name) &&
            !(all && is_configured(liqid, machine)))
            continue;
        if (!change(liqid, "POST", "/fabric/edit/cancel", machine, &failure) &&
            failure->code != FABRIC_ERROR_REFUSED)
            return fabric_fail(error, FABRIC_ERROR_DOWN,
                               "an edit may be open: %s", failure->message);
        if (all)
            cancel_pool(liqid, machine);
        g_hash_table_remove(liqid->unsure, name);
    }
    liqid->recovered = true;
    return true;
}

static json_t *get_records(const struct liqid *liqid, const char *path,
                           const char *name, const char *number, GError **error)
{
    g_autoptr(json_t) records = get(liqid, path, error);

    REPLY_EACH (record, records)
        if (!reply_text(record, name) ||
            (number && reply_number(record, number) < 0)) {
            fabric_fail(error, FABRIC_ERROR_DOWN, "GET %s: a record lacks %s",
                        path, reply_text(record, name) ? number : name);
            return nullptr;
        }
    return g_steal_pointer(&records);
}

static json_t *find(const json_t *records, const char *key, int number)
{
    REPLY_EACH (record, records)
        if (number >= 0 && reply_number(record, key) == number)
            return record;
    return nullptr;
}

/* A group without a configured machine is somebody else's. */
static char *holder_of(const struct liqid *liqid, const json_t *machines,
                       const json_t *member, int group)
{
    const int id = reply_number(member, "mach_id");
    const json_t *holder = find(machines, "mach_id", id);

    if (holder)
        return fabric_quote(reply_text(holder, "mach_name"));
    if (id > 0)
        return g_strdup_printf("machine %d", id);
    REPLY_EACH (machine, machines)
        if (reply_number(machine, "grp_id") == group &&
            is_configured(liqid, machine))
            return nullptr;
    return g_strdup_printf("group %d", group);
}

static bool read_group(const struct liqid *liqid, const json_t *machines,
                       json_t *group, GHashTable *devices, GError **error)
{
    const int id = reply_number(group, "grp_id");
    g_autofree char *path =
        g_strdup_printf("/predevice?dev_type=gpu&grp_id=%d", id);
    g_autoptr(json_t) members =
        get_records(liqid, path, "name", nullptr, error);

    REPLY_EACH (member, members) {
        struct fabric_device *device =
            g_hash_table_lookup(devices, reply_text(member, "name"));

        if (!device || device->host)
            continue;
        json_object_set(device->note, "group", group);
        device->host = holder_of(liqid, machines, member, id);
    }
    return members != nullptr;
}

static bool read_devices(const struct liqid *liqid,
                         struct fabric_inventory *inventory,
                         const json_t *machines, const json_t *groups,
                         GError **error)
{
    const int64_t deadline = fabric_deadline(liqid->fabric);
    g_autoptr(GHashTable) devices = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(json_t) gpus =
        get_records(liqid, "/status/gpu?filter=false", "name", nullptr, error);

    if (!gpus)
        return false;
    REPLY_EACH (status, gpus) {
        struct fabric_device *device =
            fabric_add_device(inventory, reply_text(status, "name"));
        const char *box = reply_text(status, "swit_gid");

        device->pci_id = reply_pci_id(status, "vid", "did");
        device->enclosure = box ? fabric_quote(box) : nullptr;
        device->note = json_pack("{sO}", "status", status);
        g_hash_table_insert(devices, device->id, device);
    }
    REPLY_EACH (group, groups)
        if (!fabric_check_time(liqid->fabric, deadline, error) ||
            !read_group(liqid, machines, group, devices, error))
            return false;
    return true;
}

static bool list(void *state, struct fabric_inventory *inventory,
                 GError **error)
{
    struct liqid *liqid = state;
    g_autoptr(json_t) machines =
        get_records(liqid, "/machine", "mach_name", "mach_id", error);
    g_autoptr(json_t) groups =
        machines && cancel_edits(liqid, machines, error)
            ? get_records(liqid, "/group", "group_name", "grp_id", error)
            : nullptr;

    if (!groups)
        return false;
    inventory->portless = true;
    REPLY_EACH (machine, machines) {
        json_t *group = find(groups, "grp_id", reply_number(machine, "grp_id"));

        if (!group)
            return fabric_fail(error, FABRIC_ERROR_DOWN,
                               "a machine is in none of the listed groups");
        fabric_add_host(inventory, reply_text(machine, "mach_name"))->note =
            json_pack("{sO sO}", "machine", machine, "group", group);
    }
    if (json_array_size(machines) == 0)
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "the Director lists no machine");
    return read_devices(liqid, inventory, machines, groups, error);
}

static json_t *membership(const struct fabric_step *step, json_t *group)
{
    return json_pack("{sO sO}", "deviceStatus",
                     json_object_get(step->device->note, "status"), "group",
                     group);
}

/* Puts the device into a group's pool, or takes it out. The cancelling after a
 * failure may have failed too, so it is repeated before the next edit. */
static bool edit_pool(struct liqid *liqid, const struct fabric_step *step,
                      const char *method, json_t *group, GError **error)
{
    g_autoptr(json_t) member = membership(step, group);
    g_autoptr(json_t) pool = pool_of(liqid, group, error);

    if (!pool)
        return false;
    if (liqid->unsure_pool)
        cancel_pool(liqid, liqid->unsure_pool);
    g_clear_pointer(&liqid->unsure_pool, json_decref);
    if (change(liqid, "POST", "/pool/edit", pool, error) &&
        change(liqid, method, "/predevice/gpu", member, error) &&
        change(liqid, "POST", "/pool/done", pool, error))
        return true;
    liqid->unsure_pool = json_incref(pool);
    cancel_pool(liqid, pool);
    (*error)->code = FABRIC_ERROR_DOWN;
    return false;
}

static bool join_group(struct liqid *liqid, const struct fabric_step *step,
                       GError **error)
{
    json_t *from = json_object_get(step->device->note, "group");
    json_t *to = json_object_get(step->host->note, "group");

    return from == to ||
           ((!from || edit_pool(liqid, step, "DELETE", from, error)) &&
            edit_pool(liqid, step, "POST", to, error));
}

/* The Director refuses while another edit is open. That may be one of hotgres's
 * own that arrived after its cancelling, so the next listing recovers anew. */
static bool begin_edit(struct liqid *liqid, const json_t *machine,
                       const GPtrArray *steps, GError **error)
{
    const int64_t since = g_get_monotonic_time();

    for (bool first = true;
         !change(liqid, "POST", "/fabric/edit", machine, error);
         first = false) {
        if ((*error)->code != FABRIC_ERROR_REFUSED) {
            (*error)->code = FABRIC_ERROR_DOWN;
            return false;
        }
        g_mutex_lock(&liqid->lock);
        liqid->recovered = liqid->recovered && !first;
        g_mutex_unlock(&liqid->lock);
        if (!transaction_yield(liqid->fabric, steps, since, error))
            return false;
    }
    return true;
}

/* A refusal is the step's alone. Nothing is wired before the reprogramming, so
 * no failure here leaves a doubt. */
static bool relate(const struct liqid *liqid, struct fabric_step *step,
                   GError **error)
{
    const json_t *note = step->host->note;
    g_autoptr(json_t) body =
        json_pack("{so sO}", "groupDeviceRelator",
                  membership(step, json_object_get(note, "group")), "machine",
                  json_object_get(note, "machine"));

    return step->error ||
           change(liqid, step->attach ? "POST" : "DELETE", "/relate/gpu", body,
                  &step->error) ||
           step->error->code == FABRIC_ERROR_REFUSED ||
           fabric_fail(error, FABRIC_ERROR_DOWN, "%s", step->error->message);
}

static bool edit(struct liqid *liqid, const json_t *machine,
                 const GPtrArray *steps, GError **error)
{
    if (!begin_edit(liqid, machine, steps, error))
        return false;
    for (unsigned i = 0; i < steps->len; i++)
        if (!relate(liqid, steps->pdata[i], error))
            return false;
    return change(liqid, "POST", "/fabric/reprogram", machine, error);
}

static bool send_steps(void *state, const GPtrArray *steps, GError **error)
{
    struct liqid *liqid = state;
    const struct fabric_step *first = steps->pdata[0];
    g_autoptr(json_t) machine =
        json_incref(json_object_get(first->host->note, "machine"));
    g_autoptr(json_t) alone = json_pack("[O]", machine);

    for (unsigned i = 0; i < steps->len; i++) {
        struct fabric_step *step = steps->pdata[i];

        if (step->attach && join_group(liqid, step, &step->error))
            json_object_set(step->device->note, "group",
                            json_object_get(step->host->note, "group"));
    }
    if (edit(liqid, machine, steps, error))
        return true;
    suspect(liqid, first->host->id);
    cancel_edits(liqid, alone, nullptr);
    return false;
}

const struct fabric_driver liqid_driver = {
    .name = "liqid",
    .keys = HTTP_KEYS,
    .open = open_liqid,
    .close = close_liqid,
    .list = list,
    .send = send_steps,
    .scope = FABRIC_SCOPE_HOST_IN_TURN,
};
