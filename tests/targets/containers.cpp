// Each global named one_* holds 4 MiB in one container. Each one named two_* holds 4 MiB in each of
// two containers. It is built without DWARF.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

enum { TOTAL = 4 << 20, COUNT = 1024 };
using Bytes = std::vector<char>;
using Map = std::map<int, Bytes>;
using Hash = std::unordered_map<int, Bytes>;
using Deque = std::deque<Bytes>;
using List = std::list<Bytes>;
using Vector = std::vector<Bytes>;

template <size_t N> struct Buffers {
    char *each[N];
};

struct Entry {
    Entry *next;
    char *value;
};

template <size_t N> struct Table {
    Entry **buckets;
    size_t count;
};

template <class T> struct Two {
    long id = 1;
    T first;
    long limit = 2;
    T second;
};

static char *filled(size_t size)
{
    return static_cast<char *>(memset(malloc(size), 1, size));
}

template <class T> static void fill_map(T &map, int count)
{
    for (int i = 0; i < count; i++)
        map[i * 7919 % 10007].assign(TOTAL / count, 1);
}

static void fill(Map &map, int count)
{
    fill_map(map, count);
}

static void fill(Hash &map, int count)
{
    fill_map(map, count);
}

template <class T> static void fill(T &sequence, int count)
{
    for (int i = 0; i < count; i++)
        sequence.emplace_back(TOTAL / count, 1);
}

template <size_t N> static void fill(Buffers<N> &buffers, int)
{
    for (char *&each : buffers.each)
        each = filled(TOTAL / N);
}

template <size_t N> static void fill(Table<N> &table, int count)
{
    table.buckets = static_cast<Entry **>(calloc(N, sizeof(void *)));
    for (int i = 0; i < count; i++, table.count++) {
        Entry *&bucket = table.buckets[rand() % N];
        bucket = new Entry{bucket, filled(TOTAL / count)};
    }
}

template <class T> static void fill(Two<T> &two, int count)
{
    fill(two.first, count);
    fill(two.second, count);
}

template <class T> static void fill(T *&pointer, int count)
{
    fill(*(pointer = new T()), count);
}

template <class T> static int prepare(T &container, int count)
{
    fill(container, count);
    return count;
}

#define DEFINE(type, name, count) \
    type name;                    \
    static int filled_##name = prepare(name, count)

#define DEFINE_ALL(type, name)                 \
    DEFINE(type, one_##name, COUNT);           \
    DEFINE(type, one_short_##name, 4);         \
    DEFINE(type *, one_pointer_##name, COUNT); \
    DEFINE(Two<type>, two_##name, COUNT);      \
    DEFINE(Two<type> *, two_pointer_##name, COUNT)

DEFINE_ALL(Map, map);
DEFINE_ALL(Hash, hash);
DEFINE_ALL(Deque, deque);
DEFINE_ALL(List, list);
DEFINE_ALL(Vector, vector);
DEFINE_ALL(Table<16>, table);
DEFINE(Table<4>, one_small_table, COUNT);
DEFINE(Table<1024>, one_large_table, COUNT);
DEFINE(Vector, one_vector_of_three, 3);
DEFINE(Deque, one_deque_of_two_chunks, 40);
DEFINE(Deque, one_deque_of_three_chunks, 60);
DEFINE(Buffers<3>, one_three_buffers, 0);
DEFINE(Buffers<4>, one_four_buffers, 0);
DEFINE(Buffers<3> *, one_pointer_to_buffers, 0);

int main()
{
    puts("ready");
    while (fflush(stdout) == 0 && getchar() != EOF)
        continue;
}
