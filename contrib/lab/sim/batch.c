/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each batch counts as one transaction, and is judged like single calls. */
#include "batch.h"

struct batch *batch_new(struct fabric *fabric)
{
    struct batch *batch = g_new0(struct batch, 1);

    batch->fabric = fabric;
    batch->rewirings = g_array_new(FALSE, FALSE, sizeof(struct rewiring));
    return batch;
}

void batch_free(struct batch *batch)
{
    g_array_unref(batch->rewirings);
    g_free(batch);
}

void batch_add(struct batch *batch, struct device *device, struct host *host,
               bool attach)
{
    const struct rewiring rewiring = {device, host, attach, false};

    g_array_append_val(batch->rewirings, rewiring);
}

struct rewiring *batch_at(const struct batch *batch, unsigned index)
{
    return index < batch->rewirings->len
               ? &g_array_index(batch->rewirings, struct rewiring, index)
               : nullptr;
}

static struct call call_of(struct fabric *fabric, const struct rewiring *one)
{
    return (struct call){one->attach ? CALL_ATTACH : CALL_DETACH, fabric,
                         one->device, one->host};
}

void batch_classify(const struct batch *batch, struct call *call)
{
    if (batch && batch_at(batch, 0))
        *call = call_of(batch->fabric, batch_at(batch, 0));
}

void batch_run(struct batch *batch)
{
    struct world *world = batch->fabric->world;
    struct rewiring *one = nullptr;
    struct call first = {.kind = CALL_OTHER, .fabric = batch->fabric};
    struct fault fault;
    int ms = 0;

    world->transactions++;
    for (unsigned i = 0; (one = batch_at(batch, i)); i++) {
        const struct call call = call_of(batch->fabric, one);

        one->failed = fault_on_call(world, FAULT_FAIL, &call, nullptr) ||
                      (!one->attach && one->device->host != one->host);
        if (!one->attach && !one->failed)
            world_judge_pull(one->device);
        ms = MAX(ms, one->attach ? world->attach_ms : world->detach_ms);
    }
    batch_classify(batch, &first);
    if (fault_on_call(world, FAULT_SLOW_TASK, &first, &fault))
        world_wait(world, fault.ms, fault.id, nullptr);
    world_wait(world, ms, 0, nullptr);
    for (unsigned i = 0; (one = batch_at(batch, i)); i++) {
        one->failed =
            one->failed ||
            world_call_now(one->device, one->attach ? one->host : nullptr) !=
                OUTCOME_DONE;
        batch->failed = batch->failed || one->failed;
    }
    batch->done = true;
}

static void *run_in_background(void *data)
{
    struct batch *batch = data;
    struct world *world = batch->fabric->world;

    g_mutex_lock(&world->lock);
    batch_run(batch);
    world->calls_in_flight--;
    g_mutex_unlock(&world->lock);
    return nullptr;
}

unsigned batch_start(struct batch *batch)
{
    batch->fabric->world->calls_in_flight++;
    g_ptr_array_add(batch->fabric->batches, batch);
    g_thread_unref(g_thread_new("batch", run_in_background, batch));
    return batch->fabric->batches->len;
}

struct batch *batch_find(const struct fabric *fabric, const char *number)
{
    guint64 index = fabric->batches->len;

    if (!index || (number && !g_ascii_string_to_unsigned(number, 10, 1, index,
                                                         &index, nullptr)))
        return nullptr;
    return fabric->batches->pdata[index - 1];
}
