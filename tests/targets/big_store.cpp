// Usage: big_store BLOCKS. g_store holds about that many blocks, in the usual containers.
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Event {
    std::string text = std::string(40, 'e');
};

struct Session {
    std::string user = std::string(24, 'u');
    std::vector<long> samples = std::vector<long>(4, 1);
    std::list<Event> events = std::list<Event>(1);
};

struct Store {
    std::unordered_map<long, std::shared_ptr<Session>> sessions;
    std::map<long, std::unique_ptr<Event>> timers;
};

Store g_store;

int main(int, char **arguments)
{
    const long blocks_of_a_round = 9;
    for (long i = strtol(arguments[1], nullptr, 10) / blocks_of_a_round; i > 0; i--) {
        g_store.sessions[i] = std::make_shared<Session>();
        g_store.timers[i] = std::make_unique<Event>();
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}
