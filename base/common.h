/* Small definitions that most files need: attributes, arithmetic and allocation. */
#ifndef BASE_COMMON_H
#define BASE_COMMON_H

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

/* For xmalloc, xstrdup and concat, which end the program when memory runs out. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/libiberty.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
/* For the hottest paths. Also for functions that only prefetch: GCC would drop calls to them. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(cleanup_free)
#define AUTO_CLOSE CLEANUP(cleanup_close)

/* Orders two numbers for qsort. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* Returns a new string. libiberty's xasprintf is not used, because it crashes on "%zu". */
char *format_text(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *vformat_text(const char *format, va_list arguments) PRINTF_LIKE(1, 0)
    __attribute__((returns_nonnull));

static inline void cleanup_free(void *variable)
{
    free(*(void **)variable);
}

static inline void cleanup_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* ALIGNMENT is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
    return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return align_down(value + alignment - 1, alignment);
}

/* The page size of this machine, and therefore of any running target. */
static inline uint64_t native_page_bytes(void)
{
    return (uint64_t)getpagesize();
}

static inline uint64_t load_word(const void *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

static inline char *copy_optional(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

#endif
