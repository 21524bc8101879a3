/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The back end for hosts that are containers. [hardware] has two directories,
 * each with an entry per host: "trees" and "namespaces" (of the network).
 */
#ifndef SIM_CONTAINER_H
#define SIM_CONTAINER_H

#include "world.h"

extern const struct hardware container_hardware;

#endif
