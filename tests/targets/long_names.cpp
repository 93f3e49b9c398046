/* One finding of each sort, with names as long as templates make them.
 * Right answer, per batch: 24 MiB held by `subscriptions`, and 8 MiB lost by `drop`. From the
 * start, 12 MiB is retained by malloc, and 4 threads each have 2 MiB of resident stack. */
#include "driver.h"
#include <cstdlib>
#include <map>
#include <memory>
#include <pthread.h>
#include <string>
#include <unistd.h>
#include <unordered_map>
#include <vector>

#define NOINLINE __attribute__((noinline))

enum { BLOCK = 16384, THREADS = 4 };

namespace market_data_distribution::subscription_management
{
struct Update {
    virtual ~Update() = default;
};

template <typename Key> struct BufferedUpdate : Update {
    char payload[BLOCK - sizeof(Update)] = {};
};

using Route = std::unordered_map<std::string, std::map<std::string, std::vector<std::wstring>>>;

std::vector<std::unique_ptr<Update>> subscriptions;

template <typename Key> NOINLINE void remember(const Key &, const Key &)
{
    subscriptions.push_back(std::make_unique<BufferedUpdate<Key>>());
}

template <typename Key> NOINLINE void drop(const Key &)
{
    Update *volatile update = new BufferedUpdate<Key>;
    update = nullptr; // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
}
} // namespace market_data_distribution::subscription_management

using namespace market_data_distribution::subscription_management;

static pthread_barrier_t arrived;
void *volatile survivor;

static size_t grow()
{
    Route route;
    for (int i = 0; i < 1536; i++)
        remember(route, route);
    for (int i = 0; i < 512; i++)
        drop(route);
    return 32u << 20;
}

NOINLINE static void touch_stack()
{
    volatile char scratch[2 << 20];
    for (size_t i = 0; i < sizeof scratch; i += 1024)
        scratch[i] = 1;
}

/* The survivor keeps malloc from giving the freed blocks back. */
static void free_burst()
{
    void *volatile blocks[768];
    for (auto &block : blocks)
        block = memset(malloc(BLOCK), 'b', BLOCK);
    survivor = malloc(BLOCK);
    for (auto &block : blocks)
        free(block);
}

static void *work(void *is_first)
{
    pthread_setname_np(pthread_self(), "worker");
    void *volatile own = malloc(100);
    touch_stack();
    if (is_first)
        free_burst();
    pthread_barrier_wait(&arrived);
    pause();
    return own;
}

int main()
{
    pthread_t thread;
    pthread_barrier_init(&arrived, nullptr, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, nullptr, work, i ? nullptr : &thread);
    pthread_barrier_wait(&arrived);
    return serve(grow);
}
