/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every count follows each change at once, so no question walks the pool. */
#include "common/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    DEVICES_MAX = 1 << 17,
    NAME_LENGTH_MAX = 400,
};

struct fabric {
    bool known, up;
};

struct group {
    int total, pinned, owned;
    int usable; /* and not pinned */
    int held;  /* slots of jobs, less those with an unusable or pinned device */
    int unmet; /* slots of jobs that the mirror shows no device for yet */
    uint64_t rivals; /* types that are its devices' functions, or their whole */
};

/* One port's devices of one type. */
struct stock {
    int present, held;
    int pinned, pinned_held;
};

struct port {
    int limit;
    int slots; /* that jobs hold */
    int pinned;
    bool up;
};

struct slot {
    int holders, port, type;
    int leased;  /* devices that the mirror shows leased to it */
    int spoiled; /* unusable devices that the mirror shows leased to it */
    int pinned;  /* the same for usable ones that are pinned */
};

struct node {
    uint64_t held;
    struct slot slots[SLOT_MAX];
};

struct device {
    int fabric, type, port, slot; /* the last two may be -1 */
    bool usable, pinned, owned;   /* pinned implies usable, and a port */
};

struct pool {
    const struct conf *conf;
    bool live;
    unsigned inventory_version;
    struct fabric *fabrics;
    struct group *groups;
    struct port *ports;
    struct stock *stocks;
    struct node *nodes;
    struct device *devices;
    json_t *index; /* a device's name to its place in `devices` */
};

size_t pool_group_count(const struct pool *pool)
{
    return pool->conf->fabric_count * pool->conf->type_count;
}

static int group_index(const struct pool *pool, int fabric, int type)
{
    return fabric * (int)pool->conf->type_count + type;
}

int pool_group(const struct pool *pool, int port, int type)
{
    return group_index(pool, pool->conf->ports[port].fabric, type);
}

static struct stock *stock_of(const struct pool *pool, int port, int type)
{
    return &pool->stocks[port * (int)pool->conf->type_count + type];
}

static int first_port(const struct pool *pool, int node)
{
    return (int)(pool->conf->nodes[node].ports - pool->conf->ports);
}

static int end_port(const struct pool *pool, int node)
{
    return first_port(pool, node) + (int)pool->conf->nodes[node].port_count;
}

struct pool *pool_new(const struct conf *conf)
{
    struct pool *pool = calloc(1, sizeof(*pool));

    if (!pool)
        return nullptr;
    pool->conf = conf;
    pool->fabrics = calloc(conf->fabric_count + 1, sizeof(*pool->fabrics));
    pool->groups = calloc(pool_group_count(pool) + 1, sizeof(*pool->groups));
    pool->ports = calloc(conf->port_count + 1, sizeof(*pool->ports));
    pool->stocks =
        calloc(conf->port_count * conf->type_count + 1, sizeof(*pool->stocks));
    pool->nodes = calloc(conf->node_count + 1, sizeof(*pool->nodes));
    pool->index = json_object();
    if (pool->fabrics && pool->groups && pool->ports && pool->stocks &&
        pool->nodes && pool->index)
        return pool;
    pool_free(pool);
    return nullptr;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    free(pool->fabrics);
    free(pool->groups);
    free(pool->ports);
    free(pool->stocks);
    free(pool->nodes);
    free(pool->devices);
    json_decref(pool->index);
    free(pool);
}

/* Adds a slot to the counts, or takes it out before it changes. */
static void count_slot(struct pool *pool, const struct slot *slot, int sign)
{
    if (slot->holders == 0)
        return;
    pool->ports[slot->port].slots += sign;
    if (!slot->leased)
        pool->groups[pool_group(pool, slot->port, slot->type)].unmet += sign;
    if (slot->spoiled)
        return;
    if (slot->pinned)
        stock_of(pool, slot->port, slot->type)->pinned_held += sign;
    else
        pool->groups[pool_group(pool, slot->port, slot->type)].held += sign;
    stock_of(pool, slot->port, slot->type)->held += sign;
}

static int likely_port(const struct pool *pool, int node, int type)
{
    for (int port = first_port(pool, node); port < end_port(pool, node); port++)
        if (pool->groups[pool_group(pool, port, type)].total > 0)
            return port;
    return first_port(pool, node);
}

void pool_hold(struct pool *pool, int node, int slot, int type, int port)
{
    struct slot *s = &pool->nodes[node].slots[slot];

    if (s->holders++ > 0)
        return;
    s->type = type;
    s->port = port >= 0 ? port : likely_port(pool, node, type);
    pool->nodes[node].held |= UINT64_C(1) << slot;
    count_slot(pool, s, +1);
}

void pool_release(struct pool *pool, int node, int slot)
{
    struct slot *s = &pool->nodes[node].slots[slot];

    if (s->holders == 1) {
        count_slot(pool, s, -1);
        pool->nodes[node].held &= ~(UINT64_C(1) << slot);
    }
    s->holders--;
}

uint64_t pool_held(const struct pool *pool, int node)
{
    return pool->nodes[node].held;
}

int pool_slot_holders(const struct pool *pool, int node, int slot)
{
    return pool->nodes[node].slots[slot].holders;
}

int pool_slot_type(const struct pool *pool, int node, int slot)
{
    return pool->nodes[node].slots[slot].type;
}

int pool_slot_port(const struct pool *pool, int node, int slot)
{
    return pool->nodes[node].slots[slot].port;
}

int pool_slot_group(const struct pool *pool, int node, int slot)
{
    const struct slot *s = &pool->nodes[node].slots[slot];

    return s->spoiled || s->pinned ? -1 : pool_group(pool, s->port, s->type);
}

static void count_device(struct pool *pool, const struct device *d, int sign)
{
    struct group *group = &pool->groups[group_index(pool, d->fabric, d->type)];

    group->total += sign;
    group->owned += d->owned ? sign : 0;
    group->usable += d->usable && !d->pinned ? sign : 0;
    if (d->port < 0)
        return;
    const int pinned = d->pinned ? sign : 0;
    group->pinned += pinned;
    pool->ports[d->port].pinned += pinned;
    stock_of(pool, d->port, d->type)->pinned += pinned;
    stock_of(pool, d->port, d->type)->present += d->usable ? sign : 0;
    if (d->slot < 0)
        return;
    struct slot *slot =
        &pool->nodes[pool->conf->ports[d->port].node].slots[d->slot];
    count_slot(pool, slot, -1);
    slot->leased += sign;
    slot->spoiled += d->usable ? 0 : sign;
    slot->pinned += pinned;
    if (sign > 0)
        slot->port = d->port;
    count_slot(pool, slot, +1);
}

static const char *text_of(const json_t *record, const char *key)
{
    return json_string_value(json_object_get(record, key));
}

static bool flag_of(const json_t *record, const char *key)
{
    return json_is_true(json_object_get(record, key));
}

/* -1 unless it is a number from 0 to max. */
static int number_of(const json_t *record, const char *key, int max)
{
    const json_t *value = json_object_get(record, key);
    const json_int_t number = json_integer_value(value);

    return json_is_integer(value) && number >= 0 && number <= max ? (int)number
                                                                  : -1;
}

static int port_of(const struct pool *pool, const json_t *record,
                   const char *node_key)
{
    const struct conf *conf = pool->conf;

    return conf_find_port(conf, conf_find_node(conf, text_of(record, node_key)),
                          conf_find_fabric(conf, text_of(record, "fabric")));
}

static struct device *add_device(struct pool *pool, const char *name)
{
    const size_t count = json_object_size(pool->index);

    if (count == DEVICES_MAX || strlen(name) > NAME_LENGTH_MAX)
        return nullptr;
    if ((count & (count - 1)) == 0) {
        struct device *grown =
            reallocarray(pool->devices, 2 * count + 1, sizeof(*grown));

        if (!grown)
            return nullptr;
        pool->devices = grown;
    }
    if (json_object_set_new(pool->index, name, json_integer((int)count)) != 0)
        return nullptr;
    pool->inventory_version++;
    return &pool->devices[count];
}

static void note_rivals(struct pool *pool, const struct device *function,
                        const json_t *record)
{
    const char *name = text_of(record, "part_of");
    const int whole = name ? conf_find_type(pool->conf, name) : -1;
    struct group *groups =
        &pool->groups[group_index(pool, function->fabric, 0)];

    if (whole < 0)
        return;
    groups[whole].rivals |= UINT64_C(1) << function->type;
    groups[function->type].rivals |= UINT64_C(1) << whole;
}

static bool update_device(struct pool *pool, const json_t *record)
{
    const char *name = text_of(record, "name");
    const int port = port_of(pool, record, "host");
    const bool pinned = flag_of(record, "pinned");
    const bool usable = flag_of(record, "usable") && (!pinned || port >= 0);
    const struct device new = {
        .fabric = conf_find_fabric(pool->conf, text_of(record, "fabric")),
        .type = conf_find_type(pool->conf, text_of(record, "type")),
        .port = port,
        .slot = number_of(record, "slot", SLOT_MAX - 1),
        .usable = usable,
        .pinned = usable && pinned,
        .owned = flag_of(record, "owned"),
    };

    if (!name || new.fabric < 0 || new.type < 0)
        return false;
    const json_t *place = json_object_get(pool->index, name);
    struct device *device = place ? &pool->devices[json_integer_value(place)]
                                  : add_device(pool, name);
    if (!device)
        return false;
    note_rivals(pool, &new, record);
    const bool gained =
        !place ||
        pool->groups[group_index(pool, new.fabric, new.type)].rivals ||
        device->usable != new.usable || device->pinned || new.pinned ||
        !pool->fabrics[new.fabric].up;
    if (place) {
        pool->inventory_version += device->owned != new.owned;
        count_device(pool, device, -1);
    }
    *device = new;
    count_device(pool, device, +1);
    return gained;
}

static void update_fabric(struct pool *pool, const json_t *record)
{
    const int index = conf_find_fabric(pool->conf, text_of(record, "name"));

    if (index < 0)
        return;
    struct fabric *fabric = &pool->fabrics[index];
    pool->inventory_version += fabric->known != flag_of(record, "known");
    fabric->known = flag_of(record, "known");
    fabric->up = flag_of(record, "up");
}

static void update_host(struct pool *pool, const json_t *record)
{
    const int index = port_of(pool, record, "node");
    const int limit = number_of(record, "limit", POOL_UNBOUNDED);

    if (index < 0)
        return;
    struct port *port = &pool->ports[index];
    port->up = flag_of(record, "up");
    if (limit > 0 && limit != port->limit) {
        port->limit = limit;
        pool->inventory_version++;
    }
}

static void forget_mirror(struct pool *pool)
{
    for (size_t i = 0; i < json_object_size(pool->index); i++)
        count_device(pool, &pool->devices[i], -1);
    json_object_clear(pool->index);
    for (size_t i = 0; i < pool->conf->fabric_count; i++)
        pool->fabrics[i] = (struct fabric){};
    for (size_t i = 0; i < pool->conf->port_count; i++)
        pool->ports[i].up = false;
}

bool pool_update(struct pool *pool, json_t *mirror)
{
    const json_t *fabrics = json_object_get(mirror, "fabrics");
    const json_t *hosts = json_object_get(mirror, "hosts");
    bool gained = json_array_size(fabrics) + json_array_size(hosts) > 0;
    json_t *record = nullptr;
    size_t i = 0;

    if (flag_of(mirror, "first"))
        forget_mirror(pool);
    json_array_foreach (fabrics, i, record)
        update_fabric(pool, record);
    json_array_foreach (hosts, i, record)
        update_host(pool, record);
    json_array_foreach (json_object_get(mirror, "devices"), i, record)
        gained |= update_device(pool, record);
    return gained;
}

void pool_set_live(struct pool *pool, bool live)
{
    pool->live = live;
}

unsigned pool_inventory_version(const struct pool *pool)
{
    return pool->inventory_version;
}

json_t *pool_inventory(const struct pool *pool)
{
    const struct conf *conf = pool->conf;
    json_t *fabrics = json_array();
    json_t *hosts = json_array();
    json_t *devices = json_array();
    const char *name = nullptr;
    json_t *place = nullptr;

    for (size_t i = 0; i < conf->fabric_count; i++)
        json_array_append_new(fabrics,
                              json_pack("{s:s, s:b}", "name",
                                        conf->fabrics[i].section.name, "known",
                                        pool->fabrics[i].known));
    for (size_t i = 0; i < conf->port_count; i++)
        json_array_append_new(hosts,
                              json_pack("{s:s, s:s, s:i}", "node",
                                        conf->ports[i].node_name, "fabric",
                                        conf->ports[i].section.name, "limit",
                                        pool->ports[i].limit));
    json_object_foreach (pool->index, name, place) {
        const struct device *d = &pool->devices[json_integer_value(place)];

        json_array_append_new(
            devices, json_pack("{s:s, s:s, s:s, s:o*}", "name", name, "fabric",
                               conf->fabrics[d->fabric].section.name, "type",
                               conf->types[d->type].section.name, "owned",
                               d->owned ? json_true() : nullptr));
    }
    return json_pack("{s:o, s:o, s:o}", "fabrics", fabrics, "hosts", hosts,
                     "devices", devices);
}

static int warm_at(const struct pool *pool, int port, int type)
{
    const struct stock *stock = stock_of(pool, port, type);

    return MAX(stock->present - stock->held, 0);
}

int pool_warm(const struct pool *pool, int node, int type)
{
    int warm = 0;

    for (int port = first_port(pool, node); port < end_port(pool, node); port++)
        warm += warm_at(pool, port, type);
    return warm;
}

int pool_pinned(const struct pool *pool, int group)
{
    return pool->groups[group].pinned;
}

int pool_owned(const struct pool *pool, int group)
{
    return pool->groups[group].owned;
}

/* A job has started on a rival type, and which of this group's devices that
 * rules out is not known yet. */
static bool is_contested(const struct pool *pool, size_t group)
{
    const struct group *first =
        &pool->groups[group - group % pool->conf->type_count];

    for (uint64_t left = pool->groups[group].rivals; left; left &= left - 1)
        if (first[__builtin_ctzll(left)].unmet > 0)
            return true;
    return false;
}

void pool_room(const struct pool *pool, enum pool_view view, int *room)
{
    for (size_t i = 0; i < pool_group_count(pool); i++) {
        const struct group *group = &pool->groups[i];

        if (view == POOL_EVER)
            room[i] = pool->fabrics[i / pool->conf->type_count].known
                          ? group->total
                          : POOL_UNBOUNDED;
        else if (!pool->live || (view == POOL_NOW && is_contested(pool, i)))
            room[i] = 0;
        else
            room[i] = group->usable - (view == POOL_NOW ? group->held : 0);
    }
}

int pool_port_room(const struct pool *pool, enum pool_view view, int port)
{
    const struct port *p = &pool->ports[port];
    const int limit = p->limit ? p->limit : POOL_UNBOUNDED;

    if (view == POOL_EVER)
        return limit;
    if (!p->up)
        return 0;
    return view == POOL_NOW ? limit - p->slots : limit;
}

static int idle_pins(const struct pool *pool, int port, int type)
{
    const struct stock *stock = stock_of(pool, port, type);

    return MAX(stock->pinned - stock->pinned_held, 0);
}

/* The port's pinned devices of a type that the claim could still take. A slot
 * counts against its group until the mirror shows that it has got a pinned
 * device, so whatever the group lacks may be among these. */
static int spare_pins(const struct pool *pool, const struct pool_claim *claim,
                      enum pool_view view, int port, int type)
{
    if ((pool->ports[port].pinned == 0 && !claim->own) ||
        claim->view == POOL_EVER || !pool->live)
        return 0;
    const struct group *group = &pool->groups[pool_group(pool, port, type)];
    int spare = view == POOL_NOW ? idle_pins(pool, port, type) +
                                       MIN(group->usable - group->held, 0)
                                 : stock_of(pool, port, type)->pinned;

    if (claim->own)
        spare = claim->own[port * (int)pool->conf->type_count + type];
    for (size_t i = 0; i < claim->count; i++)
        if (claim->shares[i].port == port && claim->shares[i].type == type)
            spare -= claim->shares[i].pinned;
    return MAX(spare, 0);
}

/* The room on a host that idle pinned devices of other types take up. */
static int pinned_aside(const struct pool *pool, const struct pool_claim *claim,
                        int port, int type)
{
    int count = 0;

    if (pool->ports[port].pinned == 0 || claim->view == POOL_EVER)
        return 0;
    for (int other = 0; other < (int)pool->conf->type_count; other++)
        if (other != type)
            count += claim->view == POOL_NOW
                         ? idle_pins(pool, port, other)
                         : stock_of(pool, port, other)->pinned;
    for (size_t i = 0; i < claim->count; i++)
        if (claim->shares[i].port == port && claim->shares[i].type != type)
            count -= claim->shares[i].pinned;
    return count;
}

/* One job does not get both whole devices and functions of their type. */
static bool has_rival(const struct pool *pool, const struct pool_claim *claim,
                      int port, int type)
{
    const struct conf_port *ports = pool->conf->ports;
    const uint64_t rivals = pool->groups[pool_group(pool, port, type)].rivals;

    for (size_t i = 0; rivals && i < claim->count; i++)
        if (ports[claim->shares[i].port].fabric == ports[port].fabric &&
            claim->shares[i].type != type &&
            (rivals >> claim->shares[i].type & 1))
            return true;
    return false;
}

/* What one port could add to the claim. */
static int offer(const struct pool *pool, const struct pool_claim *claim,
                 int port, int type)
{
    const struct conf_port *ports = pool->conf->ports;
    int host = pool_port_room(pool, claim->view, port) -
               pinned_aside(pool, claim, port, type);
    int most = POOL_UNBOUNDED;

    if (has_rival(pool, claim, port, type))
        return 0;
    /* A fabric that is down can give a host only what it has already. */
    if (claim->view != POOL_EVER && !claim->own &&
        !pool->fabrics[ports[port].fabric].up)
        most = claim->view == POOL_NOW ? warm_at(pool, port, type)
                                       : stock_of(pool, port, type)->present;
    for (size_t i = claim->count; i-- > 0;) {
        const struct pool_share *share = &claim->shares[i];

        if (ports[share->port].node != ports[port].node)
            break;
        host -= share->port == port ? share->count : 0;
        most -= share->port == port && share->type == type ? share->count : 0;
    }
    const int room = MAX(claim->room[pool_group(pool, port, type)], 0) +
                     spare_pins(pool, claim, claim->view, port, type);
    return MIN(MIN(host, most), room);
}

/* Idle pinned devices go first, as in the broker, and busy ones last. */
static void add_share(const struct pool *pool, struct pool_claim *claim,
                      struct pool_share share)
{
    const struct conf_port *ports = pool->conf->ports;
    int *room = &claim->room[pool_group(pool, share.port, share.type)];
    const int idle = spare_pins(pool, claim, POOL_NOW, share.port, share.type);

    share.pinned = MAX(MIN(share.count, idle), share.count - MAX(*room, 0));
    *room -= share.count - share.pinned;
    for (size_t i = claim->count; i-- > 0;) {
        struct pool_share *old = &claim->shares[i];

        if (ports[old->port].node != ports[share.port].node)
            break;
        if (old->port == share.port && old->type == share.type) {
            old->count += share.count;
            old->pinned += share.pinned;
            return;
        }
    }
    claim->shares[claim->count++] = share;
}

/* A node on several fabrics draws on the one with the most room first. */
int pool_take(const struct pool *pool, struct pool_claim *claim, int node,
              int type, int count)
{
    int taken = 0;

    while (taken < count) {
        struct pool_share best = {.type = type};
        int best_room = 0;

        for (int p = first_port(pool, node); p < end_port(pool, node); p++) {
            const int offered = offer(pool, claim, p, type);
            const int room = claim->room[pool_group(pool, p, type)];

            if (offered > 0 && (best.count == 0 || room > best_room)) {
                best.port = p;
                best.count = MIN(offered, count - taken);
                best_room = room;
            }
        }
        if (best.count == 0)
            break;
        add_share(pool, claim, best);
        taken += best.count;
    }
    return taken;
}

void pool_claim_reset(const struct pool *pool, struct pool_claim *claim)
{
    while (claim->count > 0) {
        const struct pool_share *share = &claim->shares[--claim->count];

        claim->room[pool_group(pool, share->port, share->type)] +=
            share->count - share->pinned;
    }
}
