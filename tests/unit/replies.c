/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Replies that are malformed, huge or endless, or link to another origin. The
 * fixture checks that none leads there, and that no error has the password. */
#include <stdlib.h>
#include <string.h>

#include "broker/fabric/reply.h"
#include "tests/unit/canned.h"
#include "tests/unit/main.h"

#define LINK(path) "{'@odata.id':'" path "'}"
#define RESOURCE(fields) "{'@odata.id':'/x'," fields "}"
#define MEMBERS(links) RESOURCE("'Members':[" links "]")
#define ZONE(links) RESOURCE("'Links':{'Endpoints':[" links "]}")
#define WRAPPED(data) "{'response':{'code':0,'errors':[],'data':[" data "]}}"

/* The host is /n1 or n1, and the one GPU, which is free, /g or g. */
static void serve_redfish(void)
{
    canned_json("GET /", RESOURCE("'Zones':" LINK(
                             "/zones") ",'Endpoints':" LINK("/ends")));
    canned_json("GET /ends", MEMBERS(LINK("/n1") "," LINK("/g")));
    canned_json("GET /zones", MEMBERS(LINK("/zone")));
    canned_json("GET /zone", ZONE(LINK("/n1")));
    canned_json("GET /n1",
                RESOURCE("'ConnectedEntities':[{'EntityRole':'Initiator'}]"));
    canned_json("GET /g", RESOURCE("'PciId':{'ClassCode':'0x030200','VendorId':"
                                   "'0x10DE','DeviceId':'0x20B0'}"));
}

static void serve_liqid(void)
{
    canned_json("GET /machine",
                WRAPPED("{'mach_id':1,'mach_name':'n1','grp_id':1}"));
    canned_json("GET /group", WRAPPED("{'grp_id':1,'group_name':'a'}"));
    canned_json("GET /status/gpu", WRAPPED("{'name':'g'}"));
    canned_json("GET /predevice", WRAPPED("{'name':'g','mach_id':'n/a'}"));
    canned_json("POST /fabric/edit", WRAPPED(""));
    canned_json("POST /relate/gpu", WRAPPED(""));
}

static void serve_cdim(void)
{
    canned_json("GET /resources",
                "{'resources':[{'nodeIDs':['n1'],'device':{'deviceID':'c','"
                "type':'CPU'}},"
                "{'nodeIDs':[],'device':{'deviceID':'g','type':'gpu',"
                "'status':{'state':'enabled','health':'ok'}}}]}");
}

static void open_driver(const char *driver, int timeout)
{
    g_autofree char *keys =
        g_strdup_printf("driver=%s\ntimeout=%d", driver, timeout);

    canned_open("", keys);
}

static void set_up(void)
{
    canned_start();
    serve_redfish();
    serve_liqid();
    serve_cdim();
}

static bool attach(const char *driver)
{
    const bool paths = strcmp(driver, "redfish") == 0;
    g_autofree char *port = nullptr;

    g_clear_error(&canned.error);
    return fabric_attach(canned.fabric, paths ? "/g" : "g",
                         paths ? "/n1" : "n1", &port, &canned.error);
}

static const struct {
    const char *driver, *request, *body, *words;
} listings[] = {
    {"redfish", "GET /", "<html>", "not valid JSON"},
    {"redfish", "GET /", RESOURCE("'a':1"), "leads to no Fabrics"},
    {"redfish", "GET /zone", "{}", "/zone is no Redfish resource"},
    {"redfish", "GET /zone", RESOURCE("'Links':{}"), "endpoints make no sense"},
    {"redfish", "GET /", RESOURCE("'Members':[7]"), "is no collection"},
    {"redfish", "GET /", RESOURCE("'Zones':7,'Endpoints':" LINK("/ends")),
     "no link to Zones"},
    {"redfish", "GET /zone",
     RESOURCE("'Links':{'Endpoints':[],'Endpoints@odata.count':2}"),
     "endpoints make no sense"},
    {"redfish", "GET /zone", RESOURCE("'ZoneType':'Zone','Links':{}"),
     "endpoints make no sense"},
    {"redfish", "GET /zone", ZONE("7"), "endpoints make no sense"},
    {"redfish", "GET /zone", ZONE(LINK("/g") "," LINK("/gone")),
     "an endpoint that is missing"},
    {"redfish", "GET /zones", MEMBERS(LINK("/gone")),
     "/gone is listed, but missing"},
    {"redfish", "GET /zones", RESOURCE("'Members':{}"), "is no collection"},
    {"redfish", "GET /zones", RESOURCE("'Members':[],'Members@odata.count':1"),
     "fewer members"},
    {"redfish", "GET /zones",
     RESOURCE("'Members':[],'Members@odata.nextLink':'/zones'"), "in a circle"},
    {"redfish", "GET /zones",
     RESOURCE("'Members':[],'Members@odata.nextLink':'http://OTHER/'"),
     "another origin"},
    {"redfish", "GET /ends", MEMBERS(LINK("//OTHER/g")), "another origin"},
    {"redfish", "GET /ends", MEMBERS(LINK("http://u:p@OTHER/g")),
     "another origin"},
    {"redfish", "GET /ends", MEMBERS(LINK("http://OTHER/" CANNED_PASSWORD)),
     "withheld"},
    {"redfish", "GET /ends", MEMBERS(LINK("/g\\r\\nHost: x")), "malformed"},
    {"redfish", "GET /g", CANNED_FLOOD, "larger than 64 MiB"},
    {"liqid", "GET /machine", "[]", "no response.code"},
    {"liqid", "GET /machine", WRAPPED(""), "lists no machine"},
    {"liqid", "GET /group", WRAPPED(""), "in none of the listed groups"},
    {"liqid", "GET /predevice", "{'response':{'code':0}}", "no response.data"},
    {"liqid", "GET /predevice", WRAPPED("{}"), "a record lacks name"},
    {"liqid", "GET /predevice",
     "{'response':{'code':0,'data':[],'errors':[{'message':'busy\\u001b'}]}}",
     "busy?"},
    {"liqid", "GET /group",
     "{'response':{'code':9,'errors':[{'message':'" CANNED_PASSWORD "'}]}}",
     "withheld"},
    {"liqid", "GET /status/gpu", WRAPPED("{'name':'g'},{'name':'G'}"), "twice"},
    {"cdim", "GET /resources", "{'resources':[]}", "lists no resource"},
    {"cdim", "GET /resources",
     "{'resources':[{'device':{'deviceID':'g','type':'GPU'}}]}", "lacks"},
    {"cdim", "GET /resources", "{'resources':[", "not valid JSON"},
};

START_TEST(a_listing_that_makes_no_sense_is_an_error_and_stops_a_change)
{
    open_driver(listings[_i].driver, 100);
    g_autofree char *sound = canned_list();
    ck_assert_msg(sound, "%s", canned.error->message);
    canned_json(listings[_i].request, listings[_i].body);
    ck_assert_ptr_null(canned_list());
    canned_expect(FABRIC_ERROR_DOWN, listings[_i].words);
    open_driver(listings[_i].driver, 100);
    ck_assert(!attach(listings[_i].driver));
    canned_expect(FABRIC_ERROR_DOWN, listings[_i].words);
    ck_assert_int_eq(canned.changes, 0);
}
END_TEST

START_TEST(a_blank_host_does_not_make_its_gpu_free)
{
    canned_json("GET /zone", ZONE(LINK("/n1") "," LINK("/g")));
    open_driver("redfish", 100);
    g_autofree char *listing = canned_list();
    ck_assert_pstr_eq(listing, "/n1 -\n/g 10de20b0 /n1 - -\n");
    canned_json("GET /n1",
                _i ? RESOURCE("'ConnectedEntities':[{}]") : LINK("/n1"));
    ck_assert_ptr_null(canned_list());
    canned_expect(FABRIC_ERROR_DOWN, "missing or blank");
}
END_TEST

START_TEST(a_gpu_that_hosts_share_is_nobodys)
{
    canned_json("GET /ends",
                MEMBERS(LINK("/n1") "," LINK("/n2") "," LINK("/g")));
    canned_json("GET /n2",
                RESOURCE("'ConnectedEntities':[{'EntityType':'RootComplex'}]"));
    canned_json("GET /zone", ZONE(LINK("/n1") "," LINK("/g") "," LINK("/n2")));
    open_driver("redfish", 100);
    g_autofree char *listing = canned_list();
    ck_assert_pstr_eq(listing, "/n1 !\n/n2 !\n/g 10de20b0 several hosts - -\n");
    ck_assert(!attach("redfish"));
    canned_expect(FABRIC_ERROR_FOREIGN, "is on several hosts");
}
END_TEST

#define BOTH(fields)                                                           \
    RESOURCE("'ConnectedEntities':[{'EntityRole':'Both'" fields "}]")
#define PROCESSOR ",'EntityType':'Processor','EntityLink':" LINK("/p")

/* The endpoint /b is in the GPU's zone, by itself and then beside /n1. */
static const struct {
    const char *endpoint, *processor, *alone, *beside;
} duals[] = {
    {BOTH(""), "", "/b -\n/n1 !\n/g 10de20b0 /b", "/g 10de20b0 several hosts"},
    {BOTH(PROCESSOR), "CPU", "/b -\n/n1 !\n/g 10de20b0 /b",
     "/g 10de20b0 several hosts"},
    {BOTH(PROCESSOR), "FPGA", "/n1 !\n/g 10de20b0 /b", "/g 10de20b0 /n1"},
    {BOTH(",'EntityType':'NetworkController'"), "", "/n1 !\n/g 10de20b0 /b",
     "/g 10de20b0 /n1"},
    {BOTH(PROCESSOR), "GPU", "/n1 !\n/b 0 - - -\n/g 10de20b0 -",
     "/b 0 /n1 - -\n/g 10de20b0 /n1"},
};

START_TEST(an_endpoint_of_both_roles_is_told_by_what_it_is)
{
    g_autofree char *processor =
        g_strdup_printf(RESOURCE("'ProcessorType':'%s'"), duals[_i].processor);

    canned_json("GET /ends",
                MEMBERS(LINK("/n1") "," LINK("/b") "," LINK("/g")));
    canned_json("GET /b", duals[_i].endpoint);
    canned_json("GET /p", processor);
    canned_json("GET /zone", ZONE(LINK("/b") "," LINK("/g")));
    open_driver("redfish", 100);
    g_autofree char *alone = canned_list();
    ck_assert_msg(g_str_has_prefix(alone, duals[_i].alone), "%s", alone);
    canned_json("GET /zone", ZONE(LINK("/b") "," LINK("/g") "," LINK("/n1")));
    g_autofree char *beside = canned_list();
    ck_assert_msg(strstr(beside, duals[_i].beside), "%s", beside);
}
END_TEST

START_TEST(an_endless_reply_ends_at_the_timeout)
{
    canned_json("GET /zones", _i ? CANNED_PAGES : CANNED_DRIP);
    canned_json("GET /pages", CANNED_PAGES);
    open_driver("redfish", 1);
    ck_assert_ptr_null(canned_list());
    canned_expect(FABRIC_ERROR_DOWN, " 1 s");
}
END_TEST

static const struct {
    const char *driver, *request;
    int status;
    enum fabric_error code;
    const char *header, *body, *words;
} changes[] = {
    {"redfish", "PATCH /zone", 202, FABRIC_ERROR_UNKNOWN,
     "Location: http://OTHER/task", "", "another origin"},
    {"redfish", "PATCH /zone", 307, FABRIC_ERROR_UNKNOWN,
     "Location: http://OTHER/zone", "", "redirects are not"},
    {"redfish", "PATCH /zone", 202, FABRIC_ERROR_REFUSED, "Location: /task", "",
     "Base.Killed"},
    {"redfish", "PATCH /zone", 403, FABRIC_ERROR_DOWN, nullptr, "",
     "check user"},
    {"redfish", "PATCH /zone", 412, FABRIC_ERROR_DOWN, nullptr, "", "HTTP 412"},
    {"redfish", "PATCH /zone", 400, FABRIC_ERROR_REFUSED, nullptr,
     "{\"error\":{\"message\":\"" CANNED_PASSWORD "\"}}", "withheld"},
    {"liqid", "POST /fabric/reprogram", 202, FABRIC_ERROR_UNKNOWN, nullptr,
     "{\"response\":{\"code\":0,\"data\":[{\"links\":[{\"href\":\"http://OTHER/"
     "\"}]}]}}",
     "another origin"},
    {"liqid", "POST /fabric/reprogram", 200, FABRIC_ERROR_REFUSED, nullptr,
     "{\"response\":{\"code\":3}}", "no cause given"},
    {"liqid", "POST /fabric/reprogram", 200, FABRIC_ERROR_UNKNOWN, nullptr,
     "{}", "no response.code"},
    {"cdim", "POST /layout-apply", 202, FABRIC_ERROR_UNKNOWN, nullptr, "{}",
     "no applyID"},
};

START_TEST(a_failed_change_says_whether_it_may_land)
{
    canned_json(
        "GET /task",
        "{'TaskState':'Killed','Messages':[{'MessageId':'Base.Killed'}]}");
    canned_set(changes[_i].request, changes[_i].status, changes[_i].header,
               changes[_i].body);
    open_driver(changes[_i].driver, 100);
    ck_assert(!attach(changes[_i].driver));
    canned_expect(changes[_i].code, changes[_i].words);
}
END_TEST

/* A busy machine may need longer to get as far as the task. */
START_TEST(a_task_that_never_ends_or_shows_leaves_the_outcome_unknown)
{
    canned_set("PATCH /zone", 202, "Location: /task", "");
    canned_json("GET /task",
                _i ? "{'TaskState':'Running'}" : "{'TaskState':'Completed'}");
    for (int timeout = 1; canned.changes == 0; timeout *= 2) {
        open_driver("redfish", timeout);
        ck_assert(!attach("redfish"));
    }
    canned_expect(FABRIC_ERROR_UNKNOWN, "");
}
END_TEST

START_TEST(an_apply_that_is_being_rolled_back_has_not_ended)
{
    canned_set("POST /layout-apply", 202, nullptr, "{\"applyID\":\"a\"}");
    canned_json("GET /layout-apply/a",
                "{'status':'FAILED','rollbackStatus':'IN_PROGRESS',"
                "'applyResult':[{'operationID':1,'status':'COMPLETED'}]}");
    for (int timeout = 1; canned.changes == 0; timeout *= 2) {
        open_driver("cdim", timeout);
        ck_assert(!attach("cdim"));
    }
    canned_expect(FABRIC_ERROR_UNKNOWN, "");
}
END_TEST

START_TEST(a_password_is_withheld_however_it_is_spelt)
{
    static const char *const echoes[] = {"a\"b c", "a\\\"b c", "a%22b%20c",
                                         "dTphImIgYw=="};

    ck_assert(g_file_set_contents("password", echoes[0], -1, nullptr));
    open_driver("cdim", 100);
    for (int i = 0; i < LENGTH(echoes); i++) {
        g_autoptr(json_t) reply =
            json_pack("{ss+}", "message", "got ", echoes[i]);
        g_autofree char *body = json_dumps(reply, 0);

        canned_set("GET /resources", 500, nullptr, body);
        ck_assert_ptr_null(canned_list());
        canned_expect(FABRIC_ERROR_DOWN, "withheld");
    }
}
END_TEST

START_TEST(the_password_is_not_posted_to_another_origin)
{
    canned_json("GET /",
                RESOURCE("'Links':{'Sessions':" LINK("http://OTHER/") "}"));
    open_driver("redfish", 100);
    ck_assert_ptr_null(canned_list());
    canned_expect(FABRIC_ERROR_DOWN,
                  "login: the manager gave a link to another origin");
}
END_TEST

static void open_script(const char *body, int timeout)
{
    g_autofree char *text =
        g_strconcat("#!/bin/sh\ncd \"${0%/*}\"\n", body, "\n", nullptr);
    g_autofree char *keys =
        g_strdup_printf("driver=script\ntimeout=%d\ncommand=%s/a $(script)",
                        timeout, canned.directory);

    ck_assert(g_file_set_contents_full(
        "a $(script)", text, -1, G_FILE_SET_CONTENTS_NONE, 0700, nullptr));
    canned_open("", keys);
}

#define SAY(json) "echo \"" json "\" | tr \\' '\"'"
#define LISTS                                                                  \
    "[ $1 = apply ] || { " SAY("{'hosts':[{'id':'n1'}],'devices':[{'id':'g','" \
                               "host':null}]}") "; exit; }\n"

static const struct {
    const char *body;
    enum fabric_error code;
    const char *words;
} scripts[] = {
    {"true", FABRIC_ERROR_DOWN, "list: the reply is not valid JSON"},
    {"exec cat /dev/zero", FABRIC_ERROR_DOWN, "larger than 64 MiB"},
    {SAY("{'hosts':[],'devices':[]}"), FABRIC_ERROR_DOWN, "lacks \"hosts\""},
    {SAY("{'hosts':[{'id':'n1'}],'devices':[{'id':'g'}]}"), FABRIC_ERROR_DOWN,
     "lacks \"id\" or \"host\""},
    {SAY("{'hosts':[{'id':'n1'}],'devices':[{'id':'g','host':1}]}"),
     FABRIC_ERROR_DOWN, "neither null nor"},
    {LISTS "exit 3", FABRIC_ERROR_UNKNOWN, "apply: it ended with status 3"},
    {LISTS "kill -9 $$", FABRIC_ERROR_UNKNOWN, "signal 9"},
    {LISTS "echo done", FABRIC_ERROR_UNKNOWN, "not valid JSON"},
    {LISTS SAY("{'results':[]}"), FABRIC_ERROR_UNKNOWN, "0 results for 1"},
    {LISTS SAY("{'error':'odd','message':'why'}"), FABRIC_ERROR_UNKNOWN, "why"},
    {SAY("{'error':'down','message':'$(cat password)'}"), FABRIC_ERROR_DOWN,
     "withheld"},
    {LISTS SAY("{'results':[{'error':'down'}]}"), FABRIC_ERROR_DOWN,
     "no cause"},
    {LISTS "sleep 1000 & " SAY("{'error':'refused','message':'[$SECRET]'}"),
     FABRIC_ERROR_REFUSED, "[]"},
};

START_TEST(a_program_that_breaks_the_contract_is_an_error)
{
    setenv("SECRET", "of the broker's environment", true);
    open_script(scripts[_i].body, 100);
    ck_assert(!attach("script"));
    canned_expect(scripts[_i].code, scripts[_i].words);
}
END_TEST

static void note(const char *, GLogLevelFlags, const char *line, void *log)
{
    g_string_append_printf(log, "%s\n", line);
}

START_TEST(a_programs_remarks_are_logged_briefly_and_without_the_password)
{
    g_autoptr(GString) log = g_string_new(nullptr);

    g_log_set_handler(nullptr, G_LOG_LEVEL_MESSAGE, note, log);
    open_script("{ echo hello; echo + $(cat password); "
                "yes $(seq 50) | head -n 5000; } >&2\n" LISTS,
                100);
    g_autofree char *listing = canned_list();
    ck_assert_pstr_eq(listing, "n1 -\ng 0 - - -\n");
    ck_assert(strstr(log->str, "list: hello\n"));
    ck_assert(strstr(log->str, "list: (withheld"));
    ck_assert(!strstr(log->str, CANNED_PASSWORD));
    ck_assert(g_str_has_suffix(log->str, "(the rest is left out)\n"));
}
END_TEST

START_TEST(no_text_of_a_listing_shows_the_password)
{
    open_script(
        "p=$(cat password)\n" SAY(
            "{'hosts':[{'id':'n1','problem':'$p'}],'devices':[{'id':'g',"
            "'host':'$p','port':'$p','enclosure':'$p','problem':'$p'}]}"),
        100);
    struct fabric_inventory *all = fabric_list(canned.fabric, nullptr);
    const struct fabric_host *host = all->hosts->pdata[0];
    const struct fabric_device *device = all->devices->pdata[0];
    const char *const texts[] = {host->problem, device->host, device->port,
                                 device->enclosure, device->problem};

    for (int i = 0; i < LENGTH(texts); i++)
        ck_assert(g_str_has_prefix(texts[i], "(withheld"));
    fabric_inventory_free(all);
}
END_TEST

/* The child has the lock until it dies. */
START_TEST(a_program_is_killed_at_the_deadline_with_its_children)
{
    int status = 0;

    for (int timeout = 1; !g_file_test("held", G_FILE_TEST_EXISTS);
         timeout *= 2) {
        open_script(LISTS "flock lock sh -c 'touch held; sleep 1000' & wait",
                    timeout);
        ck_assert(!attach("script"));
    }
    canned_expect(FABRIC_ERROR_UNKNOWN, "no answer within");
    ck_assert(g_spawn_command_line_sync("flock lock true", nullptr, nullptr,
                                        &status, nullptr));
    ck_assert_int_eq(status, 0);
}
END_TEST

static const char *const sections[][2] = {
    {"driver=script", "command must be the absolute path"},
    {"driver=script\ncommand=/dev/null", "Permission denied"},
    {"driver=redfish\ndialect=h3", "dialect must be auto, "},
    {"driver=liqid\ndialect=auto", "the liqid driver takes no dialect"},
    {"driver=cdim\napply_url=ftp://127.0.0.1", "apply_url must be http"},
};

START_TEST(a_wrong_section_is_refused)
{
    canned_open("", sections[_i][0]);
    canned_expect(FABRIC_ERROR_CONFIG, sections[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, canned_stop);
    tcase_add_loop_test(
        tests, a_listing_that_makes_no_sense_is_an_error_and_stops_a_change, 0,
        LENGTH(listings));
    tcase_add_loop_test(tests, an_endless_reply_ends_at_the_timeout, 0, 2);
    tcase_add_loop_test(tests, a_failed_change_says_whether_it_may_land, 0,
                        LENGTH(changes));
    tcase_add_loop_test(
        tests, a_task_that_never_ends_or_shows_leaves_the_outcome_unknown, 0,
        2);
    tcase_add_loop_test(tests, a_blank_host_does_not_make_its_gpu_free, 0, 2);
    tcase_add_test(tests, a_gpu_that_hosts_share_is_nobodys);
    tcase_add_loop_test(tests, an_endpoint_of_both_roles_is_told_by_what_it_is,
                        0, LENGTH(duals));
    tcase_add_test(tests, no_text_of_a_listing_shows_the_password);
    tcase_add_test(tests, an_apply_that_is_being_rolled_back_has_not_ended);
    tcase_add_test(tests, a_password_is_withheld_however_it_is_spelt);
    tcase_add_test(
        tests, a_programs_remarks_are_logged_briefly_and_without_the_password);
    tcase_add_test(tests, the_password_is_not_posted_to_another_origin);
    tcase_add_loop_test(tests, a_program_that_breaks_the_contract_is_an_error,
                        0, LENGTH(scripts));
    tcase_add_test(tests,
                   a_program_is_killed_at_the_deadline_with_its_children);
    tcase_add_loop_test(tests, a_wrong_section_is_refused, 0, LENGTH(sections));
}
