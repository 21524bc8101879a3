/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm denies only the devices that exist when a step starts. These rules
 * also deny every number that a pool device could take later. */
#include "slurm_plugin/spank/confine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/paths.h"
#include "slurm_plugin/grant.h"

static bool find_step(struct confinement *c, struct err *err)
{
    if (!cgroup_of("", c->tasks[0].pid, c->step_dir, &c->unified, err))
        return false;
    char *step = strstr(c->step_dir, "/step_");
    if (!step)
        return err_set(err,
                       "Slurm left the task outside a step's cgroup, in %s",
                       c->step_dir);
    *strchrnul(step + 1, '/') = '\0';
    return true;
}

/* Each item is a range of minors, or one. */
static bool add_rules(struct confinement *c, const json_t *items,
                      struct confine_rule rule, struct err *err)
{
    json_t *item = nullptr;
    size_t i = 0;

    if (!json_is_array(items))
        return err_set(err, "hotgres-agent gave no list of device numbers");
    json_array_foreach (items, i, item) {
        const bool one = json_object_get(item, "minor");

        if (json_unpack(item, "{s:i, s:i, s:i}", "major", &rule.major,
                        one ? "minor" : "first", &rule.first,
                        one ? "minor" : "last", &rule.last) != 0)
            return err_set(err, "hotgres-agent gave a wrong device number");
        if (c->rule_count == CONFINE_RULES_MAX)
            return err_set(err, "more than %d device rules", CONFINE_RULES_MAX);
        c->rules[c->rule_count++] = rule;
    }
    return true;
}

static bool add_own(struct confinement *c, const json_t *go, struct err *err)
{
    for (int slot = 0; slot < SLOT_MAX; slot++) {
        const struct confine_rule rule = {.slots = SLOT_BIT(slot)};

        if ((c->slots & rule.slots) &&
            !add_rules(c, json_object_get(grant_device(go, slot), "nodes"),
                       rule, err))
            return false;
    }
    return true;
}

static bool add_guard(struct confinement *c, struct err *err)
{
    json_error_t cause;
    json_t *guard = json_load_file(GUARD_FILE, 0, &cause);

    if (!guard)
        return err_set(err, "has hotgres-agent run here? %s", cause.text);
    const bool ok = add_rules(c, json_object_get(guard, "exempt"),
                              (struct confine_rule){.exempt = true}, err) &&
                    add_rules(c, json_object_get(guard, "ranges"),
                              (struct confine_rule){}, err);
    json_decref(guard);
    return ok;
}

bool confine(const struct confine_task *tasks, size_t count, const json_t *go,
             struct err *err)
{
    struct confinement *c = calloc(1, sizeof(*c));

    if (!c)
        return err_set(err, "out of memory");
    c->tasks = tasks;
    c->task_count = count;
    for (size_t i = 0; i < count; i++)
        c->slots |= tasks[i].slots;
    const bool ok = find_step(c, err) && add_own(c, go, err) &&
                    add_guard(c, err) &&
                    (c->unified ? confine_v2(c, err) : confine_v1(c, err));
    free(c);
    return ok || err_prefix(err, "confine the step to its GPUs: ");
}
