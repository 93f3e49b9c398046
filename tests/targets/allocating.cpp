// Allocates in every way that the recorder follows. Each input line names a function below, which
// keeps what it allocates. The answer is the bytes that it has kept.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#define CASE(name) extern "C" __attribute__((noipa)) size_t name()

#ifndef PAGE_BYTES
#define PAGE_BYTES 4096
#endif
enum : size_t { PAGE = PAGE_BYTES, COUNT = 50 };
void *g_kept[100000];
static size_t kept_count;

static void *keep(void *block)
{
    return g_kept[kept_count++] = block;
}

template <typename Allocate>
static inline __attribute__((always_inline)) size_t many(size_t size, Allocate allocate)
{
    for (size_t i = 0; i < COUNT; i++)
        keep(allocate());
    return COUNT * size;
}

struct alignas(256) Aligned {
    char bytes[512];
};

static char *map(size_t size, int protection, int fd = -1)
{
    return (char *)mmap(nullptr, size, protection,
                        fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE, fd, 0);
}

// clang-format off
CASE(by_malloc) { return many(1001, [] { return malloc(1001); }); }
CASE(by_calloc) { return many(3003, [] { return calloc(3, 1001); }); }
CASE(by_realloc) { return many(70001, [] { return realloc(malloc(10), 70001); }); }
CASE(by_reallocarray) { return many(1400, [] { return reallocarray(malloc(10), 7, 200); }); }
CASE(by_memalign) { return many(999, [] { return memalign(128, 999); }); }
CASE(by_aligned_alloc) { return many(1024, [] { return aligned_alloc(512, 1024); }); }
CASE(by_valloc) { return many(5000, [] { return valloc(5000); }); }
CASE(by_posix_memalign) { return many(77, [] { void *block; return posix_memalign(&block, 64, 77) ? nullptr : block; }); }
CASE(by_strdup) { return many(6, [] { return strdup(getenv("WORD")); }); }
CASE(by_new) { return many(8, [] { return new long; }); }
CASE(by_new_array) { return many(333, [] { return new char[333]; }); }
CASE(by_new_aligned) { return many(512, [] { return new Aligned; }); }
CASE(by_new_nothrow) { return many(44, [] { return new (std::nothrow) char[44]; }); }
CASE(by_large_malloc) { return many(3 << 20, [] { return malloc(3 << 20); }); }
CASE(by_dlsym) { return many(55, [] { return ((void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc"))(55); }); }
void *(*volatile g_allocate)(size_t) = malloc;
CASE(by_pointer_in_data) { return many(66, [] { return g_allocate(66); }); }
// clang-format on

CASE(freed_again)
{
    for (int i = 0; i < 1000; i++) {
        free(keep(malloc(100)));
        delete (long *)keep(new long);
        delete[](char *) keep(new char[99]);
        delete (Aligned *)keep(new Aligned);
        munmap(map(PAGE, PROT_READ), 1);
        kept_count -= 4;
    }
    return 0;
}

CASE(failed_realloc)
{
    void *block = keep(malloc(123));
    return keep(realloc(block, SSIZE_MAX / 2)) ? 0 : 123;
}

CASE(thrown)
{
    try {
        volatile size_t too_much = SSIZE_MAX / 2;
        keep(new char[too_much]);
    } catch (const std::bad_alloc &) {
        keep(malloc(88));
    }
    return 88;
}

CASE(partly_unmapped)
{
    char *start = (char *)keep(map(20 * PAGE, PROT_READ | PROT_WRITE));
    munmap(start, PAGE);
    munmap(start + 5 * PAGE, 3 * PAGE);
    munmap(start + 18 * PAGE, 2 * PAGE);
    return 14 * PAGE;
}

static char *reservation = map(1000 * PAGE, PROT_NONE),
            *earlier = map(9 * PAGE, PROT_READ | PROT_WRITE);

CASE(committed)
{
    keep(map(1 << 30, PROT_NONE));
    mprotect(reservation, 10 * PAGE, PROT_READ | PROT_WRITE);
    mprotect(reservation, 30 * PAGE, PROT_READ | PROT_WRITE);
    mprotect(reservation + 25 * PAGE, 5 * PAGE, PROT_NONE);
    mprotect(earlier, 9 * PAGE, PROT_READ);
    return 25 * PAGE;
}

CASE(remapped)
{
    keep(mremap(map(4 * PAGE, PROT_READ | PROT_WRITE), 4 * PAGE, 600 * PAGE, MREMAP_MAYMOVE));
    return 600 * PAGE;
}

CASE(mapped_file)
{
    keep(map(2 * PAGE, PROT_READ, open("/proc/self/exe", O_RDONLY)));
    return 2 * PAGE;
}

static void *wait_forever(void *)
{
    for (;;)
        pause();
}

static pthread_t start_thread(size_t size, void *(*run)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_attr_setstacksize(&attributes, size);
    if (pthread_create(&thread, &attributes, run, nullptr) != 0)
        abort();
    return thread;
}

CASE(thread_stacks)
{
    for (int i = 0; i < 3; i++)
        start_thread(64 * PAGE, wait_forever);
    pthread_join(start_thread(64 * PAGE, [](void *unused) { return unused; }), nullptr);
    return 3 * (64 * PAGE);
}

CASE(inner)
{
    keep(malloc(4321));
    return 4321;
}

CASE(on_small_stack)
{
    pthread_join(start_thread(PTHREAD_STACK_MIN,
                              [](void *) {
                                  pthread_setname_np(pthread_self(), "small");
                                  return (void *)(inner() + 1);
                              }),
                 nullptr);
    return 4321;
}

CASE(in_handler)
{
    static char room[64 << 10];
    stack_t stack = {room, 0, sizeof room};
    struct sigaction action = {};
    action.sa_handler = [](int) { keep(nullptr), inner(), keep(nullptr); };
    action.sa_flags = SA_ONSTACK;
    sigaltstack(&stack, nullptr);
    sigaction(SIGUSR1, &action, nullptr);
    return raise(SIGUSR1) + 4321;
}

// Nothing is mapped above its stack.
CASE(in_coroutine)
{
    static char *room = map(5 * PAGE, PROT_READ | PROT_WRITE);
    ucontext_t caller, coroutine;
    munmap(room + 4 * PAGE, PAGE);
    getcontext(&coroutine);
    coroutine.uc_stack = {room, 0, 4 * PAGE};
    coroutine.uc_link = &caller;
    makecontext(
        &coroutine, [] { inner(), keep(nullptr); }, 0);
    return swapcontext(&caller, &coroutine) + 4321;
}

CASE(realigned)
{
    alignas(128) volatile char aligned[128];
    volatile char *sized = (char *)alloca(kept_count % 64 + 1);
    aligned[0] = sized[0] = 0;
    return inner() + aligned[0];
}

static void *plugin;

// By RUNPATH alone. Its constructor allocates.
CASE(loaded)
{
    return (plugin = dlopen("libfirst.so", RTLD_NOW)) ? 1234 : 0;
}

CASE(replaced)
{
    dlclose(plugin);
    return dlopen("libsecond.so", RTLD_LAZY) ? 1234 : 0;
}

CASE(forked)
{
    int status = 1;
    pid_t child = fork();
    if (child == 0) {
        freed_again();
        execlp("sh", "sh", "-c", "exit 0", nullptr);
        _exit(1);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

CASE(churned)
{
    for (int i = 0; i < 500000; i++)
        *(void **)keep(malloc(24)) = nullptr, kept_count--;
    return 500000 * (size_t)24;
}

CASE(aborted)
{
    abort();
}

int main()
{
    char line[64];
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("ready");
    for (errno = EDOM; fgets(line, sizeof line, stdin); errno = EDOM) {
        if (errno != EDOM)
            abort();
        line[strcspn(line, "\n")] = '\0';
        printf("%zu\n", ((size_t(*)())dlsym(RTLD_DEFAULT, line))());
    }
}
