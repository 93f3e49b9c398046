#include "recorder/python.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "recorder/log.h"
#include "recorder/memo.h"
#include "symbols/cpython/code.h"
#include "symbols/cpython/frame.h"

enum { MAX_PYTHON_FRAMES = 64, MAX_NATIVE_FRAMES = RECORDER_MAX_FRAMES - MAX_PYTHON_FRAMES };

bool python_is_present;
static struct cpython python;
static uint64_t loop_start, loop_size; /* the loop is the one that runs bytecode */
static uint32_t module_reference;
/* Neither of these functions allocates or takes a lock. */
static int (*is_initialized)(void);
static void *(*find_thread_state)(void);
static uint32_t readers; /* the threads that are between begin_reading and end_reading */

static uint64_t find_export(void *module, const char *name)
{
    const Elf64_Sym *symbol = loaded_definition(module, name, NULL);
    return symbol ? ((const loaded_module *)module)->dlpi_addr + symbol->st_value : 0;
}

void python_check_module(const loaded_module *module)
{
    const Elf64_Sym *loop = LOAD(python_is_present)
                                ? NULL
                                : loaded_definition(module, "_PyEval_EvalFrameDefault", NULL);
    loaded_module copy = *module;
    struct cpython found;
    if (!loop || !cpython_init(&found, &checked_memory, find_export, &copy))
        return;
    python = found;
    loop_start = module->dlpi_addr + loop->st_value;
    loop_size = loop->st_size;
    is_initialized = (void *)(uintptr_t)find_export(&copy, "Py_IsInitialized");
    find_thread_state = (void *)(uintptr_t)find_export(&copy, "PyGILState_GetThisThreadState");
    STORE(python_is_present, is_initialized && find_thread_state);
}

/* The frames are valid whenever Python allocates, as tracemalloc needs them to be. But a patched
 * Python may have other layouts, so each page is probed before it is first read. */
static inline uint64_t read_word(uint64_t address)
{
    static uint64_t readable[4096];
    uint64_t page = address / PAGE_BYTES, *known = &readable[page % 4096];
    if (UNLIKELY(LOAD(*known) != page + 1)) {
        if (!system_is_readable(address))
            return 0;
        STORE(*known, page + 1);
    }
    return AT(uint64_t, address & ~UINT64_C(7)) >> address % 8 * 8;
}

static bool read_memory(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    (void)memory;
    uint64_t word = read_word(address);
    memcpy(out, &word, size < sizeof word ? size : sizeof word);
    return size <= sizeof word;
}

/* Returns 0 if there are no frames. It takes in the interpreter's own frames too, which is quicker
 * than telling them apart. A new code object may have a freed one's address. */
static uint64_t hash_frames(uint64_t thread_state)
{
    static const struct memory memory = {read_memory, .page_bytes = PAGE_BYTES};
    enum { STRING_HASH = 24 };
    struct cpython vm = python;
    vm.memory = &memory;
    const struct cpython_layout *layout = &python.layout;
    uint64_t frame = cpython_walk_begin(&vm, thread_state).next, hash = 0;
    for (int i = 0; frame && i < 3 * MAX_PYTHON_FRAMES; i++) {
        uint64_t code = cpython_untag(read_word(frame + layout->frame.code)) + vm.header_extra;
        if (read_word(code + CPYTHON_OBJECT_TYPE) == vm.code_type) {
            uint64_t name = read_word(code + layout->code.name);
            uint64_t place = read_word(code + layout->code.first_line) << 32 |
                             (uint32_t)read_word(frame + layout->frame.instruction);
            hash = hash_mix(
                hash + code + read_word(name + vm.header_extra + STRING_HASH),
                (name * HASH_FACTOR + read_word(code + layout->code.file)) * HASH_FACTOR + place);
        }
        frame = read_word(frame + layout->frame.previous);
    }
    return hash;
}

static const struct recorder_native_frame *native_frame(uint32_t reference)
{
    const struct recorder_record *record = log_record(reference);
    return record->type == RECORD_NATIVE_FRAME ? (const void *)(record + 1) : NULL;
}

static bool is_in_python(uint32_t reference)
{
    return native_frame(reference) && native_frame(reference)->module == module_reference;
}

/* How many frames come before the interpreter's loop. */
static size_t count_inner(const uint32_t *frames, size_t count)
{
    enum { LEAST_CALLERS = 3 };
    size_t at = 0;
    for (; at < count; at++)
        if (native_frame(frames[at]) &&
            native_frame(frames[at])->return_address - 1 - loop_start < loop_size)
            return at;
    /* The compiler has moved the loop's rare cases elsewhere. Keep an extension's frames. */
    for (at = 0; at < count && is_in_python(frames[at]);)
        at++;
    while (at < count && !is_in_python(frames[at]))
        at++;
    return count - at >= LEAST_CALLERS ? at : count > 0;
}

static uint32_t name_frame(const struct cpython_frame *frame)
{
    static struct cpython_source source;
    cpython_describe(&python, frame->code, frame->offset, &source);
    struct recorder_managed_frame record = {log_text(source.function), log_text(source.file),
                                            (uint32_t)source.line, 0};
    *source.function = *source.file = '\0';
    return record.function && record.file ? log_intern(RECORD_PYTHON_FRAME, &record, sizeof record)
                                          : 0;
}

/* The caller holds the log's lock. */
static uint32_t make_site(uint32_t native, uint64_t thread_state)
{
    static struct recorder_stack stack;
    struct recorder_site site = *(const struct recorder_site *)(log_record(native) + 1);
    const struct recorder_record *record = log_record(site.stack);
    const uint32_t *frames = ((const struct recorder_stack *)(record + 1))->frames;
    loaded_module module;
    module_reference = loaded_find(loop_start, &module) ? loaded_intern(&module) : 0;
    size_t count = count_inner(frames, (record->size - sizeof stack.is_cut) / sizeof *frames);
    count = count < MAX_NATIVE_FRAMES ? count : MAX_NATIVE_FRAMES;
    memcpy(stack.frames, frames, count * sizeof *frames);
    struct cpython_walk walk = cpython_walk_begin(&python, thread_state);
    struct cpython_frame frame;
    for (int i = 0; i < MAX_PYTHON_FRAMES && cpython_walk_next(&python, &walk, &frame); i++)
        if (!(stack.frames[count++] = name_frame(&frame)))
            return 0;
    stack.is_cut = walk.next != 0;
    site.stack = log_intern(RECORD_STACK, &stack, sizeof stack.is_cut + count * sizeof *frames);
    return site.stack ? log_intern(RECORD_SITE, &site, sizeof site) : 0;
}

static uint32_t extend(uint32_t native, uint32_t recording)
{
    uint64_t thread_state = (uintptr_t)find_thread_state();
    uint64_t hash = thread_state ? hash_frames(thread_state) : 0;
    if (!hash)
        return native;
    hash = hash_mix(hash, (uint64_t)recording << 32 | native) * HASH_FACTOR;
    uint32_t site = memo_get(hash);
    if (site || !log_begin(recording))
        return site;
    memo_put(hash, site = make_site(native, thread_state));
    log_end();
    return site;
}

/* Returns whether Python's library may be used. It stays loaded until end_reading. During a
 * dlclose, a destructor may run Python's code, and so make a library present that is about to go.
 */
static bool begin_reading(void)
{
    __atomic_add_fetch(&readers, 1, __ATOMIC_SEQ_CST);
    return !loaded_is_closing() && ACQUIRE(python_is_present);
}

static void end_reading(void)
{
    __atomic_sub_fetch(&readers, 1, __ATOMIC_RELEASE);
}

uint32_t python_extend_site(uint32_t site, uint32_t recording)
{
    if (begin_reading() && is_initialized())
        site = extend(site, recording);
    end_reading();
    return site;
}

static void wait_for_readers(void)
{
    enum { NAPS = 20000 };
    static const struct timespec nap = {0, 50000};
    for (int i = 0; i < NAPS && !this_thread.is_in_hook; i++) {
        uint32_t count = __atomic_load_n(&readers, __ATOMIC_SEQ_CST);
        if (!count)
            return;
        system_call(SYS_futex, (uintptr_t)&readers, FUTEX_WAIT_PRIVATE, count, (uintptr_t)&nap, 0,
                    0);
    }
}

/* As Python ends, it frees the frames of its daemon threads, which may still be running. */
void python_before_unmapping(void)
{
    if (!LOAD(python_is_present))
        return;
    bool is_ending = begin_reading() && !is_initialized();
    end_reading();
    if (is_ending)
        wait_for_readers();
}

void python_before_closing(void)
{
    wait_for_readers();
}

void python_after_closing(void)
{
    STORE(python_is_present, false);
}

void python_reset_after_fork(void)
{
    STORE(readers, 0);
}
