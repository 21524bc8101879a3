/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows org.freedesktop.login1(5). A session counts unless it is idle, locked
 * or over: any of the owner's, remote ones too, and anybody's at the machine.
 * Nothing is cached, since logind signals no change of a terminal's idleness.
 */
#include "agent/sense/logins.h"

#define LOGIND "org.freedesktop.login1"

enum {
    CALL_MS = 10000
};

GDBusConnection *logins_connect(GDBusSignalCallback changed, GError **error)
{
    GDBusConnection *bus = g_bus_get_sync(G_BUS_TYPE_SYSTEM, nullptr, error);

    if (!bus)
        return nullptr;
    g_dbus_connection_signal_subscribe(bus, LOGIND, nullptr, nullptr, nullptr,
                                       nullptr, G_DBUS_SIGNAL_FLAGS_NONE,
                                       changed, nullptr, nullptr);
    g_dbus_connection_signal_subscribe(
        bus, "org.freedesktop.DBus", "org.freedesktop.DBus", "NameOwnerChanged",
        nullptr, LOGIND, G_DBUS_SIGNAL_FLAGS_NONE, changed, nullptr, nullptr);
    return bus;
}

static bool is_set(GVariant *session, const char *name)
{
    gboolean value = FALSE;

    g_variant_lookup(session, name, "b", &value);
    return value;
}

static bool begins(GVariant *session, const char *name, const char *prefix)
{
    const char *value = "";

    g_variant_lookup(session, name, "&s", &value);
    return g_str_has_prefix(value, prefix);
}

/* A class that is not known counts, and so does a property that is missing. */
static bool is_in_use(GVariant *session, bool owners)
{
    static const char *const unattended[] = {"greeter", "lock-screen",
                                             "background", "manager"};

    for (size_t i = 0; i < G_N_ELEMENTS(unattended); i++)
        if (begins(session, "Class", unattended[i]))
            return false;
    return (owners || !is_set(session, "Remote")) &&
           !begins(session, "State", "closing") &&
           !is_set(session, "IdleHint") && !is_set(session, "LockedHint");
}

static GVariant *call(GDBusConnection *bus, const char *path,
                      const char *interface, const char *method,
                      GVariant *arguments, const char *type, GError **error)
{
    return g_dbus_connection_call_sync(
        bus, LOGIND, path, interface, method, arguments, G_VARIANT_TYPE(type),
        G_DBUS_CALL_FLAGS_NONE, CALL_MS, nullptr, error);
}

/* A session may end between the listing and the question. */
static int count_one(GDBusConnection *bus, const char *path, bool owners,
                     GError **error)
{
    g_autoptr(GError) failure = nullptr;
    g_autoptr(GVariant) reply =
        call(bus, path, "org.freedesktop.DBus.Properties", "GetAll",
             g_variant_new("(s)", LOGIND ".Session"), "(a{sv})", &failure);

    if (g_error_matches(failure, G_DBUS_ERROR, G_DBUS_ERROR_UNKNOWN_OBJECT))
        return 0;
    if (!reply) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return -1;
    }
    g_autoptr(GVariant) session = g_variant_get_child_value(reply, 0);
    return is_in_use(session, owners);
}

int logins_count(GDBusConnection *bus, uid_t owner, GError **error)
{
    g_autoptr(GVariant) reply =
        call(bus, "/org/freedesktop/login1", LOGIND ".Manager", "ListSessions",
             nullptr, "(a(susso))", error);
    g_autoptr(GVariantIter) sessions = nullptr;
    const char *path = nullptr;
    guint32 uid = 0;
    int count = 0;

    if (!reply)
        return -1;
    g_variant_get(reply, "(a(susso))", &sessions);
    while (g_variant_iter_next(sessions, "(&su&s&s&o)", nullptr, &uid, nullptr,
                               nullptr, &path)) {
        const int one = count_one(bus, path, uid == owner, error);

        if (one < 0)
            return -1;
        count += one;
    }
    return count;
}
