#include "inspector/runtime/hotspot/advice.h"

struct advice {
    const char *keys[3]; /* an entry matches if a class on the path has any key in its full name */
    const char *fact, *cure;
};

/* Libraries that are built on direct buffers must come before the direct buffer entry. */
static const struct advice table[] = {
    {{"netty.buffer.Pool", "netty.buffer.AdaptivePoolingAllocator"},
     "These are whole chunks of Netty's pool: either each has one very large ByteBuf, or whymem "
     "could not look inside them. A chunk stays for as long as any ByteBuf in it has not been "
     "released, so its first holder may not be the cause.",
     "look for a ByteBuf without release(): -Dio.netty.leakDetection.level=advanced logs where "
     "each buffer was last used. -Dio.netty.maxDirectMemory limits the pool."},
    {{"sun.nio.ch.Util$BufferCache"},
     "The JDK copies each heap buffer that is passed to a channel into a direct buffer. Each "
     "thread keeps its largest direct buffer until the thread ends.",
     "set -Djdk.nio.maxCachedBufferSize=262144, or read and write in smaller pieces."},
    {{"java.util.zip.Deflater"},
     "Each Deflater holds about 262 KiB of native memory until end() is called.",
     "call end() on each Deflater, and close each stream that has one of its own."},
    {{"java.util.zip.Inflater"},
     "Each Inflater holds up to 40 KiB of native memory until end() is called.",
     "call end() on each Inflater, and close each GZIPInputStream, ZipFile and jar stream."},
    {{"java.util.zip.ZStreamRef"},
     "Each Deflater holds about 262 KiB of native memory, and each Inflater 40 KiB, until end() is "
     "called.",
     "call end() on each Deflater and Inflater, and close the streams that use them."},
    {{"jdk.internal.foreign.", "jdk.incubator.foreign."},
     "A memory segment stays allocated until its Arena is closed. Segments from Arena.global() "
     "stay until the process ends.",
     "close each Arena with try-with-resources. Use long-lived arenas only for long-lived data."},
    {{"org.rocksdb."},
     "Each RocksDB object holds its C++ memory until close() is called. An open iterator or "
     "snapshot also pins memtables and cached blocks.",
     "close iterators, batches and options, and limit the rest with one shared LRUCache and a "
     "WriteBufferManager."},
    {{"com.github.luben.zstd."},
     "Each zstd stream or context keeps its window and tables, often several MiB, until close().",
     "close each stream or context, or reuse a few of them."},
    {{"java.nio.Direct", "java.nio.Mapped"},
     "A direct buffer's memory is freed only after the buffer is garbage collected, or by the "
     "native code that allocated it.",
     "limit the number of buffers kept here, or reuse them. -XX:MaxDirectMemorySize turns the "
     "growth into an OutOfMemoryError."},
};

struct holder_advice advice_find(const string_list *classes)
{
    for (const struct advice *entry = table; entry < table + ARRAY_SIZE(table); entry++)
        for (size_t i = 0; i < ARRAY_SIZE(entry->keys) && entry->keys[i]; i++)
            VECTOR_EACH (name, classes)
                if (strstr(*name, entry->keys[i]))
                    return (struct holder_advice){entry->fact, entry->cure};
    return (struct holder_advice){
        NULL, "look for objects that are added here and never closed or removed."};
}
