/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Starts a broker on a lab host, surrounds it, and obeys one command a line:
 *
 *   crowd HOSTS GPUS WIRED
 *
 *   control          connect as slurmctld, and lease half of the GPUs
 *   lease COUNT      that many short runs, at 1,000 a second
 *   flood COUNT      the same, as fast as they go
 *   hotgres WORD...  time the command
 *   restart          SIGKILL the broker, and time its return
 *   memory           the broker's peak since its start
 *
 * It answers with lines "MEASURE VALUE", and then "done". */
#include "tests/bench/crowd/crowd.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    RATE = 1000,
    FLOOD_RATE = 1000000,
    PATIENCE = 300, /* seconds */
};

struct crowd crowd;
static GPid broker;

void die(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_printerr("crowd: %s\n", g_strdup_vprintf(format, args));
    va_end(args);
    exit(1);
}

const char *text_in(const json_t *message, const char *key)
{
    const char *text = json_string_value(json_object_get(message, key));

    if (!text)
        die("a message has no %s", key);
    return text;
}

void crowd_turn(int64_t since, const char *condition)
{
    if (g_get_monotonic_time() - since > PATIENCE * G_TIME_SPAN_SECOND)
        die("after %d s, still %s", PATIENCE, condition);
    g_main_context_iteration(nullptr, TRUE);
}

static double ms_since(int64_t start)
{
    return (double)(g_get_monotonic_time() - start) / 1000;
}

static void end_with_parent(void *)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static GPid spawn(char **command)
{
    g_autoptr(GError) error = nullptr;
    GPid pid = 0;

    if (!g_spawn_async(nullptr, command, nullptr,
                       G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                           G_SPAWN_STDOUT_TO_DEV_NULL,
                       end_with_parent, nullptr, &pid, &error))
        die("%s", error->message);
    return pid;
}

static void start_broker(void)
{
    broker = spawn((char *[]){"hotgres-broker", nullptr});
}

static double broker_cpu_us(void)
{
    struct timespec used = {};
    clockid_t clock = 0;

    if (clock_getcpuclockid(broker, &clock) || clock_gettime(clock, &used))
        die("cannot read the broker's clock");
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

static void lease(int count, int rate)
{
    const double before = broker_cpu_us();
    const int64_t start = g_get_monotonic_time();
    g_autoptr(GArray) waits = controller_lease(count, rate);

    if (rate == FLOOD_RATE) {
        printf("rate %f\n", count / ms_since(start) * 1000);
        return;
    }
    printf("cpu %f\n", (broker_cpu_us() - before) / count);
    for (unsigned i = 0; i < waits->len; i++)
        printf("grant %f\n", g_array_index(waits, double, i));
}

static void on_exit_of_command(GPid, int status, void *ended)
{
    if (status != 0)
        die("hotgres has failed");
    *(bool *)ended = true;
}

static void time_command(char **words)
{
    const int64_t start = g_get_monotonic_time();
    g_autofree char *name = g_strjoinv("", words + 1);
    bool ended = false;

    g_child_watch_add(spawn(words), on_exit_of_command, &ended);
    RUN_WHILE(!ended);
    printf("%s %f\n", name, ms_since(start));
}

static void restart(void)
{
    kill(broker, SIGKILL);
    waitpid(broker, nullptr, 0);
    agents_disconnect();
    controller_disconnect();
    const int64_t start = g_get_monotonic_time();
    start_broker();
    controller_connect();
    printf("listening %f\n", ms_since(start));
    agents_connect();
    RUN_WHILE(crowd.synced < crowd.host_count || controller_is_waiting());
    g_array_unref(controller_lease(1, RATE));
    printf("ready %f\n", ms_since(start));
}

static void print_memory(void)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", broker);
    g_autofree char *status = nullptr;

    if (!g_file_get_contents(path, &status, nullptr, nullptr))
        die("cannot read %s", path);
    printf("memory %f\n",
           strtod(strstr(status, "VmHWM:") + strlen("VmHWM:"), nullptr) * 1024 /
               1e6);
}

static int number(const char *text)
{
    guint64 value = 0;

    if (!text ||
        !g_ascii_string_to_unsigned(text, 10, 0, 1000000, &value, nullptr))
        die("a number is missing");
    return (int)value;
}

static void obey(char **words)
{
    if (g_strcmp0(words[0], "control") == 0) {
        controller_connect();
        RUN_WHILE(controller_is_waiting());
    } else if (g_strcmp0(words[0], "lease") == 0) {
        lease(number(words[1]), RATE);
    } else if (g_strcmp0(words[0], "flood") == 0) {
        lease(number(words[1]), FLOOD_RATE);
    } else if (g_strcmp0(words[0], "hotgres") == 0) {
        time_command(words);
    } else if (g_strcmp0(words[0], "restart") == 0) {
        restart();
    } else if (g_strcmp0(words[0], "memory") == 0) {
        print_memory();
    } else {
        die("no such command");
    }
}

static gboolean on_input(int, GIOCondition, void *readable)
{
    *(bool *)readable = true;
    return G_SOURCE_REMOVE;
}

/* The caller sends no command before the last one is done. */
static bool next_command(char *line, int size)
{
    bool readable = false;

    puts("done");
    fflush(stdout);
    g_unix_fd_add(STDIN_FILENO, G_IO_IN | G_IO_HUP, on_input, &readable);
    while (!readable)
        g_main_context_iteration(nullptr, TRUE);
    return fgets(line, size, stdin);
}

static gboolean tick(void *)
{
    return G_SOURCE_CONTINUE;
}

int main(int argc, char **argv)
{
    struct rlimit files = {};
    char line[256];

    if (argc != 4 || number(argv[1]) == 0)
        die("usage: crowd HOSTS GPUS WIRED");
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    g_timeout_add_seconds(1, tick, nullptr);
    manager_start(number(argv[1]), number(argv[2]), number(argv[3]));
    manager_write_conf("/etc/hotgres/hotgres.conf", "/var/lib/crowd");
    start_broker();
    agents_connect();
    RUN_WHILE(crowd.synced < crowd.host_count);
    while (next_command(line, sizeof(line))) {
        g_auto(GStrv) words = g_strsplit(g_strstrip(line), " ", -1);

        obey(words);
    }
    return 0;
}
