/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Confines a step's tasks to their own pool devices, among all that are or
 * ever will be on this node. Root calls it, from one thread. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/cgroup.h"

struct confine_task {
    pid_t pid;
    uint64_t slots;
};

/* `go` is the agent's answer, or NULL when no task has a slot. A second call
 * may widen what the first allowed. */
bool confine(const struct confine_task *tasks, size_t count, const json_t *go,
             struct err *err);

/* The rest is for the two versions of cgroups. */

enum {
    CONFINE_RULES_MAX = 512
};

/* Character devices that only tasks with one of `slots` may open. For a device,
 * the first rule that has it counts; one in no rule is not ours to decide. */
struct confine_rule {
    uint32_t major, first, last;
    uint64_t slots;
    bool exempt; /* everybody may */
};

struct confinement {
    struct confine_rule rules[CONFINE_RULES_MAX];
    size_t rule_count;
    const struct confine_task *tasks;
    size_t task_count;
    uint64_t slots; /* of all the tasks */
    char step_dir[PATH_MAX];
    bool unified;
};

bool confine_v1(const struct confinement *c, struct err *err);
bool confine_v2(const struct confinement *c, struct err *err);
