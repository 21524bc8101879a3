/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Attaches and detaches through the ExpEther Manager. Its calls name no host
 * and check nothing, so each change is preceded by a look at the device's group
 * and followed by reading it back, and the counting of a host's devices is done
 * here, changes under way included. */
#include "broker/fabric/expether.h"

#include "broker/fabric/http.h"

struct expether {
    const struct fabric *fabric;
    struct http *http;
    GMutex lock;
    GPtrArray *claims;
};

/* A place in a host's group, for a device that the manager may not show yet. */
struct claim {
    char *device;
    int group;
    int64_t expires;
};

/* A card, with the reply that it borrows from. */
struct fetched {
    struct expether_card card;
    json_t *reply;
};

/* One attach or detach. */
typedef struct {
    struct expether *ee;
    const char *device_id, *host_id;
    struct fetched device, host;
} change;

static void clear_change(change *c)
{
    json_decref(c->device.reply);
    json_decref(c->host.reply);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(change, clear_change)

static char *explain(const json_t *body)
{
    const char *message = reply_text(body, "message");
    const int code = reply_number(body, "code");

    if (code < 0)
        return g_strdup(message);
    return g_strdup_printf("error %d%s%s", code, message ? ", " : "",
                           message ? message : "");
}

static void free_claim(void *data)
{
    struct claim *claim = data;

    g_free(claim->device);
    g_free(claim);
}

static void *open_manager(struct fabric *fabric, GError **error)
{
    static const struct http_vendor vendor = {.explain = explain};
    struct http *http =
        http_new(fabric, "url", fabric->section->url, &vendor, error);

    if (!http)
        return nullptr;
    struct expether *ee = g_new0(struct expether, 1);
    ee->fabric = fabric;
    ee->http = http;
    ee->claims = g_ptr_array_new_with_free_func(free_claim);
    g_mutex_init(&ee->lock);
    return ee;
}

static void close_manager(void *state)
{
    struct expether *ee = state;

    http_free(ee->http);
    g_ptr_array_unref(ee->claims);
    g_mutex_clear(&ee->lock);
    g_free(ee);
}

static bool list(void *state, struct fabric_inventory *inventory,
                 GError **error)
{
    const struct expether *ee = state;
    struct expether_listing *listing = expether_listing_new(inventory);
    struct reply_records cards = {"devices", expether_listing_add, listing, 0};
    const bool ok =
        http_get_records(ee->http, "/devices/detail", &cards, error) &&
        (cards.count > 0 ||
         fabric_fail(error, FABRIC_ERROR_DOWN,
                     "the manager lists no card, not even a host's"));

    expether_listing_finish(listing);
    return ok;
}

static char *path_of(const char *pattern, const char *id)
{
    g_autofree char *lower = g_ascii_strdown(id, -1);

    return http_path(pattern, lower);
}

/* A failure leaves the card's last record in place. */
static bool fetch(const struct expether *ee, const char *id, bool is_host,
                  struct fetched *into, GError **error)
{
    g_autofree char *path = path_of("/devices/{}", id);
    g_autoptr(json_t) reply = http_get(ee->http, path, error);
    struct expether_card card;

    if (!reply ||
        !expether_card_read(&card, json_object_get(reply, "device"), error))
        return false;
    if (!fabric_same_id(card.id, id))
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "asked for %s, the manager sent another card", id);
    if (card.is_host != is_host)
        return fabric_fail(error, FABRIC_ERROR_REFUSED, "%s is not an %s", id,
                           is_host ? "eesv" : "eeio");
    json_decref(into->reply);
    *into = (struct fetched){card, g_steal_pointer(&reply)};
    return true;
}

static bool fetch_device(change *c, GError **error)
{
    return fetch(c->ee, c->device_id, false, &c->device, error);
}

static bool fetch_host(change *c, GError **error)
{
    return fetch(c->ee, c->host_id, true, &c->host, error);
}

static bool check_usable(const struct expether_card *card, GError **error)
{
    g_autofree char *problem = expether_card_problem(card);

    return !problem || fabric_fail(error, FABRIC_ERROR_REFUSED, "%s: %s",
                                   card->id, problem);
}

static bool check_not_foreign(const change *c, GError **error)
{
    const struct expether_card *device = &c->device.card;

    if (device->group != EXPETHER_GROUP_FREE)
        return (device->group == c->host.card.group &&
                device->group != EXPETHER_GROUP_UNSET) ||
               fabric_fail(error, FABRIC_ERROR_FOREIGN,
                           "%s is in group %d, which is not that of %s",
                           c->device_id, device->group, c->host_id);
    return !expether_card_link_is(device, "up") ||
           !reply_text(device->record, "eesv_mac_address") ||
           expether_card_linked(device, &c->host.card) ||
           fabric_fail(error, FABRIC_ERROR_FOREIGN,
                       "%s is still connected to a host other than %s",
                       c->device_id, c->host_id);
}

/* Sets the device's group. An answer that leaves the outcome open is settled
 * by one look, if that shows the change: it was sent only once. */
static bool set_group(change *c, int group, GError **error)
{
    g_autofree char *path = path_of("/devices/{}/group_id", c->device_id);
    g_autoptr(json_t) body =
        group == EXPETHER_GROUP_FREE
            ? nullptr
            : json_pack("{so}", "group_id", json_sprintf("%d", group));
    g_autoptr(GError) failure = nullptr;

    if (http_change(c->ee->http, body ? "PUT" : "DELETE", path, body, nullptr,
                    &failure))
        return true;
    if (failure->code == FABRIC_ERROR_UNKNOWN && fetch_device(c, nullptr) &&
        c->device.card.group == group)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

/* Adds the device's claim, and the ids of all that claim the group to `ids`.
 * This precedes the reading of the group: a concurrent attach is then either
 * claimed here, or over and listed there, or later and counts this one. */
static struct claim *add_claim(const change *c, GHashTable *ids)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&c->ee->lock);
    GPtrArray *claims = c->ee->claims;
    struct claim *claim = g_new(struct claim, 1);

    *claim =
        (struct claim){g_strdup(c->device_id), c->host.card.group, INT64_MAX};
    g_ptr_array_add(claims, claim);
    for (unsigned i = claims->len; i-- > 0;) {
        const struct claim *other = claims->pdata[i];

        if (other->expires < g_get_monotonic_time())
            g_ptr_array_remove_index_fast(claims, i);
        else if (other->group == claim->group)
            g_hash_table_add(ids, g_ascii_strdown(other->device, -1));
    }
    return claim;
}

/* A change that may yet land keeps its place for one more timeout. */
static void end_claim(struct expether *ee, struct claim *claim, bool may_land)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ee->lock);

    claim->expires = may_land ? fabric_deadline(ee->fabric) : 0;
}

static bool check_room(const change *c, GHashTable *ids, GError **error)
{
    const int limit = expether_card_limit(&c->host.card);
    g_autofree char *path =
        g_strdup_printf("/devices?status=eeio&group_id=%d", c->host.card.group);
    g_autoptr(json_t) reply = http_get(c->ee->http, path, error);
    const json_t *members = json_object_get(reply, "devices");

    if (!reply)
        return false;
    bool valid = json_is_array(members);
    for (size_t i = 0; valid && i < json_array_size(members); i++) {
        const char *id = reply_text(json_array_get(members, i), "id");

        valid = id != nullptr;
        if (valid)
            g_hash_table_add(ids, g_ascii_strdown(id, -1));
    }
    if (!valid)
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "the manager's list of group %d makes no sense",
                           c->host.card.group);
    return g_hash_table_size(ids) <= (unsigned)limit ||
           fabric_fail(error, FABRIC_ERROR_REFUSED,
                       "%s already has its limit of %d devices", c->host_id,
                       limit);
}

static bool join_group(change *c, GError **error)
{
    g_autoptr(GHashTable) ids =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GError) failure = nullptr;
    struct claim *claim = add_claim(c, ids);
    const bool ok = check_room(c, ids, &failure) &&
                    set_group(c, c->host.card.group, &failure);

    end_claim(c->ee, claim, !ok && failure->code == FABRIC_ERROR_UNKNOWN);
    if (!ok)
        g_propagate_error(error, g_steal_pointer(&failure));
    return ok;
}

/* Polls until `done` says so. A look that fails is only a look wasted, since
 * the manager has accepted the change. */
static bool await(change *c, bool (*done)(change *c, GError **error),
                  GError **error)
{
    const int64_t since = g_get_monotonic_time();
    g_autoptr(GError) failure = nullptr;

    do {
        g_clear_error(&failure);
        if (fetch_device(c, &failure) && done(c, &failure))
            return true;
    } while (failure->code != FABRIC_ERROR_FOREIGN &&
             fabric_pause(c->ee->fabric, since));
    g_propagate_error(error, g_steal_pointer(&failure));
    return fabric_doubt(error);
}

static bool not_yet(const change *c, const char *what, GError **error)
{
    return fabric_fail(error, FABRIC_ERROR_UNKNOWN,
                       "the manager accepted the change, but %s is %s %s",
                       c->device_id, what, c->host_id);
}

static bool is_connected(change *c, GError **error)
{
    if (!check_not_foreign(c, error))
        return false;
    if (c->device.card.group == EXPETHER_GROUP_FREE ||
        expether_card_link_is(&c->device.card, "down"))
        return not_yet(c, "not connected to", error);
    if (!fetch_host(c, error))
        return false;
    g_autofree char *port = expether_card_port(&c->device.card, &c->host.card);
    const json_t *ports =
        json_object_get(c->host.card.record, "downstream_ports");
    return port || json_array_size(ports) == 0 ||
           not_yet(c, "on no port of", error);
}

static bool is_unplugged(change *c, GError **error)
{
    return (c->device.card.group == EXPETHER_GROUP_FREE &&
            !expether_card_link_is(&c->device.card, "up")) ||
           (check_not_foreign(c, error) &&
            not_yet(c, "still connected to", error));
}

static bool attach(void *state, const char *device, const char *host,
                   char **port, GError **error)
{
    g_auto(change) c = {.ee = state, .device_id = device, .host_id = host};

    if (!fetch_host(&c, error) || !fetch_device(&c, error) ||
        !check_not_foreign(&c, error) || !check_usable(&c.host.card, error) ||
        !check_usable(&c.device.card, error))
        return false;
    if (c.device.card.group == EXPETHER_GROUP_FREE && !join_group(&c, error))
        return false;
    if (!await(&c, is_connected, error))
        return false;
    *port = expether_card_port(&c.device.card, &c.host.card);
    return true;
}

/* The device is read last, to keep the gap before the change short. */
static bool detach(void *state, const char *device, const char *host,
                   GError **error)
{
    g_auto(change) c = {.ee = state, .device_id = device, .host_id = host};

    if (!fetch_host(&c, error) || !fetch_device(&c, error) ||
        !check_not_foreign(&c, error))
        return false;
    if (c.device.card.group != EXPETHER_GROUP_FREE &&
        !set_group(&c, EXPETHER_GROUP_FREE, error))
        return false;
    return await(&c, is_unplugged, error);
}

const struct fabric_driver expether_driver = {
    .name = "expether",
    .keys = HTTP_KEYS,
    .open = open_manager,
    .close = close_manager,
    .list = list,
    .attach = attach,
    .detach = detach,
};
