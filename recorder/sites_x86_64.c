#include "recorder/sites.h"

#include <sys/ucontext.h>

#include "recorder/java.h"
#include "recorder/log.h"

enum { CACHE_BITS = 15 };

/* The rest of a stack's hash above its site. Two stacks share 53 bits too seldom to matter. */
static uint64_t cache[1 << CACHE_BITS] PAGE_ALIGNED;

extern void *first_stack_end __asm__("__libc_stack_end") __attribute__((weak));

struct walk {
    struct hotspot_position at;
    uint64_t low, high; /* between these, memory is known to be readable */
    uint32_t recording;
};

/* glibc's record of a thread is at the top of its stack, and has the start and size side by side.
 */
OUT_OF_LINE static void find_stack(void)
{
    enum { RECORD_WORDS = 256, FIRST_STACK_ROOM = 100 << 20 };
    uint64_t thread = system_thread();
    const uint64_t *words = &AT(uint64_t, thread);
    for (size_t i = 0; i < RECORD_WORDS; i++) {
        uint64_t start = words[i], size = words[i + 1];
        if (start >= PAGE_BYTES && start < thread && size < start && size >= 2 * PAGE_BYTES &&
            start + size - thread - 1 < 2 * PAGE_BYTES) {
            self.stack_start = start;
            self.stack_end = thread;
            return;
        }
    }
    /* The kernel keeps other mappings at least that far below the first stack. */
    self.stack_end = (uintptr_t)first_stack_end + 16;
    self.stack_start = self.stack_end - FIRST_STACK_ROOM;
}

/* All of the thread's own stack above a stack pointer in it can be read. */
static void begin_at(struct walk *walk, uint64_t sp)
{
    bool is_own = sp - self.stack_start < self.stack_end - self.stack_start;
    walk->low = sp;
    walk->high = is_own ? self.stack_end : sp;
}

/* Nothing tells the size of a coroutine's stack or a signal's, so each page of it is tried. */
OUT_OF_LINE static bool reach_further(struct walk *walk, uint64_t low, uint64_t high)
{
    enum { MAX_FRAME_BYTES = 1 << 20 };
    if (low < walk->low || high - walk->high > MAX_FRAME_BYTES || walk->high == self.stack_end)
        return false;
    for (; walk->high < high; walk->high = (walk->high | (PAGE_BYTES - 1)) + 1)
        if (!system_is_readable(walk->high))
            return false;
    return true;
}

static inline bool can_read(struct walk *walk, uint64_t low, uint64_t size)
{
    return LIKELY(low >= walk->low && low < walk->high && size <= walk->high - low) ||
           reach_further(walk, low, low + size);
}

static bool leave_signal(struct walk *walk)
{
    if (!can_read(walk, walk->at.sp, offsetof(ucontext_t, uc_mcontext.fpregs)))
        return false;
    const greg_t *saved = AT(ucontext_t, walk->at.sp).uc_mcontext.gregs;
    /* The instruction itself was interrupted, and rules go by the address after one. */
    walk->at = (struct hotspot_position){(uint64_t)saved[REG_RIP] + 1, (uint64_t)saved[REG_RSP],
                                         (uint64_t)saved[REG_RBP]};
    begin_at(walk, walk->at.sp);
    return system_is_readable(walk->at.sp) && !hotspot_code_heap_at(&java_vm, walk->at.pc);
}

/* Out of a frame with the return address and the caller's frame pointer at its own. */
static bool leave_by_pointer(struct walk *walk, uint64_t below)
{
    uint64_t fp = walk->at.fp;
    if (fp - below < walk->at.sp || !can_read(walk, fp - below, below + 16))
        return false;
    walk->at = (struct hotspot_position){AT(uint64_t, fp + 8), fp + 16, AT(uint64_t, fp)};
    return true;
}

/* The kinds that are too rare for the loop. *RULE ends up with the frame, or with why there is
 * none. */
static bool step_rarely(struct walk *walk, struct rule *rule)
{
    struct hotspot_position at = walk->at;
    switch (rule->kind) {
    case RULE_INTERPRETED:
        if (!leave_by_pointer(walk,
                              (uint64_t)-8 * (uint64_t)(int64_t)hotspot_bytecode_slot(&java_vm)))
            return false;
        *rule = java_interpreted_rule(at, walk->recording);
        walk->at.sp = AT(uint64_t, hotspot_slot(at.fp, HOTSPOT_SLOT_CALLER_SP));
        return rule->kind == RULE_INTERPRETED && walk->at.sp > at.fp;
    case RULE_DEOPTIMIZED:
        if (!can_read(walk, at.sp + rule->offset, 8))
            return false;
        walk->at.pc = AT(uint64_t, at.sp + rule->offset);
        return true;
    case RULE_REALIGNED:
        if (!leave_by_pointer(walk, rule->offset))
            return false;
        walk->at.sp = AT(uint64_t, at.fp - rule->offset);
        return walk->at.sp > at.fp;
    default:
        return rule->kind == RULE_SIGNAL && leave_signal(walk);
    }
}

OUT_OF_LINE static uint32_t intern(const struct recorder_stack *stack, size_t count,
                                   struct recorder_site site, uint64_t hash, uint32_t recording)
{
    if (!log_begin(recording))
        return SITE_NO_ROOM;
    site.stack =
        log_intern(RECORD_STACK, stack, sizeof stack->is_cut + count * sizeof *stack->frames);
    site.tid = log_is_crowded() ? 0 : site.tid;
    uint32_t reference = site.stack ? log_intern(RECORD_SITE, &site, sizeof site) : 0;
    if (reference)
        STORE(cache[hash >> (64 - CACHE_BITS)], hash >> 11 << RECORDER_REFERENCE_BITS | reference);
    log_end();
    return reference;
}

uint32_t sites_find(const uint64_t *frame, enum recorder_kind kind, uint32_t recording)
{
    if (UNLIKELY(!self.stack_end))
        find_stack();
    struct hotspot_position at = {frame[1], (uintptr_t)(frame + 2), frame[0]};
    struct walk walk = {.recording = recording};
    begin_at(&walk, at.sp);
    struct recorder_site site = {0, system_thread_id(system_thread()), kind};
    struct recorder_stack stack;
    struct rule rule;
    uint64_t generation = LOAD(rules_generation);
    uint64_t hash = (uint64_t)recording << 32 | site.tid << 2 | kind;
    size_t count = 0;
    for (int steps = 0; steps < RECORDER_MAX_FRAMES; steps++) {
        uint64_t key = at.pc ^ generation;
        if (UNLIKELY(!rules_look_up(key, &rule) || (rule.witness && !java_is_current(at.pc, rule))))
            rule = rules_make(at.pc, key, recording);
        bool goes_on;
        if (LIKELY(rule.kind >= RULE_SP && rule.kind <= RULE_WRAPPER)) {
            uint64_t end = (rule.kind & 1 ? at.sp : at.fp) + rule.offset;
            uint64_t below = 8 * (uint64_t)(rule.saved_fp ? rule.saved_fp : 1);
            goes_on = end > at.sp && can_read(&walk, end - below, below);
            if (LIKELY(goes_on)) {
                uint64_t saved = AT(uint64_t, end - below);
                at = (struct hotspot_position){AT(uint64_t, end - 8), end,
                                               rule.saved_fp ? saved : at.fp};
            }
        } else {
            struct rule rare = rule;
            walk.at = at;
            goes_on = rule.kind != RULE_FIRST && step_rarely(&walk, &rare);
            at = walk.at;
            rule = rare;
        }
        stack.frames[count] = (uint32_t)rule.frame;
        count += rule.frame != 0;
        hash = (hash + rule.frame) * HASH_FACTOR;
        hash ^= hash >> 32;
        if (!goes_on)
            break;
    }
    if (UNLIKELY(rule.kind >= RULE_NESTED))
        return rule.kind == RULE_NESTED ? SITE_NESTED : SITE_NO_ROOM;
    stack.is_cut = rule.kind != RULE_FIRST;
    hash = (hash + stack.is_cut) * HASH_FACTOR;
    uint64_t reference =
        LOAD(cache[hash >> (64 - CACHE_BITS)]) ^ hash >> 11 << RECORDER_REFERENCE_BITS;
    return LIKELY(reference && reference < SITE_NESTED)
               ? (uint32_t)reference
               : intern(&stack, count, site, hash, recording);
}

void sites_release(void)
{
    system_clear(cache, sizeof cache);
    system_clear(rules_cache, sizeof rules_cache);
}
