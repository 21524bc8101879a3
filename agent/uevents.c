/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Listens to the kernel itself: udevd is later, and need not run. */
#include "agent/uevents.h"

#include <errno.h>
#include <glib-unix.h>
#include <libudev.h>

enum {
    BUFFER_SIZE = 8 << 20,
    EVENTS_PER_TURN = 256,
};

struct uevents {
    struct udev *udev;
    struct udev_monitor *monitor;
    struct inventory *inventory;
    bool lost;
    guint source;
};

static gboolean on_events(int, GIOCondition, void *data)
{
    struct uevents *uevents = data;

    for (int i = 0; i < EVENTS_PER_TURN || uevents->lost; i++) {
        struct udev_device *event =
            udev_monitor_receive_device(uevents->monitor);

        if (!event && errno != ENOBUFS)
            break;
        /* After a loss, what is still queued is older than sysfs. */
        uevents->lost |= !event;
        if (!uevents->lost && udev_device_get_action(event))
            inventory_take_event(
                uevents->inventory, udev_device_get_action(event),
                udev_device_get_devpath(event),
                udev_device_get_property_value(event, "ERROR_EVENT"));
        udev_device_unref(event);
    }
    if (uevents->lost) {
        g_message("device events were lost; reading sysfs again");
        uevents->lost = false;
        inventory_refresh(uevents->inventory);
    }
    return G_SOURCE_CONTINUE;
}

struct uevents *uevents_new(struct err *err)
{
    struct uevents *uevents = g_new0(struct uevents, 1);

    uevents->udev = udev_new();
    uevents->monitor = udev_monitor_new_from_netlink(uevents->udev, "kernel");
    const int status = uevents->monitor
                           ? udev_monitor_enable_receiving(uevents->monitor)
                           : -errno;
    if (status < 0) {
        err_set(err, "listen for device events: %s", strerror(-status));
        uevents_free(uevents);
        return nullptr;
    }
    udev_monitor_set_receive_buffer_size(uevents->monitor, BUFFER_SIZE);
    return uevents;
}

void uevents_deliver(struct uevents *uevents, struct inventory *inventory)
{
    uevents->inventory = inventory;
    uevents->source = g_unix_fd_add(udev_monitor_get_fd(uevents->monitor),
                                    G_IO_IN, on_events, uevents);
}

void uevents_free(struct uevents *uevents)
{
    g_clear_handle_id(&uevents->source, g_source_remove);
    udev_monitor_unref(uevents->monitor);
    udev_unref(uevents->udev);
    g_free(uevents);
}
