// Objects whose types only their vtables tell: 300 app::Widget, 200 app::Box<int> from make_shared,
// and 100 of a class with two bases that are held by a pointer to the second. main waits inside
// app::Server::serve.
#include <memory>
#include <vector>

#include "driver.h"

namespace app
{

struct Widget {
    virtual ~Widget() = default;
    long size = 1;
};

template <typename T> struct Box : Widget {
    T value{};
};

struct Listener {
    virtual ~Listener() = default;
};

struct Button : Widget, Listener {
};

std::vector<std::unique_ptr<Widget>> widgets;
std::vector<std::shared_ptr<Box<int>>> boxes;
std::vector<std::unique_ptr<Listener>> listeners;

struct Server {
    int status = 0;

    __attribute__((noipa)) void serve()
    {
        status = ::serve([] { return size_t{0}; });
    }
};

} // namespace app

int main()
{
    for (int i = 0; i < 300; i++)
        app::widgets.push_back(std::make_unique<app::Widget>());
    for (int i = 0; i < 200; i++)
        app::boxes.push_back(std::make_shared<app::Box<int>>());
    for (int i = 0; i < 100; i++)
        app::listeners.push_back(std::make_unique<app::Button>());
    app::Server server;
    server.serve();
    return server.status;
}
