#include "inspector/report/result.h"

#include <stdio.h>

#include "base/text.h"

void result_init(struct result *result, const char *command)
{
    *result = (struct result){
        .command = command, .total = json_object(), .extras = json_object(), .rows = json_array()};
}

void result_deinit(struct result *result)
{
    if (result->source.release)
        result->source.release(result->source.context);
    json_decref(result->capture);
    json_decref(result->total);
    json_decref(result->extras);
    json_decref(result->rows);
    string_list_deinit(&result->warnings);
}

void result_set_capture(struct result *result, uint64_t pause_microseconds, const char *method)
{
    json_decref(result->capture);
    result->capture = json_pack("{s:f, s:b, s:s}", "pause_ms", (double)pause_microseconds / 1000,
                                "approximate", result->approximate, "method", method);
}

size_t result_row_count(const struct result *result)
{
    return result->source.make ? result->source.count : json_array_size(result->rows);
}

json_t *result_row(const struct result *result, size_t index)
{
    return result->source.make ? result->source.make(result->source.context, index)
                               : json_incref(json_array_get(result->rows, index));
}

json_t *result_add_row(struct result *result)
{
    json_t *row = json_object();
    json_array_append_new(result->rows, row);
    return row;
}

struct error *result_require_total(const struct result *result)
{
    if (is_known(result->total, "bytes") || is_known(result->total, "unexplained_bytes"))
        return NULL;
    if (json_object_get(result->total, "garbage_bytes"))
        return error_create(ERROR_FAILED,
                            "`%s` has nothing to show, since the objects could not "
                            "be followed. The warning says why",
                            result->command);
    return error_create(ERROR_FAILED,
                        "`%s` has nothing to show, since the heap of this process (%s allocator) "
                        "cannot be walked. `record --for 60s` works with any allocator",
                        result->command, get_text(result->extras, "allocator"));
}

struct sort_item {
    uint64_t value;
    size_t index;
};

static int compare_items(const void *left, const void *right)
{
    const struct sort_item *first = left, *second = right;
    int order = COMPARE((int64_t)second->value, (int64_t)first->value);
    return order ? order : COMPARE(first->index, second->index);
}

void result_sort_rows(struct result *result, const char *key)
{
    VECTOR(struct sort_item) items = {0};
    for (size_t i = 0; i < json_array_size(result->rows); i++)
        VECTOR_PUSH(&items,
                    (struct sort_item){get_number(json_array_get(result->rows, i), key), i});
    VECTOR_SORT(&items, compare_items);
    json_t *sorted = json_array();
    VECTOR_EACH (item, &items)
        json_array_append(sorted, json_array_get(result->rows, item->index));
    json_decref(result->rows);
    result->rows = sorted;
    VECTOR_DEINIT(&items);
}

void put_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

void put_address(json_t *object, const char *key, uint64_t address)
{
    json_object_set_new(object, key, json_sprintf("0x%" PRIx64, address));
}

/* jansson refuses invalid UTF-8, which paths and thread names may hold. */
static json_t *make_text(const char *text)
{
    AUTO_FREE char *valid = text ? text_valid(text) : NULL;
    return valid ? json_string(valid) : json_null();
}

void put_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, make_text(text));
}

void put_texts(json_t *object, const char *key, const string_list *texts)
{
    json_t *array = json_array();
    VECTOR_EACH (text, texts)
        json_array_append_new(array, make_text(*text));
    json_object_set_new(object, key, array);
}

void put_flag(json_t *object, const char *key, bool flag)
{
    json_object_set_new(object, key, json_boolean(flag));
}

void put_unknown(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_null());
}

uint64_t get_number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

const char *get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

bool get_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool is_known(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}
