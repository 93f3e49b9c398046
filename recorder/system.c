#include "recorder/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

uint32_t *system_abandoned_lock;
uint64_t system_record_bytes, system_kernel_page_bytes;

recorder_area system_map(uint64_t bytes, bool is_shrinking)
{
    long address = -ENOMEM;
    bytes = system_whole_pages(bytes);
    if (__atomic_add_fetch(&header.table_bytes, bytes, __ATOMIC_RELAXED) <=
            LOAD(header.cap_bytes) ||
        is_shrinking)
        address = system_call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0);
    if (address >= 0)
        return recorder_area_make((uint64_t)address, bytes);
    __atomic_sub_fetch(&header.table_bytes, bytes, __ATOMIC_RELAXED);
    return 0;
}

void system_unmap(recorder_area area)
{
    if (area)
        system_call(SYS_munmap, recorder_area_address(area), recorder_area_bytes(area), 0, 0, 0, 0);
    __atomic_sub_fetch(&header.table_bytes, recorder_area_bytes(area), __ATOMIC_RELAXED);
}

void system_clear(void *pages, uint64_t bytes)
{
    if (system_call(SYS_mmap, (uintptr_t)pages, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, UINT64_MAX, 0) < 0)
        memset(pages, 0, bytes);
}

bool system_is_readable(uint64_t address)
{
    /* The kernel first reads ADDRESS as the timeout. It then returns, as the word is not 1. */
    static const uint32_t word;
    return address >= PAGE_BYTES && system_call(SYS_futex, (uintptr_t)&word, FUTEX_WAIT_PRIVATE, 1,
                                                address & ~(PAGE_BYTES - 1), 0, 0) != -EFAULT;
}

long system_try_write(uint64_t address)
{
    /* The kernel adds 0 to the word at ADDRESS, atomically. No thread waits on either word. */
    static const uint32_t word;
    return system_call(SYS_futex, (uintptr_t)&word, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0));
}

static uint64_t readable_pages[64];

void system_forget_readable(void)
{
    memset(readable_pages, 0, sizeof readable_pages);
}

static bool read_checked(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    (void)memory;
    if (address < PAGE_BYTES || address + size < address)
        return false;
    for (uint64_t page = address / PAGE_BYTES; page * PAGE_BYTES < address + size; page++) {
        uint64_t *known = &readable_pages[page % (sizeof readable_pages / sizeof *readable_pages)];
        if (*known != page && !system_is_readable(page * PAGE_BYTES))
            return false;
        *known = page;
    }
    memcpy(out, &AT(char, address), size);
    return true;
}

const struct memory checked_memory = {read_checked, .page_bytes = PAGE_BYTES};

bool system_lock_slowly(uint32_t *lock)
{
    /* The wait counts naps, not time, because the clock runs on while the process is stopped. */
    enum { SPINS = 200, NAPS = 50000, FEW_NAPS = 300 };
    static const struct timespec nap = {0, 50000};
    bool is_brief = this_thread.is_forking || this_thread.waits_briefly;
    int naps = !is_brief ? NAPS : LOAD(system_abandoned_lock) == lock ? 0 : FEW_NAPS;
    for (int i = 0; i < SPINS + naps; i++) {
        if (!LOAD(*lock) && !__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
            return true;
        if (LOAD(header.is_stuck))
            return false;
        if (i < SPINS)
            machine_relax();
        else
            system_call(SYS_futex, (uintptr_t)lock, FUTEX_WAIT_PRIVATE, 1, (uintptr_t)&nap, 0, 0);
    }
    if (is_brief)
        STORE(system_abandoned_lock, lock);
    else
        STORE(header.is_stuck, true);
    return false;
}
