/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A table holds only numbers, addresses that it has written itself, and plain
 * names of interfaces. */
#include "agent/circuits/table.h"

#include <arpa/inet.h>

#include "common/circuit.h"
#include "common/rate.h"

static bool read_cables(struct table *table, json_t *cables, struct err *err)
{
    const char *name = nullptr;
    json_t *value = nullptr;

    table->cables = g_new0(struct cable, json_object_size(cables));
    json_object_foreach (cables, name, value) {
        const json_int_t bandwidth = json_integer_value(value);

        if (!circuit_is_interface(name) || bandwidth < RATE_MIN ||
            bandwidth > RATE_MAX)
            return err_set(err, "a cable has no valid name or bandwidth");
        table->cables[table->cable_count++] =
            (struct cable){name, bandwidth, nullptr};
    }
    return true;
}

static bool read_end(const struct table *table, struct circuit *circuit,
                     int end, const json_t *toward, struct in_addr first)
{
    const unsigned id = 2 * circuit->number + end;
    const struct in_addr address = {htonl(ntohl(first.s_addr) + end)};

    g_snprintf(circuit->ends[end].port, sizeof(circuit->ends[end].port),
               CIRCUIT_PORT_FORMAT, circuit->number, 'a' + end);
    g_snprintf(circuit->ends[end].mac, sizeof(circuit->ends[end].mac),
               CIRCUIT_MAC_PREFIX "%02x:%02x", id / 256, id % 256);
    inet_ntop(AF_INET, &address, circuit->ends[end].address,
              sizeof(circuit->ends[end].address));
    for (size_t i = 0; i < table->cable_count; i++)
        if (g_strcmp0(table->cables[i].name, json_string_value(toward)) == 0)
            circuit->ends[end].toward = &table->cables[i];
    return circuit->ends[end].toward || json_is_null(toward);
}

static bool read_circuit(struct table *table, json_t *entry, struct err *err)
{
    struct circuit *circuit = &table->circuits[table->circuit_count++];
    json_error_t error;
    json_int_t number = 0;
    json_int_t rate = 0;
    json_int_t uid = 0;
    json_t *toward[2] = {};
    const char *address = nullptr;
    struct in_addr first;

    if (json_unpack_ex(entry, &error, 0, "{s:I, s:I, s:I, s:s, s:[oo]}",
                       "number", &number, "rate", &rate, "uid", &uid, "address",
                       &address, "toward", &toward[0], &toward[1]) != 0)
        return err_set(err, "%s", error.text);
    if (number < 0 || number >= CIRCUITS_MAX || rate < 0 || rate > RATE_MAX ||
        uid < 0 || uid >= UINT32_MAX ||
        inet_pton(AF_INET, address, &first) != 1)
        return err_set(err, "a number, rate, uid or address is out of range");
    *circuit =
        (struct circuit){.number = (int)number, .rate = rate, .uid = uid};
    return (read_end(table, circuit, 0, toward[0], first) &&
            read_end(table, circuit, 1, toward[1], first)) ||
           err_set(err, "circuit %lld takes a cable that is not listed",
                   number);
}

static bool read_table(struct table *table, struct err *err)
{
    json_t *cables = nullptr;
    json_t *circuits = nullptr;

    if (json_unpack(table->message, "{s:I, s:o, s:o}", "serial", &table->serial,
                    "cables", &cables, "circuits", &circuits) != 0 ||
        !json_is_object(cables) || !json_is_array(circuits))
        return err_set(err, "serial, cables or circuits is missing");
    if (json_object_size(cables) > CIRCUIT_CABLES_MAX ||
        json_array_size(circuits) > CIRCUITS_PER_SWITCH_MAX)
        return err_set(err, "more than %d cables or %d circuits",
                       CIRCUIT_CABLES_MAX, CIRCUITS_PER_SWITCH_MAX);
    if (!read_cables(table, cables, err))
        return false;
    table->circuits = g_new0(struct circuit, json_array_size(circuits));
    for (size_t i = 0; i < json_array_size(circuits); i++)
        if (!read_circuit(table, json_array_get(circuits, i), err))
            return false;
    return true;
}

struct table *table_new(json_t *message, struct err *err)
{
    struct table *table = g_new0(struct table, 1);

    table->message = json_incref(message);
    if (read_table(table, err))
        return table;
    err_prefix(err, "circuits: ");
    table_free(table);
    return nullptr;
}

void table_free(struct table *table)
{
    json_decref(table->message);
    g_free(table->cables);
    g_free(table->circuits);
    g_free(table);
}
