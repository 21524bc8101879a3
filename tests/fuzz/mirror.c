/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each line is a mirror as slurmctld takes it from the broker, or else a job
 * that holds or releases a slot. No count may drift: once the jobs have gone
 * and the mirror is empty, all must be 0. */
#include "common/pool.h"
#include "tests/fuzz/fuzz.h"

enum {
    NODES = 2,
    TYPES = 2,
    GROUPS = 4,
    PORTS = 3,
};

static void ask(const struct pool *pool, enum pool_view view)
{
    int room[GROUPS];
    struct pool_share shares[PORTS * TYPES];
    struct pool_claim claim = {view, room, shares, 0};

    pool_room(pool, view, room);
    for (int i = 0; i < NODES * TYPES; i++) {
        const int taken = pool_take(pool, &claim, i / TYPES, i % TYPES, 3);

        g_assert(taken >= 0 && taken <= 3);
    }
    pool_claim_reset(pool, &claim);
}

static void play(struct pool *pool, json_t *line)
{
    const char *op = fuzz_text(line, "op");
    const int node = fuzz_number(line, "node", NODES);
    const int slot = fuzz_number(line, "slot", SLOT_MAX);

    if (strcmp(op, "hold") == 0)
        pool_hold(pool, node, slot, fuzz_number(line, "type", TYPES), -1);
    else if (strcmp(op, "release") != 0)
        pool_update(pool, line);
    else if (pool_slot_holders(pool, node, slot) > 0)
        pool_release(pool, node, slot);
    for (enum pool_view view = POOL_NOW; view <= POOL_EVER; view++)
        ask(pool, view);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(json_t) lines = fuzz_lines(data, size);
    g_autoptr(json_t) empty = json_pack("{s:b}", "first", true);
    struct pool *pool = pool_new(fuzz_conf());
    int room[GROUPS];

    pool_set_live(pool, true);
    for (size_t i = 0; i < json_array_size(lines); i++)
        play(pool, json_array_get(lines, i));
    g_autoptr(json_t) saved = pool_inventory(pool);
    pool_update(pool, saved);
    pool_update(pool, empty);
    for (int i = 0; i < NODES * SLOT_MAX; i++)
        while (pool_slot_holders(pool, i / SLOT_MAX, i % SLOT_MAX) > 0)
            pool_release(pool, i / SLOT_MAX, i % SLOT_MAX);
    pool_room(pool, POOL_NOW, room);
    for (int i = 0; i < GROUPS; i++)
        g_assert(room[i] == 0 && pool_warm(pool, i / TYPES, i % TYPES) == 0);
    pool_free(pool);
    return 0;
}
