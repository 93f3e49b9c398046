/* A sorted array. The kernel hands addresses out downward, so most additions are at its end. */
#include "recorder/mappings.h"

uint32_t mappings_lock;

static struct recorder_mapping *list(void)
{
    return &AT(struct recorder_mapping, recorder_area_address(header.mappings));
}

static void put(uint64_t index, struct recorder_mapping mapping)
{
    struct recorder_mapping *slot = &list()[index];
    STORE(slot->end, 0);
    STORE(slot->start, mapping.start);
    STORE(slot->site, mapping.site);
    STORE(slot->tick, mapping.tick);
    STORE(slot->end, mapping.end);
}

static bool insert(uint64_t index, struct recorder_mapping mapping)
{
    recorder_area old = header.mappings;
    uint64_t count = header.mapping_count;
    if ((count + 1) * sizeof mapping > recorder_area_bytes(old)) {
        recorder_area area = system_map(2 * recorder_area_bytes(old) + PAGE_BYTES, false);
        if (!area)
            return false;
        if (count)
            memcpy(&AT(char, recorder_area_address(area)), list(), count * sizeof mapping);
        STORE(header.mappings, area);
        system_unmap(old);
    }
    put(count, (struct recorder_mapping){0});
    STORE(header.mapping_count, count + 1);
    for (uint64_t i = count; i > index; i--)
        put(i, list()[i - 1]);
    put(index, mapping);
    return true;
}

/* The index of the first mapping that starts below END. */
static uint64_t search(uint64_t end)
{
    uint64_t low = 0, high = header.mapping_count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (list()[middle].start >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct recorder_mapping cut_out(uint64_t start, uint64_t end)
{
    uint64_t first = search(end), count = header.mapping_count;
    if (first == count || list()[first].end <= start)
        return (struct recorder_mapping){0};
    struct recorder_mapping highest = list()[first], below = highest;
    if (highest.end > end) {
        STORE(list()[first++].start, end);
        below.end = start;
        if (below.start < start && !insert(first, below))
            __atomic_add_fetch(&header.dropped_bytes, start - below.start, __ATOMIC_RELAXED);
        if (below.start < start)
            return highest;
    }
    uint64_t next = first;
    while (next < count && list()[next].start >= start)
        next++;
    if (next < count && list()[next].end > start)
        STORE(list()[next].end, start);
    for (uint64_t i = next; next > first && i < count; i++)
        put(i - (next - first), list()[i]);
    STORE(header.mapping_count, count - (next - first));
    return highest;
}

bool mappings_add(struct recorder_mapping mapping, uint32_t recording)
{
    if (!system_lock(&mappings_lock))
        return false;
    STORE(system_abandoned_lock, NULL);
    bool added = recording == LOAD(recording_number);
    for (uint64_t end = mapping.end, index = search(end); added && end > mapping.start; index++) {
        struct recorder_mapping below =
            index < header.mapping_count ? list()[index] : (struct recorder_mapping){0};
        struct recorder_mapping gap = {below.end > mapping.start ? below.end : mapping.start, end,
                                       mapping.site, mapping.tick};
        if (gap.start < gap.end)
            added = insert(index, gap);
        end = gap.start < gap.end ? gap.start : below.start;
    }
    system_unlock(&mappings_lock);
    return added;
}

struct recorder_mapping mappings_remove(uint64_t start, uint64_t end)
{
    struct recorder_mapping highest = {0};
    if (start < end && system_lock(&mappings_lock)) {
        highest = cut_out(start, end);
        system_unlock(&mappings_lock);
    }
    return highest;
}

void mappings_release(void)
{
    if (!system_lock(&mappings_lock))
        return;
    recorder_area area = header.mappings;
    STORE(header.mapping_count, 0);
    STORE(header.mappings, 0);
    system_unlock(&mappings_lock);
    system_unmap(area);
}
