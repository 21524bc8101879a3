/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "broker/fabric/fabric.h"
#include "broker/fabric/reply.h"
#include "tests/unit/main.h"
#include "tests/unit/mock_manager.h"

#define HOST "{'id':'0xa0','status':'eesv','group_id':'100'}"
#define DEVICE "{'id':'0xd00','status':'eeio','group_id':4093}"

static struct conf *conf;
static struct fabric *fabric;
static GError *error;

static void configure(const char *keys)
{
    g_autofree char *text = g_strdup_printf(
        "[broker]\nhost=ctl\n[fabric ee]\n%s\n[type a]\npci_id=10de:20b0\n"
        "[hosts ee]\nn1=0xa0\n",
        keys);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err = {""};

    fabric_free(fabric);
    conf_free(conf);
    conf = conf_read(file, "f", &err);
    fclose(file);
    ck_assert_msg(conf, "%s", err.text);
    fabric = fabric_new(conf, 0, &error);
}

static void connect_with(const char *more)
{
    g_autofree char *keys = g_strdup_printf(
        "driver=expether\nurl=http://127.0.0.1:%d/eem/\n%s", mock.port, more);

    configure(keys);
    ck_assert_msg(fabric, "%s", error->message);
}

static void set_up(void)
{
    mock_start();
    connect_with("");
}

static void tear_down(void)
{
    g_clear_pointer(&fabric, fabric_free);
    mock_stop();
}

/* The body has ' for ". */
static void script(const char *method, int status, const char *body)
{
    mock.method = method;
    mock.status = status;
    mock.body = g_strdelimit(g_strdup(body), "'", '"');
}

static void expect_error(enum fabric_error code, const char *words)
{
    ck_assert_ptr_nonnull(error);
    ck_assert_msg(g_error_matches(error, FABRIC_ERROR, (int)code) &&
                      strstr(error->message, words),
                  "got %d: %s", error->code, error->message);
    g_clear_error(&error);
}

static bool attach(const char *device, const char *host)
{
    g_autofree char *port = nullptr;

    return fabric_attach(fabric, device, host, &port, &error);
}

START_TEST(a_listing_says_who_has_what_and_what_is_wrong)
{
    script("GET", 200,
           "{'devices':["
           "{'id':'0xd02','status':'eeio','group_id':'3','type':'10g',"
           " 'pcie_vendor_id':'0x10de','pcie_device_id':'0x20b0',"
           " 'notification_status0':['down','down'],'admin_status':''},"
           "{'id':'0xD01','status':'eeio','group_id':100,'type':'40g',"
           " 'pcie_vendor_id':'0x10de','pcie_device_id':8368,"
           " 'notification_status0':['down','up']}," DEVICE ","
           "{'id':'0xd03','status':'eeio','group_id':'4093',"
           " 'eesv_connection_status':'up','eesv_mac_address':'a:0',"
           " 'pcie_vendor_id':'0x10b5','pcie_device_id':'0x8732',"
           " 'pcie_class_code':'0x60400'},"
           "{'id':'0xa1','status':'eesv','group_id':'4094'},"
           "{'id':'0xa2','status':'eesv','group_id':'7'},"
           "{'id':'0xa3','status':'eesv','group_id':'7'},"
           "{'id':'0xa0','status':'eesv','group_id':'100',"
           " 'max_eeio_count':'16','downstream_ports':["
           " {'downstream_port_id':'2','eeio_connection_status':'down',"
           "  'eeio_mac_address':'d:01'},"
           " {'downstream_port_id':'11','eeio_connection_status':'up',"
           "  'eeio_mac_address':'d:01'}]}]}");
    struct fabric_inventory *inventory = fabric_list(fabric, &error);
    ck_assert_msg(inventory, "%s", error->message);
    struct fabric_host **hosts = (void *)inventory->hosts->pdata;
    struct fabric_device **devices = (void *)inventory->devices->pdata;

    ck_assert_uint_eq(inventory->hosts->len, 4);
    ck_assert_int_eq(hosts[0]->limit, 16);
    ck_assert_ptr_null(hosts[0]->problem);
    ck_assert(strstr(hosts[1]->problem, "PUT /devices/0xa1/group_id"));
    ck_assert(strstr(hosts[2]->problem, "another host has its"));
    ck_assert_uint_eq(inventory->devices->len, 4);
    ck_assert(!devices[0]->host && !devices[0]->problem && !devices[0]->pci_id);
    ck_assert_str_eq(devices[1]->host, "0xa0");
    ck_assert_str_eq(devices[1]->port, "0b.0");
    ck_assert_uint_eq(devices[1]->pci_id, 0x10de20b0);
    ck_assert_ptr_null(devices[1]->problem);
    ck_assert_str_eq(devices[2]->host, "group 3");
    ck_assert(strstr(devices[2]->problem, "power and cables"));
    ck_assert_uint_eq(devices[2]->pci_id, 0);
    ck_assert_str_eq(devices[3]->host, "0xa0");
    ck_assert_uint_eq(devices[3]->pci_id, 0);
    fabric_inventory_free(inventory);
}
END_TEST

static const struct {
    int status;
    const char *body, *words;
} nonsense[] = {
    {200, "", "not valid JSON"},
    {200, "<html>", "not valid JSON"},
    {200, "{'devices':[" HOST, "not valid JSON"},
    {200, "{'devices':[" HOST DEVICE "]}", "not valid JSON"},
    {200, "{'devices':[" HOST ",{'id':}]}", "not valid JSON"},
    {200, "{'x':{'devices':[" HOST "]},'y':[" HOST "]}", "lists no card"},
    {200, "{}", "lists no card"},
    {200, "{'devices':[]}", "lists no card"},
    {200, "{'devices':[" HOST ",null]}", "without an id"},
    {200, "{'devices':[" HOST ",{'id':'x','status':'eeio','group_id':''}]}",
     "x has no valid group_id"},
    {200, "{'devices':[{'id':'\\u001b[2J','group_id':'1'}]}",
     "?[2J has no valid status"},
    {200, "{'devices':[{'id':'a\\nb','status':'eeio','group_id':'1'}]}",
     "unprintable"},
    {200, "{'devices':[" DEVICE "," DEVICE "]}", "0xd00 twice"},
    {200, "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested more than 32"},
    {302, "", "redirects are not followed"},
    {401, "", "check user and password_file"},
    {500, "{'code':'50003','message':'a\\nb'}", "HTTP 500: error 50003, a b"},
    {MOCK_DROP, "", "GET http://127.0.0.1"},
};

START_TEST(nonsense_is_an_error_and_never_an_inventory)
{
    script("GET", nonsense[_i].status, nonsense[_i].body);
    ck_assert_ptr_null(fabric_list(fabric, &error));
    expect_error(FABRIC_ERROR_DOWN, nonsense[_i].words);
    ck_assert_int_eq(mock.requests, 1);
}
END_TEST

START_TEST(a_reply_past_a_limit_is_refused)
{
    mock.method = "GET";
    mock.status = 200;
    mock.body = _i ? g_strnfill(REPLY_VALUES_MAX + 1, ',')
                   : g_strnfill(REPLY_BYTES_MAX + 1, ' ');
    ck_assert_ptr_null(fabric_list(fabric, &error));
    expect_error(FABRIC_ERROR_DOWN, _i ? "values" : "larger than 64 MiB");
}
END_TEST

START_TEST(changes_wait_for_the_link_and_can_be_repeated)
{
    mock.lag = 3;
    for (int round = 0; round < 2; round++) {
        g_autofree char *port = nullptr;

        ck_assert(fabric_attach(fabric, "0xD11", "0xA1", &port, &error));
        ck_assert_str_eq(port, "11.0");
        ck_assert_int_eq(mock.groups[0x11], 101);
        ck_assert_int_eq(mock.requests, round ? 13 : 9);
    }
    ck_assert(fabric_detach(fabric, "0xd11", "0xa1", &error));
    ck_assert_int_eq(mock.requests, 20);
    ck_assert(fabric_detach(fabric, "0xd11", "0xa1", &error));
    ck_assert_int_eq(mock.groups[0x11], MOCK_FREE);
    ck_assert_int_eq(mock.changes, 2);
    ck_assert_int_eq(mock.connections, 1);
}
END_TEST

START_TEST(a_wrong_change_is_never_sent)
{
    mock.groups[0] = 101;
    ck_assert(!attach("0xd00", "0xa0"));
    expect_error(FABRIC_ERROR_FOREIGN, "group 101");
    ck_assert(!fabric_detach(fabric, "0xd00", "0xa0", &error));
    expect_error(FABRIC_ERROR_FOREIGN, "group 101");
    ck_assert(!attach("0xd01", "0xa2"));
    expect_error(FABRIC_ERROR_REFUSED, "has no group");
    ck_assert(!attach("0xa1", "0xa0"));
    expect_error(FABRIC_ERROR_REFUSED, "not an eeio");
    ck_assert(!attach("../x?y#", "0xa0"));
    expect_error(FABRIC_ERROR_REFUSED, "error 40400");
    ck_assert_str_eq(mock.path, "/eem/devices/..%2Fx%3Fy%23");
    ck_assert_int_eq(mock.changes, 0);
}
END_TEST

static void *attach_in_thread(void *index)
{
    g_autofree char *id = g_strdup_printf("0xd%02x", GPOINTER_TO_INT(index));
    g_autofree char *port = nullptr;
    GError *failure = nullptr;

    fabric_attach(fabric, id, "0xa0", &port, &failure);
    return failure;
}

START_TEST(a_host_is_never_sent_more_than_its_limit)
{
    GThread *threads[MOCK_DEVICES];

    mock.groups[0] = 100;
    for (int i = 1; i < MOCK_DEVICES; i++)
        threads[i] =
            g_thread_new(nullptr, attach_in_thread, GINT_TO_POINTER(i));
    for (int i = 1; i < MOCK_DEVICES; i++) {
        error = g_thread_join(threads[i]);
        if (mock.groups[i] == MOCK_FREE)
            expect_error(FABRIC_ERROR_REFUSED, "limit of 16");
        ck_assert_ptr_null(error);
    }
    ck_assert_int_eq(mock.changes, 15);
}
END_TEST

START_TEST(a_change_that_may_yet_land_keeps_its_place)
{
    for (int i = 0; i < 15; i++)
        mock.groups[i] = 100;
    script("PUT", MOCK_DROP, "");
    ck_assert(!attach("0xd10", "0xa0"));
    expect_error(FABRIC_ERROR_UNKNOWN, "unanswered");
    mock.method = nullptr;
    ck_assert(!attach("0xd11", "0xa0"));
    expect_error(FABRIC_ERROR_REFUSED, "limit of 16");
    ck_assert(attach("0xd10", "0xa0"));
}
END_TEST

static const struct {
    int status;
    enum fabric_error code;
    const char *body, *words;
} answers[] = {
    {400, FABRIC_ERROR_REFUSED, "{'code':40004}", "error 40004"},
    {503, FABRIC_ERROR_DOWN, "", "HTTP 503"},
    {504, FABRIC_ERROR_UNKNOWN, "<html>", "HTTP 504"},
    {200, FABRIC_ERROR_UNKNOWN, "<html>", "not valid JSON"},
    {204, FABRIC_ERROR_UNKNOWN, "", "accepted the change, but"},
    {MOCK_DROP, FABRIC_ERROR_UNKNOWN, "", "unanswered"},
    {MOCK_HANG, FABRIC_ERROR_UNKNOWN, "", "no answer within 1 s"},
};

START_TEST(a_failed_change_says_whether_it_may_land_and_is_sent_once)
{
    connect_with("timeout=1");
    mock.groups[0] = 100;
    script("DELETE", answers[_i].status, answers[_i].body);
    ck_assert(!fabric_detach(fabric, "0xd00", "0xa0", &error));
    expect_error(answers[_i].code, answers[_i].words);
    ck_assert_int_eq(mock.changes, 1);
}
END_TEST

START_TEST(a_change_whose_answer_was_lost_is_read_back)
{
    script("PUT", MOCK_DROP, "");
    mock.act = true;
    ck_assert(attach("0xd00", "0xa0"));
    ck_assert_int_eq(mock.changes, 1);
}
END_TEST

START_TEST(a_manager_that_is_gone_has_changed_nothing)
{
    ck_assert(attach("0xd00", "0xa0"));
    mock_stop();
    ck_assert(!fabric_detach(fabric, "0xd00", "0xa0", &error));
    expect_error(FABRIC_ERROR_DOWN, "onnect");
}
END_TEST

START_TEST(cancelling_ends_calls_in_progress_and_later_ones)
{
    connect_with("timeout=3600");
    script("PUT", MOCK_HANG, "");
    GThread *thread = g_thread_new(nullptr, attach_in_thread, nullptr);
    mock_await_hang();
    fabric_cancel(fabric);
    error = g_thread_join(thread);
    expect_error(FABRIC_ERROR_UNKNOWN, "cancelled");
    ck_assert(!attach("0xd01", "0xa0"));
    expect_error(FABRIC_ERROR_DOWN, "cancelled");
}
END_TEST

START_TEST(the_password_is_sent_and_never_shown)
{
    g_autofree char *path = nullptr;

    close(g_file_open_tmp(nullptr, &path, nullptr));
    ck_assert(g_file_set_contents(
        path, _i ? "\xEF\xBB\xBFs3cret\r\n" : "s3cret", -1, nullptr));
    g_autofree char *keys =
        g_strconcat("user=eem\npassword_file=", path, nullptr);
    connect_with(keys);
    g_unlink(path);
    script("GET", 500,
           _i ? "{'message':'bad s3cret'}" : "{'message':'ZWVtOnMzY3JldA=='}");
    ck_assert_ptr_null(fabric_list(fabric, &error));
    ck_assert_str_eq(mock.authorization, "Basic ZWVtOnMzY3JldA==");
    expect_error(FABRIC_ERROR_DOWN, "withheld");
}
END_TEST

#define EE "driver=expether\n"
static const char *const sections[][2] = {
    {"driver=other", "driver must be expether"},
    {EE, "url must be"},
    {EE "url=file:///tmp", "url must be"},
    {EE "url=http://127.0.0.1/eem?x", "url must be"},
    {EE "url=http://u:p@127.0.0.1", "use user and password_file"},
    {EE "url=http://127.0.0.1\nuser=u", "go together"},
    {EE "url=http://127.0.0.1\nuser=u\npassword_file=/none", "No such file"},
    {EE "url=http://127.0.0.1\nuser=u\npassword_file=/dev/null", "no password"},
    {EE "url=http://127.0.0.1\nca_file=/none", "needs a url with https"},
    {EE "url=https://127.0.0.1\nca_file=/none", "No such file"},
};

START_TEST(a_wrong_section_is_refused_with_its_line)
{
    configure(sections[_i][0]);
    ck_assert_ptr_null(fabric);
    ck_assert(g_str_has_prefix(error->message, "f:3: [fabric ee]: "));
    expect_error(FABRIC_ERROR_CONFIG, sections[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_listing_says_who_has_what_and_what_is_wrong);
    tcase_add_loop_test(tests, nonsense_is_an_error_and_never_an_inventory, 0,
                        LENGTH(nonsense));
    tcase_add_loop_test(tests, a_reply_past_a_limit_is_refused, 0, 2);
    tcase_add_test(tests, changes_wait_for_the_link_and_can_be_repeated);
    tcase_add_test(tests, a_wrong_change_is_never_sent);
    tcase_add_loop_test(tests, a_host_is_never_sent_more_than_its_limit, 0, 10);
    tcase_add_test(tests, a_change_that_may_yet_land_keeps_its_place);
    tcase_add_loop_test(
        tests, a_failed_change_says_whether_it_may_land_and_is_sent_once, 0,
        LENGTH(answers));
    tcase_add_test(tests, a_change_whose_answer_was_lost_is_read_back);
    tcase_add_test(tests, a_manager_that_is_gone_has_changed_nothing);
    tcase_add_test(tests, cancelling_ends_calls_in_progress_and_later_ones);
    tcase_add_loop_test(tests, the_password_is_sent_and_never_shown, 0, 2);
    tcase_add_loop_test(tests, a_wrong_section_is_refused_with_its_line, 0,
                        LENGTH(sections));
}
