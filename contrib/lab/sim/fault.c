/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A fault stands until it is cleared, even after its last strike. */
#include "fault.h"

static const char *const kind_names[] = {
    [FAULT_STALL] = "stall",
    [FAULT_SLOW] = "slow",
    [FAULT_LATE] = "late",
    [FAULT_ERROR] = "error",
    [FAULT_NO_REPLY] = "no-reply",
    [FAULT_NONSENSE] = "nonsense",
    [FAULT_EMPTY] = "empty",
    [FAULT_MISSING_FIELDS] = "missing-fields",
    [FAULT_HUGE] = "huge",
    [FAULT_SLOW_REPLY] = "slow-reply",
    [FAULT_SLOW_TASK] = "slow-task",
    [FAULT_FAIL] = "fail",
    [FAULT_UNSEEN] = "unseen",
    [FAULT_NEEDS_RESCAN] = "needs-rescan",
    [FAULT_LATE_DRIVER] = "late-driver",
    [FAULT_NO_BAR] = "no-bar",
    [FAULT_UNSET_BAR] = "unset-bar",
    [FAULT_NO_UUID] = "no-uuid",
    [FAULT_STUCK_REMOVAL] = "stuck-removal",
    [FAULT_PULL] = "pull",
    [FAULT_KINDS] = nullptr,
};

static const char *const call_names[] = {
    [CALL_ATTACH] = "attach", [CALL_DETACH] = "detach", [CALL_READ] = "read",
    [CALL_OTHER] = "other",   [CALL_ANY] = "any",       nullptr,
};

static int find_name(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (g_str_equal(names[i], name))
            return i;
    return -1;
}

static bool parse_kind(const char *name, enum fault_kind *kind, GError **error)
{
    int found = find_name(kind_names, name);

    if (found < 0) {
        g_set_error(error, SIM_ERROR, 0, "no such fault: %s", name);
        return false;
    }
    *kind = (enum fault_kind)found;
    return true;
}

static bool parse_number(const char *text, int min, int max, int *number)
{
    gint64 value = 0;

    if (!g_ascii_string_to_signed(text, 10, min, max, &value, nullptr))
        return false;
    *number = (int)value;
    return true;
}

static bool parse_setting(const struct world *world, struct fault *fault,
                          const char *word)
{
    g_auto(GStrv) pair = g_strsplit(word, "=", 2);
    struct call *scope = &fault->scope;

    if (g_strv_length(pair) != 2)
        return false;
    const char *key = pair[0];
    const char *value = pair[1];

    if (g_str_equal(key, "device"))
        return (scope->device = world_device(world, value)) != nullptr;
    if (g_str_equal(key, "host"))
        return (scope->host = world_host(world, value)) != nullptr;
    if (g_str_equal(key, "fabric"))
        return (scope->fabric = world_fabric(world, value)) != nullptr;
    if (g_str_equal(key, "times") && fault->kind != FAULT_PULL)
        return parse_number(value, 1, G_MAXINT, &fault->times);
    if (g_str_equal(key, "ms"))
        return parse_number(value, 0, G_MAXINT, &fault->ms);
    if (g_str_equal(key, "status"))
        return parse_number(value, 200, 599, &fault->status);
    if (g_str_equal(key, "call") && fault->kind < FAULT_UNSEEN) {
        int kind = find_name(call_names, value);
        scope->kind = (enum call_kind)kind;
        return kind >= 0;
    }
    return false;
}

bool fault_add(struct world *world, char *const *words, GError **error)
{
    static unsigned last_id;
    struct fault fault = {.id = ++last_id,
                          .scope.kind = CALL_ANY,
                          .times = FOREVER,
                          .ms = FOREVER,
                          .status = 500};

    if (!parse_kind(words[0], &fault.kind, error))
        return false;
    for (char *const *word = words + 1; *word; word++) {
        if (!parse_setting(world, &fault, *word)) {
            g_set_error(error, SIM_ERROR, 0, "%s: bad setting: %s", words[0],
                        *word);
            return false;
        }
    }
    g_array_append_val(world->faults, fault);
    world_faults_changed(world);
    return true;
}

bool fault_clear(struct world *world, const char *name, GError **error)
{
    enum fault_kind kind = FAULT_KINDS;

    if (name && !parse_kind(name, &kind, error))
        return false;
    for (unsigned i = world->faults->len; i-- > 0;)
        if (!name || g_array_index(world->faults, struct fault, i).kind == kind)
            g_array_remove_index(world->faults, i);
    world_faults_changed(world);
    return true;
}

bool fault_stands(const struct world *world, unsigned id)
{
    for (unsigned i = 0; i < world->faults->len; i++)
        if (g_array_index(world->faults, struct fault, i).id == id)
            return true;
    return false;
}

static bool in_scope(const struct call *scope, const struct call *call)
{
    return (scope->kind == CALL_ANY || scope->kind == call->kind) &&
           (!scope->fabric || scope->fabric == call->fabric) &&
           (!scope->device || scope->device == call->device) &&
           (!scope->host || scope->host == call->host);
}

bool fault_on_call(struct world *world, enum fault_kind kind,
                   const struct call *call, struct fault *out)
{
    for (unsigned i = 0; i < world->faults->len; i++) {
        struct fault *fault = &g_array_index(world->faults, struct fault, i);

        if (fault->kind != kind || !fault->times ||
            !in_scope(&fault->scope, call))
            continue;
        if (fault->times != FOREVER)
            fault->times--;
        world->strikes++;
        g_message("fault %s strikes %s", kind_names[kind],
                  call->device ? call->device->name : "a call");
        if (out)
            *out = *fault;
        return true;
    }
    return false;
}

bool fault_on_device(struct world *world, enum fault_kind kind,
                     struct device *device, struct fault *out)
{
    struct call call = {CALL_OTHER, device->fabric, device, device->host};

    return device->fabric && fault_on_call(world, kind, &call, out);
}
