/*
 * The layout of the recorder's tables in the target. The inspector knows nothing else about the
 * recorder. docs/recorder.md describes the tables. Cores keep them for years, so a change that
 * misleads older readers must raise the version, and the inspector must still read every earlier
 * version.
 */
#ifndef RECORDER_FORMAT_H
#define RECORDER_FORMAT_H

#include <stdbool.h>
#include <stdint.h>

#define RECORDER_MAGIC UINT64_C(0x52206d656d796877) /* "whymem R" */
/* x86-64 has version 1, and arm64 version 2. They differ only in struct recorder_block. */
#define RECORDER_NEWEST_VERSION 2
#define RECORDER_ADDRESS_BITS(version) ((version) == 1 ? 47 : 48)
#define RECORDER_FILE "libwhymem.so"
#define RECORDER_DEFAULT_CAP (UINT64_C(256) << 20)
#define RECORDER_LEAST_CAP (UINT64_C(2) << 20)
#define RECORDER_SAMPLE_VARIABLE "WHYMEM_SAMPLE"
#define RECORDER_CAP_VARIABLE "WHYMEM_CAP"

enum {
    RECORDER_SHARDS = 256,
    RECORDER_RECENT_BITS = 6,
    RECORDER_RECENT_BLOCKS = RECORDER_SHARDS << RECORDER_RECENT_BITS,
    RECORDER_CHUNKS = 4096,
    RECORDER_CHUNK_BYTES = 256 << 10,
    RECORDER_UNIT = 16, /* the unit of a record's offset, across all chunks; 0 is none */
    RECORDER_REFERENCE_BITS = 26,
    RECORDER_TICK_BITS = 26,
    RECORDER_TICKS_A_SECOND = 8,
    RECORDER_MAX_FRAMES = 128,
};

enum recorder_state { RECORDER_STOPPED, RECORDER_RECORDING, RECORDER_PAUSED };

enum recorder_gap {
    RECORDER_GAP_UNRECORDED = 1, /* it started late, has paused, or has dropped blocks */
    RECORDER_GAP_UNHOOKED = 2    /* calls that the loader binds later do not reach the hooks */
};

/* The argument of the control function, and the first request of an injected copy. */
struct recorder_request {
    uint64_t serial; /* not 0 */
    uint64_t sample_bytes, cap_bytes;
    uint32_t state;         /* the state to switch to */
    uint32_t ticks_allowed; /* from now; 0 for no deadline */
    int32_t unused;
    /*
     * Used only in the header, and only by whymem: what should happen once no `record --for` is
     * waiting. The high bits are a state. The low bits are the tick of a deadline, or 0.
     */
    uint32_t standing_order;
};

enum { RECORDER_ORDER_STATE_SHIFT = 30 };

/* One of the recorder's own mappings, packed in a word so that it changes atomically. 0 is none. */
typedef uint64_t recorder_area;

static inline recorder_area recorder_area_make(uint64_t address, uint64_t bytes)
{
    return address >> 12 | bytes >> 12 << 40;
}

static inline uint64_t recorder_area_address(recorder_area area)
{
    return area << 24 >> 12;
}

static inline uint64_t recorder_area_bytes(recorder_area area)
{
    return area >> 40 << 12;
}

/* The header starts a page of the library's data. Its first three members never change. */
struct recorder_header {
    uint64_t magic, self, version;
    uint64_t control; /* void (const struct recorder_request *) */
    struct recorder_request request;
    uint64_t answered; /* the highest serial of a request that was carried out */

    uint32_t state;
    uint32_t deadline;  /* the tick at which it stops by itself; 0 for none */
    uint32_t last_tick; /* the last tick at which anything was recorded */
    /* These flags are not bool, because a damaged header can hold any value in them. */
    uint8_t is_preloaded;
    uint8_t gaps;     /* a set of enum recorder_gap: why some blocks may not have been recorded */
    uint8_t is_stuck; /* recording stopped because a lock was never released */
    uint8_t has_pause_ticks;          /* the last two members, which the first release lacks */
    uint64_t started;                 /* tick 0, in nanoseconds since 1970 */
    uint64_t sample_bytes, cap_bytes; /* sample_bytes is 0 if every block is recorded */
    uint64_t table_bytes, dropped_blocks, dropped_bytes;
    uint64_t real_free; /* the function that the hook for free forwards to */

    uint64_t globals, globals_end;
    uint64_t shards;        /* RECORDER_SHARDS of struct recorder_shard */
    uint64_t recent;        /* RECORDER_RECENT_BLOCKS of struct recorder_block, among the globals */
    uint64_t chunks;        /* RECORDER_CHUNKS addresses, up to the first 0 */
    recorder_area index;    /* a hash index of the records; readers do not need it */
    recorder_area mappings; /* of struct recorder_mapping */
    uint64_t mapping_count;
    uint32_t paused_ticks; /* in the pauses that have ended */
    uint32_t pause_start;  /* the tick at which the current pause began */
};

/*
 * A hash table of blocks. The shard's newest blocks are in the `recent` array instead, and
 * recent_count counts them. During an update, a block can appear twice.
 */
struct recorder_shard {
    _Alignas(64) recorder_area blocks;
    uint32_t count, recent_count, lock;
};

static inline bool recorder_version_is_known(uint64_t version)
{
    return version >= 1 && version <= RECORDER_NEWEST_VERSION;
}

/*
 * `rest` is written before `key`. A thread's stack is stored as a block at its pthread_t. These are
 * the widths in version 1. Version 2 has one more bit of the address, and one less of the size.
 */
struct recorder_block {
    uint64_t key;  /* the address / 8, then the low 20 bits of the tick; 0 if empty */
    uint64_t rest; /* from the top: 32 bits of size, 6 more bits of the tick, the site */
};

static inline unsigned recorder_tick_bits_in_key(uint64_t version)
{
    return 64 + 3 - RECORDER_ADDRESS_BITS(version);
}

static inline unsigned recorder_size_shift(uint64_t version)
{
    return RECORDER_REFERENCE_BITS + RECORDER_TICK_BITS - recorder_tick_bits_in_key(version);
}

/* The top bit of the size. From this size on, it is set, and the others count pages of 4 KiB. */
static inline uint64_t recorder_in_pages(uint64_t version)
{
    return UINT64_C(1) << (63 - recorder_size_shift(version));
}

static inline struct recorder_block recorder_block_make(uint64_t version, uint64_t address,
                                                        uint64_t size, uint32_t site, uint32_t tick)
{
    unsigned low_bits = recorder_tick_bits_in_key(version);
    uint64_t high_tick = tick % (1U << RECORDER_TICK_BITS) >> low_bits;
    size = size < recorder_in_pages(version) ? size : recorder_in_pages(version) | size >> 12;
    return (struct recorder_block){address >> 3 << low_bits | tick % (1U << low_bits),
                                   size << recorder_size_shift(version) |
                                       high_tick << RECORDER_REFERENCE_BITS | site};
}

static inline uint64_t recorder_block_address(uint64_t version, struct recorder_block block)
{
    return block.key >> recorder_tick_bits_in_key(version) << 3;
}

static inline uint64_t recorder_block_size(uint64_t version, struct recorder_block block)
{
    uint64_t size = block.rest >> recorder_size_shift(version);
    return size < recorder_in_pages(version) ? size : (size - recorder_in_pages(version)) << 12;
}

static inline uint32_t recorder_block_site(struct recorder_block block)
{
    return block.rest & ((1U << RECORDER_REFERENCE_BITS) - 1);
}

static inline uint32_t recorder_block_tick(uint64_t version, struct recorder_block block)
{
    unsigned low_bits = recorder_tick_bits_in_key(version);
    return (block.rest >> RECORDER_REFERENCE_BITS << low_bits | block.key % (1U << low_bits)) %
           (1U << RECORDER_TICK_BITS);
}

/* Sorted by descending address. During an update, a mapping can appear twice or have end 0. */
struct recorder_mapping {
    uint64_t start, end;
    uint32_t site, tick; /* no site for memory that is older than the recording */
};

/* A chunk holds records from its second unit on. A record is complete before it is referenced. */
enum recorder_type {
    RECORD_TEXT = 1, /* ends with a NUL */
    RECORD_MODULE,
    RECORD_NATIVE_FRAME,
    RECORD_JAVA_FRAME,
    RECORD_STACK,
    RECORD_SITE,
    RECORD_THREAD_NAME,
    RECORD_PYTHON_FRAME, /* A reader that does not know it takes the stack as cut there */
};

struct recorder_record {
    uint32_t hash;
    uint16_t type, size; /* the size excludes this header */
};

struct recorder_module {
    uint64_t bias, eh_frame_header;
    uint32_t name, build_id; /* references to texts, which may be empty */
};

struct recorder_native_frame {
    uint64_t return_address;
    uint32_t module;       /* none for a JIT's code */
    uint32_t has_no_rules; /* its caller was found by the frame pointer */
};

struct recorder_managed_frame {
    uint32_t function, file;
    uint32_t line;
    uint32_t inner; /* the frame that is inlined into this one */
};

struct recorder_stack {
    uint32_t is_cut;
    uint32_t frames[RECORDER_MAX_FRAMES]; /* innermost first; the record's size gives the count */
};

enum recorder_kind { RECORDER_BLOCK, RECORDER_MAPPING, RECORDER_THREAD };

struct recorder_site {
    uint32_t stack;
    uint32_t tid : 30; /* 0 once there have been too many threads */
    uint32_t kind : 2;
};

struct recorder_thread_name {
    uint32_t tid;
    char name[16];
};

#endif
