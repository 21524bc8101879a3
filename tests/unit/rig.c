/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/rig.h"

#include <check.h>
#include <curl/curl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    LOOK_US = 5000
};

struct rig rig;

static GSubprocess *simulator;
static char *section;

static char *path_of(const char *name)
{
    return g_build_filename(rig.directory, name, nullptr);
}

static size_t on_data(char *data, size_t size, size_t count, void *text)
{
    g_string_append_len(text, data, (ssize_t)(size * count));
    return size * count;
}

/* A NULL socket means the manager. */
static char *fetch(const char *socket, const char *url, const char *body,
                   long *status)
{
    struct curl_slist *headers =
        curl_slist_append(nullptr, "Content-Type: application/json");
    GString *text = g_string_new(nullptr);
    CURL *easy = curl_easy_init();

    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, socket);
    curl_easy_setopt(easy, CURLOPT_USERPWD, "hotgres:" RIG_PASSWORD);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, text);
    if (body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    *status = 0;
    if (curl_easy_perform(easy) == CURLE_OK)
        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    return g_string_free(text, false);
}

/* Waits for a simulator that is starting. */
static char *control(const char *command)
{
    g_autofree char *socket = path_of("control");
    g_autofree char *words = g_strdelimit(g_strdup(command), " ", '\n');
    long status = 0;
    char *answer = nullptr;

    while (answer = fetch(socket, "http://localhost/", words, &status),
           !status) {
        g_free(answer);
        ck_assert_ptr_nonnull(g_subprocess_get_identifier(simulator));
        g_usleep(LOOK_US);
    }
    ck_assert_msg(status == 200, "%s: %s", command, answer);
    return answer;
}

void rig_tell(const char *command)
{
    g_free(control(command));
}

json_t *rig_request(const char *path, const json_t *body, long *status)
{
    g_autofree char *url = g_strconcat(rig.url, path, nullptr);
    g_autofree char *text = body ? json_dumps(body, 0) : nullptr;
    g_autofree char *reply = fetch(nullptr, url, text, status);

    return json_loads(reply, 0, nullptr);
}

static json_t *view(void)
{
    g_autofree char *text = control("view verbose");

    return json_loads(text, 0, nullptr);
}

int rig_count(const char *counter)
{
    g_autoptr(json_t) world = view();

    ck_assert_int_ge(reply_number(world, counter), 0);
    return reply_number(world, counter);
}

void rig_await(const char *counter, int value)
{
    while (rig_count(counter) != value)
        g_usleep(LOOK_US);
}

int rig_wired(int gpu)
{
    g_autoptr(json_t) world = view();
    const char *host = reply_text(
        json_array_get(json_object_get(world, "devices"), gpu), "host");

    return host ? host[1] - '1' : -1;
}

/* From the simulator's lines of SECTION.KEY=VALUE. */
static char *read_settings(void)
{
    g_autofree char *settings = control("settings");
    g_auto(GStrv) lines = g_strsplit(settings, "\n", -1);
    g_autoptr(GString) hosts = g_string_new("[hosts f]\n");
    GString *keys = g_string_new(nullptr);

    g_string_printf(keys, "user=hotgres\npassword_file=%s/password\n",
                    rig.directory);
    for (char **line = lines; **line; line++) {
        const char *pair = strchr(*line, '.') + 1;

        if (g_str_has_prefix(pair, "url="))
            rig.url = g_strdup(pair + strlen("url="));
        if (g_str_has_prefix(pair, "command="))
            pair = "command=" SOURCE_DIR "/contrib/script/example-fabric";
        if (!g_str_has_prefix(*line, "type"))
            g_string_append_printf(**line == 'h' ? hosts : keys, "%s\n", pair);
    }
    return g_string_free(g_string_append(keys, hosts->str), false);
}

static void die_with_parent(void *)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void start_simulator(const char *api)
{
    g_autoptr(GSubprocessLauncher) launcher =
        g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDERR_SILENCE);
    g_autofree char *world = path_of("world");
    g_autofree char *socket = path_of("control");
    g_autofree char *text = g_strdup_printf(
        "[hardware]\nback_end=none\n[host n1]\n[host n2]\n[fabric f]\napi=%s\n"
        "host_limit=%d\nhosts=n1;n2\nuser=hotgres\npassword=" RIG_PASSWORD "\n"
        "gpus=a100;a100;a100;a100;a100;a100;a100;a100\n",
        api, RIG_SLOTS);

    ck_assert(g_file_set_contents_full(
        world, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, nullptr));
    g_subprocess_launcher_set_child_setup(launcher, die_with_parent, nullptr,
                                          nullptr);
    simulator = g_subprocess_launcher_spawn(
        launcher, &rig.error, BUILD_DIR "/contrib/lab/hotgres-sim", world,
        socket, nullptr);
    ck_assert_done(simulator);
}

static void close_driver(void)
{
    g_clear_pointer(&rig.fabric, fabric_free);
    g_clear_pointer(&rig.conf, conf_free);
}

void rig_open(int timeout, bool in_charge)
{
    g_autofree char *text =
        g_strdup_printf("[broker]\nhost=ctl\n[type "
                        "a]\npci_id=10de:20b0\n[fabric f]\ntimeout=%d\n%s",
                        timeout, section);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err = {""};

    close_driver();
    g_clear_error(&rig.error);
    rig.conf = conf_read(file, "f", &err);
    fclose(file);
    ck_assert_msg(rig.conf, "%s", err.text);
    ck_assert_done(rig.fabric = fabric_new(rig.conf, 0, &rig.error));
    if (in_charge)
        fabric_take_charge(rig.fabric);
    for (size_t i = 0; i < G_N_ELEMENTS(rig.hosts); i++)
        rig.hosts[i] = rig.conf->ports[i].id;
}

static struct fabric_inventory *list(void)
{
    g_clear_error(&rig.error);
    struct fabric_inventory *inventory = fabric_list(rig.fabric, &rig.error);
    ck_assert_done(inventory);
    return inventory;
}

void rig_start(const char *api)
{
    const bool libvirt = strcmp(api, "libvirt") == 0;
    int found = 0;

    rig.directory = g_dir_make_tmp(nullptr, nullptr);
    g_autofree char *password = path_of("password");
    ck_assert(g_file_set_contents_full(password, RIG_PASSWORD "\n", -1,
                                       G_FILE_SET_CONTENTS_NONE, 0600,
                                       nullptr));
    start_simulator(libvirt ? "script" : api);
    section = read_settings();
    if (libvirt) {
        g_free(section);
        section = rig_libvirt_conf();
    }
    rig_open(RIG_PATIENCE, true);
    struct fabric_inventory *inventory = list();
    for (unsigned i = 0; i < inventory->devices->len; i++) {
        const struct fabric_device *device = inventory->devices->pdata[i];

        if (device->pci_id == RIG_PCI_ID && found++ < RIG_GPUS)
            rig.gpus[found - 1] = g_strdup(device->id);
    }
    fabric_inventory_free(inventory);
    ck_assert_int_eq(found, RIG_GPUS);
}

void rig_stop(void)
{
    static const char *const files[] = {"world", "control", "password",
                                        "hypervisor"};

    rig_tell("clear");
    close_driver();
    ck_assert_int_eq(rig_count("violations"), 0);
    g_subprocess_force_exit(simulator);
    g_subprocess_wait(simulator, nullptr, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = path_of(files[i]);

        g_unlink(path);
    }
    g_rmdir(rig.directory);
}

int rig_listed(int gpu)
{
    struct fabric_inventory *inventory = list();
    int host = -2;

    for (unsigned i = 0; i < inventory->devices->len; i++) {
        const struct fabric_device *device = inventory->devices->pdata[i];

        for (int k = -1; strcmp(device->id, rig.gpus[gpu]) == 0 && k < 2; k++)
            if (g_strcmp0(device->host, k < 0 ? nullptr : rig.hosts[k]) == 0)
                host = k;
    }
    fabric_inventory_free(inventory);
    return host;
}

bool rig_attach(int gpu, int host)
{
    g_autofree char *port = nullptr;

    g_clear_error(&rig.error);
    return fabric_attach(rig.fabric, rig.gpus[gpu], rig.hosts[host], &port,
                         &rig.error);
}

bool rig_detach(int gpu, int host)
{
    g_clear_error(&rig.error);
    return fabric_detach(rig.fabric, rig.gpus[gpu], rig.hosts[host],
                         &rig.error);
}

void rig_expect(enum fabric_error code, const char *words)
{
    ck_assert_ptr_nonnull(rig.error);
    ck_assert_msg(g_error_matches(rig.error, FABRIC_ERROR, (int)code) &&
                      strstr(rig.error->message, words) &&
                      !strstr(rig.error->message, RIG_PASSWORD),
                  "got %d: %s", rig.error->code, rig.error->message);
}
