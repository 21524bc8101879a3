/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Has the kernel announce PCI events in one network namespace, and only there.
 */
#ifndef SIM_UEVENT_H
#define SIM_UEVENT_H

#include "world.h"

/* Returns a socket in the namespace that is mounted at a path, or -1. */
int uevent_open(const char *netns, GError **error);

void uevent_send(int socket, const char *action, const char *path,
                 const struct model *model);

#endif
