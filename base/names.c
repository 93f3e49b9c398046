#include "base/names.h"

static uint64_t hash(const char *text)
{
    uint64_t value = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        value = (value ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return value;
}

uint32_t names_intern(struct names *names, const char *text)
{
    /* If two strings have the same hash, the second takes the next free key. */
    for (uint64_t key = hash(text);; key++) {
        uint32_t number = map_get(&names->numbers, key);
        if (number == MAP_ABSENT) {
            number = (uint32_t)names->list.count;
            VECTOR_PUSH(&names->list, xstrdup(text));
            map_put(&names->numbers, key, number);
            return number;
        }
        if (strcmp(names->list.items[number], text) == 0)
            return number;
    }
}

const char *names_keep(struct names *names, const char *text)
{
    if (!text)
        return NULL;
    uint32_t number = names_intern(names, text);
    return names->list.items[number];
}

void names_deinit(struct names *names)
{
    string_list_deinit(&names->list);
    map_deinit(&names->numbers);
}
