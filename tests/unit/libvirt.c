/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The libvirt driver against libvirt's own test hypervisor, which can describe
 * devices but not plug them: tests/vm does that. */
#include <glib/gstdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "broker/fabric/virt_xml.h"
#include "tests/unit/main.h"

#define UUID "4b20d080-1b54-4048-85b3-a6a62d165c01"
#define PCI(name, function, more)                                              \
    "<device><name>" name "</name><parent>computer</parent>"                   \
    "<capability type='pci'><domain>0</domain><bus>59</bus><slot>0</slot>"     \
    "<function>" function "</function><product id='0x20b0'/>"                  \
    "<vendor id='0x10de'/>" more "</capability></device>"
#define OF_FIRST                                                               \
    "<capability type='phys_function'><address domain='0' bus='0x3b' "         \
    "slot='0' function='0'/></capability>"
#define PORT(index, slot)                                                      \
    "<controller type='pci' index='" index "' model='pcie-root-port'>"         \
    "<address type='pci' bus='0' slot='" slot "' function='1'/></controller>"
#define ON(bus) "<address type='pci' bus='" bus "' slot='0' function='0'/>"
#define GUEST(name, state, devices)                                            \
    "<domain type='test' xmlns:test='http://libvirt.org/schemas/domain/"       \
    "test/1.0'><name>" name "</name><memory>8192</memory><os><type>hvm"        \
    "</type></os><test:runstate>" state "</test:runstate><devices>"            \
    "<controller type='pci' index='0' model='pcie-root'/>" devices             \
    "</devices></domain>"

/* clang-format off */
static const char node[] = "<node>"
    PCI("card", "0", "") PCI("vf4", "4", OF_FIRST) PCI("vf5", "5", OF_FIRST)
    PCI("sliced", "6", "") PCI("whole", "7", "")
    "<device><name>mdev_1</name><parent>sliced</parent><capability type='mdev'>"
    "<type id='nvidia-1'/><uuid>" UUID "</uuid><iommuGroup number='9'/>"
    "</capability></device>"
    GUEST("one", "1", PORT("1", "2") PORT("2", "0x1a") PORT("3", "4")
        "<hostdev mode='subsystem' type='pci'><source><address bus='0x3b' "
        "slot='0' function='4'/></source>" ON("2") "</hostdev>"
        "<rng model='virtio'><backend model='builtin'/>" ON("3") "</rng>")
    GUEST("full", "1", PORT("1", "2")
        "<hostdev mode='subsystem' type='mdev' model='vfio-pci'><source>"
        "<address uuid='" UUID "'/></source>" ON("1") "</hostdev>")
    GUEST("off", "5", PORT("1", "2")
        "<hostdev mode='subsystem' type='pci'><source><address bus='0x3b' "
        "slot='0' function='7'/></source>" ON("1") "</hostdev>")
    GUEST("bare", "1", "")
    "</node>";
/* clang-format on */

enum {
    PATIENCE = 100 /* a timeout that is never reached */
};

static char *directory, *path;
static struct fabric *fabric;
static GError *error;

static void configure(const char *url, int timeout, const char *more)
{
    g_autofree char *text = g_strdup_printf(
        "[broker]\nhost=ctl\n[type a]\npci_id=10de:20b0\n[fabric vm]\n"
        "driver=libvirt\ntimeout=%d\nurl=%s%s\n%s\n",
        timeout, url, path, more);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err = {""};
    static struct conf *conf;

    fabric_free(fabric);
    conf_free(conf);
    conf = conf_read(file, "f", &err);
    fclose(file);
    ck_assert_msg(conf, "%s", err.text);
    fabric = fabric_new(conf, 0, &error);
}

static void start_hypervisor(void)
{
    ck_assert(g_file_set_contents(path, node, -1, nullptr));
    configure("test://", PATIENCE,
              "[hosts vm]\na=bare\nb=FULL\nc=none\nd=off\ne=one\n"
              "[device card]\nfabric=vm\nid=0000:3b:00.0\n"
              "[device r]\nfabric=vm\nid=shmem:r:4M");
    ck_assert_msg(fabric, "%s", error->message);
}

static void set_up(void)
{
    directory = g_dir_make_tmp(nullptr, nullptr);
    path = g_build_filename(directory, "hypervisor", nullptr);
}

static void tear_down(void)
{
    g_clear_pointer(&fabric, fabric_free);
    g_unlink(path);
    g_rmdir(directory);
}

static void expect_error(enum fabric_error code, const char *words)
{
    ck_assert_ptr_nonnull(error);
    ck_assert_msg(g_error_matches(error, FABRIC_ERROR, (int)code) &&
                      strstr(error->message, words),
                  "got %d: %s", error->code, error->message);
    g_clear_error(&error);
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

START_TEST(a_listing_has_devices_functions_and_who_has_them)
{
    g_autoptr(GString) text = g_string_new(nullptr);

    start_hypervisor();
    struct fabric_inventory *inventory = fabric_list(fabric, &error);
    ck_assert_msg(inventory, "%s", error->message);
    for (unsigned i = 0; i < inventory->hosts->len; i++) {
        const struct fabric_host *host = inventory->hosts->pdata[i];

        g_string_append_printf(text, "%s %d %.27s\n", host->id, host->limit,
                               or_dash(host->problem));
    }
    for (unsigned i = 0; i < inventory->devices->len; i++) {
        const struct fabric_device *d = inventory->devices->pdata[i];

        g_string_append_printf(text, "%s %x %s %s %s %s\n", d->id, d->pci_id,
                               or_dash(d->host), or_dash(d->port),
                               or_dash(d->parent), or_dash(d->problem));
    }
    ck_assert_str_eq(text->str,
                     "bare 0 the guest has no spare port\n"
                     "FULL 1 -\n"
                     "none 0 the hypervisor has no guest\n"
                     "off 1 the guest is not running\n"
                     "one 2 -\n"
                     "0000:3b:00.0 0 - - - -\n"
                     "0000:3b:00.4 10de20b0 one 1a.1 0000:3b:00.0 -\n"
                     "0000:3b:00.5 10de20b0 - - 0000:3b:00.0 -\n"
                     "0000:3b:00.6 0 - - - -\n"
                     "0000:3b:00.7 10de20b0 - - - -\n" UUID
                     " 10de20b0 full 02.1 0000:3b:00.6 -\n"
                     "shmem:r:4M 1af41110 - - - -\n");
    fabric_inventory_free(inventory);
}
END_TEST

static const struct {
    const char *device, *guest;
    enum fabric_error code;
    const char *words;
} refusals[] = {
    {"0000:3b:00.0", "one", FABRIC_ERROR_REFUSED, "its function 0000:3b:00.4"},
    {"0000:3b:00.6", "one", FABRIC_ERROR_REFUSED, "split into functions"},
    {"0000:3b:00.1", "one", FABRIC_ERROR_REFUSED, "has no device"},
    {"0000:3b:00.5", "off", FABRIC_ERROR_REFUSED, "not running"},
    {"0000:3b:00.5", "full", FABRIC_ERROR_REFUSED, "all 1 ports of full"},
    {"0000:3b:00.4", "full", FABRIC_ERROR_FOREIGN, "is in guest one"},
    {UUID, "one", FABRIC_ERROR_FOREIGN, "is in guest full"},
    {"shmem:../x:1M", "one", FABRIC_ERROR_REFUSED, "is not the id"},
};

START_TEST(a_wrong_attach_is_refused_with_its_cause)
{
    char *port = nullptr;

    start_hypervisor();
    ck_assert(!fabric_attach(fabric, refusals[_i].device, refusals[_i].guest,
                             &port, &error));
    expect_error(refusals[_i].code, refusals[_i].words);
}
END_TEST

START_TEST(what_is_so_already_is_done_and_anothers_is_left_alone)
{
    g_autofree char *port = nullptr;

    start_hypervisor();
    ck_assert(fabric_attach(fabric, "0000:3B:00.4", "ONE", &port, &error));
    ck_assert_str_eq(port, "1a.1");
    ck_assert(fabric_detach(fabric, "0000:3b:00.5", "one", &error));
    ck_assert(!fabric_detach(fabric, UUID, "one", &error));
    expect_error(FABRIC_ERROR_FOREIGN, "is in guest full");
}
END_TEST

START_TEST(a_libvirtd_that_is_gone_or_silent_costs_a_bounded_wait)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int silent = socket(AF_UNIX, SOCK_STREAM, 0);

    configure("qemu+unix:///system?socket=", PATIENCE, "");
    ck_assert_ptr_null(fabric_list(fabric, &error));
    expect_error(FABRIC_ERROR_DOWN, "No such file");
    g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
    ck_assert_int_eq(bind(silent, (void *)&address, sizeof(address)), 0);
    ck_assert_int_eq(listen(silent, 1), 0);
    configure("qemu+unix:///system?socket=", 1, "");
    ck_assert(!fabric_detach(fabric, UUID, "one", &error));
    expect_error(FABRIC_ERROR_DOWN, "no answer within 1 s");
    fabric_cancel(fabric);
    ck_assert_ptr_null(fabric_list(fabric, &error));
    expect_error(FABRIC_ERROR_DOWN, "cancelled");
}
END_TEST

static const char *const devices[][2] = {
    {"0000:3b:1f.7",
     "<hostdev mode=\"subsystem\" type=\"pci\" managed=\"yes\"><source>"
     "<address domain=\"0x0000\" bus=\"0x3b\" slot=\"0x1f\" function=\"0x7\"/>"
     "</source><alias name=\"ua-hotgres-0000_3b_1f_7\"/></hostdev>"},
    {UUID, "<hostdev mode=\"subsystem\" type=\"mdev\" model=\"vfio-pci\">"
           "<source><address uuid=\"" UUID "\"/></source>"
           "<alias name=\"ua-hotgres-" UUID "\"/></hostdev>"},
    {"shmem:r.1:64M", "<shmem name=\"r.1\" role=\"peer\"><model "
                      "type=\"ivshmem-plain\"/><size unit=\"M\">64</size>"
                      "<alias name=\"ua-hotgres-shmem_r_1_64M\"/></shmem>"},
    {"0000:3b:20.0", nullptr},
    {"0000:3b:00.0\n", nullptr},
    {"shmem:r:3M", nullptr},
    {"shmem:a'/><disk:1M", nullptr},
};

START_TEST(only_a_well_formed_id_becomes_xml)
{
    g_autofree char *xml = virt_device_xml(devices[_i][0], 0);

    ck_assert_pstr_eq(xml, devices[_i][1]);
}
END_TEST

#define REGION(name, id) "[device " name "]\nfabric=vm\nid=" id "\n"
static const char *const sections[][2] = {
    {"user=u", "the libvirt driver takes no user"},
    {REGION("a", "gpu"), "the id of [device a] must be"},
    {REGION("a", "shmem:r:1M") REGION("b", "shmem:r:2M"), "a second time"},
    {"[hosts vm]\nn1=a b", "n1 = ID LIBVIRT_URI GUEST"},
    {"[hosts vm]\nn1=a test:///x g\nn2=a test:///y h", "a second URI"},
    {"[hosts vm]\nn1=a test:///x g\nn2=a", "both a node and a hypervisor"},
};

START_TEST(a_wrong_section_is_refused)
{
    configure("test://", PATIENCE, sections[_i][0]);
    expect_error(FABRIC_ERROR_CONFIG, sections[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_listing_has_devices_functions_and_who_has_them);
    tcase_add_loop_test(tests, a_wrong_attach_is_refused_with_its_cause, 0,
                        LENGTH(refusals));
    tcase_add_test(tests,
                   what_is_so_already_is_done_and_anothers_is_left_alone);
    tcase_add_test(tests,
                   a_libvirtd_that_is_gone_or_silent_costs_a_bounded_wait);
    tcase_add_loop_test(tests, only_a_well_formed_id_becomes_xml, 0,
                        LENGTH(devices));
    tcase_add_loop_test(tests, a_wrong_section_is_refused, 0, LENGTH(sections));
}
