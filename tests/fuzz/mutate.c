/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Changes lines of JSON so that they stay JSON: most changes to their bytes
 * would get no further than the parser. One change in four is still to bytes.
 */
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max,
                               unsigned seed);

enum {
    ODD_TEXT_MAX = 1200
};

/* Where a value is: under a key of an object, or at an index of an array. */
struct place {
    json_t *parent, *value;
    const char *key;
    size_t index;
};

static unsigned state;

static size_t pick(size_t count)
{
    return (size_t)rand_r(&state) % count;
}

static void collect(json_t *parent, GArray *places)
{
    struct place place = {.parent = parent};

    json_object_foreach (parent, place.key, place.value) {
        g_array_append_val(places, place);
        collect(place.value, places);
    }
    json_array_foreach (parent, place.index, place.value) {
        g_array_append_val(places, place);
        collect(place.value, places);
    }
}

static json_t *odd_value(void)
{
    static json_t *values;

    if (!values)
        values = json_loads(
            "[null, true, false, 0, 1, 2, -1, 63, 64, 4093, 2147483647,"
            " 4294967295, 9223372036854775807, -9223372036854775808, 0.5, [],"
            " {}, [null], [{}], \"\", \"%s%n\", \"../x\", \"a\\nb\"]",
            0, nullptr);
    return json_deep_copy(
        json_array_get(values, pick(json_array_size(values))));
}

/* Long, and such that a cut is likely to fall inside a character. */
static json_t *long_text(void)
{
    g_autoptr(GString) text = g_string_new(pick(2) ? "x" : "");

    for (size_t length = pick(ODD_TEXT_MAX); text->len < length;)
        g_string_append(text, "\u20ac");
    return json_string(text->str);
}

static json_t *changed_text(const json_t *old)
{
    char text[ODD_TEXT_MAX] = "x";

    if (json_string_length(old) > 0)
        g_strlcpy(text, json_string_value(old), sizeof(text));
    return json_stringn(
        text, LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof(text)));
}

/* The value of a field of the same name elsewhere, if there is one. */
static json_t *namesake(const GArray *places, const struct place *place)
{
    const struct place *other = place;
    const size_t start = pick(places->len);

    for (size_t i = 0; i < places->len; i++) {
        other = &g_array_index(places, struct place, (start + i) % places->len);
        if (other != place && g_strcmp0(other->key, place->key) == 0)
            break;
    }
    return json_deep_copy(other->value);
}

/* NULL removes the value. */
static json_t *new_value(const GArray *places, const struct place *place)
{
    switch (pick(8)) {
    case 0:
        return nullptr;
    case 1:
        return odd_value();
    case 2:
        return pick(4) ? changed_text(place->value) : long_text();
    default:
        return namesake(places, place);
    }
}

static void change_value(json_t *lines)
{
    g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(struct place));

    collect(lines, places);
    const struct place *place =
        &g_array_index(places, struct place, pick(places->len));
    json_t *value = new_value(places, place);

    if (place->key && value)
        json_object_set_new(place->parent, place->key, value);
    else if (place->key)
        json_object_del(place->parent, place->key);
    else if (value)
        json_array_insert_new(place->parent, place->index, value);
    else
        json_array_remove(place->parent, place->index);
}

/* Repeats, moves or drops a line. */
static void change_order(json_t *lines)
{
    const size_t from = pick(json_array_size(lines));
    g_autoptr(json_t) line = json_incref(json_array_get(lines, from));
    const size_t how = pick(3);

    if (how > 0)
        json_array_remove(lines, from);
    if (how < 2)
        json_array_insert(lines, pick(json_array_size(lines) + 1), line);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max,
                               unsigned seed)
{
    g_autoptr(json_t) lines = fuzz_lines(data, size);
    g_autoptr(GString) text = g_string_new(nullptr);
    json_t *line = nullptr;
    size_t i = 0;

    state = seed;
    if (json_array_size(lines) == 0 || pick(4) == 0)
        return LLVMFuzzerMutate(data, size, max);
    (pick(3) ? change_value : change_order)(lines);
    json_array_foreach (lines, i, line) {
        g_autofree char *dump =
            json_dumps(line, JSON_COMPACT | JSON_ENCODE_ANY);

        g_string_append_printf(text, "%s\n", dump ? dump : "");
    }
    size = MIN(text->len, max);
    memcpy(data, text->str, size);
    return size;
}
