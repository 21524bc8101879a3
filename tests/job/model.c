/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Programs without races, whose results release consistency determines. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/job/ranks.h"

enum {
    COUNTERS = 5,
    INCREMENTS = 100,
    THREADS = 3,
    PHASES = 8,
    STEPS = 60,
    CELLS = 40000,
    PIECES = 400,
    GUARDS = 3,
    RANKS = 8,
};

static uint64_t stream(uint64_t a, uint64_t b)
{
    uint64_t state = seed;

    state += draw(&state, UINT32_MAX) * (a + 1);
    state += draw(&state, UINT32_MAX) * (b + 1);
    return state;
}

static uint8_t pattern(size_t at, int round)
{
    return ((at + seed) * 2654435761U >> 13) + round;
}

/* They share a page, and each has its own lock. */
static void counters(void)
{
    long *counts = share(COUNTERS * sizeof(long)), expected[COUNTERS] = {};

    for (int who = 0; who < ranks; who++) {
        uint64_t state = stream(who, 0);

        for (int i = 0; i < INCREMENTS; i++) {
            const int which = draw(&state, COUNTERS);

            expected[which]++;
            if (who != rank)
                continue;
            EXPECT(hotgres_lock(job, which) == 0);
            counts[which]++;
            EXPECT(hotgres_unlock(job, which) == 0);
        }
    }
    barrier();
    EXPECT(memcmp(counts, expected, sizeof(expected)) == 0);
    EXPECT(hotgres_free(job, counts) == 0);
}

/* Neighbouring bytes have different writers, who change each round. */
static void sharing(void)
{
    const size_t size = ranks * page;
    uint8_t *bytes = share(size);

    for (int round = 0; round < PHASES; round++) {
        const size_t run = 1 + round / 2;

        for (size_t at = 0; at < size; at++)
            if ((int)((at / run + round) % ranks) == rank)
                bytes[at] = pattern(at, round);
        barrier();
        for (size_t at = 0; at < size; at++)
            EXPECT(bytes[at] == pattern(at, round));
        barrier();
    }
    EXPECT(hotgres_free(job, bytes) == 0);
}

/* What rank 0 wrote reaches the last rank through the locks of the others, in
 * pages that all had copies of. The chain is one of pointers. */
static void relay(void)
{
    struct node {
        struct node *before;
        int value;
    };
    const size_t apart = page / sizeof(struct node);
    struct node *nodes = share(ranks * page);
    struct node **posted = share(ranks * sizeof(*posted)), *before = nullptr;
    struct node *own = &nodes[(rank + 1) % ranks * apart];

    barrier();
    EXPECT(nodes[1 % ranks * apart + 1].value == 0);
    while (rank > 0 && !before) {
        EXPECT(hotgres_lock(job, rank - 1) == 0);
        before = posted[rank - 1];
        EXPECT(hotgres_unlock(job, rank - 1) == 0);
    }
    *own = (struct node){before, 100 + rank};
    for (int who = rank - 1; who >= 0; who--, before = before->before)
        EXPECT(before && before->value == 100 + who);
    EXPECT(hotgres_lock(job, rank) == 0);
    posted[rank] = own;
    EXPECT(hotgres_unlock(job, rank) == 0);
    EXPECT(hotgres_free(job, nodes) == 0 && hotgres_free(job, posted) == 0);
}

/*
 * A phase of a random program cuts the cells into pieces. A piece has a keeper:
 * a rank, a lock (from RANKS on), or nobody, and then all may read it. The
 * operations do not commute, so each lock logs who held it.
 */
struct phase {
    int number;
    size_t starts[PIECES + 1];
    int keepers[PIECES];
};

struct board {
    uint8_t cells[CELLS];
    struct {
        int length;
        uint8_t holders[RANKS * STEPS];
    } logs[GUARDS];
};

enum {
    NOBODY = RANKS + GUARDS,
};

static void plan(struct phase *phase, int number)
{
    uint64_t state = stream(number, NOBODY);

    phase->number = number;
    for (int i = 0; i < PIECES; i++) {
        const int keeper = draw(&state, ranks + GUARDS + 1);

        phase->starts[i] = i * (CELLS / PIECES) + draw(&state, CELLS / PIECES);
        phase->keepers[i] = keeper < ranks ? keeper : keeper - ranks + RANKS;
    }
    phase->starts[PIECES] = CELLS;
}

static int pick(const struct phase *phase, uint64_t *state, int one, int other)
{
    int piece = 0;

    do
        piece = draw(state, PIECES);
    while (phase->keepers[piece] != one && phase->keepers[piece] != other);
    return piece;
}

static void operate(const struct phase *phase, uint8_t *cells, int keeper,
                    uint64_t *state)
{
    const int from = pick(phase, state, keeper, NOBODY);
    const int to = pick(phase, state, keeper, keeper);
    uint8_t sum = draw(state, 256);

    for (size_t at = phase->starts[from]; at < phase->starts[from + 1]; at++)
        sum = sum * 31 + cells[at];
    for (size_t at = phase->starts[to]; at < phase->starts[to + 1]; at++)
        if (draw(state, 4))
            sum = cells[at] = cells[at] * 3 + sum + 1;
}

/* Whether a rank's step is its own or under a lock: returns the keeper. */
static int next_keeper(uint64_t *state, int who)
{
    return draw(state, 2) ? who : RANKS + (int)draw(state, GUARDS);
}

/* The operations of a rank for each keeper come from a stream of their own. */
static void open_streams(const struct phase *phase, int who, uint64_t *states)
{
    for (int keeper = 0; keeper <= NOBODY; keeper++)
        states[keeper] = stream(phase->number * RANKS + who, 100 + keeper);
}

static void play(const struct phase *phase, struct board *board)
{
    uint64_t states[NOBODY + 1];

    open_streams(phase, rank, states);
    for (int step = 0; step < STEPS; step++) {
        const int keeper = next_keeper(&states[NOBODY], rank);
        const int lock = keeper - RANKS;

        EXPECT(lock < 0 || hotgres_lock(job, lock) == 0);
        operate(phase, board->cells, keeper, &states[keeper]);
        if (lock >= 0) {
            board->logs[lock].holders[board->logs[lock].length++] = rank;
            EXPECT(hotgres_unlock(job, lock) == 0);
        }
    }
}

/* The same in one thread, and in private memory. */
static void replay(const struct phase *phase, const struct board *board,
                   uint8_t *reference)
{
    uint64_t states[RANKS][NOBODY + 1];
    int due[RANKS][GUARDS] = {}, total = 0;

    for (int who = 0; who < ranks; who++) {
        open_streams(phase, who, states[who]);
        for (int step = 0; step < STEPS; step++) {
            const int keeper = next_keeper(&states[who][NOBODY], who);

            if (keeper == who)
                operate(phase, reference, who, &states[who][who]);
            else
                due[who][keeper - RANKS]++, total++;
        }
    }
    for (int lock = 0; lock < GUARDS; lock++)
        for (int i = 0; i < board->logs[lock].length; i++, total--) {
            const int who = board->logs[lock].holders[i];

            EXPECT(who < ranks && due[who][lock]-- > 0);
            operate(phase, reference, RANKS + lock, &states[who][RANKS + lock]);
        }
    EXPECT(total == 0);
}

static void random_programs(void)
{
    struct board *board = share(sizeof(*board));
    static uint8_t reference[CELLS];
    struct phase phase;

    EXPECT(ranks <= RANKS);
    memset(reference, 0, CELLS);
    for (int number = 0; number < PHASES; number++) {
        plan(&phase, number);
        play(&phase, board);
        barrier();
        replay(&phase, board, reference);
        EXPECT(memcmp(board->cells, reference, CELLS) == 0);
        barrier();
        if (rank == number % ranks)
            memset(board->logs, 0, sizeof(board->logs));
        barrier();
    }
    EXPECT(hotgres_free(job, board) == 0);
}

struct worker {
    pthread_t thread;
    uint8_t *bytes;
    size_t first, size;
};

static void *work(void *data)
{
    const struct worker *worker = data;

    for (size_t at = worker->first; at < worker->size; at += ranks * THREADS)
        worker->bytes[at] += pattern(at, 0);
    return nullptr;
}

/* Threads fault on the same pages, while another drops them by taking locks. */
static void threads(void)
{
    const size_t size = 64 * page;
    uint8_t *bytes = share(size);
    struct worker workers[THREADS];

    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){0, bytes, rank * THREADS + i, size};
        EXPECT(!pthread_create(&workers[i].thread, nullptr, work, &workers[i]));
    }
    for (int i = 0; i < STEPS; i++)
        EXPECT(hotgres_lock(job, rank) == 0 && hotgres_unlock(job, rank) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, nullptr);
    barrier();
    for (size_t at = 0; at < size; at++)
        EXPECT(bytes[at] == pattern(at, 0));
    EXPECT(hotgres_free(job, bytes) == 0);
}

/* More than a fetch or an inbox holds, in a region that does not divide. */
static void bulk(void)
{
    const size_t size = (ranks * 150 + 1) * page + 5;
    uint8_t *bytes = share(size);

    EXPECT(hotgres_home(job, bytes + 151 * page - 1) == 0);
    EXPECT(hotgres_home(job, bytes + size - 1) == ranks - 1);
    for (size_t at = 0; at < size; at++)
        if ((int)(at * ranks / size + 1) % ranks == rank) {
            EXPECT(bytes[at] == 0);
            bytes[at] = pattern(at, 0);
        }
    barrier();
    for (size_t at = 0; at < size; at++)
        EXPECT(bytes[at] == pattern(at, 0));
    EXPECT(hotgres_free(job, bytes) == 0);
}

/* More separate pages than a process can have mappings by default. */
static void scatter(void)
{
    const size_t touched = 34000, apart = 2 * page;
    uint8_t *bytes = share(ranks * touched * apart);

    for (size_t i = 0; rank == 1 && i < touched; i++)
        bytes[i * apart] = pattern(i, 0) | 1;
    barrier();
    for (size_t i = 0; rank == 0 && i < touched; i++)
        EXPECT(bytes[i * apart] == (pattern(i, 0) | 1));
    EXPECT(hotgres_free(job, bytes) == 0);
}

const struct program model_programs[] = {
    {"counters", counters}, {"sharing", sharing},
    {"relay", relay},       {"random", random_programs},
    {"threads", threads},   {"bulk", bulk},
    {"scatter", scatter},   {},
};
