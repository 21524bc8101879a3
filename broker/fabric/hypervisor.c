/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libvirt's calls have no deadline, so each runs on a thread of its own, which
 * borrows nothing and can be left behind. A call that was left behind before it
 * made its change never makes it. */
#include "broker/fabric/hypervisor.h"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

enum {
    THREADS_MAX = 512, /* for one hypervisor, those left behind included */
    KEEPALIVE_S = 5,
    KEEPALIVE_COUNT = 3,
};

/* Counted references: its owner's, and one for each call. */
struct hypervisor {
    const struct fabric *fabric; /* not for the calls' threads */
    unsigned long on_cancel;
    char *uri;

    GMutex connecting; /* guards the connection and its callbacks */
    virConnect *connection;
    int removals, lifecycle, arrivals; /* ids of callbacks, or -1 */

    int threads;
    int64_t connecting_since; /* or 0 */
};

/* Counted references: the caller's and the thread's. */
struct call {
    struct hypervisor *hypervisor;
    bool (*run)(struct call *call, virConnect *connection);
    char *name, *text;
    json_t *results;
    GError *error;
    bool sent, done, abandoned;
};

/* Guards the count, the flags of all calls, and `threads` and
 * `connecting_since` of all hypervisors. Callbacks need no context that way,
 * and so cannot outlive one. */
static GMutex lock;
static GCond changed;
static unsigned events;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(virConnect, virConnectClose)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(virDomain, virDomainFree)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(virNodeDevice, virNodeDeviceFree)

static void count_event(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    events++;
    g_cond_broadcast(&changed);
}

static void on_removal(virConnect *, virDomain *, const char *, void *)
{
    count_event();
}

static int on_lifecycle(virConnect *, void *, int, int, void *)
{
    count_event();
    return 0;
}

static void on_cancel(GCancellable *, void *)
{
    count_event();
}

static void keep_quiet(void *, virErrorPtr)
{
}

static void disconnect(struct hypervisor *hv)
{
    if (!hv->connection)
        return;
    virConnectDomainEventDeregisterAny(hv->connection, hv->removals);
    virConnectDomainEventDeregisterAny(hv->connection, hv->lifecycle);
    virConnectNodeDeviceEventDeregisterAny(hv->connection, hv->arrivals);
    g_clear_pointer(&hv->connection, virConnectClose);
}

static void set_connecting(struct hypervisor *hv, int64_t since)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    hv->connecting_since = since;
}

/* Returns a reference. Missing events only slow the waits down. */
static virConnect *take_connection(struct hypervisor *hv)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&hv->connecting);

    if (!hv->connection || virConnectIsAlive(hv->connection) != 1) {
        set_connecting(hv, g_get_monotonic_time());
        disconnect(hv);
        hv->connection = virConnectOpen(hv->uri);
        set_connecting(hv, 0);
        if (!hv->connection)
            return nullptr;
        virConnectSetKeepAlive(hv->connection, KEEPALIVE_S, KEEPALIVE_COUNT);
        hv->removals = virConnectDomainEventRegisterAny(
            hv->connection, nullptr, VIR_DOMAIN_EVENT_ID_DEVICE_REMOVED,
            VIR_DOMAIN_EVENT_CALLBACK(on_removal), nullptr, nullptr);
        hv->lifecycle = virConnectDomainEventRegisterAny(
            hv->connection, nullptr, VIR_DOMAIN_EVENT_ID_LIFECYCLE,
            VIR_DOMAIN_EVENT_CALLBACK(on_lifecycle), nullptr, nullptr);
        hv->arrivals = virConnectNodeDeviceEventRegisterAny(
            hv->connection, nullptr, VIR_NODE_DEVICE_EVENT_ID_LIFECYCLE,
            VIR_NODE_DEVICE_EVENT_CALLBACK(on_lifecycle), nullptr, nullptr);
    }
    virConnectRef(hv->connection);
    return hv->connection;
}

static void clear_hypervisor(void *data)
{
    struct hypervisor *hv = data;

    disconnect(hv);
    g_mutex_clear(&hv->connecting);
    g_free(hv->uri);
}

static void *release_hypervisor(void *hv)
{
    g_atomic_rc_box_release_full(hv, clear_hypervisor);
    return nullptr;
}

static void *start_libvirt(void *)
{
    virInitialize();
    virSetErrorFunc(nullptr, keep_quiet);
    virEventRegisterDefaultImpl();
    return nullptr;
}

struct hypervisor *hypervisor_new(const struct fabric *fabric, const char *uri)
{
    static GOnce once = G_ONCE_INIT;
    struct hypervisor *hv = g_atomic_rc_box_new0(struct hypervisor);

    g_once(&once, start_libvirt, nullptr);
    hv->fabric = fabric;
    hv->uri = g_strdup(uri);
    hv->on_cancel = g_cancellable_connect(fabric->cancel, G_CALLBACK(on_cancel),
                                          nullptr, nullptr);
    g_mutex_init(&hv->connecting);
    return hv;
}

/* Saying goodbye is a call too. */
void hypervisor_free(struct hypervisor *hv)
{
    g_cancellable_disconnect(hv->fabric->cancel, hv->on_cancel);
    g_thread_unref(g_thread_new("libvirt", release_hypervisor, hv));
}

static void clear_call(void *data)
{
    struct call *call = data;

    g_free(call->name);
    g_free(call->text);
    json_decref(call->results);
    g_clear_error(&call->error);
}

/* Notes libvirt's last error, which any further call of its would erase. */
static bool fail(struct call *call, enum fabric_error code)
{
    g_autofree char *cause = fabric_quote(virGetLastErrorMessage());
    const virError *last = virGetLastError();

    if (call->error)
        return false;
    if (last && last->domain == VIR_FROM_RPC)
        code = call->sent ? FABRIC_ERROR_UNKNOWN : FABRIC_ERROR_DOWN;
    return fabric_fail(&call->error, code, "%s", cause);
}

static bool may_send(struct call *call)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    call->sent = !call->abandoned && fabric_may_send(call->hypervisor->fabric);
    if (!call->sent)
        fabric_fail(&call->error, FABRIC_ERROR_DOWN, "cancelled");
    return call->sent;
}

static void *serve(void *data)
{
    struct call *call = data;
    struct hypervisor *hv = call->hypervisor;

    /* That the last libvirtd is gone may show only now. */
    for (int attempt = 0; attempt < 2; attempt++) {
        g_autoptr(virConnect) connection = take_connection(hv);

        g_clear_error(&call->error);
        json_array_clear(call->results);
        if (!connection)
            fail(call, FABRIC_ERROR_DOWN);
        if (!connection || call->run(call, connection) ||
            virConnectIsAlive(connection) == 1)
            break;
        if (call->sent) {
            fabric_doubt(&call->error);
            break;
        }
    }
    g_mutex_lock(&lock);
    call->done = true;
    hv->threads--;
    g_cond_broadcast(&changed);
    g_mutex_unlock(&lock);
    g_atomic_rc_box_release_full(call, clear_call);
    return release_hypervisor(hv);
}

/* With the lock held. */
static bool start_and_wait(struct call *call, GError **error)
{
    struct hypervisor *hv = call->hypervisor;
    const int timeout = hv->fabric->section->timeout;
    const int64_t deadline = fabric_deadline(hv->fabric);
    GCancellable *cancel = hv->fabric->cancel;
    const bool stalled =
        hv->threads >= THREADS_MAX ||
        (hv->connecting_since && g_get_monotonic_time() - hv->connecting_since >
                                     timeout * G_TIME_SPAN_SECOND);

    if (!stalled && !g_cancellable_is_cancelled(cancel)) {
        hv->threads++;
        g_atomic_rc_box_acquire(hv);
        g_thread_unref(
            g_thread_new("libvirt", serve, g_atomic_rc_box_acquire(call)));
        while (!call->done && !g_cancellable_is_cancelled(cancel) &&
               g_cond_wait_until(&changed, &lock, deadline))
            continue;
    }
    call->abandoned = !call->done;
    if (call->done && call->error)
        g_propagate_error(error, g_error_copy(call->error));
    if (call->done)
        return !call->error;
    const enum fabric_error code =
        call->sent ? FABRIC_ERROR_UNKNOWN : FABRIC_ERROR_DOWN;
    return g_cancellable_is_cancelled(cancel)
               ? fabric_fail(error, code, "cancelled")
               : fabric_fail(error, code, "no answer within %d s", timeout);
}

/* Returns the call's results, or NULL. */
static json_t *perform(struct hypervisor *hv,
                       bool (*run)(struct call *call, virConnect *connection),
                       const char *name, const char *text, GError **error)
{
    struct call *call = g_atomic_rc_box_new(struct call);

    *call = (struct call){.hypervisor = hv,
                          .run = run,
                          .name = g_strdup(name),
                          .text = g_strdup(text),
                          .results = json_array()};
    g_mutex_lock(&lock);
    const bool ok = start_and_wait(call, error);
    g_mutex_unlock(&lock);
    json_t *results = ok ? g_steal_pointer(&call->results) : nullptr;
    g_atomic_rc_box_release_full(call, clear_call);
    if (!ok)
        g_prefix_error(error, "libvirt at %.*s: ", (int)strcspn(hv->uri, "?"),
                       hv->uri);
    return results;
}

/* What vanishes while it is being listed is rightly left out. */
static bool add_result(struct call *call, json_t *result, int vanished)
{
    if (result)
        return json_array_append_new(call->results, result) == 0;
    return virGetLastErrorCode() == vanished || fail(call, FABRIC_ERROR_DOWN);
}

static json_t *describe_guest(virDomain *domain)
{
    int state = 0;

    if (virDomainGetState(domain, &state, nullptr, 0) != 0)
        return nullptr;
    g_autofree char *xml = virDomainGetXMLDesc(domain, 0);
    return json_pack("{ss sb}", "xml", xml, "paused",
                     state != VIR_DOMAIN_RUNNING &&
                         state != VIR_DOMAIN_BLOCKED);
}

static bool read_guests(struct call *call, virConnect *connection)
{
    g_autofree virDomain **domains = nullptr;
    const int count = virConnectListAllDomains(connection, &domains, 0);
    bool ok = count >= 0 || fail(call, FABRIC_ERROR_DOWN);

    for (int i = 0; i < count; i++) {
        ok = ok &&
             add_result(call, describe_guest(domains[i]), VIR_ERR_NO_DOMAIN);
        virDomainFree(domains[i]);
    }
    return ok;
}

static bool read_device(struct call *call, virNodeDevice *device)
{
    /* A mediated device may be defined without existing. */
    if (g_str_has_prefix(virNodeDeviceGetName(device), "mdev") &&
        virNodeDeviceIsActive(device) == 0)
        return true;
    g_autofree char *xml = virNodeDeviceGetXMLDesc(device, 0);
    return add_result(call, json_string(xml), VIR_ERR_NO_NODE_DEVICE);
}

static bool read_devices(struct call *call, virConnect *connection)
{
    g_autofree virNodeDevice **devices = nullptr;
    const int count = virConnectListAllNodeDevices(
        connection, &devices,
        VIR_CONNECT_LIST_NODE_DEVICES_CAP_PCI_DEV |
            VIR_CONNECT_LIST_NODE_DEVICES_CAP_MDEV);
    bool ok = count >= 0 || fail(call, FABRIC_ERROR_DOWN);

    for (int i = 0; i < count; i++) {
        ok = ok && read_device(call, devices[i]);
        virNodeDeviceFree(devices[i]);
    }
    return ok;
}

static bool change_guest(struct call *call, virConnect *connection,
                         int (*change)(virDomain *, const char *, unsigned))
{
    g_autoptr(virDomain) domain = virDomainLookupByName(connection, call->name);

    return (domain && may_send(call) &&
            change(domain, call->text, VIR_DOMAIN_AFFECT_LIVE) == 0) ||
           fail(call, FABRIC_ERROR_REFUSED);
}

static bool plug(struct call *call, virConnect *connection)
{
    return change_guest(call, connection, virDomainAttachDeviceFlags);
}

static bool unplug(struct call *call, virConnect *connection)
{
    return change_guest(call, connection, virDomainDetachDeviceAlias);
}

static bool cycle(struct call *call, virConnect *connection)
{
    g_autoptr(virNodeDevice) device =
        virNodeDeviceLookupByName(connection, call->name);

    return (device && may_send(call) &&
            virNodeDeviceDetachFlags(device, nullptr, 0) == 0 &&
            virNodeDeviceReAttach(device) == 0) ||
           fail(call, FABRIC_ERROR_REFUSED);
}

json_t *hypervisor_guests(struct hypervisor *hv, GError **error)
{
    return perform(hv, read_guests, nullptr, nullptr, error);
}

json_t *hypervisor_devices(struct hypervisor *hv, GError **error)
{
    return perform(hv, read_devices, nullptr, nullptr, error);
}

bool hypervisor_plug(struct hypervisor *hv, const char *guest, const char *xml,
                     GError **error)
{
    g_autoptr(json_t) results = perform(hv, plug, guest, xml, error);

    return results != nullptr;
}

bool hypervisor_unplug(struct hypervisor *hv, const char *guest,
                       const char *alias, GError **error)
{
    g_autoptr(json_t) results = perform(hv, unplug, guest, alias, error);

    return results != nullptr;
}

bool hypervisor_cycle(struct hypervisor *hv, const char *name, GError **error)
{
    g_autoptr(json_t) results = perform(hv, cycle, name, nullptr, error);

    return results != nullptr;
}

unsigned hypervisor_events(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    return events;
}

bool hypervisor_await(struct hypervisor *hv, unsigned seen, int64_t deadline)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    const int64_t end =
        MIN(deadline, g_get_monotonic_time() + G_TIME_SPAN_SECOND);

    while (events == seen && g_cond_wait_until(&changed, &lock, end))
        continue;
    return g_get_monotonic_time() < deadline &&
           !g_cancellable_is_cancelled(hv->fabric->cancel);
}
