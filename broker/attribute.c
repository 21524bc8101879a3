/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A name is known while it is usual, configured, or set on some device. What a
 * host has reported of a device outlasts the device's stay there. */
#include "broker/attribute.h"

#include "broker/expr.h"
#include "broker/site.h"
#include "common/attribute.h"

enum {
    NAMES_MAX = 256,
    SHARED_MAX = 256,
};

static const char *const usual[] = {
    "vram_gb", "link_width", "link_gts", "gflops",   "mem_gbs", "h2d_gbs",
    "d2h_gbs", "h2d_us",     "d2h_us",   "degraded", nullptr};

static const char *read_name(const struct core *, const struct device *device)
{
    return device->name;
}

static const char *read_class(const struct core *core,
                              const struct device *device)
{
    return class_names[core->conf->types[device->stock->type].class];
}

static const char *read_type(const struct core *core,
                             const struct device *device)
{
    return core->conf->types[device->stock->type].section.name;
}

static const char *read_uuid(const struct core *, const struct device *device)
{
    return device->uuid;
}

static const char *read_fabric(const struct core *, const struct device *device)
{
    return device->stock->domain->conf->section.name;
}

GArray *attribute_list(const struct core *core)
{
    /* In the order of attribute_built_in[]. */
    static const char *(*const readers[])(const struct core *,
                                          const struct device *) = {
        read_name,   read_class,     read_type, read_uuid,
        read_fabric, site_enclosure, site_group};
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct attribute));
    const char *name = nullptr;
    const json_t *uses = nullptr;

    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
        g_array_append_vals(
            list, &(struct attribute){attribute_built_in[i], readers[i]}, 1);
    json_object_foreach (core->attribute_uses, name, uses)
        g_array_append_vals(
            list, &(struct attribute){g_intern_string(name), nullptr}, 1);
    return list;
}

static void count_use(struct core *core, const char *name, int change)
{
    const json_int_t uses = number_of(core->attribute_uses, name) + change;

    if (uses > 0)
        json_object_set_new(core->attribute_uses, name, json_integer(uses));
    else
        json_object_del(core->attribute_uses, name);
}

/* The configuration has been checked. */
static void configure(struct core *core, const void *section,
                      const struct conf_list *list)
{
    struct err err;
    json_t *object = list->count ? attribute_parse_list(list, &err) : nullptr;
    const char *name = nullptr;
    const json_t *value = nullptr;

    json_object_foreach (object, name, value)
        if (json_object_size(core->attribute_uses) < NAMES_MAX)
            count_use(core, name, 1);
    if (object)
        g_hash_table_insert(core->configured, (void *)section, object);
}

static void free_object(void *object)
{
    json_decref(object);
}

void attributes_init(struct core *core)
{
    const struct conf *conf = core->conf;

    core->attribute_uses = json_object();
    core->attribute_sets = json_object();
    core->configured =
        g_hash_table_new_full(nullptr, nullptr, nullptr, free_object);
    for (const char *const *name = usual; *name; name++)
        count_use(core, *name, 1);
    for (size_t i = 0; i < conf->type_count; i++)
        configure(core, &conf->types[i], &conf->types[i].attributes);
    for (size_t i = 0; i < conf->device_count; i++)
        configure(core, &conf->devices[i], &conf->devices[i].attributes);
}

void attributes_clear(struct core *core)
{
    json_decref(core->attribute_uses);
    json_decref(core->attribute_sets);
    g_hash_table_unref(core->configured);
}

const json_t *attribute_from(const struct device *device,
                             enum attribute_source source, const char *name)
{
    return json_object_get(json_array_get(device->attributes, source), name);
}

enum {
    LAYERS = ATTRIBUTE_SOURCES + 2
};

/* In rising order of precedence. */
static json_t *layer(const struct core *core, const struct device *device,
                     int index)
{
    if (index == ATTRIBUTE_ADMIN)
        return g_hash_table_lookup(core->configured,
                                   &core->conf->types[device->stock->type]);
    if (index == ATTRIBUTE_ADMIN + 1)
        return device->section
                   ? g_hash_table_lookup(core->configured, device->section)
                   : nullptr;
    return json_array_get(device->attributes, MIN(index, ATTRIBUTE_ADMIN));
}

const json_t *attribute_get(const struct core *core,
                            const struct device *device, const char *name)
{
    const json_t *value = nullptr;

    for (int i = LAYERS; !value && i-- > 0;) {
        const json_t *object = layer(core, device, i);

        if (json_object_size(object) > 0)
            value = json_object_get(object, name);
    }
    return value;
}

json_t *attribute_all(const struct core *core, const struct device *device)
{
    json_t *all = json_object();

    for (int i = 0; i < LAYERS; i++)
        json_object_update(all, layer(core, device, i));
    return all;
}

bool attribute_check(const struct core *core, const struct device *device,
                     enum attribute_source source, json_t *changes,
                     struct err *err)
{
    size_t names = json_object_size(core->attribute_uses);
    const char *name = nullptr;
    json_t *value = nullptr;

    json_object_foreach (changes, name, value) {
        if (!attribute_is_valid(name, json_is_null(value) ? nullptr : value,
                                err))
            return false;
        if (json_is_null(value) || json_object_get(core->attribute_uses, name))
            continue;
        if (expr_is_keyword(name))
            return err_set(err, "%s is a keyword of expressions", name);
        if (++names > NAMES_MAX)
            return err_set(err, "a pool may have %d attributes", NAMES_MAX);
    }
    json_t *after = json_object();
    json_object_update(after, json_array_get(device->attributes, source));
    json_object_update(after, changes);
    json_object_foreach (changes, name, value)
        if (json_is_null(value))
            json_object_del(after, name);
    const size_t size = json_dumpb(after, nullptr, 0, JSON_COMPACT);
    json_decref(after);
    return size <= ATTRIBUTES_SIZE_MAX ||
           err_set(err, "the attributes of %s would take more than %d bytes",
                   device->name, ATTRIBUTES_SIZE_MAX);
}

/* Most devices have only what was discovered, the same as many others. */
static void share(struct core *core, struct device *device)
{
    if (json_array_size(device->attributes) != ATTRIBUTE_DISCOVERED + 1)
        return;
    g_autofree char *text = attribute_dump(device);
    json_t *equal = json_incref(json_object_get(core->attribute_sets, text));

    if (equal) {
        json_decref(device->attributes);
        device->attributes = equal;
    } else if (json_object_size(core->attribute_sets) < SHARED_MAX) {
        json_object_set(core->attribute_sets, text, device->attributes);
    }
}

/* A source that has set nothing costs only a null. */
static void put(struct core *core, struct device *device,
                enum attribute_source source, const char *name, json_t *value)
{
    json_t *old = device->attributes;

    if (!old || old->refcount > 1) {
        device->attributes = old ? json_deep_copy(old) : json_array();
        json_decref(old);
    }
    while (json_array_size(device->attributes) <= source)
        json_array_append_new(device->attributes, json_null());
    if (!json_is_object(json_array_get(device->attributes, source)))
        json_array_set_new(device->attributes, source, json_object());
    json_t *object = json_array_get(device->attributes, source);
    count_use(core, name, !!value - !!json_object_get(object, name));
    if (value)
        json_object_set(object, name, value);
    else
        json_object_del(object, name);
}

void attribute_change(struct core *core, struct device *device,
                      enum attribute_source source, json_t *changes)
{
    const char *name = nullptr;
    json_t *value = nullptr;

    json_object_foreach (changes, name, value)
        put(core, device, source, name, json_is_null(value) ? nullptr : value);
    share(core, device);
    persist_device(core, device);
    wish_redescribe(core);
}

bool attribute_set(struct core *core, struct device *device,
                   enum attribute_source source, const char *name,
                   json_t *value, struct err *err)
{
    const json_t *old = attribute_from(device, source, name);

    if (old == value || json_equal(old, value)) {
        json_decref(value);
        return true;
    }
    json_t *changes = json_pack("{s:o?}", name, value);
    const bool valid = attribute_check(core, device, source, changes, err);
    if (valid)
        attribute_change(core, device, source, changes);
    json_decref(changes);
    return valid;
}

static void discover(struct core *core, struct device *device, const char *name,
                     double value)
{
    struct err err;

    if (value > 0 && value < 1e6 &&
        !attribute_set(core, device, ATTRIBUTE_DISCOVERED, name,
                       value == (int)value ? json_integer((int)value)
                                           : json_real(value),
                       &err))
        g_warning("%s: %s", device->name, err.text);
}

/* An idle link slows down to save power, so its best speed stands. */
void attribute_discover(struct core *core, struct device *device)
{
    const struct sighting *sighting = device->sighting;

    if (!sighting || sighting->state != SIGHTING_READY)
        return;
    discover(core, device, "vram_gb", sighting->vram_gb);
    discover(core, device, "link_width", sighting->link_width);
    discover(core, device, "link_gts",
             MAX(sighting->link_gts,
                 json_number_value(attribute_from(device, ATTRIBUTE_DISCOVERED,
                                                  "link_gts"))));
}

char *attribute_dump(const struct device *device)
{
    return json_dumps(device->attributes, JSON_COMPACT);
}

void attribute_restore(struct core *core, struct device *device,
                       const char *text)
{
    json_t *sources = text ? json_loads(text, 0, nullptr) : nullptr;
    const char *name = nullptr;
    json_t *value = nullptr;
    struct err err;

    for (int source = 0; sources && source < ATTRIBUTE_SOURCES; source++)
        json_object_foreach (json_array_get(sources, source), name, value)
            if (attribute_is_valid(name, value, &err))
                put(core, device, source, name, value);
    share(core, device);
    json_decref(sources);
}
