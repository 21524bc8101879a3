/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Confinement by cgroup v1. A cgroup that allows by default takes no exception
 * to a wildcard, so each minor is denied singly. Denials reach the children. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "slurm_plugin/spank/confine.h"

static const struct confine_rule *rule_for(const struct confinement *c,
                                           uint32_t major, uint32_t minor)
{
    const struct confine_rule *rule = c->rules;

    while (rule->major != major || minor < rule->first || minor > rule->last)
        rule++;
    return rule;
}

/* Writes to a cgroup's file the devices of `slots`, and if `others` is set,
 * those that belong to none of the step's slots. */
static bool write_rules(const struct confinement *c, const char *dir,
                        const char *file, uint64_t slots, bool others,
                        struct err *err)
{
    char path[PATH_MAX + sizeof("/devices.allow")];

    snprintf(path, sizeof(path), "%s/%s", dir, file);
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool ok = fd >= 0;
    for (size_t i = 0; ok && i < c->rule_count; i++) {
        const struct confine_rule *rule = &c->rules[i];

        if (rule->exempt || !(rule->slots ? rule->slots & slots : others))
            continue;
        for (uint32_t minor = rule->first; ok && minor <= rule->last; minor++) {
            char text[40];
            const int length =
                snprintf(text, sizeof(text), "c %u:%u rwm", rule->major, minor);

            if (rule_for(c, rule->major, minor) == rule)
                ok = write(fd, text, (size_t)length) == length;
        }
    }
    if (!ok)
        err_set(err, "%s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}

bool confine_v1(const struct confinement *c, struct err *err)
{
    if (!write_rules(c, c->step_dir, "devices.deny", 0, true, err) ||
        !write_rules(c, c->step_dir, "devices.allow", c->slots, false, err))
        return false;
    for (size_t i = 0; i < c->task_count; i++) {
        const uint64_t denied = c->slots & ~c->tasks[i].slots;
        char dir[PATH_MAX];
        bool unified = false;

        if (denied &&
            !(cgroup_of("", c->tasks[i].pid, dir, &unified, err) &&
              write_rules(c, dir, "devices.deny", denied, false, err)))
            return false;
    }
    return true;
}
