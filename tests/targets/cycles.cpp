// Loses 512 cycles of the kind that its argument names, or of two kinds with "both".
// Each cycle has a buffer of 16 KiB.
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Parent;

struct Child {
    std::shared_ptr<Parent> parent;
};

struct Parent {
    std::vector<std::shared_ptr<Child>> children;
    std::vector<char> buffer = std::vector<char>(16384, 'p');
};

struct Session;

struct Timer {
    std::function<void()> on_expiry;
};

struct Session : std::enable_shared_from_this<Session> {
    virtual ~Session() = default;
    std::unique_ptr<Timer> timer = std::make_unique<Timer>();
    std::weak_ptr<Session> self;
    std::vector<char> buffer = std::vector<char>(16384, 's');
};

template <class T> static std::shared_ptr<T> make(bool is_apart)
{
    return is_apart ? std::shared_ptr<T>(new T) : std::make_shared<T>();
}

__attribute__((noinline)) static void lose(const std::string &kind)
{
    if (kind == "both") {
        lose("family");
        lose("timer");
        return;
    }
    if (kind == "family" || kind == "family-new") {
        auto parent = make<Parent>(kind == "family-new");
        for (int i = 0; i < 3; i++) {
            parent->children.push_back(make<Child>(kind == "family-new"));
            parent->children.back()->parent = parent;
        }
        return;
    }
    auto session = make<Session>(kind == "timer-new");
    session->self = session;
    if (kind == "weak")
        (void)new std::shared_ptr<Session>(session);
    else
        session->timer->on_expiry = [session] { session->buffer.clear(); };
}

int main(int, char **arguments)
{
    for (int i = 0; i < 512; i++)
        lose(arguments[1]);
    puts("ready");
    while (fflush(stdout) == 0 && getchar() != EOF)
        continue;
}
