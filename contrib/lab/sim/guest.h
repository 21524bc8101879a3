/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The back end for hosts that are libvirt's guests, each named as its host.
 * [hardware] has "uri", "mib" of memory for a device, and "serial_ports": a
 * directory with a socket HOST.serial on which each guest's kernel is asked.
 */
#ifndef SIM_GUEST_H
#define SIM_GUEST_H

#include "world.h"

extern const struct hardware guest_hardware;

#endif
