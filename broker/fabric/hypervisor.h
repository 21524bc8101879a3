/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Calls to one libvirtd, each of which ends by the section's timeout or when
 * cancelled. Any number of threads may call. libvirt delivers its events
 * through GLib's default main context, which another thread should be running.
 */
#pragma once

#include "broker/fabric/driver.h"
#include "broker/fabric/reply.h"

struct hypervisor;

/* Connects at the first call, and again whenever the connection is lost. */
struct hypervisor *hypervisor_new(const struct fabric *fabric, const char *uri);
void hypervisor_free(struct hypervisor *hypervisor);

/* Both return an array, which is the caller's: [{xml, paused}] of all guests,
 * and the XML of each PCI and mediated device. */
json_t *hypervisor_guests(struct hypervisor *hypervisor, GError **error);
json_t *hypervisor_devices(struct hypervisor *hypervisor, GError **error);

/* Changes, to the running guest only. The error is DOWN if the call never left,
 * REFUSED if libvirt declined it, and otherwise UNKNOWN. Unplugging is only a
 * request to the guest. */
bool hypervisor_plug(struct hypervisor *hypervisor, const char *guest,
                     const char *xml, GError **error);
bool hypervisor_unplug(struct hypervisor *hypervisor, const char *guest,
                       const char *alias, GError **error);

/* Binds a device, by libvirt's name for it, to vfio-pci and unbinds it again,
 * as if a guest had had it. */
bool hypervisor_cycle(struct hypervisor *hypervisor, const char *name,
                      GError **error);

/* Counts the times that a device came or went, or a guest started or stopped.
 */
unsigned hypervisor_events(void);

/* Waits until the count is no longer `seen`, or for a second, as a libvirtd
 * that restarts loses events. False at the deadline, or when cancelled. */
bool hypervisor_await(struct hypervisor *hypervisor, unsigned seen,
                      int64_t deadline);
