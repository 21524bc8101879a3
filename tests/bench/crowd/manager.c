/* SPDX-License-Identifier: GPL-2.0-or-later */
/* ExpEther Managers that answer at once, with records of the fields and the
 * size of the lab's simulator, which is too slow for thousands of hosts. */
#include "tests/bench/crowd/crowd.h"

#include <arpa/inet.h>
#include <glib-unix.h>
#include <microhttpd.h>

enum {
    FIRST_GROUP = 100,
    FREE_GROUP = 4093,
    GPU_BASE = 0x1000000,
};

#define ID "0x0200%08x"

static struct MHD_Daemon *server;

static int group_of(const struct host *host)
{
    return host ? FIRST_GROUP + host->number % HOSTS_PER_FABRIC : FREE_GROUP;
}

static void add_mac(GString *out, const char *key, unsigned card)
{
    g_string_append_printf(out, "\"%s\":\"02:00:%02x:%02x:%02x:%02x\"", key,
                           card >> 24, card >> 16 & 255, card >> 8 & 255,
                           card & 255);
}

static void add_card(GString *out, unsigned card, const struct host *host)
{
    g_string_append_printf(out,
                           "{\"id\":\"" ID
                           "\",\"group_id\":\"%d\",\"serial_number\":\"%07x\",",
                           card, group_of(host), card);
    add_mac(out, "mac_address", card);
    g_string_append(
        out, ",\"update_time\":\"1700000000000\",\"notification_status0\":"
             "[\"up\",\"down\"],\"notification_status1\":[\"down\",\"up\"],"
             "\"link_status0\":\"up\",\"link_status1\":\"up\",\"admin_status\":"
             "\"enabled\",\"monitoring_status\":\"enabled\",\"type\":\"40g\","
             "\"power_status\":\"on\",\"uid_switch_status\":\"off\","
             "\"pcie_link_width\":\"x8\",\"ee_version\":\"v2.0\","
             "\"vlan_tagging\":\"disabled\",\"multi_mac_addresses\":"
             "\"disabled\",");
}

static void add_host(GString *out, const struct host *host)
{
    add_card(out, host->number + 1, host);
    g_string_append(out, "\"status\":\"eesv\",\"device_id\":\"0x1d\",\"model\":"
                         "\"ExpEther Board (40G)\",\"max_eeio_count\":\"16\","
                         "\"host_model\":\"\",\"host_serial_number\":\"\","
                         "\"downstream_ports\":[");
    for (int port = 0; port < PORTS; port++) {
        const struct gpu *gpu = host->ports[port];

        g_string_append_printf(out,
                               "%s{\"downstream_port_id\":\"%d\","
                               "\"eeio_connection_status\":\"%s\",",
                               port ? "," : "", port, gpu ? "up" : "down");
        add_mac(out, "eeio_mac_address", gpu ? GPU_BASE + gpu->number : 0);
        g_string_append_c(out, '}');
    }
    g_string_append(out, "]}");
}

static void add_gpu(GString *out, const struct gpu *gpu)
{
    add_card(out, GPU_BASE + gpu->number, gpu->host);
    add_mac(out, "eesv_mac_address", gpu->host ? gpu->host->number + 1 : 0);
    g_string_append(out, gpu->host ? ",\"eesv_connection_status\":\"up\""
                                   : ",\"eesv_connection_status\":\"down\"");
    g_string_append(
        out, ",\"status\":\"eeio\",\"device_id\":\"0x1e\",\"model\":"
             "\"ExpEther IO Expansion Unit (40G)\",\"path_status0\":\"up\","
             "\"path_status1\":\"up\",\"pcie_connection_status\":\"up\","
             "\"pcie_vendor_id\":\"0x10de\",\"pcie_device_id\":\"0x20b0\","
             "\"pcie_class_code\":\"0x30200\"}");
}

/* Records are kept as text, so that a listing does not hold up the agents. */
static GString **records;

static GString **record_of(const struct host *host, const struct gpu *gpu)
{
    return &records[gpu ? crowd.host_count + gpu->number : host->number];
}

static const GString *record(const struct host *host, const struct gpu *gpu)
{
    GString **text = record_of(host, gpu);

    if (*text)
        return *text;
    *text = g_string_new(nullptr);
    if (gpu)
        add_gpu(*text, gpu);
    else
        add_host(*text, host);
    return *text;
}

static void forget(GString **text)
{
    if (*text)
        g_string_free(g_steal_pointer(text), true);
}

struct listing {
    int fabric, next;
    bool begun;
};

/* Fills one block of a listing with whole records. */
static ssize_t read_listing(void *data, uint64_t, char *block, size_t size)
{
    struct listing *listing = data;
    const int end = crowd.host_count + crowd.gpu_count;
    char *at = block;

    if (listing->next > end)
        return MHD_CONTENT_READER_END_OF_STREAM;
    for (; listing->next < end; listing->next++) {
        const int number = listing->next - crowd.host_count;
        const struct gpu *gpu = number < 0 ? nullptr : &crowd.gpus[number];
        const struct host *host = gpu ? nullptr : &crowd.hosts[listing->next];

        if ((gpu ? gpu->fabric : host->fabric) != listing->fabric)
            continue;
        const GString *text = record(host, gpu);
        if (text->len + 32 > size - (size_t)(at - block))
            return at - block;
        at = stpcpy(stpcpy(at, listing->begun ? "," : "{\"devices\":["),
                    text->str);
        listing->begun = true;
    }
    listing->next++;
    return stpcpy(at, "]}") - block;
}

static void plug(struct gpu *gpu, struct host *host)
{
    int port = 0;

    while (port < PORTS && host->ports[port])
        port++;
    if (gpu->host || port == PORTS)
        die("GPU %d was sent to a second host, or a full one", gpu->number);
    host->ports[port] = gpu;
    *gpu = (struct gpu){gpu->number, gpu->fabric, port, host, .present = true};
    forget(record_of(host, nullptr));
    forget(record_of(nullptr, gpu));
    agent_report(gpu);
}

static void unplug(struct gpu *gpu)
{
    if (!gpu->host || gpu->present)
        die("GPU %d was pulled before its host let go", gpu->number);
    forget(record_of(gpu->host, nullptr));
    forget(record_of(nullptr, gpu));
    gpu->host->ports[gpu->port] = nullptr;
    gpu->host = nullptr;
}

static struct host *host_in_group(int fabric, const char *group)
{
    const long number = fabric * (long)HOSTS_PER_FABRIC +
                        strtol(group ? group : "", nullptr, 10) - FIRST_GROUP;

    if (number < 0 || number >= crowd.host_count)
        die("the broker named a group that no host has");
    return &crowd.hosts[number];
}

static void list_group(GString *out, const struct host *host)
{
    const char *comma = "";

    g_string_append(out, "{\"devices\":[");
    for (int port = 0; port < PORTS; port++) {
        if (!host->ports[port])
            continue;
        g_string_append_printf(out, "%s{\"id\":\"" ID "\"}", comma,
                               GPU_BASE + host->ports[port]->number);
        comma = ",";
    }
    g_string_append(out, "]}");
}

static void serve_card(GString *out, const char *method, const char *id,
                       const char *body)
{
    const unsigned card = (unsigned)strtoull(id, nullptr, 16);
    const bool is_gpu = card - GPU_BASE < (unsigned)crowd.gpu_count;
    struct gpu *gpu = is_gpu ? &crowd.gpus[card - GPU_BASE] : nullptr;
    g_autoptr(json_t) request = json_loads(body, 0, nullptr);

    if (strcmp(method, "GET") == 0 &&
        (gpu || card - 1 < (unsigned)crowd.host_count)) {
        g_string_printf(
            out, "{\"device\":%s}",
            record(gpu ? nullptr : &crowd.hosts[card - 1], gpu)->str);
    } else if (gpu && strcmp(method, "PUT") == 0) {
        plug(gpu, host_in_group(gpu->fabric, text_in(request, "group_id")));
        crowd.attaches++;
    } else if (gpu && strcmp(method, "DELETE") == 0) {
        unplug(gpu);
    } else {
        die("the managers do not play %s %s", method, id);
    }
}

static struct MHD_Response *respond(struct MHD_Connection *connection,
                                    const char *method, const char *url,
                                    const char *body)
{
    char *path = nullptr;
    const struct listing listing = {.fabric = (int)strtol(url + 1, &path, 10)};
    g_autoptr(GString) out = g_string_new(nullptr);

    if (strcmp(path, "/devices/detail") == 0)
        return MHD_create_response_from_callback(
            MHD_SIZE_UNKNOWN, 16384, read_listing,
            g_memdup2(&listing, sizeof(listing)), g_free);
    if (g_str_has_prefix(path, "/devices/"))
        serve_card(out, method, path + strlen("/devices/"), body);
    else
        list_group(out, host_in_group(listing.fabric,
                                      MHD_lookup_connection_value(
                                          connection, MHD_GET_ARGUMENT_KIND,
                                          "group_id")));
    return MHD_create_response_from_buffer(out->len, out->str,
                                           MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result on_request(void *, struct MHD_Connection *connection,
                                  const char *url, const char *method,
                                  const char *, const char *data, size_t *size,
                                  void **state)
{
    if (!*state || *size) {
        *state = g_string_append_len(*state ? *state : g_string_new(nullptr),
                                     *size ? data : "", (ssize_t)*size);
        *size = 0;
        return MHD_YES;
    }
    g_autoptr(GString) body = g_steal_pointer(state);
    struct MHD_Response *response = respond(connection, method, url, body->str);
    const enum MHD_Result result =
        MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static gboolean has_work(GSource *, int *timeout)
{
    MHD_UNSIGNED_LONG_LONG ms = 0;

    *timeout = -1;
    return MHD_get_timeout(server, &ms) == MHD_YES && ms == 0;
}

static gboolean work(GSource *, GSourceFunc, void *)
{
    MHD_run(server);
    return G_SOURCE_CONTINUE;
}

static void listen_on_loopback(void)
{
    static GSourceFuncs functions = {.prepare = has_work, .dispatch = work};
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(MANAGER_PORT),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    GSource *source = g_source_new(&functions, sizeof(GSource));

    server = MHD_start_daemon(MHD_USE_EPOLL, MANAGER_PORT, nullptr, nullptr,
                              on_request, nullptr, MHD_OPTION_SOCK_ADDR,
                              &address, MHD_OPTION_END);
    if (!server)
        die("cannot listen on port %d", MANAGER_PORT);
    g_source_add_unix_fd(
        source, MHD_get_daemon_info(server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
        G_IO_IN);
    g_source_attach(source, nullptr);
}

void manager_start(int hosts, int gpus, int wired)
{
    crowd.hosts = g_new0(struct host, crowd.host_count = hosts);
    crowd.gpus = g_new0(struct gpu, crowd.gpu_count = gpus);
    crowd.fabric_count = (hosts - 1) / HOSTS_PER_FABRIC + 1;
    records = g_new0(GString *, hosts + gpus);
    for (int i = 0; i < hosts; i++) {
        crowd.hosts[i] = (struct host){.number = i,
                                       .fabric = i / HOSTS_PER_FABRIC,
                                       .grants = json_object()};
        snprintf(crowd.hosts[i].name, sizeof(crowd.hosts->name), "n%d", i + 1);
    }
    for (int i = 0; i < gpus; i++) {
        struct host *host = &crowd.hosts[i % hosts];

        crowd.gpus[i] = (struct gpu){.number = i, .fabric = host->fabric};
        if (i / hosts < wired)
            plug(&crowd.gpus[i], host);
    }
    listen_on_loopback();
}

void manager_write_conf(const char *path, const char *state_dir)
{
    g_autoptr(GString) conf = g_string_new(nullptr);

    g_string_printf(conf,
                    "[broker]\nhost = 127.0.0.1\nport = %d\nstate_dir = %s\n"
                    "[type a100]\npci_id = 10de:20b0\n",
                    BROKER_PORT, state_dir);
    for (int i = 0; i < crowd.host_count; i++) {
        const struct host *host = &crowd.hosts[i];

        if (i % HOSTS_PER_FABRIC == 0)
            g_string_append_printf(
                conf,
                "[fabric f%d]\ndriver = expether\n"
                "url = http://127.0.0.1:%d/%d\n[hosts f%d]\n",
                host->fabric, MANAGER_PORT, host->fabric, host->fabric);
        g_string_append_printf(conf, "%s = " ID "\n", host->name, i + 1);
    }
    if (!g_file_set_contents(path, conf->str, -1, nullptr))
        die("cannot write %s", path);
}
