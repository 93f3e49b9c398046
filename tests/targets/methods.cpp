/*
 * Two threads wait in Journal::wait. `app`, a local of main, holds one of the journals through a
 * raw pointer, with 4 MiB. Only `this` holds the other, with 2 MiB.
 */
#include <cstdio>
#include <memory>
#include <pthread.h>
#include <unistd.h>
#include <vector>

struct Journal {
    std::vector<char> lines;

    explicit Journal(size_t size) : lines(size, 1)
    {
    }
    __attribute__((noinline)) void wait()
    {
        while (pause())
            lines.push_back(0);
    }
};

struct Logger {
    Journal *journal = new Journal(4 << 20);
};

struct App {
    Logger *logger = new Logger;
};

int main()
{
    auto app = std::make_unique<App>();
    pthread_t thread;
    pthread_create(
        &thread, nullptr,
        [](void *owner) -> void * {
            static_cast<std::unique_ptr<App> *>(owner)->get()->logger->journal->wait();
            return nullptr;
        },
        &app);
    pthread_create(
        &thread, nullptr,
        [](void *) -> void * {
            (new Journal(2 << 20))->wait();
            return nullptr;
        },
        nullptr);
    puts("ready");
    fflush(stdout);
    return getchar();
}
