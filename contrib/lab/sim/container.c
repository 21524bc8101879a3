/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Plays the kernel and NVIDIA's driver. A host holds a device from the moment
 * that it enumerates it until root writes to its "remove" file; a rescan finds
 * every device that is still wired, as on a real machine.
 */
#include "container.h"

#include "fault.h"
#include "tree.h"
#include "uevent.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    MINORS = 248,
    NONE = -1,
    FIRST_BUS = 0x10,
    BRIDGE_BUSES = 3, /* the root's, the upstream port's, the switch's own */
    RETRY_MS = 1,
};

static const struct model bridge = {"bridge", 0x1bcf, 0x001d, 0x060400};

struct kernel {
    char *tree;
    int uevents;
    bool minor_used[MINORS];
};

/* A device as the host that it is wired to knows it. */
struct card {
    struct world *world;
    struct device *device;
    struct kernel *kernel;
    char *path;
    bool enumerated;
    int minor; /* NONE while no driver is bound */
    /* The ids of the faults that have struck it, or 0. */
    unsigned hidden_by, driver_held_by, removal_held_by;
    unsigned bind_timer;
};

/* A watched file: a device's "remove", or a "rescan" for all below a path. */
struct trigger {
    struct kernel *kernel;
    char *file, *below;
    struct device *device;
};

static int inotify;
static GHashTable *triggers; /* by watch descriptor */

static void trigger_free(void *data)
{
    struct trigger *trigger = data;

    g_free(trigger->file);
    g_free(trigger->below);
    g_free(trigger);
}

/* Takes the file's name. The trigger ends with the file. */
static void add_trigger(struct kernel *kernel, char *file, const char *below,
                        struct device *device)
{
    struct trigger *trigger = g_new(struct trigger, 1);

    *trigger = (struct trigger){kernel, file, g_strdup(below), device};
    tree_make_trigger(file, false);
    int watch = inotify_add_watch(inotify, file, IN_CLOSE_WRITE);
    if (watch < 0)
        g_error("cannot watch %s: %s", file, g_strerror(errno));
    g_hash_table_insert(triggers, GINT_TO_POINTER(watch), trigger);
}

/* Like the kernel, takes any number but zero for a yes. */
static bool was_triggered(const char *file)
{
    g_autofree char *text = nullptr;

    return g_file_test(file, G_FILE_TEST_IS_REGULAR) &&
           g_file_get_contents(file, &text, nullptr, nullptr) &&
           g_ascii_strtoull(text, nullptr, 0);
}

static char *remove_file(const struct card *card)
{
    return tree_file(card->kernel->tree, card->path, "remove");
}

static void announce(const struct card *card, const char *action)
{
    uevent_send(card->kernel->uevents, action, card->path, card->device->model);
}

static unsigned choose_minor(const struct card *card)
{
    const GArray *order = card->device->host->minor_order;
    const bool *used = card->kernel->minor_used;
    unsigned minor = 0;

    for (unsigned i = 0; i < order->len; i++)
        if (!used[g_array_index(order, unsigned, i)])
            return g_array_index(order, unsigned, i);
    while (minor < MINORS - 1 && used[minor])
        minor++;
    return minor;
}

static void stop_waiting_for_driver(struct card *card)
{
    card->driver_held_by = 0;
    g_clear_handle_id(&card->bind_timer, g_source_remove);
}

static void bind_driver(struct card *card)
{
    struct device *device = card->device;
    unsigned minor = choose_minor(card);
    bool anonymous =
        fault_on_device(card->world, FAULT_NO_UUID, device, nullptr);

    stop_waiting_for_driver(card);
    card->minor = (int)minor;
    card->kernel->minor_used[minor] = true;
    tree_bind(card->kernel->tree, card->path, device->model,
              anonymous ? nullptr : device->uuid, minor);
    announce(card, "bind");
}

/* Takes the device, since its card may be gone before the lock is had. */
static gboolean on_bind_timer(void *data)
{
    struct device *device = data;
    struct world *world = device->fabric->world;

    g_mutex_lock(&world->lock);
    if (!g_source_is_destroyed(g_main_current_source()))
        bind_driver(device->hardware);
    g_mutex_unlock(&world->lock);
    return G_SOURCE_REMOVE;
}

static void probe(struct card *card)
{
    struct fault fault;

    if (!fault_on_device(card->world, FAULT_LATE_DRIVER, card->device,
                         &fault)) {
        bind_driver(card);
        return;
    }
    card->driver_held_by = fault.id;
    if (fault.ms != FOREVER)
        card->bind_timer =
            g_timeout_add((unsigned)fault.ms, on_bind_timer, card->device);
}

static void jam_removal(struct card *card)
{
    g_autofree char *file = remove_file(card);
    struct fault fault;

    if (!card->removal_held_by && !was_triggered(file) &&
        fault_on_device(card->world, FAULT_STUCK_REMOVAL, card->device,
                        &fault)) {
        card->removal_held_by = fault.id;
        tree_make_trigger(file, true);
    }
}

static void enumerate(struct card *card)
{
    struct device *device = card->device;
    enum bar_state bars = BAR_ASSIGNED;

    if (fault_on_device(card->world, FAULT_NO_BAR, device, nullptr))
        bars = BAR_ZEROED;
    else if (fault_on_device(card->world, FAULT_UNSET_BAR, device, nullptr))
        bars = BAR_UNSET;
    card->enumerated = true;
    tree_add_function(card->kernel->tree, card->path, device->model, bars);
    add_trigger(card->kernel, remove_file(card), nullptr, device);
    jam_removal(card);
    announce(card, "add");
    if (model_is_pooled(device->model))
        probe(card);
}

/* Lets a writer that hangs on "remove" finish. Tells whether there was one. */
static bool release_writer(struct card *card)
{
    g_autofree char *file = remove_file(card);
    int fifo = open(file, O_RDONLY | O_NONBLOCK);
    bool written = false;
    char text[16];
    ssize_t got = 0;

    card->removal_held_by = 0;
    add_trigger(card->kernel, g_steal_pointer(&file), nullptr, card->device);
    /* One that waits in open() counts as a writer, so 0 means none is left. */
    while (fifo >= 0 && (got = read(fifo, text, sizeof text))) {
        written |= got > 0;
        if (got < 0 && errno == EAGAIN)
            g_usleep((gulong)RETRY_MS * 1000);
        else if (got < 0)
            break;
    }
    close(fifo);
    return written;
}

static void forget(struct card *card)
{
    if (!card->enumerated)
        return;
    if (card->removal_held_by)
        release_writer(card);
    stop_waiting_for_driver(card);
    if (card->minor != NONE) {
        tree_unbind(card->kernel->tree, card->path, card->device->model,
                    (unsigned)card->minor);
        card->kernel->minor_used[card->minor] = false;
        card->minor = NONE;
        announce(card, "unbind");
    }
    tree_remove_function(card->kernel->tree, card->path);
    card->enumerated = false;
    announce(card, "remove");
}

static void remove_if_asked(struct card *card)
{
    g_autofree char *file = remove_file(card);

    if (card->enumerated && was_triggered(file)) {
        g_message("%s: %s lets go", card->device->name,
                  card->device->host->name);
        forget(card);
    }
}

static void rescan(struct world *world, const struct trigger *trigger)
{
    for (unsigned i = 0; i < world->devices->len; i++) {
        const struct device *device = world->devices->pdata[i];
        struct card *card = device->hardware;

        if (card && card->kernel == trigger->kernel && !card->enumerated &&
            g_str_has_prefix(card->path, trigger->below) &&
            !fault_stands(world, card->hidden_by)) {
            g_message("%s: %s finds it in a rescan", device->name,
                      device->host->name);
            enumerate(card);
        }
    }
}

static void on_write(struct world *world, const struct inotify_event *event)
{
    void *watch = GINT_TO_POINTER(event->wd);
    const struct trigger *trigger = g_hash_table_lookup(triggers, watch);

    if (!trigger || event->mask & IN_IGNORED)
        g_hash_table_remove(triggers, watch);
    else if (trigger->device && trigger->device->hardware)
        remove_if_asked(trigger->device->hardware);
    else if (!trigger->device && was_triggered(trigger->file))
        rescan(world, trigger);
}

/* Acts on what the hosts have written so far, in the order of their writes. */
static void catch_up(struct world *world)
{
    struct inotify_event event; /* events on a watched file carry no name */

    while (read(inotify, &event, sizeof event) == sizeof event)
        on_write(world, &event);
}

static gboolean on_inotify(int, GIOCondition, void *data)
{
    struct world *world = data;

    g_mutex_lock(&world->lock);
    catch_up(world);
    g_mutex_unlock(&world->lock);
    return G_SOURCE_CONTINUE;
}

/* Each fabric's adapter is a PCIe switch under a root complex of its own. */
static unsigned first_bus(const struct fabric *fabric)
{
    return FIRST_BUS + fabric->index * (BRIDGE_BUSES + MAX_PORTS);
}

static char *port_path(const struct fabric *fabric, unsigned port)
{
    unsigned bus = first_bus(fabric);

    return g_strdup_printf("/devices/pci0000:%02x/0000:%02x:00.0/"
                           "0000:%02x:00.0/0000:%02x:%02x.0",
                           bus, bus, bus + 1, bus + 2, port);
}

static char *device_path(const struct device *device)
{
    if (!device->fabric)
        return g_strdup_printf("/devices/pci0001:%02x/0001:%02x:00.0",
                               device->port, device->port);
    g_autofree char *port = port_path(device->fabric, device->port);
    return g_strdup_printf("%s/0000:%02x:00.0", port,
                           first_bus(device->fabric) + BRIDGE_BUSES +
                               device->port);
}

static void add_bridge(struct kernel *kernel, const char *path)
{
    tree_add_function(kernel->tree, path, &bridge, BAR_ASSIGNED);
    add_trigger(kernel, tree_file(kernel->tree, path, "rescan"), path, nullptr);
}

static void add_switch(const struct adapter *adapter)
{
    struct kernel *kernel = adapter->host->hardware;
    g_autofree char *first_port = port_path(adapter->fabric, 0);
    g_autofree char *upstream = g_path_get_dirname(first_port);
    g_autofree char *root = g_path_get_dirname(upstream);

    add_bridge(kernel, root);
    add_bridge(kernel, upstream);
    for (unsigned port = 0; port < adapter->fabric->host_limit; port++) {
        g_autofree char *path = port_path(adapter->fabric, port);
        add_bridge(kernel, path);
    }
}

static bool boot(struct host *host, const char *trees, const char *namespaces,
                 GError **error)
{
    g_autofree char *netns = g_build_filename(namespaces, host->name, nullptr);
    struct kernel *kernel = g_new0(struct kernel, 1);

    host->hardware = kernel;
    kernel->uevents = uevent_open(netns, error);
    if (kernel->uevents < 0)
        return false;
    kernel->tree = g_build_filename(trees, host->name, nullptr);
    tree_create(kernel->tree);
    add_trigger(kernel, tree_file(kernel->tree, "/bus/pci", "rescan"), "/",
                nullptr);
    return true;
}

static bool open_hosts(struct world *world, GKeyFile *config, GError **error)
{
    g_autofree char *trees =
        g_key_file_get_string(config, "hardware", "trees", nullptr);
    g_autofree char *namespaces =
        g_key_file_get_string(config, "hardware", "namespaces", nullptr);

    inotify = inotify_init1(IN_NONBLOCK);
    if (!trees || !namespaces || inotify < 0) {
        g_set_error(error, SIM_ERROR, 0, "hardware: %s",
                    inotify < 0 ? "no inotify instance is left"
                                : "trees and namespaces must be set");
        return false;
    }
    triggers = g_hash_table_new_full(nullptr, nullptr, nullptr, trigger_free);
    g_unix_fd_add(inotify, G_IO_IN, on_inotify, world);
    for (unsigned i = 0; i < world->hosts->len; i++)
        if (!boot(world->hosts->pdata[i], trees, namespaces, error))
            return false;
    for (unsigned i = 0; i < world->fabrics->len; i++) {
        const struct fabric *fabric = world->fabrics->pdata[i];
        for (unsigned j = 0; j < fabric->adapters->len; j++)
            add_switch(fabric->adapters->pdata[j]);
    }
    return true;
}

static void plug(struct world *world, struct device *device)
{
    struct card *card = g_new(struct card, 1);
    struct fault fault;

    catch_up(world);
    *card = (struct card){.world = world,
                          .device = device,
                          .kernel = device->host->hardware,
                          .path = device_path(device),
                          .minor = NONE};
    device->hardware = card;
    if (fault_on_device(world, FAULT_UNSEEN, device, &fault))
        card->hidden_by = fault.id;
    else if (!fault_on_device(world, FAULT_NEEDS_RESCAN, device, nullptr))
        enumerate(card);
}

static bool holds(struct world *world, struct device *device)
{
    const struct card *card = device->hardware;

    catch_up(world);
    return card->enumerated;
}

static void unplug(struct world *, struct device *device)
{
    g_autofree struct card *card = g_steal_pointer(&device->hardware);

    forget(card);
    g_free(card->path);
}

static void faults_changed(struct world *world, struct device *device)
{
    struct card *card = device->hardware;

    if (card->driver_held_by && !fault_stands(world, card->driver_held_by))
        bind_driver(card);
    if (card->removal_held_by && !fault_stands(world, card->removal_held_by) &&
        release_writer(card))
        forget(card);
    if (card->enumerated)
        jam_removal(card);
}

static void describe(const struct device *device, json_t *view)
{
    const struct card *card = device->hardware;

    json_object_update_new(
        view,
        json_pack("{ss sb so?}", "address", tree_address(card->path), "held",
                  card->enumerated, "minor",
                  card->minor == NONE ? nullptr : json_integer(card->minor)));
}

const struct hardware container_hardware = {
    .name = "container",
    .open = open_hosts,
    .plug = plug,
    .holds = holds,
    .unplug = unplug,
    .faults_changed = faults_changed,
    .describe = describe,
};
