/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Picks a section's driver and holds every driver to the same rules: an
 * inventory is whole, sorted and free of repeats, or it is an error. */
#include "broker/fabric/driver.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "broker/fabric/chain.h"

enum {
    ID_MAX = 255,
    QUOTE_MAX = 300,
    PAUSE_MIN_MS = 1,
    PAUSE_BRISK_MS = 10,
    BACK_OFF_MIN_MS = 5,
    BACK_OFF_MAX_MS = 1000,
};

G_DEFINE_QUARK(fabric_error, fabric_error)

static const struct {
    enum fabric_key key;
    const char *name;
    size_t offset;
} keys[] = {
    {FABRIC_KEY_URL, "url", offsetof(struct conf_fabric, url)},
    {FABRIC_KEY_USER, "user", offsetof(struct conf_fabric, user)},
    {FABRIC_KEY_PASSWORD_FILE, "password_file",
     offsetof(struct conf_fabric, password_file)},
    {FABRIC_KEY_CA_FILE, "ca_file", offsetof(struct conf_fabric, ca_file)},
    {FABRIC_KEY_APPLY_URL, "apply_url",
     offsetof(struct conf_fabric, apply_url)},
    {FABRIC_KEY_COMMAND, "command", offsetof(struct conf_fabric, command)},
    {FABRIC_KEY_DIALECT, "dialect", offsetof(struct conf_fabric, dialect)},
};

bool fabric_fail(GError **error, enum fabric_error code, const char *format,
                 ...)
{
    va_list args;

    va_start(args, format);
    g_propagate_error(error,
                      g_error_new_valist(FABRIC_ERROR, code, format, args));
    va_end(args);
    return false;
}

bool fabric_doubt(GError **error)
{
    if (error && *error)
        (*error)->code = FABRIC_ERROR_UNKNOWN;
    return false;
}

bool fabric_same_id(const char *a, const char *b)
{
    return a && b && g_ascii_strcasecmp(a, b) == 0;
}

bool fabric_is_printable(const char *text)
{
    const char *end = text;

    while (g_ascii_isprint(*end))
        end++;
    return !*end && end > text;
}

char *fabric_quote(const char *text)
{
    char *copy = g_strndup(text, MIN(strlen(text), QUOTE_MAX));

    for (char *c = copy; *c; c++)
        if (!g_ascii_isprint(*c))
            *c = g_ascii_isspace(*c) ? ' ' : '?';
    return copy;
}

int64_t fabric_deadline(const struct fabric *fabric)
{
    return g_get_monotonic_time() +
           fabric->section->timeout * G_TIME_SPAN_SECOND;
}

bool fabric_check_time(const struct fabric *fabric, int64_t deadline,
                       GError **error)
{
    return g_get_monotonic_time() < deadline ||
           fabric_fail(error, FABRIC_ERROR_DOWN,
                       "the requests so far have taken over %d s",
                       fabric->section->timeout);
}

static bool rest(const struct fabric *fabric, int64_t waited_ms, int64_t ms)
{
    GPollFD cancel;

    if (waited_ms >= fabric->section->timeout * 1000L ||
        !g_cancellable_make_pollfd(fabric->cancel, &cancel))
        return false;
    g_poll(&cancel, 1, (int)ms);
    g_cancellable_release_fd(fabric->cancel);
    return !g_cancellable_is_cancelled(fabric->cancel);
}

/* The end of a wait is noticed at most 10 ms or 1% late. */
bool fabric_pause(const struct fabric *fabric, int64_t since)
{
    const int64_t waited_ms = (g_get_monotonic_time() - since) / 1000;

    return rest(fabric, waited_ms,
                MAX(CLAMP(waited_ms / 4, PAUSE_MIN_MS, PAUSE_BRISK_MS),
                    waited_ms / 100));
}

bool fabric_back_off(const struct fabric *fabric, int64_t since, int seconds)
{
    const int64_t waited_ms = (g_get_monotonic_time() - since) / 1000;
    const int64_t least_ms = seconds * 1000L;

    return rest(
        fabric, waited_ms + least_ms,
        MAX(CLAMP(waited_ms / 8, BACK_OFF_MIN_MS, BACK_OFF_MAX_MS), least_ms));
}

static void free_host(void *record)
{
    struct fabric_host *host = record;

    g_free(host->id);
    g_free(host->problem);
    json_decref(host->note);
    g_free(host);
}

static void free_device(void *record)
{
    struct fabric_device *device = record;

    g_free(device->id);
    g_free(device->host);
    g_free(device->port);
    g_free(device->parent);
    g_free(device->enclosure);
    g_free(device->problem);
    json_decref(device->note);
    g_free(device);
}

struct fabric_host *fabric_add_host(struct fabric_inventory *inventory,
                                    const char *id)
{
    struct fabric_host *host = g_new0(struct fabric_host, 1);

    host->id = g_strdup(id);
    g_ptr_array_add(inventory->hosts, host);
    return host;
}

struct fabric_device *fabric_add_device(struct fabric_inventory *inventory,
                                        const char *id)
{
    struct fabric_device *device = g_new0(struct fabric_device, 1);

    device->id = g_strdup(id);
    g_ptr_array_add(inventory->devices, device);
    return device;
}

void fabric_inventory_free(struct fabric_inventory *inventory)
{
    if (!inventory)
        return;
    g_ptr_array_unref(inventory->hosts);
    g_ptr_array_unref(inventory->devices);
    g_free(inventory);
}

static const struct fabric_driver *find_driver(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(nullptr);

    for (size_t i = 0; fabric_drivers[i]; i++) {
        if (g_ascii_strcasecmp(fabric_drivers[i]->name, name) == 0)
            return fabric_drivers[i];
        g_string_append_printf(names, "%s%s", i ? " or " : "",
                               fabric_drivers[i]->name);
    }
    fabric_fail(error, FABRIC_ERROR_CONFIG, "driver must be %s, not \"%s\"",
                names->str, name);
    return nullptr;
}

static bool open_driver(struct fabric *fabric, GError **error)
{
    fabric->driver = find_driver(fabric->section->driver, error);
    if (!fabric->driver)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (!(fabric->driver->keys & keys[i].key) &&
            G_STRUCT_MEMBER(const char *, fabric->section, keys[i].offset))
            return fabric_fail(error, FABRIC_ERROR_CONFIG,
                               "the %s driver takes no %s",
                               fabric->driver->name, keys[i].name);
    fabric->state = fabric->driver->open(fabric, error);
    return fabric->state && fabric_read_password(fabric, error) &&
           chain_open(fabric, error);
}

struct fabric *fabric_new(const struct conf *conf, int index, GError **error)
{
    struct fabric *fabric = g_new0(struct fabric, 1);
    const struct conf_section *section = &conf->fabrics[index].section;

    /* GLib makes its C locale at first use. A thread that has to wait for that
     * gets errno set, and g_ascii_string_to_unsigned() refuses its number. */
    g_ascii_strtoull("0", nullptr, 10);
    fabric->conf = conf;
    fabric->section = &conf->fabrics[index];
    fabric->cancel = g_cancellable_new();
    if (open_driver(fabric, error))
        return fabric;
    g_prefix_error(error, "%s:%d: [fabric %s]: ", conf->path, section->line,
                   section->name);
    fabric_free(fabric);
    return nullptr;
}

void fabric_free(struct fabric *fabric)
{
    if (!fabric)
        return;
    chain_free(fabric->chain);
    if (fabric->state)
        fabric->driver->close(fabric->state);
    g_object_unref(fabric->cancel);
    g_free(fabric->password);
    g_free(fabric);
}

void fabric_guard(struct fabric *fabric, bool (*permit)(void *data), void *data)
{
    fabric->permit = permit;
    fabric->permit_data = data;
}

void fabric_take_charge(struct fabric *fabric)
{
    fabric->in_charge = true;
}

bool fabric_may_send(const struct fabric *fabric)
{
    return !g_cancellable_is_cancelled(fabric->cancel) &&
           (!fabric->permit || fabric->permit(fabric->permit_data));
}

void fabric_cancel(struct fabric *fabric)
{
    g_cancellable_cancel(fabric->cancel);
}

/* Both kinds of record begin with their id. */
static const char *id_of(const void *record)
{
    return *(char *const *)record;
}

static int compare_ids(const void *a, const void *b)
{
    return g_ascii_strcasecmp(id_of(*(void *const *)a),
                              id_of(*(void *const *)b));
}

static const void *find_record(const GPtrArray *records, const char *id)
{
    const void *key = &id;
    void *const *found = records->len
                             ? bsearch(&key, records->pdata, records->len,
                                       sizeof(void *), compare_ids)
                             : nullptr;

    return found ? *found : nullptr;
}

const struct fabric_host *
fabric_find_host(const struct fabric_inventory *inventory, const char *id)
{
    return find_record(inventory->hosts, id);
}

const struct fabric_device *
fabric_find_device(const struct fabric_inventory *inventory, const char *id)
{
    return find_record(inventory->devices, id);
}

static bool sort_records(GPtrArray *records, GError **error)
{
    g_ptr_array_sort(records, compare_ids);
    for (unsigned i = 0; i < records->len; i++) {
        const char *id = id_of(records->pdata[i]);

        if (!fabric_is_printable(id) || strlen(id) > ID_MAX)
            return fabric_fail(error, FABRIC_ERROR_DOWN,
                               "the listing has an id that is empty, "
                               "unprintable or longer than %d characters",
                               ID_MAX);
        if (i > 0 && fabric_same_id(id, id_of(records->pdata[i - 1])))
            return fabric_fail(error, FABRIC_ERROR_DOWN,
                               "the listing has %s twice", id);
    }
    return true;
}

static struct fabric_inventory *list(const struct fabric *fabric, bool glance,
                                     GError **error)
{
    struct fabric_inventory *inventory = g_new0(struct fabric_inventory, 1);
    GError *failure = nullptr;

    inventory->glance = glance;
    inventory->width = transaction_width(fabric);
    inventory->hosts = g_ptr_array_new_with_free_func(free_host);
    inventory->devices = g_ptr_array_new_with_free_func(free_device);
    if (fabric->driver->list(fabric->state, inventory, &failure) &&
        sort_records(inventory->hosts, &failure) &&
        sort_records(inventory->devices, &failure)) {
        fabric_censor(fabric, inventory);
        return inventory;
    }
    failure->code = FABRIC_ERROR_DOWN;
    g_propagate_error(error, failure);
    fabric_inventory_free(inventory);
    return nullptr;
}

struct fabric_inventory *fabric_list_own(const struct fabric *fabric,
                                         GError **error)
{
    return list(fabric, false, error);
}

struct fabric_inventory *fabric_glance(const struct fabric *fabric,
                                       GError **error)
{
    return list(fabric, true, error);
}

struct fabric_inventory *fabric_list(struct fabric *fabric, GError **error)
{
    struct fabric_inventory *inventory = fabric_list_own(fabric, error);

    if (inventory && fabric->chain)
        chain_extend(fabric->chain, inventory);
    return inventory;
}

static bool transact(const struct fabric *fabric, struct fabric_change *change,
                     GError **error)
{
    merge_run(fabric, &change, 1);
    if (change->error)
        g_propagate_error(error, change->error);
    return !change->error;
}

bool fabric_attach_own(const struct fabric *fabric, const char *device,
                       const char *host, char **port, GError **error)
{
    struct fabric_change change = {
        .attach = true, .device = device, .host = host};

    if (!fabric->driver->send)
        return fabric->driver->attach(fabric->state, device, host, port, error);
    const bool ok = transact(fabric, &change, error);
    *port = change.port;
    return ok;
}

bool fabric_detach_own(const struct fabric *fabric, const char *device,
                       const char *host, GError **error)
{
    struct fabric_change change = {.device = device, .host = host};

    if (!fabric->driver->send)
        return fabric->driver->detach(fabric->state, device, host, error);
    return transact(fabric, &change, error);
}

bool fabric_attach(struct fabric *fabric, const char *device, const char *host,
                   char **port, GError **error)
{
    *port = nullptr;
    if (fabric->chain)
        return chain_attach(fabric->chain, device, host, port, error);
    return fabric_attach_own(fabric, device, host, port, error);
}

bool fabric_detach(struct fabric *fabric, const char *device, const char *host,
                   GError **error)
{
    if (fabric->chain)
        return chain_detach(fabric->chain, device, host, error);
    return fabric_detach_own(fabric, device, host, error);
}

bool fabric_merges(const struct fabric *fabric)
{
    return fabric->driver->send && !fabric->chain;
}

void fabric_apply(struct fabric *fabric, struct fabric_change *const *changes,
                  size_t count)
{
    if (fabric_merges(fabric)) {
        merge_run(fabric, changes, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct fabric_change *c = changes[i];

        if (c->attach)
            fabric_attach(fabric, c->device, c->host, &c->port, &c->error);
        else
            fabric_detach(fabric, c->device, c->host, &c->error);
    }
}
