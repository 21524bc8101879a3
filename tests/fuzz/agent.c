/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent on a mock node with two GPUs. A line is a message from the broker
 * or from a step, or else "restart", "greet", or the step's hanging up. */
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/mock_node.h"

enum {
    STEPS = 4
};

static struct agent *agent;
static bool waiting[STEPS];

/* The mock's assertions, outside Check's runner. */
void _mark_point(const char *, int)
{
}

void _ck_assert_failed(const char *file, int line, const char *expression,
                       const char *, ...)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, expression);
    abort();
}

/* Waiting for the disk would take most of the time. */
int fsync(int)
{
    return 0;
}

static bool to_broker(void *, json_t *message)
{
    fuzz_take(message);
    return true;
}

static void to_step(void *step, json_t *message)
{
    g_assert(*(bool *)step);
    *(bool *)step = false;
    fuzz_take(message);
}

/* Lets the agent's threads finish, but waits for no timer. */
static void settle(void)
{
    const struct inventory *inventory = agent_inventory(agent);

    for (bool busy = true; busy;) {
        busy = inventory->rescan || inventory->checkup;
        busy = g_main_context_iteration(nullptr, busy) || busy;
    }
}

static void start(void)
{
    static const struct agent_handlers handlers = {to_broker, to_step};
    struct err err;

    memset(waiting, 0, sizeof(waiting));
    agent = agent_new(mock_root, fuzz_conf(), "n1", &handlers, nullptr, &err);
    if (!agent)
        g_error("%s", err.text);
    settle();
}

static void play(json_t *line)
{
    bool *step = &waiting[fuzz_number(line, "via", STEPS)];
    const char *op = fuzz_text(line, "op");
    struct err err;

    if (strcmp(op, "restart") == 0) {
        agent_free(agent);
        start();
    } else if (strcmp(op, "greet") == 0) {
        agent_greet(agent, "n1");
    } else if (*op && strcmp(op, "step") != 0) {
        agent_obey(agent, line, &err);
    } else {
        agent_drop_step(agent, step);
        *step = *op;
        if (*step)
            agent_add_step(agent, step, line, getpid());
    }
    if (!json_object_get(line, "batch"))
        settle();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(json_t) lines = fuzz_lines(data, size);

    if (!mock_root) {
        mock_boot(NVIDIA_TYPE);
        mock_plug(GPU, 0x10de20b0);
        mock_bind_nvidia(GPU, 0, "GPU-0");
        mock_plug(GPU2, 0x10de20b0);
        mock_bind_nvidia(GPU2, 1, "GPU-1");
    }
    mock_remove("run");
    mock_remove("var");
    start();
    for (size_t i = 0; i < json_array_size(lines); i++)
        play(json_array_get(lines, i));
    agent_free(agent);
    return 0;
}
