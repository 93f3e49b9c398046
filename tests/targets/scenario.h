/* For programs with several scenarios, chosen by their first argument. Each prints its facts as one
 * line of JSON, then answers every line of input with "alive" and a count of its own. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noipa))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct scenario {
    const char *name;
    void (*run)(void);
};

static char facts[4096];
static _Atomic long count;
static const char *argument;

static inline void fact(const char *name, uintptr_t value)
{
    size_t length = strlen(facts);
    snprintf(facts + length, sizeof facts - length, ", \"%s\": %zu", name, (size_t)value);
}

/* A write that the compiler must keep. */
static inline void wipe(void *bytes, size_t size)
{
    memset(bytes, 0, size);
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

/* Wipes the dead frames in which a pointer could linger and later look live. */
NOINLINE static void scrub(void)
{
    char dead[32 << 10];
    wipe(dead, sizeof dead);
}

static inline void idle(void)
{
    for (;;)
        pause();
}

static inline pthread_t start_thread(void *(*run)(void *), void *value, const char *name)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 * KIB);
    if (pthread_create(&thread, &attributes, run, value) != 0)
        abort();
    if (name)
        pthread_setname_np(thread, name);
    return thread;
}

/* It allocates nothing, so that a damaged heap stays as it is. */
NOINLINE static void answer(void)
{
    static char output[8192];
    setvbuf(stdout, output, _IOLBF, sizeof output);
    printf("{\"pid\": %d%s}\n", getpid(), facts);
    char byte;
    for (ssize_t size; (size = read(STDIN_FILENO, &byte, 1)) > 0 || (size < 0 && errno == EINTR);)
        if (size > 0 && byte == '\n')
            printf("alive %ld\n", count);
    _exit(0);
}

static inline int run_scenario(const struct scenario *scenarios, int argc, char **argv)
{
    argument = argc > 2 ? argv[2] : "0";
    for (; argc > 1 && scenarios->name; scenarios++) {
        if (strcmp(scenarios->name, argv[1]) == 0) {
            scenarios->run();
            scrub();
            answer();
        }
    }
    fputs("no such scenario\n", stderr);
    return 2;
}

#endif
