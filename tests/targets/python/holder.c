/* An extension that holds objects in each kind of native memory, and loses others. It uses only
 * functions that every version has, so it needs none of Python's headers. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void Py_IncRef(void *object);
void *PyMem_Malloc(size_t size);
char *PyBytes_AsString(void *object);
void *PyCapsule_New(void *pointer, const char *name, void *destructor);

struct link {
    struct link *next;
    void *object;
};

void *g_object;
struct link *g_links;
char *g_text;
void **g_mapping;
__thread void *g_of_thread __attribute__((tls_model("initial-exec")));

static void *own(void *object)
{
    Py_IncRef(object);
    return object;
}

void hold_in_global(void *object)
{
    g_object = own(object);
}

void hold_in_block(void *object)
{
    struct link *link = malloc(sizeof *link);
    *link = (struct link){g_links, own(object)};
    g_links = link;
}

void hold_by_text(void *object)
{
    g_text = PyBytes_AsString(own(object));
}

void hold_in_mapping(void *object)
{
    g_mapping = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    g_mapping[1000] = own(object);
}

void hold_in_thread_local(void *object)
{
    g_of_thread = own(object);
}

static void *wait_with(void *argument)
{
    void *volatile object = *(void **)argument;
    __atomic_store_n((void **)argument, NULL, __ATOMIC_SEQ_CST);
    for (;;)
        pause();
    return object;
}

void hold_on_stack(void *object)
{
    pthread_t thread;
    void *passed = own(object);
    pthread_create(&thread, NULL, wait_with, &passed);
    while (__atomic_load_n(&passed, __ATOMIC_SEQ_CST))
        usleep(100);
}

void lose_object(void *object)
{
    own(object);
}

void lose_block(void)
{
    for (char *block = PyMem_Malloc(200), *at = block; at < block + 200; at++)
        *(volatile char *)at = 'x';
}

/* A list of 8 MB. It leaves the address of its middle all over a stretch of free memory. */
void *make_document(void)
{
    enum { LINKS = 8000, LINK_BYTES = 1000, BUFFERS = 8, WORDS = 15000 };
    struct link *first = NULL, *middle = NULL;
    void *volatile *buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = malloc(WORDS * sizeof(void *));
    for (int i = 0; i < LINKS; i++) {
        struct link *link = calloc(1, LINK_BYTES);
        link->next = first;
        first = link;
        middle = i == LINKS / 2 ? link : middle;
    }
    for (int i = 0; i < BUFFERS; i++) {
        for (int j = 0; j < WORDS; j++)
            buffers[i][j] = middle;
        free((void *)buffers[i]);
    }
    return PyCapsule_New(first, NULL, NULL);
}
