/* Keeps memory alive outside its resident set, or has huge pages that are mostly zero. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "scenario.h"

static char data[1 << 16];
char *g_slots, *g_dense, *g_cleared;
char g_table[32 << 20];

static int must(long result)
{
    if (result < 0) {
        perror("outside");
        exit(1);
    }
    return (int)result;
}

static int allocate(int fd, size_t size)
{
    must(fallocate(must(fd), 0, 0, (off_t)size));
    return fd;
}

static size_t fill(int fd)
{
    size_t total = 0;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (ssize_t size; (size = write(fd, data, sizeof data)) > 0;)
        total += (size_t)size;
    return total;
}

static char *map(size_t size, int flags, int fd)
{
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    must(bytes == MAP_FAILED ? -1 : 0);
    return bytes;
}

static void add_memfd(int number, size_t size)
{
    char name[32];
    snprintf(name, sizeof name, "frame-%d", number);
    allocate(memfd_create(name, 0), size);
}

/* A hole and a second descriptor add nothing. */
static void memfds(void)
{
    for (int i = 0; i < 24; i++)
        add_memfd(i, 4 * MIB);
    must(ftruncate(3, 1024 * MIB));
    must(dup(3));
}

static void odd_name(void)
{
    allocate(memfd_create("<b>\033[2J\n\xff", 0), 4 * MIB);
}

/* A quarter of each is resident. */
static void mapped(void)
{
    int fd = allocate(memfd_create("pool", 0), 16 * MIB);
    wipe(map(16 * MIB, MAP_SHARED, fd), 4 * MIB);
    int id = must(shmget(IPC_PRIVATE, 8 * MIB, 0600));
    char *segment = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    wipe(segment, 8 * MIB);
    madvise(segment + 2 * MIB, 6 * MIB, MADV_DONTNEED);
    fact("segment", (uintptr_t)id);
}

/* Run it in an IPC namespace of its own, which ends with it. */
static void detached(void)
{
    char *segment = shmat(must(shmget(IPC_PRIVATE, 8 * MIB, 0600)), NULL, 0);
    wipe(segment, 8 * MIB);
    shmdt(segment);
}

static void unix_queues(void)
{
    size_t charged = 0;
    for (int i = 0, ends[2], queued; i < 100; i++) {
        must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        fill(ends[0]);
        must(ioctl(ends[0], TIOCOUTQ, &queued));
        charged += (size_t)queued;
    }
    fact("charged", charged);
    fact("file", (uintptr_t)allocate(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), 8 * MIB));
}

/* Half of the connections are never accepted. */
static void tcp_queues(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = must(socket(AF_INET, SOCK_STREAM, 0)), small = 64 << 10;
    must(bind(listener, (struct sockaddr *)&address, size));
    must(listen(listener, 64));
    must(getsockname(listener, (struct sockaddr *)&address, &size));
    size_t sent = 0;
    for (int i = 0; i < 40; i++) {
        int client = must(socket(AF_INET, SOCK_STREAM, 0));
        setsockopt(client, SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
        must(connect(client, (struct sockaddr *)&address, size));
        if (i < 20)
            must(accept(listener, NULL, NULL));
        sent += fill(client);
    }
    fact("port", ntohs(address.sin_port));
    fact("sent", sent);
}

static void pipes(void)
{
    size_t queued = 0;
    for (int i = 0, ends[2]; i < 64; i++) {
        must(pipe(ends));
        queued += fill(ends[1]);
    }
    fact("queued", queued);
}

/* Counts each time that a closed end of a pipe still seems open. */
static void *close_pipes(void *unused)
{
    for (int ends[2];; usleep(50)) {
        must(pipe2(ends, O_NONBLOCK));
        usleep(50);
        close(ends[0]);
        count += write(ends[1], "", 1) >= 0;
        close(ends[1]);
    }
    return unused;
}

static void closing(void)
{
    signal(SIGPIPE, SIG_IGN);
    start_thread(close_pipes, NULL, NULL);
}

/* Each read maps the zero page, which takes a page of tables and nothing resident. */
static void page_tables(void)
{
    volatile char *bytes = map(4096 * MIB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    madvise((void *)bytes, 4096 * MIB, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < 4096 * MIB; at += 2 * MIB)
        (void)bytes[at];
}

static void *leak_memfds(void *unused)
{
    for (int i = 0; i < 150; i++) {
        add_memfd(i, MIB);
        usleep(50000);
    }
    return unused;
}

static void growing(void)
{
    start_thread(leak_memfds, NULL, NULL);
}

/* Looks up names that do not exist, in the current directory. */
static void dentries(void)
{
    for (long i = 0; i < strtol(argument, NULL, 10); i++) {
        char name[256];
        snprintf(name, sizeof name, "%0250ld", i);
        (void)!access(name, F_OK);
    }
}

static void page_cache(void)
{
    int fd = must(open("log", O_CREAT | O_WRONLY, 0600));
    unlink("log");
    for (size_t size = 0; size < 48 * MIB; size += sizeof data)
        must(write(fd, data, sizeof data));
    fact("file", (uintptr_t)fd);
}

static void descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    must(setrlimit(RLIMIT_NOFILE, &limit));
    long wanted = strtol(argument, NULL, 10), made = 0;
    for (int ends[2]; made < wanted; made += 2) {
        if ((made % 10 ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) != 0)
            break;
        must(write(ends[1], "", 1));
    }
    fact("descriptors", (uintptr_t)made);
}

/* With the argument "always", it leaves huge pages to the system's setting. */
static char *use_sparsely(char *bytes, size_t size, size_t stride)
{
    char *first = bytes + -(uintptr_t)bytes % (2 * MIB);
    size -= 2 * MIB;
    if (strcmp(argument, "always") != 0)
        madvise(first, size, MADV_HUGEPAGE);
    for (size_t at = 0; at < size; at += stride)
        ((volatile char *)first)[at] = 1;
    return first;
}

static void sparse_mapping(void)
{
    g_slots = map(66 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    use_sparsely(g_slots, 66 * MIB, 2 * MIB);
}

static void sparse_block(void)
{
    g_slots = malloc(34 * MIB);
    use_sparsely(g_slots, 34 * MIB, 2 * MIB);
}

static void sparse_static(void)
{
    use_sparsely(g_table, sizeof g_table, 2 * MIB);
}

static void *rest(void *unused)
{
    idle();
    return unused;
}

static void sparse_stacks(void)
{
    for (int i = 0; i < 8; i++) {
        pthread_t thread;
        pthread_attr_t attributes;
        char *bytes = map(6 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        char *stack = use_sparsely(bytes, 4 * MIB, 2 * MIB);
        mprotect(bytes, (size_t)(stack - bytes), PROT_NONE);
        mprotect(stack + 2 * MIB, (size_t)(bytes + 4 * MIB - stack), PROT_NONE);
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack, 2 * MIB);
        pthread_create(&thread, &attributes, rest, NULL);
        pthread_setname_np(thread, "worker");
    }
}

/* Huge pages cost nothing here, as every page was touched. */
static void dense(void)
{
    use_sparsely(g_dense = malloc(34 * MIB), 34 * MIB, 4 * KIB);
    wipe(use_sparsely(g_cleared = malloc(34 * MIB), 34 * MIB, 2 * MIB), 32 * MIB);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"memfds", memfds},
                                                {"odd-name", odd_name},
                                                {"mapped", mapped},
                                                {"detached", detached},
                                                {"unix", unix_queues},
                                                {"tcp", tcp_queues},
                                                {"pipes", pipes},
                                                {"closing", closing},
                                                {"page-tables", page_tables},
                                                {"growing", growing},
                                                {"dentries", dentries},
                                                {"page-cache", page_cache},
                                                {"descriptors", descriptors},
                                                {"sparse-mapping", sparse_mapping},
                                                {"sparse-block", sparse_block},
                                                {"sparse-static", sparse_static},
                                                {"sparse-stacks", sparse_stacks},
                                                {"dense", dense},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
