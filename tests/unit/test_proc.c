/* What is read from the kernel, in the forms that this machine does not take by itself. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "inspector/target/system/budget.h"
#include "inspector/target/system/pages.h"
#include "inspector/target/system/proc.h"

enum { PAGES = 3000 };

static void check_runs(const page_run_list *runs, const char *start, const bool *written)
{
    for (size_t page = 0; page < PAGES; page++) {
        const struct page_run *run = RANGE_FIND(runs, (uintptr_t)start + page * MIN_PAGE_BYTES);
        assert_int_equal(run && run->state == PAGE_PRIVATE, written[page]);
    }
}

/* Kernels before 6.7 have only the way that reads. */
TEST(both_ways_find_the_written_pages)
{
    char *start =
        mmap(NULL, (PAGES + 2) * MIN_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start += MIN_PAGE_BYTES;
    mprotect(start, PAGES * MIN_PAGE_BYTES, PROT_READ | PROT_WRITE);
    madvise(start, PAGES * MIN_PAGE_BYTES, MADV_NOHUGEPAGE);
    static bool written[PAGES];
    unsigned seed = 1;
    for (size_t page = 0; page < PAGES; page++) {
        int use = rand_r(&seed) % 3;
        written[page] = use == 0;
        if (use == 0)
            start[page * MIN_PAGE_BYTES] = 1;
        else if (use == 1)
            assert_int_equal(((volatile char *)start)[page * MIN_PAGE_BYTES], 0);
    }
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    assert_true(proc_read_mappings(getpid(), true, &mappings));
    const struct mapping *mapping = RANGE_FIND(&mappings, (uintptr_t)start);
    AUTO_CLOSE int fd = open("/proc/self/pagemap", O_RDONLY);
    void (*const ways[])(int, const struct mapping *, struct range,
                         page_run_list *) = {pages_scan, pages_scan_by_reading};
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        page_run_list runs = {0};
        ways[i](fd, mapping, mapping->range, &runs);
        check_runs(&runs, start, written);
        VECTOR_DEINIT(&runs);
    }
}

TEST(a_newline_in_a_path_is_told_from_its_escape)
{
    const char *const names[] = {"two\nlines", "two\\012lines"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_CLOSE int fd = memfd_create(names[i], 0);
        void *start = mmap(NULL, MIN_PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
        CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
        assert_true(proc_read_mappings(getpid(), false, &mappings));
        const struct mapping *mapping = RANGE_FIND(&mappings, (uintptr_t)start);
        assert_made(format_text("/memfd:%s", names[i]), mapping->path);
        assert_true(mapping->deleted);
        munmap(start, MIN_PAGE_BYTES);
    }
}

/* A pagemap of a machine with swap, as a file. */
TEST(swapped_pages_are_told_from_guards)
{
    const uint64_t present = UINT64_C(1) << 63 | UINT64_C(1) << 56, swapped = UINT64_C(1) << 62;
    const uint64_t entries[] = {present, swapped, swapped, 0};
    AUTO_CLOSE int fd = memfd_create("pagemap", 0);
    assert_int_equal(write(fd, entries, sizeof entries), sizeof entries);
    for (uint64_t in_swap = 0; in_swap <= 2 * MIN_PAGE_BYTES; in_swap += 2 * MIN_PAGE_BYTES) {
        struct mapping mapping = {{0, 4 * MIN_PAGE_BYTES},
                                  .readable = true,
                                  .resident_bytes = MIN_PAGE_BYTES,
                                  .swapped_bytes = in_swap};
        page_run_list runs = {0};
        pages_scan(fd, &mapping, mapping.range, &runs);
        assert_int_equal(runs.count, 2);
        assert_int_equal(runs.items[1].state, in_swap ? PAGE_SWAPPED : PAGE_DOUBTFUL);
        assert_int_equal(range_size(runs.items[1].range), 2 * MIN_PAGE_BYTES);
        VECTOR_DEINIT(&runs);
    }
}

static void put_file(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = format_text("%s/%s", folder, name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

TEST(the_budget_keeps_to_the_tightest_limit)
{
    char folder[] = "/tmp/whymem-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    put_file(folder, "meminfo", "MemFree:  1 kB\nMemAvailable:    1073152 kB\n");
    assert_int_equal(budget_available(folder, 0), 512 * MIB);

    AUTO_FREE char *mounts =
        format_text("30 20 0:26 / %s/v2 rw shared:4 - cgroup2 cgroup2 rw\n"
                    "31 20 0:27 /docker/abc %s/v1 rw - cgroup cgroup rw,cpu,memory\n",
                    folder, folder);
    put_file(folder, "self/mountinfo", mounts);
    put_file(folder, "self/cgroup", "0::/pod/app\n");
    put_file(folder, "v2/pod/app/memory.max", "max\n");
    put_file(folder, "v2/pod/memory.max", "536870912\n");
    put_file(folder, "v2/pod/memory.current", "436207616\n");
    put_file(folder, "v2/pod/memory.stat", "active_file 999\ninactive_file 41943040\n");
    assert_int_equal(budget_available(folder, 0), 56 * MIB);

    put_file(folder, "self/cgroup", "4:cpu,memory:/docker/abc\n");
    put_file(folder, "v1/memory.limit_in_bytes", "104857600\n");
    put_file(folder, "v1/memory.usage_in_bytes", "104857601\n");
    assert_int_equal(budget_available(folder, 0), 0);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(a_file_that_is_cut_while_mapped_reads_as_zeros)
{
    AUTO_CLOSE int fd = memfd_create("library", 0);
    assert_int_equal(pwrite(fd, "x", 1, 2 * MIN_PAGE_BYTES), 1);
    struct file_image image = file_image_map(fd);
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(image.bytes[2 * MIN_PAGE_BYTES], 0);
    file_image_unmap(image);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_ways_find_the_written_pages),
        cmocka_unit_test(a_newline_in_a_path_is_told_from_its_escape),
        cmocka_unit_test(swapped_pages_are_told_from_guards),
        cmocka_unit_test(the_budget_keeps_to_the_tightest_limit),
        cmocka_unit_test(a_file_that_is_cut_while_mapped_reads_as_zeros)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
