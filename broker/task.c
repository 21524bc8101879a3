/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs the steps of woken objects by priority, and then in the order of their
 * waking. A task has one timer, for the earliest time that it has asked for. */
#include "broker/circuits/circuits.h"

void task_wake(struct core *core, struct task *task)
{
    if (task->link.data)
        return;
    task->link.data = task;
    g_queue_push_tail_link(&core->ready[task->kind], &task->link);
}

static int compare_due(const void *left, const void *right, void *)
{
    const struct task *a = left;
    const struct task *b = right;

    return (a->due > b->due) - (a->due < b->due);
}

bool task_due(struct core *core, struct task *task, int64_t when)
{
    if (when <= core->now)
        return true;
    if (!task->timer || when < task->due) {
        g_clear_pointer(&task->timer, g_sequence_remove);
        task->due = when;
        task->timer =
            g_sequence_insert_sorted(core->timers, task, compare_due, nullptr);
    }
    return false;
}

static void dequeue(struct core *core, struct task *task)
{
    if (task->link.data)
        g_queue_unlink(&core->ready[task->kind], &task->link);
    task->link.data = nullptr;
}

void task_cancel(struct core *core, struct task *task)
{
    dequeue(core, task);
    g_clear_pointer(&task->timer, g_sequence_remove);
}

static struct task *next_timer(const struct core *core)
{
    GSequenceIter *first = g_sequence_get_begin_iter(core->timers);

    return g_sequence_iter_is_end(first) ? nullptr : g_sequence_get(first);
}

static struct task *next_ready(struct core *core)
{
    for (int kind = 0; kind < TASK_KINDS; kind++)
        if (core->ready[kind].head)
            return core->ready[kind].head->data;
    return nullptr;
}

static void step(struct core *core, struct task *task)
{
    switch (task->kind) {
    case TASK_NODE:
        node_step(core, (struct node *)task);
        break;
    case TASK_DEVICE:
        device_step(core, (struct device *)task);
        break;
    case TASK_STOCK:
        stock_step(core, (struct stock *)task);
        break;
    case TASK_MARKET:
        offers_step(core);
        break;
    case TASK_RUN:
        run_step(core, (struct run *)task);
        break;
    case TASK_ELEMENT:
        element_step(core, (struct element *)task);
        break;
    case TASK_ORDER:
        order_step(core, (struct order *)task);
        break;
    default:
        domain_step(core, (struct domain *)task);
    }
}

int64_t task_run_all(struct core *core)
{
    struct task *task = nullptr;

    while ((task = next_timer(core)) && task->due <= core->now) {
        g_clear_pointer(&task->timer, g_sequence_remove);
        task_wake(core, task);
    }
    while ((task = next_ready(core))) {
        dequeue(core, task);
        step(core, task);
    }
    task = next_timer(core);
    return task ? task->due : INT64_MAX;
}
