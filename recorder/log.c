#include "recorder/log.h"

enum { CHUNK_UNITS = RECORDER_CHUNK_BYTES / RECORDER_UNIT, MAX_TEXT = 1024 };

uint64_t log_chunks[RECORDER_CHUNKS];
uint32_t log_lock;
static uint32_t next_reference, record_count;

bool log_begin(uint32_t recording)
{
    if (!system_lock(&log_lock))
        return false;
    system_forget_readable();
    if (recording == LOAD(recording_number))
        return true;
    log_end();
    return false;
}

void log_end(void)
{
    system_unlock(&log_lock);
}

static struct recorder_record *record_at(uint32_t reference)
{
    return &AT(struct recorder_record, log_chunks[reference / CHUNK_UNITS] +
                                           (uint64_t)reference % CHUNK_UNITS * RECORDER_UNIT);
}

const struct recorder_record *log_record(uint32_t reference)
{
    return record_at(reference);
}

/* The slot with an equal record, or the empty one where it belongs. */
static uint32_t *find(recorder_area index, const struct recorder_record *wanted, const void *bytes)
{
    uint32_t *slots = &AT(uint32_t, recorder_area_address(index));
    uint64_t mask = recorder_area_bytes(index) / sizeof *slots - 1;
    for (uint64_t i = wanted->hash;; i++) {
        const struct recorder_record *record = slots[i & mask] ? record_at(slots[i & mask]) : NULL;
        if (!record || (memcmp(record, wanted, sizeof *record) == 0 &&
                        memcmp(record + 1, bytes, wanted->size) == 0))
            return &slots[i & mask];
    }
}

static bool make_room_in_index(void)
{
    recorder_area old = header.index;
    uint64_t capacity = recorder_area_bytes(old) / sizeof(uint32_t);
    if (record_count < capacity / 2)
        return true;
    recorder_area index = system_map(old ? 2 * recorder_area_bytes(old) : PAGE_BYTES, false);
    for (uint64_t i = 0; index && i < capacity; i++) {
        uint32_t reference = AT(uint32_t, recorder_area_address(old) + i * sizeof reference);
        if (reference)
            *find(index, record_at(reference), record_at(reference) + 1) = reference;
    }
    if (index) {
        STORE(header.index, index);
        system_unmap(old);
    }
    return index;
}

static uint32_t take_units(uint32_t units)
{
    uint32_t chunk = (next_reference + units) / CHUNK_UNITS;
    if (chunk == RECORDER_CHUNKS)
        return 0;
    if (!log_chunks[chunk])
        STORE(log_chunks[chunk], recorder_area_address(system_map(RECORDER_CHUNK_BYTES, false)));
    if (!log_chunks[chunk])
        return 0;
    uint32_t first =
        next_reference > chunk * CHUNK_UNITS ? next_reference : chunk * CHUNK_UNITS + 1;
    next_reference = first + units;
    return first;
}

uint32_t log_intern(enum recorder_type type, const void *bytes, size_t size)
{
    uint64_t hash = type;
    for (size_t i = 0; i < size; i++)
        hash = (hash + ((const uint8_t *)bytes)[i]) * HASH_FACTOR;
    struct recorder_record wanted = {(uint32_t)(hash >> 32), (uint16_t)type, (uint16_t)size};
    uint32_t reference = header.index ? *find(header.index, &wanted, bytes) : 0;
    if (reference || !make_room_in_index() ||
        !(reference =
              take_units((uint32_t)(sizeof wanted + size + RECORDER_UNIT - 1) / RECORDER_UNIT)))
        return reference;
    memcpy(record_at(reference) + 1, bytes, size);
    *record_at(reference) = wanted;
    record_count++;
    STORE(*find(header.index, &wanted, bytes), reference);
    return reference;
}

uint32_t log_text(const char *text)
{
    size_t length = strlen(text);
    return length < MAX_TEXT ? log_intern(RECORD_TEXT, text, length + 1)
                             : log_intern(RECORD_TEXT, text + length - MAX_TEXT, MAX_TEXT + 1);
}

bool log_is_crowded(void)
{
    return (uint64_t)next_reference * RECORDER_UNIT > LOAD(header.cap_bytes) / 4;
}

void log_release(void)
{
    recorder_area index = header.index;
    STORE(header.index, 0);
    system_unmap(index);
    next_reference = record_count = 0;
    for (size_t i = 0; i < RECORDER_CHUNKS && log_chunks[i]; i++) {
        recorder_area chunk = recorder_area_make(log_chunks[i], RECORDER_CHUNK_BYTES);
        STORE(log_chunks[i], 0);
        system_unmap(chunk);
    }
}
